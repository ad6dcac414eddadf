"""What the auditor knows of each operator. One question carries it all: how far can f(z) - s·z fall on an interval?

`lower`, `upper` and `slopes` have the operands on their first axis. A NaN means that nothing is known.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np

from nesalc.ir.exact import Array


class Range(NamedTuple):
    lowest: float
    highest: float
    is_open: bool = False  # The ends are never reached.


ANYTHING = Range(-math.inf, math.inf)
RANGES = {
    **dict.fromkeys(("relu", "sqrt"), Range(0, math.inf)),
    **dict.fromkeys(("exp", "softplus"), Range(0, math.inf, True)),
    **dict.fromkeys(("sigmoid", "softmax"), Range(0, 1, True)),
    **dict.fromkeys(("tanh", "softsign", "erf"), Range(-1, 1, True)),
    **dict.fromkeys(("sin", "cos", "sign"), Range(-1, 1)),
    "elu": Range(-1, math.inf, True),
    "log_softmax": Range(-math.inf, 0, True),
}
# Strictly increasing operators, with their values at zero. Those without keep the order within each run.
INCREASING: dict[str, float | None] = {
    **{"sigmoid": 0.5, "exp": 1, "tanh": 0, "softsign": 0, "erf": 0, "elu": 0},
    **dict.fromkeys(("softmax", "log_softmax", "normalize")),
}

_ROUNDING = 2.0**-50  # Covers a few correctly rounded operations.


class Operator(ABC):
    operands = 1
    span = ANYTHING

    @abstractmethod
    def least(self, sign: int, slopes: Array, lower: Array, upper: Array) -> Array:
        """A lower bound on sign · (f(z) - slopes · z) over the intervals, for any slopes, rounding included."""

    @abstractmethod
    def slopes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Good slopes for a line below f and for one above. Soundness does not depend on them."""

    def image(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        flat = np.zeros_like(lower[: self.operands])
        least, negated = self.least(1, flat, lower, upper), self.least(-1, flat, lower, upper)
        return np.fmax(least, self.span.lowest), np.fmin(-negated, self.span.highest)


def smallest(sign: int, slope: Array, points: list[tuple[Any, Any]]) -> Array:
    """The least of sign · (value - slope · z) at these pairs (z, value), rounded down."""
    products = ((slope * z, value) for z, value in points)
    return cast(
        Array, reduce(np.minimum, (sign * (f - line) - _ROUNDING * (abs(f) + abs(line)) for line, f in products))
    )


def chord(lower: Array, upper: Array, at_lower: Array, at_upper: Array) -> Array:
    return np.asarray((at_upper - at_lower) / np.maximum(upper - lower, 1e-300))


class Relu(Operator):
    def least(self, sign: int, slopes: Array, lower: Array, upper: Array) -> Array:
        corner = [np.clip(0, lower[0], upper[0])] if sign > 0 else []
        return smallest(sign, slopes[0], [(z, np.maximum(z, 0)) for z in (lower[0], upper[0], *corner)])

    def slopes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        # The threshold is off centre so that rounding, which differs between machines, never tips a symmetric case.
        on, off = np.maximum(upper, 0), np.minimum(lower, 0)
        return (on > -1.0001 * off).astype(float), chord(off, on, np.zeros(1), on)

    def image(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        return np.maximum(lower[0], 0), np.maximum(upper[0], 0)


class ReluDifference(Operator):
    """relu(a + z) - relu(a). The interval of `a` follows that of z. For a fixed z, it is monotone in `a`."""

    @staticmethod
    def _value(z: Array, a: Array) -> Array:
        return np.asarray(np.maximum(z + np.minimum(a, 0), -np.maximum(a, 0)))

    def least(self, sign: int, slopes: Array, lower: Array, upper: Array) -> Array:
        points = []
        for a in (lower[1], upper[1]):
            corner = [np.clip(-a, lower[0], upper[0])] if sign > 0 else []
            points += [(z, self._value(z, a)) for z in (lower[0], upper[0], *corner)]
        return smallest(sign, slopes[0], points)

    def _extremes(self, z: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        ends = self._value(z, lower[1]), self._value(z, upper[1])
        return np.minimum(*ends), np.maximum(*ends)

    def slopes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        starts, ends = self._extremes(lower[0], lower, upper), self._extremes(upper[0], lower, upper)
        below, above = (chord(lower[:1], upper[:1], *pair).clip(0, 1) for pair in zip(starts, ends, strict=True))
        return below, above

    def image(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        least, most = self._extremes(lower[0], lower, upper)[0], self._extremes(upper[0], lower, upper)[1]
        return least - _ROUNDING * abs(least), most + _ROUNDING * abs(most)


class Product(Operator):
    """Linear in each operand, so its extremes lie at corners."""

    operands = 2

    def least(self, sign: int, slopes: Array, lower: Array, upper: Array) -> Array:
        corners = ((x * y, slopes[0] * x, slopes[1] * y) for x in (lower[0], upper[0]) for y in (lower[1], upper[1]))
        return cast(
            Array,
            reduce(np.minimum, (sign * (f - a - b) - _ROUNDING * (abs(f) + abs(a) + abs(b)) for f, a, b in corners)),
        )

    def slopes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Of McCormick's planes and their mixtures, the flattest: they pass on the least of what was lost before."""
        (x, y), (x_radius, y_radius), planes = (lower + upper) / 2, (upper - lower) / 2, []
        for side in (1, -1):
            mix = (-(y * x_radius + side * x * y_radius) / (2 * x_radius * y_radius + 1e-300)).clip(-1, 1)
            planes.append(np.array([y + mix * y_radius, x + side * mix * x_radius]))
        return planes[0], planes[1]


class Residue(Operator):
    """Clips to [-1/2, 1/2]."""

    span = Range(-0.5, 0.5)

    def value(self, z: Array) -> Array:
        return np.asarray(np.clip(z, -0.5, 0.5))

    def least(self, sign: int, slopes: Array, lower: Array, upper: Array) -> Array:
        corners = (np.clip(z, lower[0], upper[0]) for z in (-0.5, 0.5))
        return smallest(sign, slopes[0], [(z, self.value(z)) for z in (lower[0], upper[0], *corners)])

    def slopes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        return np.zeros_like(lower), np.zeros_like(lower)


@dataclass(frozen=True)
class Noise(Operator):
    """Any number of at most `relative` |z| + `absolute` in size. Its worst case is concave, so the ends decide."""

    relative: float
    absolute: float

    def least(self, sign: int, slopes: Array, lower: Array, upper: Array) -> Array:
        ends = [(z, -sign * (self.relative * abs(z) + self.absolute + 2.0**-500)) for z in (lower[0], upper[0])]
        return smallest(sign, slopes[0], ends)

    def slopes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        return np.zeros_like(lower), np.zeros_like(lower)


@dataclass(frozen=True)
class Staircase(Operator):
    """Rises by one at each whole number plus `shift`, so only the ends and the outermost steps matter."""

    shift: float
    value: Callable[[Array], Array]
    is_sign: bool = False  # Then it has one step, from -1 to 1.

    def least(self, sign: int, slopes: Array, lower: Array, upper: Array) -> Array:
        low, high = lower[0], upper[0]
        at_low, at_high = self.value(low), self.value(high)
        first, last = (0.0, 0.0) if self.is_sign else (at_low + 1 - self.shift, at_high - self.shift)
        rises = at_low < at_high
        first, last = np.where(rises, first, low), np.where(rises, last, low)
        beyond = (at_high, at_low) if self.is_sign else (at_low + rises, at_high - rises)
        points = [(low, at_low), (first, at_low), (first, beyond[0]), (last, beyond[1]), (last, at_high)]
        return np.where(np.maximum(-low, high) < 2**50, smallest(sign, slopes[0], [*points, (high, at_high)]), np.nan)

    def slopes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        slope = (self.value(upper) - self.value(lower) > 1) * float(not self.is_sign)
        return slope, slope
