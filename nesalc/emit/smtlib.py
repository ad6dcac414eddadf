"""SMT-LIB 2.6 in `QF_LRA`, with exact rationals."""

import io
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from pysmt.environment import Environment
from pysmt.formula import FormulaManager
from pysmt.smtlib.printers import SmtPrinter

from nesalc.emit.target import Job, Product, comment, identifiers
from nesalc.ir.exact import Exact
from nesalc.lower.circuit import Circuit, Condition, Linear, Rows
from nesalc.lower.lowering import lower

Expression = Any  # A node of pysmt.


class _TrustingManager(FormulaManager):  # type: ignore[misc]
    def _do_type_check(self, formula: Expression) -> None:
        """Checking each product as it is made would take a third of the time."""


class Formulas(Environment):  # type: ignore[misc]
    """An environment of our own: pysmt's global one keeps every formula for ever."""

    FormulaManagerClass = _TrustingManager


def translate(job: Job) -> Product:
    circuit = lower(job.piecewise_linear_problem(), bounded=False)
    text = io.StringIO()
    text.write(comment(";", job.header) + "(set-info :smt-lib-version 2.6)\n(set-logic QF_LRA)\n")
    with Formulas() as environment:
        encoding, printer = Encoding(circuit, environment.formula_manager), SmtPrinter(text)
        shared = encoding.shared_conditions()
        for symbol in [*encoding.variables, *shared.values()]:
            text.write(f"(declare-const {symbol.to_smtlib(daggify=False)} {symbol.symbol_type()})\n")
        for title, facts in encoding.sections(shared):
            for number, fact in enumerate(facts):
                text.write("(assert " if number else f"; {title}\n(assert ")
                printer.printer(fact)
                text.write(")\n")
    return Product(text.getvalue() + "(check-sat)\n")


class Encoding:
    """A circuit as formulas of pysmt."""

    def __init__(self, circuit: Circuit, manager: Any) -> None:
        self._circuit, self._make = circuit, manager
        self._zero = manager.Real(0)
        # The prefix keeps a name such as `abs` from clashing with the logic's own.
        names = identifiers(circuit.names, "v.", also="[].")
        self.variables: list[Expression] = [manager.Symbol(name, manager.env.type_manager.REAL()) for name in names]
        self.test_values = self._forms(circuit.tests.rows)

    def sections(self, shared: dict[Condition, Expression]) -> Iterator[tuple[str, list[Expression]]]:
        """The assertions, under titles. `shared` has the conditions that get a name."""
        yield "The box of inputs.", list(self._box())
        for layer in self._circuit.layers:
            title = self._circuit.names[layer.targets[0]].rpartition("[")[0]
            targets = [self.variables[target] for target in layer.targets]
            if isinstance(layer, Linear):
                yield title, list(map(self._make.Equals, targets, self._forms(layer.rows)))
            else:
                yield title, list(map(self._relu, targets, (self.variables[source] for source in layer.sources)))
        yield "Bounds that follow from the above.", list(self._derived_bounds())
        tests = list(map(self._below, self.test_values, self._circuit.tests.strict))
        definitions = [self._make.Iff(name, self._junction(part, tests, dict(shared))) for part, name in shared.items()]
        whole = self._junction(self._circuit.condition, tests, dict(shared))
        yield "The rest of the negated property.", [*definitions, *(whole.args() if whole.is_and() else [whole])]

    def shared_conditions(self) -> dict[Condition, Expression]:
        """Names for the conditions that occur twice. Written out, a chain of `<->` would double at each link."""
        seen: set[Condition] = set()
        shared: dict[Condition, Expression] = {}
        pending = [self._circuit.condition]
        while pending:
            condition = pending.pop()
            if condition not in seen:
                seen.add(condition)
                pending += condition.parts
            elif condition not in shared:
                shared[condition] = self._make.Symbol(f"condition{len(shared)}")
        return shared

    def with_room(self, room: Sequence[Fraction]) -> Expression:
        """The condition with each test passed by at least so much."""
        tests = [self._make.LE(value, self._make.Real(-gap)) for value, gap in zip(self.test_values, room, strict=True)]
        return self._junction(self._circuit.condition, tests, {})

    def _junction(self, condition: Condition, tests: list[Expression], done: dict[Condition, Expression]) -> Expression:
        for part in condition.parts:
            if part not in done:
                done[part] = self._junction(part, tests, done)
        members = [*(tests[test] for test in condition.tests), *(done[part] for part in condition.parts)]
        return (self._make.And if condition.every else self._make.Or)(members)

    def _below(self, value: Expression, strict: bool) -> Expression:
        return (self._make.LT if strict else self._make.LE)(value, self._zero)

    def _relu(self, after: Expression, before: Expression) -> Expression:
        """The simplex method works with the first two inequalities before it has chosen a case."""
        at_most = self._make.LE
        cases = self._make.Ite(at_most(before, self._zero), at_most(after, self._zero), at_most(after, before))
        return self._make.And(at_most(self._zero, after), at_most(before, after), cases)

    def _box(self) -> Iterator[Expression]:
        below, above = self._circuit.box.below, self._circuit.box.above
        lows, highs = self._numbers(-below.values), self._numbers(above.values)
        for index, variable in enumerate(self.variables[: len(lows)]):
            for limits, pair in ((below, (lows[index], variable)), (above, (variable, highs[index]))):
                if limits.present[index]:
                    yield (self._make.LT if limits.strict[index] else self._make.LE)(*pair)

    def _derived_bounds(self) -> Iterator[Expression]:
        circuit, make = self._circuit, self._make
        sides = (make.GE, circuit.lower, circuit.box.lower), (make.LE, circuit.upper, circuit.box.upper)
        for compare, bounds, stated in sides:
            news = np.isfinite(bounds)
            news[: len(stated)] &= bounds[: len(stated)] != stated
            for variable in np.flatnonzero(news):
                yield compare(self.variables[variable], make.Real(Fraction(bounds[variable])))

    def _forms(self, rows: Rows) -> list[Expression]:
        forms = []
        for terms, offset in rows.fractions():
            products = [self._product(factor, self.variables[variable]) for variable, factor in terms]
            forms.append(self._make.Plus(products if terms and not offset else [*products, self._make.Real(offset)]))
        return forms

    def _product(self, factor: Fraction, variable: Expression) -> Expression:
        return variable if factor == 1 else self._make.Times(self._make.Real(factor), variable)

    def _numbers(self, values: Exact) -> list[Expression]:
        return [self._make.Real(value) for value in values.fractions()]
