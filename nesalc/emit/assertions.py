"""A circuit's box, linear definitions and condition in the syntax of VNN-LIB 2.0."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from nesalc.emit.target import Job
from nesalc.ir.printer import decimal_factor, decimal_text
from nesalc.lower.circuit import Circuit, Condition, Linear, Rows

_MOST_CHARACTERS = 2**27


class Assertions:
    def __init__(self, job: Job, circuit: Circuit, variables: Sequence[str]) -> None:
        self._job, self._circuit, self._variables = job, circuit, variables
        self._conditions: dict[Condition, str] = {}

    def all(self) -> list[str]:
        whole = self._circuit.condition
        rest = self._members(whole) if whole.every else [self._condition(whole)]
        return [*self._box(), *self._definitions(), *rest] or [self._condition(whole)]

    def _box(self) -> Iterator[str]:
        box = self._circuit.box
        sides = [(sign, limits, limits.values.fractions()) for sign, limits in ((-1, box.below), (1, box.above))]
        for index in range(self._circuit.input_count):
            for sign, limits, values in sides:
                if limits.present[index]:
                    yield self._comparison(
                        {index: Fraction(sign)}, -values[index], "<" if limits.strict[index] else "<="
                    )

    def _definitions(self) -> Iterator[str]:
        for layer in self._circuit.layers:
            if isinstance(layer, Linear):
                for row, target in enumerate(layer.targets.tolist()):
                    terms, offset = _row(layer.rows, row)
                    yield self._comparison({target: Fraction(-1), **terms}, offset, "==")

    def _members(self, condition: Condition) -> list[str]:
        tests = self._circuit.tests
        own = [self._comparison(*_row(tests.rows, t), "<" if tests.strict[t] else "<=") for t in condition.tests]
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

    def _comparison(self, terms: dict[int, Fraction], offset: Fraction, relation: str) -> str:
        """`terms + offset` against zero, with positive coefficients on both sides and finite decimals only."""
        factor = math.lcm(*(decimal_factor(value.denominator) for value in (offset, *terms.values())))
        if all(value < 0 for value in terms.values()):
            factor, relation = -factor, relation.replace("<", ">")
        left = [self._term(index, value * factor) for index, value in terms.items() if value * factor > 0]
        right = [self._term(index, -value * factor) for index, value in terms.items() if value * factor < 0]
        if offset or not right:
            right.append(decimal_text(-offset * factor))
        return f"({relation} {_apply('+', left or [f'(* 0.0 {self._variables[0]})'])} {_apply('+', right)})"

    def _term(self, variable: int, factor: Fraction) -> str:
        name = self._variables[variable]
        return name if factor == 1 else f"(* {decimal_text(factor)} {name})"


def _row(rows: Rows, row: int) -> tuple[dict[int, Fraction], Fraction]:
    variables, values = rows.entries(row)
    return dict(zip(variables, values.fractions(), strict=True)), rows.offset[row].item()


def _apply(operator: str, operands: Sequence[str]) -> str:
    return operands[0] if len(operands) == 1 else f"({operator} {' '.join(operands)})"
