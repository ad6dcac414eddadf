"""The simplex method in rationals, after Dutertre and de Moura: rows come and go, and a conflict names its rows."""

import math
from collections.abc import Generator
from fractions import Fraction
from typing import Generic, NamedTuple, Protocol, TypeVar

# The coefficient of each unknown that has one, and the constant term under `ONE`.
Form = dict[int, Fraction]
ONE = -1


class Row(Protocol):
    """The form is below zero (`strict`) or at most zero. Rows compare by identity."""

    @property
    def form(self) -> Form: ...

    @property
    def strict(self) -> bool: ...


# The first number plus the second times an infinitesimal, which stands for strictness. Tuples compare as these do.
Number = tuple[Fraction, Fraction]
R = TypeVar("R", bound=Row)
# Multipliers under which the rows add up to a contradiction.
Conflict = dict[R, Fraction]

_ZERO: Number = Fraction(0), Fraction(0)


class _Limit(NamedTuple, Generic[R]):
    """`side * variable` is at most `value`, which is the row divided by `scale`."""

    value: Number
    row: R
    scale: Fraction


def _times(factor: Fraction | int, number: Number) -> Number:
    return factor * number[0], factor * number[1]


def _plus(left: Number, right: Number) -> Number:
    return left[0] + right[0], left[1] + right[1]


