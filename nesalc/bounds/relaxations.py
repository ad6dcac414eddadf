"""For each kind of neuron, lines that enclose it over an interval. Arrays are [neurons, batch]."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from nesalc.bounds.arrays import Arrays, Values
from nesalc.ir.nodes import Function


class Lines(NamedTuple):
    """`low_slope * z + low_offset <= f(z) <= high_slope * z + high_offset`, rounding included."""

    low_slope: Values
    low_offset: Values
    high_slope: Values
    high_offset: Values


class Line(NamedTuple):
    slope: Values
    offset: Values
    pivot: Values  # Where it touches the function, and so the point about which it turns.


@dataclass(frozen=True, eq=False)
class Relaxation(ABC):
    """A layer of neurons whose arguments lie between `lower` and `upper`."""

    arrays: Arrays
    lower: Values
    upper: Values

    @abstractmethod
    def image(self) -> tuple[Values, Values]:
        """Bounds on the results."""

    @abstractmethod
    def doubt(self) -> Values:
        """Positive where the neuron is not linear, and larger where tighter bounds would gain more."""

    @abstractmethod
    def lines(self) -> Lines: ...

    @cached_property
    def _lines(self) -> Lines:
        return self.lines()

    def default_knobs(self) -> Values:
        return self.arrays.xp.zeros_like(self.lower) + 0.5

    def line(self, knobs: Values, below: Values) -> Line:
        """A line under the function where `below` is 1 and over it where it is 0, steeper as a knob nears 1."""
        low_slope, low_offset, high_slope, high_offset = self._lines
        above = 1 - below
        return Line(below * low_slope + above * high_slope, below * low_offset + above * high_offset, 0)

    def leverage(self, coefficients: Values) -> Values:
        """The coefficients of the neurons whose line depends on its knob, and zero for the others."""
        return coefficients

    def _chord_slope(self, at_lower: Values, at_upper: Values) -> Values:
        return (at_upper - at_lower) / (self.upper - self.lower).clip(min=self.arrays.tiny)

    def _pad(self, magnitude: Values) -> Values:
        return 32 * self.arrays.epsilon * magnitude + self.arrays.tiny


class Identity(Relaxation):
    def image(self) -> tuple[Values, Values]:
        return self.lower, self.upper

    def doubt(self) -> Values:
        return self.arrays.xp.zeros_like(self.lower)

    def lines(self) -> Lines:
        zero = self.doubt()
        return Lines(zero + 1, zero, zero + 1, zero)


class Relu(Relaxation):
    def image(self) -> tuple[Values, Values]:
        return self.lower.clip(min=0), self.upper.clip(min=0)

    def doubt(self) -> Values:
        return self.arrays.xp.minimum(-self.lower, self.upper)

    def lines(self) -> Lines:
        below, above = (-self.lower).clip(min=0), self.upper.clip(min=0)
        width = above + below
        # Rounded up, so that the line through (lower, 0) stays above (upper, upper).
        slope = (above / (width + (width == 0)) * (1 + 8 * self.arrays.epsilon)).clip(max=1)
        offset = slope * below * (1 + 4 * self.arrays.epsilon)
        return Lines(self.arrays.put(above > below), self.arrays.xp.zeros_like(offset), slope, offset)

    @cached_property
    def _unstable(self) -> Values:
        return self.arrays.put(self.doubt() > 0)

    def default_knobs(self) -> Values:
        return self._lines.low_slope

    def leverage(self, coefficients: Values) -> Values:
        return coefficients.clip(min=0)

    def line(self, knobs: Values, below: Values) -> Line:
        # Any slope from 0 to 1 through the origin lies below.
        free = below * self._unstable
        fixed = 1 - free
        return Line(free * knobs + fixed * self._lines.high_slope, fixed * self._lines.high_offset, 0)


class Curve(NamedTuple):
    """A smooth monotone function. Each member takes the array library first."""

    value: Callable[[Any, Values], Values]
    slope_at_value: Callable[[Any, Values], Values]
    with_slope: Callable[[Any, Values], tuple[Values, ...]]  # The arguments at which it has this slope.
    slopes: tuple[float, float]
    floor: float | None = None  # A softmax's sum includes exp(0).


def _sigmoid_with_slope(xp: Any, slope: Values) -> tuple[Values, Values]:
    value = 2 * slope / (1 + xp.sqrt((1 - 4 * slope).clip(min=0)))
    argument = xp.log(value / (1 - value))
    return argument, -argument


CURVES = {
    Function.SIGMOID: Curve(
        lambda xp, z: 1 / (1 + xp.exp(-z)), lambda xp, y: y * (1 - y), _sigmoid_with_slope, (1e-30, 0.25)
    ),
    Function.TANH: Curve(
        lambda xp, z: xp.tanh(z),
        lambda xp, y: 1 - y * y,
        lambda xp, s: tuple(z / 2 for z in _sigmoid_with_slope(xp, s / 4)),
        (1e-30, 1),
    ),
    Function.EXP: Curve(lambda xp, z: xp.exp(z), lambda xp, y: y, lambda xp, s: (xp.log(s),), (1e-30, 1e30)),
    Function.LOG: Curve(lambda xp, z: xp.log(z), lambda xp, y: xp.exp(-y), lambda xp, s: (1 / s,), (1e-30, 1), 1),
    Function.RECIPROCAL: Curve(
        lambda xp, z: 1 / z, lambda xp, y: -y * y, lambda xp, s: (xp.sqrt(-1 / s),), (-1, -1e-30), 1
    ),
}


@dataclass(frozen=True, eq=False)
class Smooth(Relaxation):
    curve: Curve

    @cached_property
    def _ends(self) -> tuple[Values, Values]:
        return self.curve.value(self.arrays.xp, self.lower), self.curve.value(self.arrays.xp, self.upper)

    def image(self) -> tuple[Values, Values]:
        low, high = self._ends[:: 1 if self.curve.slopes[1] > 0 else -1]
        return low - self._pad(abs(low)), high + self._pad(abs(high))

    def doubt(self) -> Values:
        return self.upper - self.lower

    def lines(self) -> Lines:
        slope = self._chord_slope(*self._ends).clip(*self.curve.slopes)
        return Lines(slope, self.touch(slope, 1)[0], slope, self.touch(slope, -1)[0])

    @cached_property
    def _slope_range(self) -> tuple[Values, Values, Values]:
        """The least slope on the interval, the chord's, and the greatest."""
        xp = self.arrays.xp
        middle = self.curve.value(xp, xp.minimum(self.lower.clip(min=0), self.upper))
        first, last, inner = (self.curve.slope_at_value(xp, value) for value in (*self._ends, middle))
        return xp.minimum(first, last), self._lines.low_slope, xp.maximum(xp.maximum(first, last), inner)

    def line(self, knobs: Values, below: Values) -> Line:
        least, chord, most = self._slope_range
        turn = 2 * knobs - 1
        slope = chord + turn.clip(min=0) * (most - chord) + turn.clip(max=0) * (chord - least)
        slope = slope.clip(*self.curve.slopes)
        return Line(slope, *self.touch(slope, 2 * below - 1))

    def touch(self, slope: Values, side: Values) -> tuple[Values, Values]:
        """The offset of the best line of this slope below (`side` 1) or above (-1), and where it touches."""
        xp = self.arrays.xp
        inner = (xp.minimum(xp.maximum(z, self.lower), self.upper) for z in self.curve.with_slope(xp, slope))
        at_lower, at_upper = self._ends
        place, best = self.lower, side * (at_lower - slope * self.lower)
        for candidate, value in ((self.upper, at_upper), *((z, self.curve.value(xp, z)) for z in inner)):
            gap = side * (value - slope * candidate)
            place, best = place + (gap < best) * (candidate - place), xp.minimum(best, gap)
        reach = abs(slope) * (abs(self.lower) + abs(self.upper) + 1)
        return side * (best - self._pad(abs(at_lower) + abs(at_upper) + reach)), place


