"""A constraint system's box, definitions and condition in the syntax of VNN-LIB 2.0."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, Self

from nesalc.emit.target import Job
from nesalc.ir.printer import decimal_factor, decimal_text
from nesalc.lower.system import Condition, ConstraintSystem, LinearLayer, ProductLayer, Rows

_MOST_CHARACTERS = 2**27


class _Form(NamedTuple):
    terms: tuple[tuple[int, Fraction], ...]  # Variables and their coefficients.
    offset: Fraction

    def negated(self) -> Self:
        return self._replace(terms=tuple((each, -factor) for each, factor in self.terms), offset=-self.offset)


class Assertions:
    def __init__(self, job: Job, system: ConstraintSystem, variables: Sequence[str]) -> None:
        self._job, self._system, self._variables = job, system, variables
        self._tests = _forms(system.tests.rows)
        self._conditions: dict[Condition, str] = {}

    def all(self) -> list[str]:
        whole = self._system.condition
        rest = self._members(whole) if whole.every else [self._condition(whole)]
        return [*self._box(), *self._definitions(), *rest] or [self._condition(whole)]

    def _box(self) -> Iterator[str]:
        box = self._system.box
        sides = [(sign, limits, limits.values.fractions()) for sign, limits in ((-1, box.below), (1, box.above))]
        for index in range(self._system.input_count):
            for sign, limits, values in sides:
                if limits.present[index]:
                    form = _Form(((index, Fraction(sign)),), -values[index])
                    yield self._comparison(form, "<" if limits.strict[index] else "<=")

    def _definitions(self) -> Iterator[str]:
        for layer in self._system.layers:
            if isinstance(layer, LinearLayer):
                for target, (terms, offset) in zip(layer.targets.tolist(), _forms(layer.rows), strict=True):
                    yield self._comparison(_Form(((target, Fraction(-1)), *terms), offset), "==")
            elif isinstance(layer, ProductLayer):
                for variables in zip(layer.targets, *layer.factors, strict=True):
                    yield "(== {} (* {} {}))".format(*(self._variables[each] for each in variables))

    def _members(self, condition: Condition) -> list[str]:
        """In a conjunction, a comparison and its mirror image become one equality."""
        comparisons: dict[tuple[_Form, str], str] = {}
        for test in condition.tests:
            form, relation = self._tests[test], "<" if self._system.tests.strict[test] else "<="
            if condition.every and relation == "<=" and (mirror := (form.negated(), relation)) in comparisons:
                comparisons[mirror] = "=="
            else:
                comparisons.setdefault((form, relation), relation)
        own = [self._comparison(form, relation) for (form, _), relation in comparisons.items()]
        return [*own, *map(self._condition, condition.parts)]

    def _condition(self, condition: Condition) -> str:
        if not len(condition):
            return f"({'<=' if condition.every else '<'} {self._variables[0]} {self._variables[0]})"
        if condition not in self._conditions:
            members = self._members(condition)
            if sum(map(len, members)) > _MOST_CHARACTERS:
                self._job.refuse("its formula is too large without shared parts", "use the target `smtlib` or `vnnlib`")
            self._conditions[condition] = _apply("and" if condition.every else "or", members)
        return self._conditions[condition]

    def _comparison(self, form: _Form, relation: str) -> str:
        """The form against zero, with positive coefficients on both sides and finite decimals only."""
        factor = math.lcm(*(decimal_factor(value.denominator) for value in (form.offset, *dict(form.terms).values())))
        if all(value < 0 for _, value in form.terms):
            factor, relation = -factor, relation.replace("<", ">")
        terms = [(variable, value * factor) for variable, value in form.terms]
        left = [self._term(variable, value) for variable, value in terms if value > 0]
        right = [self._term(variable, -value) for variable, value in terms if value < 0]
        if form.offset or not right:
            right.append(decimal_text(-form.offset * factor))
        return f"({relation} {_apply('+', left or [f'(* 0.0 {self._variables[0]})'])} {_apply('+', right)})"

    def _term(self, variable: int, factor: Fraction) -> str:
        name = self._variables[variable]
        return name if factor == 1 else f"(* {decimal_text(factor)} {name})"


def _forms(rows: Rows) -> list[_Form]:
    return [_Form(tuple(terms), offset) for terms, offset in rows.fractions()]


def _apply(operator: str, operands: Sequence[str]) -> str:
    return operands[0] if len(operands) == 1 else f"({operator} {' '.join(operands)})"