class Simplex(Generic[R]):
    def __init__(self, unknowns: int) -> None:
        """Variables are the unknowns, and after them a slack for each linear form that has occurred."""
        self._unknowns = unknowns
        self.effort = 0  # Entries of equations that it has gone through.
        self._slacks: dict[frozenset[tuple[int, Fraction]], int] = {}
        self._places: dict[Row, tuple[int, Fraction]] = {}
        # For each basic variable, whole coefficients of an equation that sums to zero. Its own is negative.
        self._equations: dict[int, dict[int, int]] = {}
        self._values: dict[int, Number] = {}
        self._limits: dict[tuple[int, int], _Limit[R]] = {}  # By variable and side.
        self._trail: list[tuple[tuple[int, int], _Limit[R] | None]] = []

    def mark(self) -> int:
        return len(self._trail)

    def retract(self, mark: int) -> None:
        while len(self._trail) > mark:
            key, earlier = self._trail.pop()
            if earlier is None:
                del self._limits[key]
            else:
                self._limits[key] = earlier

    def satisfies(self, row: Row) -> bool:
        value = self.value_of(row.form)
        return value < _ZERO if row.strict else value <= _ZERO

    def value_of(self, form: Form) -> Number:
        total = form.get(ONE, Fraction(0)), Fraction(0)
        for variable, factor in form.items():
            if variable in self._values:
                total = _plus(total, _times(factor, self._values[variable]))
        return total

    def solution(self) -> dict[int, Fraction]:
        """After `solve`: the unknowns' values, with the infinitesimal small enough for every row."""
        step = Fraction(1)
        for (variable, side), limit in self._limits.items():
            room, rate = _plus(limit.value, _times(-side, self._values.get(variable, _ZERO)))
            step = min(step, room / -rate) if rate < 0 else step
        return {each: value + step * rate for each, (value, rate) in self._values.items() if each < self._unknowns}

    def limits_of(self, form: Form) -> list[Fraction]:
        """The values at which rows that have been assumed limit the form."""
        if form.keys() <= {ONE}:
            return []
        variable, factor = self._place_of(form)
        limits = ((side, self._limits.get((variable, side))) for side in (1, -1))
        return [factor * side * limit.value[0] + form.get(ONE, 0) for side, limit in limits if limit is not None]

    def assume(self, row: R) -> Conflict[R] | None:
        if row.form.keys() <= {ONE}:
            return None if self.satisfies(row) else {row: Fraction(1)}
        variable, factor = self._place(row)
        side, scale = (1 if factor > 0 else -1), abs(factor)
        limit = _Limit((-row.form.get(ONE, 0) / scale, Fraction(-row.strict)), row, scale)
        earlier, opposite = self._limits.get((variable, side)), self._limits.get((variable, -side))
        if earlier is not None and earlier.value <= limit.value:
            return None
        if opposite is not None and _plus(limit.value, opposite.value) < _ZERO:
            return {row: 1 / scale, opposite.row: 1 / opposite.scale}
        self._trail.append(((variable, side), earlier))
        self._limits[variable, side] = limit
        if variable not in self._equations and self._exceeds(variable, side):
            self._move(variable, _times(side, limit.value))
        return None

    def _place(self, row: Row) -> tuple[int, Fraction]:
        if row not in self._places:
            self._places[row] = self._place_of(row.form)
        return self._places[row]

    def _place_of(self, form: Form) -> tuple[int, Fraction]:
        """The variable of which the form's linear part is a multiple, and that multiple."""
        variable = min(form.keys() - {ONE})
        factor = form[variable]
        unit = {each: value / factor for each, value in form.items() if each != ONE}
        return variable if len(unit) == 1 else self._slack(unit), factor

    def _slack(self, form: Form) -> int:
        key = frozenset(form.items())
        if key not in self._slacks:
            slack = self._slacks[key] = self._unknowns + len(self._slacks)
            scale = math.lcm(*(value.denominator for value in form.values()))
            equation = {each: int(value * scale) for each, value in form.items()} | {slack: -scale}
            for basic in form.keys() & self._equations.keys():
                equation = _eliminated(equation, basic, self._equations[basic])
            self._equations[slack], self._values[slack] = equation, self.value_of(form)
        return self._slacks[key]

    def _exceeds(self, variable: int, side: int) -> bool:
        limit = self._limits.get((variable, side))
        return limit is not None and _times(side, self._values.get(variable, _ZERO)) > limit.value

    def _has_room(self, variable: int, side: int) -> bool:
        limit = self._limits.get((variable, side))
        return limit is None or _times(side, self._values.get(variable, _ZERO)) < limit.value

    def _move(self, variable: int, value: Number) -> None:
        change = _plus(value, _times(-1, self._values.get(variable, _ZERO)))
        self.effort += len(self._equations) // 8
        for basic, equation in self._equations.items():
            if variable in equation:
                self.effort += 20
                rate = Fraction(equation[variable], -equation[basic])
                self._values[basic] = _plus(self._values.get(basic, _ZERO), _times(rate, change))
        self._values[variable] = value

    def solve(self) -> Generator[None, None, Conflict[R] | None]:
        """Find values that meet every row. It yields after each pivot. Bland's rule keeps it from cycling."""
        while True:
            self.effort += 10 * len(self._equations)
            broken = ((basic, side) for basic in sorted(self._equations) for side in (1, -1))
            basic, side = next((each for each in broken if self._exceeds(*each)), (0, 0))
            if not side:
                return None
            equation = self._equations[basic]
            # The way in which each other variable would have to move.
            ways = {each: -side if value > 0 else side for each, value in equation.items() if each != basic}
            entering = min((each for each, way in ways.items() if self._has_room(each, way)), default=None)
            if entering is None:
                limits = {each: self._limits[each, way] for each, way in (ways | {basic: side}).items()}
                return {limit.row: abs(equation[each]) / limit.scale for each, limit in limits.items()}
            self._pivot(basic, entering, _times(side, self._limits[basic, side].value))
            yield

    def _pivot(self, leaving: int, entering: int, value: Number) -> None:
        equation = self._equations[leaving]
        lack = _plus(value, _times(-1, self._values.get(leaving, _ZERO)))
        step = _times(Fraction(-equation[leaving], equation[entering]), lack)
        self._move(entering, _plus(self._values.get(entering, _ZERO), step))
        del self._equations[leaving]
        if equation[entering] > 0:
            equation = {each: -factor for each, factor in equation.items()}
        for basic, other in self._equations.items():
            if entering in other:
                self._equations[basic] = _eliminated(other, entering, equation)
                self.effort += len(other) * (1 + equation[entering].bit_length() // 64)
        self._equations[entering] = equation


def _eliminated(equation: dict[int, int], variable: int, definition: dict[int, int]) -> dict[int, int]:
    """The variable's coefficient in its definition is negative, so the equation keeps its signs."""
    own, other = -definition[variable], equation[variable]
    total = {each: own * factor for each, factor in equation.items()}
    for each, factor in definition.items():
        total[each] = total.get(each, 0) + other * factor
    common = math.gcd(*total.values())
    return {each: factor // common for each, factor in total.items() if factor}