@dataclass(frozen=True, eq=False)
class ReluDifference(Relaxation):
    """`relu(a + z) - relu(a)`, where `a` lies within the bounds of `twin`.

    For a fixed z it is monotone in a, so its extremes are at the ends of a's interval.
    """

    twin: Relaxation

    def _extremes(self, z: Values) -> tuple[Values, Values]:
        xp = self.arrays.xp
        ends = [xp.maximum(z + a.clip(max=0), -a.clip(min=0)) for a in (self.twin.lower, self.twin.upper)]
        return xp.minimum(*ends), xp.maximum(*ends)

    def _clearance(self) -> tuple[Values, Values]:
        """By how much both neurons are surely on, and surely off. A rounded sum keeps its sign."""
        return self.twin.lower + self.lower.clip(max=0), -(self.twin.upper + self.upper.clip(min=0))

    def image(self) -> tuple[Values, Values]:
        low, high = self._extremes(self.lower)[0], self._extremes(self.upper)[1]
        pad = 4 * self.arrays.epsilon
        return low - pad * abs(low), high + pad * abs(high)

    def doubt(self) -> Values:
        return -self.arrays.xp.maximum(*self._clearance())

    def lines(self) -> Lines:
        xp, lower, upper = self.arrays.xp, self.lower, self.upper
        on, off = (self.arrays.put(clearance >= 0) for clearance in self._clearance())
        mixed = (1 - on) * (1 - off)
        (low_start, high_start), (low_end, high_end) = self._extremes(lower), self._extremes(upper)
        low_slope = self._chord_slope(low_start, low_end).clip(0, 1)
        high_slope = self._chord_slope(high_start, high_end).clip(0, 1)
        # The upper envelope is convex, so its ends decide; the lower one also has corners.
        high = xp.maximum(high_start - high_slope * lower, high_end - high_slope * upper)
        low = xp.minimum(low_start - low_slope * lower, low_end - low_slope * upper)
        for corner in (-self.twin.lower, -self.twin.upper):
            z = xp.minimum(xp.maximum(corner, lower), upper)
            low = xp.minimum(low, self._extremes(z)[0] - low_slope * z)
        pad = self._pad(upper.clip(min=0) - lower.clip(max=0))
        return Lines(on + mixed * low_slope, mixed * (low - pad), on + mixed * high_slope, mixed * (high + pad))


