"""The sine and the cosine. Their arcs repeat, so only the first and the last few within an interval can matter."""

import math
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from nesalc.floats.arrays import Arrays, Library
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.ops.curve import CONCAVE, CONVEX, Curve, Formula, curve_traits, no_inverse, rational_at
from nesalc.ops.definition import Domain, Range

_TURN = 2 * math.pi
_FURTHEST = {4: 500, 8: 1e6}  # By the bytes of a float.


@dataclass(frozen=True, kw_only=True, eq=False)
class _Wave(Curve):
    crest: float

    def ends(self, xp: Library, argument: Bounds) -> tuple[Array, Array]:
        first, last = (xp.where(_is_near(argument), self.function(xp, side), np.nan) for side in argument)
        return first, last

    def _spread(self, xp: Library, formula: Formula, argument: Bounds, crest: float) -> Bounds:
        """Of a wave that has a crest there."""
        values = [formula(xp, side) for side in argument]
        for peak in (crest, crest + math.pi):
            first = peak + _TURN * xp.ceil((argument.lower - peak) / _TURN)
            values.append(formula(xp, xp.minimum(xp.maximum(first, argument.lower), argument.upper)))
        stacked, is_near = xp.stack(values), _is_near(argument)
        return Bounds(xp.where(is_near, xp.amin(stacked, 0), -1), xp.where(is_near, xp.amax(stacked, 0), 1))

    def extremes(self, arrays: Arrays, argument: Bounds) -> Bounds:
        return arrays.precision.widened(*self._spread(arrays.xp, self.function, argument, self.crest))

    def slopes(self, xp: Library, argument: Bounds) -> Bounds:
        return self._spread(xp, self.derivative, argument, self.crest - math.pi / 2)

    def arcs_over(self, xp: Library, argument: Bounds) -> list[tuple[Bounds, int, Formula]]:
        """Each turn moves the gap to a line by the same amount, so its least is within a turn of an end."""
        lower, upper = argument
        is_long = bool((argument.width > _TURN).any())
        arcs: list[tuple[Bounds, int, Formula]] = []
        for bend, peak in ((CONCAVE, self.crest), (CONVEX, self.crest + math.pi)):
            first = xp.floor((lower - peak + math.pi / 2) / _TURN)
            last = xp.floor((upper - peak + math.pi / 2) / _TURN)
            for turns in (first, first + 1, last - 1, last)[: 4 if is_long else 2]:
                middle = peak + _TURN * turns
                ends = (xp.minimum(xp.maximum(middle + half, lower), upper) for half in (-math.pi / 2, math.pi / 2))
                if ((part := Bounds(*ends)).width > 0).any():
                    arcs.append((part, bend, partial(_with_slope, middle, bend)))
        return arcs


def _is_near(argument: Bounds) -> Array:
    """Further out, rounding blurs where the crests are."""
    return cast(Array, abs(argument.lower) + abs(argument.upper) < _FURTHEST[argument.lower.itemsize])


def _with_slope(middle: Array, bend: int, xp: Library, slope: Array) -> Array:
    return cast(Array, middle + bend * xp.arcsin(slope.clip(-1, 1)))


def _wave(onnx: str, function: Formula, derivative: Formula, crest: float, at_zero: int) -> Curve:
    return _Wave(
        traits=curve_traits(Domain.ALL, Range(-1, 1, False), False, 1, onnx),
        function=function,
        derivative=derivative,
        crest=crest,
        arcs=(),
        corners=(),
        turns=(),
        noise=1,
        least_argument=-np.inf,
        rational=rational_at({0: at_zero}),
        inverse=no_inverse,
    )


OPERATORS = {
    "sin": lambda op: _wave("Sin", lambda xp, z: xp.sin(z), lambda xp, z: xp.cos(z), math.pi / 2, 0),
    "cos": lambda op: _wave("Cos", lambda xp, z: xp.cos(z), lambda xp, z: -xp.sin(z), 0, 1),
}
