"""A function of one number, enclosed from what it states of its shape: where it is convex, concave or straight."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from nesalc.floats.arrays import NUMPY, Arrays, Library
from nesalc.floats.rounding import DOUBLE, Bounds, as_bounds
from nesalc.ir.exact import Array, Exact
from nesalc.ops.definition import Domain, Enclosure, Plane, Primitive, Range, Relaxation, Traits

# It takes the array library first.
Formula = Callable[[Library, Array], Array]

CONVEX, CONCAVE = 1, -1
_NARROWEST = 1e-4  # An interval that is no longer split.
_LONG, _WORTH_TURNING = 1.0, 0.1
_SPLIT_AT_ZERO = 0.2  # Of the width: nearer an end than this, zero is no better than the middle.


class Arc(NamedTuple):
    """A part of a curve that bends one way."""

    start: float
    end: float
    bend: int
    with_slope: Formula  # Roughly where it has a slope. An error here only loosens the planes.


def curve_traits(domain: Domain, results: Range, increases: bool, steepest: float, onnx: str | None) -> Traits:
    return Traits(
        arity=1, domain=domain, range=results, keeps_order=increases, steepest=steepest, piecewise_linear=False,
        rectifies=False, takes_largest=False, onnx=onnx,
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True, eq=False)
class Curve(Primitive):
    traits: Traits
    function: Formula
    derivative: Formula  # At an arc's end, that of the arc.
    arcs: tuple[Arc, ...]  # It is straight between them.
    corners: tuple[float, ...]  # Where an arc meets a straight part.
    turns: tuple[float, ...]  # Its local extremes.
    noise: float  # Both formulas are within a few units in the last place of their own size plus this.
    least_argument: float  # Promised by whoever built the node.
    rational: Callable[[Exact], Exact | None]
    inverse: Callable[[Fraction], Fraction | None]

    def value(self, *operands: Array) -> Array:
        return self.function(NUMPY, operands[0])

    def exact(self, *operands: Exact) -> Exact | None:
        return self.rational(operands[0])

    def preimage(self, result: Fraction) -> Fraction | None:
        return self.inverse(result)

    def interval(self, *operands: Bounds) -> Bounds:
        argument = self._promised(operands[0])
        lower, upper = as_bounds(*self.extremes(Arrays(), argument))
        if self.traits.keeps_order:  # Each end counts by itself, even if the other is infinite or outside the domain.
            ends = as_bounds(*DOUBLE.widened(*(self.value(side) for side in argument)))
            known = self.traits.domain is Domain.ALL or argument.upper > 0
            upper = np.where(known, np.minimum(upper, ends.upper + DOUBLE.pad(np.array(self.noise))), upper)
            known = self.traits.domain is Domain.ALL or argument.lower > 0
            lower = np.where(known, np.maximum(lower, ends.lower - DOUBLE.pad(np.array(self.noise))), lower)
        return Bounds(*(side.clip(*self.traits.range[:2]) for side in (lower, upper)))

    def gradient(self, argument: Array, blur: Array | None) -> Array:
        return self.derivative(NUMPY, argument)

    def relax(self, arrays: Arrays, argument: Bounds) -> Relaxation:
        return Tangents(arrays, self._promised(argument), self)

    def relax_difference(self, twin: Enclosure, change: Bounds) -> Enclosure:
        return _CurveDifference(twin.arrays, change, self, twin.argument)

    def _promised(self, argument: Bounds) -> Bounds:
        if self.least_argument == -np.inf:
            return argument
        return Bounds(*(side.clip(min=self.least_argument) for side in argument))

    def ends(self, xp: Library, argument: Bounds) -> tuple[Array, Array]:
        """The values at both ends, or NaN where a pole lies between."""
        first, last = (self.function(xp, side) for side in argument)
        if self.traits.domain in (Domain.POSITIVE, Domain.NOT_ZERO):
            is_clear = (argument.lower > 0) | ((argument.upper < 0) & (self.traits.domain is Domain.NOT_ZERO))
            return xp.where(is_clear, first, np.nan), xp.where(is_clear, last, np.nan)
        return first, last

    def extremes(self, arrays: Arrays, argument: Bounds) -> Bounds:
        xp = arrays.xp
        first, last = self.ends(xp, argument)
        low, high = xp.minimum(first, last), xp.maximum(first, last)
        for turn in self.turns:
            value = self.function(xp, nearest(xp, turn, argument))
            low, high = xp.minimum(low, value), xp.maximum(high, value)
        pad = arrays.precision.pad
        return Bounds(low - pad(abs(low) + self.noise), high + pad(abs(high) + self.noise))

    def slopes(self, xp: Library, argument: Bounds) -> Bounds:
        """The derivative is monotone along an arc, so its extremes are at the ends of arcs."""
        first, last = (self.derivative(xp, side) for side in argument)
        low, high = xp.minimum(first, last), xp.maximum(first, last)
        for joint in {end for arc in self.arcs for end in arc[:2] if np.isfinite(end)}:
            slope = self.derivative(xp, nearest(xp, joint, argument))
            low, high = xp.minimum(low, slope), xp.maximum(high, slope)
        return Bounds(low, high)

    def arcs_over(self, xp: Library, argument: Bounds) -> list[tuple[Bounds, int, Formula]]:
        """The part of each arc that lies within the bounds, which is a single end if none does."""
        parts = ((Bounds(*(nearest(xp, end, argument) for end in arc[:2])), arc) for arc in self.arcs)
        return [(part, arc.bend, arc.with_slope) for part, arc in parts]


def nearest(xp: Library, point: float, bounds: Bounds) -> Array:
    return xp.minimum(bounds.lower.clip(min=point), bounds.upper)


def rational_at(points: Mapping[int, Fraction | int]) -> Callable[[Exact], Exact | None]:
    """For a curve that is rational only at these arguments."""

    def rational(argument: Exact) -> Exact | None:
        if not argument.is_double or not np.isin(argument.floats, list(points)).all():
            return None
        return Exact.of([points[int(each)] for each in argument.floats])

    return rational


def inverse_at(points: Mapping[int, Fraction | int]) -> Callable[[Fraction], Fraction | None]:
    return {Fraction(result): Fraction(argument) for argument, result in points.items()}.get


def no_inverse(result: Fraction) -> None:
    return None


@dataclass(eq=False)
class Tangents(Relaxation):
    """Any slope will do, with the offset at which the line just clears the curve."""

    stride = 0.4  # The best slope lies well inside its range, and a line far from it loses much.
    curve: Curve

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        return self.curve.ends(self.arrays.xp, self.argument)

    @cached_property
    def _arcs(self) -> list[tuple[Bounds, int, Formula]]:
        return self.curve.arcs_over(self.arrays.xp, self.argument)

    @cached_property
    def _slopes(self) -> Bounds:
        return self.curve.slopes(self.arrays.xp, self.argument)

    @cached_property
    def _chord(self) -> Array:
        xp, (first, last) = self.arrays.xp, self._ends
        slope = (last - first) / self.argument.width.clip(min=self.arrays.precision.tiny)
        return xp.minimum(xp.maximum(slope, self._slopes.lower), self._slopes.upper)

    def image(self) -> Bounds:
        least, greatest, _ = self.curve.traits.range
        return Bounds(*(side.clip(least, greatest) for side in self.curve.extremes(self.arrays, self.argument)))

    def instability(self) -> Array:
        bent = sum(part.width for part, _, _ in self._arcs) + 0 * self.argument.lower
        return self.arrays.xp.nan_to_num(bent + 0 * self._ends[0], nan=1e30)

    def planes(self) -> tuple[Plane, Plane]:
        below, above = self._first_slopes
        return Plane(below, self._clear(below, 1, False)[0]), Plane(above, self._clear(above, -1, False)[0])

    @cached_property
    def _first_slopes(self) -> tuple[Array, Array]:
        """Parallel lines lose least in later passes, unless the interval is long and bends both ways."""
        if not (self.curve.traits.keeps_order and len(self._arcs) > 1 and (self.argument.width > _LONG).any()):
            return self._chord, self._chord
        return self._resting_on_an_end(1), self._resting_on_an_end(-1)

    def _resting_on_an_end(self, side: int) -> Array:
        """The line turns about its touch until it meets the far end, if that brings it nearer at the middle."""
        xp, (lower, upper), middle = self.arrays.xp, self.argument, self.argument.middle
        best = slope = self._chord
        offset, touch = self._clear(slope, side, True)
        height = side * (slope * middle + offset)
        height = height + _WORTH_TURNING * (side * self.curve.function(xp, middle) - height)
        for _ in range(2):
            end, at_end = xp.where(touch < middle, upper, lower), xp.where(touch < middle, *self._ends[::-1])
            slope = (at_end - self.curve.function(xp, touch)) / (end - touch + (end == touch))
            offset, touch = self._clear(slope, side, True)
            is_better = (reached := side * (slope * middle + offset)) > height
            best, height = xp.where(is_better, slope, best), xp.maximum(height, reached)
        return xp.where(self.argument.width > _LONG, best, self._chord)

    def first_tilts(self) -> Array:
        return self.arrays.xp.zeros_like(self.argument.lower) + 0.5

    @cached_property
    def _slope_range(self) -> Bounds:
        """Near a pole or a root's edge the steepest slope is out of all proportion."""
        xp, (least, most), chord = self.arrays.xp, self._slopes, self._chord
        reach = 8 * xp.minimum(most - chord, chord - least) + 8 * abs(chord)
        return Bounds(xp.maximum(least, chord - reach), xp.minimum(most, chord + reach))

    def tilted(self, tilts: Array, below: Array, is_rough: bool) -> tuple[Plane, Array]:
        (below_slope, above_slope), (least, most), turn = self._first_slopes, self._slope_range, 2 * tilts - 1
        first = below_slope if below_slope is above_slope else self.arrays.xp.where(below > 0, below_slope, above_slope)
        slope = first + turn.clip(min=0) * (most - first) + turn.clip(max=0) * (first - least)
        offset, touch = self._clear(slope, 2 * below - 1, is_rough)
        return Plane(slope, offset), touch

    def _clear(self, slope: Array, side: Array | int, is_rough: bool) -> tuple[Array, Array]:
        """The offset of the best line of this slope below (`side` 1) or above (-1), and where it touches."""
        xp, curve, (lower, upper) = self.arrays.xp, self.curve, self.argument
        touch, least = lower, side * (self._ends[0] - slope * lower)
        gaps = [(upper, side * (self._ends[1] - slope * upper))]
        for z in (nearest(xp, corner, self.argument) for corner in curve.corners):
            gaps.append((z, side * (curve.function(xp, z) - slope * z)))
        for (start, end), bend, with_slope in self._arcs:
            if isinstance(side, int) and side != bend:
                continue  # There the least gap is at an end, which a neighbour has.
            z = xp.minimum(xp.fmax(with_slope(xp, slope), start), end)
            gap = side * (curve.function(xp, z) - slope * z)
            if not is_rough:
                # The gap is convex along the arc, so it stays above its own tangent at z.
                lean = side * (curve.derivative(xp, z) - slope)
                drop = xp.maximum(lean * (z - start), lean * (z - end))
                gap = gap - (side * bend > 0) * (drop + self.arrays.precision.pad(drop))
            gaps.append((z, gap))
        for z, gap in gaps:
            touch, least = xp.where(gap < least, z, touch), xp.minimum(least, gap)
        if is_rough:
            return side * least, touch
        reach = abs(lower) + abs(upper) + 1
        size = abs(self._ends[0]) + abs(self._ends[1]) + abs(least) + (abs(slope) + curve.noise) * reach
        return side * (least - self.arrays.precision.pad(size)), touch

    def tilt_gradient(self, coefficients: Array, argument: Array, pivot: Array | None) -> Array:
        assert pivot is not None
        return cast(Array, coefficients * (argument - pivot))

    def split_points(self) -> Array:
        xp, (lower, upper), width = self.arrays.xp, self.argument, self.argument.width
        # Most curves change their bend at zero, or have their pole there.
        point = xp.where(xp.minimum(-lower, upper) > _SPLIT_AT_ZERO * width, 0, self.argument.middle)
        return xp.where(self.instability() > _NARROWEST, point, lower)

    def split_scores(self, coefficients: Array, plane: Plane, argument: Array) -> tuple[Array, Array]:
        xp, (lower, upper) = self.arrays.xp, self.argument
        points = lower, upper, self.argument.middle, xp.minimum(xp.maximum(argument, lower), upper)
        gaps = [coefficients * (self.curve.function(xp, z) - plane.slope * z - plane.offset) for z in points]
        return xp.maximum(xp.maximum(gaps[0], gaps[1]), gaps[2]), gaps[3]