@dataclass(frozen=True, eq=False)
class SquashDifference(Relaxation):
    """`f(a + z) - f(a)` for a sigmoid or tanh: z times a slope that f has somewhere between the two."""

    twin: Smooth

    def _extremes(self, z: Values) -> tuple[Values, Values]:
        xp, steepest = self.arrays.xp, self.twin.curve.slopes[1]
        first, last = self.twin.lower + self.lower.clip(max=0), self.twin.upper + self.upper.clip(min=0)
        products = []
        for distance, outward in ((xp.maximum(first, -last).clip(min=0), 1), (xp.maximum(-first, last), -1)):
            decay = xp.exp(-distance * 2 * steepest**0.5)
            products.append(z * (4 * steepest * decay / (1 + decay) ** 2 + outward * self._pad(steepest)))
        return xp.minimum(*products), xp.maximum(*products)

    def image(self) -> tuple[Values, Values]:
        pad = self._pad(abs(self.lower) + abs(self.upper))
        return self._extremes(self.lower)[0] - pad, self._extremes(self.upper)[1] + pad

    def doubt(self) -> Values:
        return self.upper - self.lower

    def lines(self) -> Lines:
        xp, pad = self.arrays.xp, self._pad(abs(self.lower) + abs(self.upper))
        (low_start, high_start), (low_end, high_end) = self._extremes(self.lower), self._extremes(self.upper)
        low_slope = self._chord_slope(low_start, low_end).clip(0, 1)
        high_slope = self._chord_slope(high_start, high_end).clip(0, 1)
        low = xp.minimum(low_start - low_slope * self.lower, low_end - low_slope * self.upper)
        high = xp.maximum(high_start - high_slope * self.lower, high_end - high_slope * self.upper)
        return Lines(low_slope, low - pad, high_slope, high + pad)


def relax(
    function: Function | None, arrays: Arrays, lower: Values, upper: Values, twin: Relaxation | None = None
) -> Relaxation:
    if isinstance(twin, Smooth):
        return SquashDifference(arrays, lower, upper, twin)
    if twin is not None:
        return ReluDifference(arrays, lower, upper, twin)
    if function is None or function is Function.RELU:
        return (Identity if function is None else Relu)(arrays, lower, upper)
    curve = CURVES[function]
    if curve.floor is not None:
        lower, upper = lower.clip(min=curve.floor), upper.clip(min=curve.floor)
    return Smooth(arrays, lower, upper, curve)
