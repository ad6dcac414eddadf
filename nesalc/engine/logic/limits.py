"""Propagation through rows: the limits that asserted rows put on single unknowns rule other rows out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from nesalc.lp.rational import ONE, Row

_LONGEST = 64  # Longer rows are left to the simplex method.

_Number = int | Fraction  # Whole numbers are many times faster.
_Side = tuple[int, bool]  # An unknown, and whether it counts positively.


class _Limit(NamedTuple):
    """A side is at least `least`, or above it if `strict`. The variable's row has that times `size`."""

    least: _Number
    strict: bool
    variable: int
    size: _Number


class _Terms(NamedTuple):
    sizes: list[tuple[_Side, _Number]]
    constant: _Number
    strict: bool


def _plain(value: _Number) -> _Number:
    return value.numerator if value.denominator == 1 else value


class Limits:
    """Rows are named by their variables."""

    def __init__(self) -> None:
        self.effort = 0
        self._terms: dict[int, _Terms] = {}
        self._readers: dict[_Side, list[int]] = defaultdict(list)
        self._offers: dict[_Side, list[_Limit]] = defaultdict(list)  # What rows on one unknown would assert.
        self._stated: dict[int, tuple[_Side, _Limit]] = {}
        self._limits: dict[_Side, _Limit | None] = defaultdict(lambda: None)
        self._trail: list[tuple[_Side, _Limit | None]] = []

    def watch(self, variable: int, row: Row) -> None:
        sizes = [((unknown, value > 0), _plain(abs(value))) for unknown, value in row.form.items() if unknown != ONE]
        if len(sizes) > _LONGEST:
            return
        self._terms[variable] = _Terms(sizes, _plain(constant := row.form.get(ONE, Fraction(0))), row.strict)
        for side, _ in sizes:
            self._readers[side].append(variable)
        if len(sizes) == 1:
            (((unknown, is_positive), size),) = sizes
            opposite, limit = (unknown, not is_positive), _Limit(_plain(constant / size), row.strict, variable, size)
            self._stated[variable] = opposite, limit
            self._offers[opposite].append(limit)

    def mark(self) -> int:
        return len(self._trail)

    def retract(self, mark: int) -> None:
        while len(self._trail) > mark:
            side, earlier = self._trail.pop()
            self._limits[side] = earlier

    def assume(self, variable: int, truth: Sequence[bool | None]) -> Iterator[dict[int, Fraction]]:
        """Multipliers of rows that contradict each other, of which all but one are true. `truth` is by literal."""
        readers = [variable] if variable in self._terms else []
        if variable in self._stated:
            side, limit = self._stated[variable]
            if (earlier := self._limits[side]) is None or earlier[:2] < limit[:2]:
                self._trail.append((side, earlier))
                self._limits[side] = limit
                readers += self._readers[side]
        for reader in readers:
            if truth[2 * reader] is not False:
                yield from self._exclusions(reader, truth)

    def _exclusions(self, variable: int, truth: Sequence[bool | None]) -> Iterator[dict[int, Fraction]]:
        sizes, total, strict = self._terms[variable]
        self.effort += 4 + 2 * len(sizes)
        limits, open_terms, stricts = self._limits, [], int(strict)
        for side, size in sizes:
            if (limit := limits[side]) is None:
                open_terms.append((side, size))
            else:
                total, stricts = total + size * limit.least, stricts + limit.strict
        if not open_terms and (total, stricts) > (0, 0):
            yield self._multipliers(variable, {})
        elif truth[2 * variable] and len(open_terms) < 2:
            for side, size in open_terms or sizes:
                least, is_strict = (0, False) if (limit := limits[side]) is None else limit[:2]
                for offer in self._offers[side]:
                    if truth[2 * offer.variable] is None:
                        self.effort += 2
                        if (total + size * (offer.least - least), stricts - is_strict + offer.strict) > (0, 0):
                            yield self._multipliers(variable, {side: offer})

    def _multipliers(self, variable: int, offers: dict[_Side, _Limit]) -> dict[int, Fraction]:
        multipliers = {variable: Fraction(1)}
        for side, size in self._terms[variable].sizes:
            limit = offers.get(side) or self._limits[side]
            assert limit is not None
            multipliers[limit.variable] = Fraction(size, limit.size)
        self.effort += 20 * len(multipliers)
        return multipliers
