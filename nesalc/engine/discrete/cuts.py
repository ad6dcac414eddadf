"""The thresholds on one variable, in their exact order. They cut its line into *cells*, numbered from zero."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array, Exact


@dataclass(frozen=True, eq=False)
class Cuts:
    """Cut k lies between the cells k and k + 1."""

    values: Exact
    inclusive: Array  # The value itself is below the cut.
    is_whole: bool

    @staticmethod
    def of(values: Exact, inclusive: Array, is_whole: bool) -> tuple[Cuts, Array]:
        """The distinct cuts among these, and the number of each that was given."""
        numerators, denominator = values.integers()
        if is_whole:
            numerators = np.where(inclusive, numerators, numerators - 1) // denominator
            denominator, inclusive = 1, np.ones_like(inclusive)
        keys, numbers = np.unique(2 * numerators + inclusive.astype(object), return_inverse=True)
        return Cuts(Exact.ratio(keys // 2, denominator), (keys % 2).astype(bool), is_whole), numbers

    def __len__(self) -> int:
        return len(self.inclusive)

    def count_before(self, values: Exact, inclusive: Array, or_equal: bool) -> Array:
        """For each of these other cuts, how many of its own come earlier."""
        numerators = Exact.join([self.values, values]).integers()[0]
        keys = 2 * numerators + np.append(self.inclusive, inclusive).astype(object)
        return np.asarray(np.searchsorted(keys[: len(self)], keys[len(self) :], "right" if or_equal else "left"))

    @cached_property
    def extents(self) -> Bounds:
        """Of each cell, rounded outward."""
        starts = self.values + Exact.of(int(self.is_whole))
        return Bounds(np.append(-np.inf, starts.rounded_down()), np.append(self.values.rounded_up(), np.inf))

    @cached_property
    def _first_doubles_above(self) -> Array:
        return np.where(self.inclusive, np.nextafter(self.values.rounded_down(), np.inf), self.values.rounded_up())

    def cells_at(self, points: Array) -> Array:
        """An infinite point stands for the end of the line."""
        cells = np.searchsorted(self._first_doubles_above, points, "right")
        return np.where(points == -np.inf, 0, cells)


@dataclass(frozen=True, eq=False)
class Order:
    """What the cells of one variable say of another's, where their difference is bounded."""

    source: int
    target: int
    firsts: Array  # For each cell of the source.
    lasts: Array

    @staticmethod
    def of(
        source: int, target: int, cuts: dict[int, Cuts], factor: Fraction, gap: tuple[Fraction | None, ...]
    ) -> Order:
        """The target is the source times a positive factor, plus a number within `gap`."""
        mine, theirs, (least, most) = cuts[source], cuts[target], gap
        scaled = mine.values * Exact.of(factor)
        firsts, lasts = np.zeros(len(mine) + 1, int), np.full(len(mine) + 1, len(theirs))
        if least is not None:
            firsts[1:] = theirs.count_before(scaled + Exact.of(least), mine.inclusive, or_equal=True)
        if most is not None:
            lasts[:-1] = theirs.count_before(scaled + Exact.of(most), mine.inclusive, or_equal=False)
        return Order(source, target, firsts, lasts)

    def narrow(self, first: Array, last: Array) -> None:
        """Ranges of cells, as [variables, ...], in place. One that is empty stays so."""
        first[self.target] = np.maximum(first[self.target], self.firsts.take(first[self.source], mode="clip"))
        last[self.target] = np.minimum(last[self.target], self.lasts.take(last[self.source], mode="clip"))