@dataclass(eq=False)
class _CurveDifference(Enclosure):
    """`f(a + z) - f(a)`: z times a slope that f has somewhere between the two."""

    curve: Curve
    twin: Bounds

    @cached_property
    def _at_ends(self) -> list[Bounds]:
        xp, (lower, upper), precision = self.arrays.xp, self.argument, self.arrays.precision
        between = precision.widened(self.twin.lower + lower.clip(max=0), self.twin.upper + upper.clip(min=0))
        least, most = self.curve.slopes(xp, between)
        pad = precision.pad(2 * (abs(least) + abs(most) + self.curve.noise))
        products = ((z * (least - pad), z * (most + pad)) for z in self.argument)
        return [Bounds(xp.minimum(*pair) - precision.tiny, xp.maximum(*pair) + precision.tiny) for pair in products]

    def image(self) -> Bounds:
        xp, (start, end) = self.arrays.xp, self._at_ends
        return Bounds(xp.minimum(start.lower, end.lower), xp.maximum(start.upper, end.upper))

    def instability(self) -> Array:
        return self.argument.width

    def planes(self) -> tuple[Plane, Plane]:
        """The lower envelope is concave and the upper one convex, so their ends decide."""
        xp, (lower, upper), precision = self.arrays.xp, self.argument, self.arrays.precision
        steepest, planes = self.curve.traits.steepest, []
        pad = precision.pad(steepest * (abs(lower) + abs(upper)))
        for first, last, side in zip(*self._at_ends, (1, -1), strict=True):
            slope = ((last - first) / (upper - lower).clip(min=precision.tiny)).clip(-steepest, steepest)
            gap = xp.minimum(side * (first - slope * lower), side * (last - slope * upper))
            planes.append(Plane(slope, side * (gap - pad)))
        return planes[0], planes[1]
