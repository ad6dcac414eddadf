"""SMT-LIB 2.6 in the least logic that suffices, with exact rationals."""

import io
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from pysmt.environment import Environment
from pysmt.formula import FormulaManager
from pysmt.smtlib.printers import SmtPrinter
from pysmt.typing import INT, REAL

from nesalc.emit.target import Job, TargetFiles, comment, identifiers
from nesalc.ir.exact import Exact
from nesalc.lower.lowering import lower
from nesalc.lower.solver_query import SolverQuery
from nesalc.lower.system import Condition, ConstraintSystem, LinearLayer, ProductLayer, Rows

Expression = Any  # A node of pysmt.


class _TrustingManager(FormulaManager):  # type: ignore[misc]
    def _do_type_check(self, formula: Expression) -> None:
        """Checking each product as it is made would take a third of the time."""


class Formulas(Environment):  # type: ignore[misc]
    """An environment of our own: pysmt's global one keeps every formula for ever."""

    FormulaManagerClass = _TrustingManager


def logic_of(system: ConstraintSystem) -> str:
    return f"QF_{'L' if system.is_linear else 'N'}{'I' if system.whole else ''}RA"


def translate(job: Job) -> TargetFiles:
    system = lower(job.exact(SolverQuery.of(job.instance.query).with_encodings(bounded=False)), bounded=False)
    text = io.StringIO()
    text.write(comment(";", job.header) + f"(set-info :smt-lib-version 2.6)\n(set-logic {logic_of(system)})\n")
    with Formulas() as environment:
        encoding, printer = Encoding(system, environment.formula_manager), SmtPrinter(text)
        shared = encoding.shared_conditions()
        for symbol in [*encoding.symbols, *shared.values()]:
            text.write(f"(declare-const {symbol.to_smtlib(daggify=False)} {symbol.symbol_type()})\n")
        for title, facts in encoding.sections(shared):
            for number, fact in enumerate(facts):
                text.write("(assert " if number else f"; {title}\n(assert ")
                printer.printer(fact)
                text.write(")\n")
    return TargetFiles(text.getvalue() + "(check-sat)\n")


class Encoding:
    """A constraint system as formulas of pysmt."""

    def __init__(self, system: ConstraintSystem, manager: Any) -> None:
        self._system, self._make = system, manager
        self._zero = manager.Real(0)
        # The prefix keeps a name such as `abs` from clashing with the logic's own.
        names = identifiers(system.names, "v.", also="[].")
        whole = {
            index for index, each in enumerate(e for e in system.inputs for _ in range(e.size)) if each in system.whole
        }
        self.symbols = [manager.Symbol(name, INT if index in whole else REAL) for index, name in enumerate(names)]
        self.variables = [manager.ToReal(each) if index in whole else each for index, each in enumerate(self.symbols)]
        self.test_values = self._forms(system.tests.rows)

    def sections(self, shared: dict[Condition, Expression]) -> Iterator[tuple[str, list[Expression]]]:
        """The assertions, under titles. `shared` has the conditions that get a name."""
        yield "The box of inputs.", list(self._box())
        for layer in self._system.layers:
            title = self._system.names[layer.targets[0]].rpartition("[")[0]
            targets = [self.variables[target] for target in layer.targets]
            if isinstance(layer, LinearLayer):
                yield title, list(map(self._make.Equals, targets, self._forms(layer.rows)))
            elif isinstance(layer, ProductLayer):
                products = (self._make.Times(self.variables[a], self.variables[b]) for a, b in layer.factors.T)
                yield title, list(map(self._make.Equals, targets, products))
            else:
                yield title, list(map(self._relu, targets, (self.variables[source] for source in layer.sources)))
        yield "Bounds that follow from the above.", list(self._derived_bounds())
        tests = list(map(self._below, self.test_values, self._system.tests.strict))
        definitions = [self._make.Iff(name, self._junction(part, tests, dict(shared))) for part, name in shared.items()]
        whole = self._junction(self._system.condition, tests, dict(shared))
        yield "The rest of the negated property.", [*definitions, *(whole.args() if whole.is_and() else [whole])]

    def shared_conditions(self) -> dict[Condition, Expression]:
        """Names for the conditions that occur twice. Written out, a chain of `<->` would double at each link."""
        seen: set[Condition] = set()
        shared: dict[Condition, Expression] = {}
        pending = [self._system.condition]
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
        return self._junction(self._system.condition, tests, {})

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
        below, above = self._system.box.below, self._system.box.above
        lows, highs = self._numbers(-below.values), self._numbers(above.values)
        for index, variable in enumerate(self.variables[: len(lows)]):
            for limits, pair in ((below, (lows[index], variable)), (above, (variable, highs[index]))):
                if limits.present[index]:
                    yield (self._make.LT if limits.strict[index] else self._make.LE)(*pair)

    def _derived_bounds(self) -> Iterator[Expression]:
        system, make = self._system, self._make
        sides = (make.GE, system.lower, system.box.lower), (make.LE, system.upper, system.box.upper)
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
