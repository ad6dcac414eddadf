"""The product of two values, between McCormick's planes."""

from fractions import Fraction
from functools import cached_property
from typing import cast

import numpy as np

from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import DOUBLE, Bounds, as_bounds
from nesalc.ir.exact import MOST_BITS, Array, Exact
from nesalc.ops.definition import ANY_NUMBER, Domain, Enclosure, Plane, Primitive, Relaxation, Traits

_NARROWEST = 1e-6  # A factor's interval that is no longer split, relative to its size.


def _halves(values: Array) -> tuple[Array, Array]:
    return values[: len(values) // 2], values[len(values) // 2 :]


class Product(Primitive):
    traits = Traits(
        arity=2, domain=Domain.ALL, range=ANY_NUMBER, keeps_order=False, steepest=np.inf, piecewise_linear=False,
        rectifies=False, takes_largest=False, onnx="Mul",
    )  # fmt: skip

    def value(self, *operands: Array) -> Array:
        return operands[0] * operands[1]

    def exact(self, *operands: Exact) -> Exact | None:
        is_small = all(each.is_double for each in operands) or sum(each.bits for each in operands) <= MOST_BITS
        return operands[0] * operands[1] if is_small else None

    def preimage(self, result: Fraction) -> None:
        return None

    def interval(self, *operands: Bounds) -> Bounds:
        corners = [np.where((x == 0) | (y == 0), 0, x * y) for x in operands[0] for y in operands[1]]
        return as_bounds(*DOUBLE.widened(np.min(corners, axis=0), np.max(corners, axis=0)))

    def gradient(self, argument: Array, blur: Array | None) -> Array:
        return np.concatenate(_halves(argument)[::-1])

    def relax(self, arrays: Arrays, argument: Bounds) -> Relaxation:
        return _McCormick(arrays, argument)

    def relax_difference(self, twin: Enclosure, change: Bounds) -> Enclosure:
        raise NotImplementedError("a product has no steepest slope")


class _McCormick(Relaxation):
    """xy is ax + by - ab + (x - b)(y - a). The point (b, a) moves along a diagonal of the box, by t from -1 to 1.

    On the right diagonal the last term has one sign, but for (1 - t²) times the product of the radii.
    """

    @cached_property
    def _middles(self) -> tuple[Array, Array]:
        return _halves(self.argument.middle)

    @cached_property
    def _radii(self) -> tuple[Array, Array]:
        return _halves(self.argument.width / 2)

    @cached_property
    def _pad(self) -> Array:
        precision = self.arrays.precision
        x, y = _halves(self.arrays.xp.maximum(abs(self.argument.lower), abs(self.argument.upper)) + precision.tiny)
        return precision.pad(x * y)

    def image(self) -> Bounds:
        xp, (lower, upper) = self.arrays.xp, map(_halves, self.argument)
        corners = xp.stack([x * y for x in (lower[0], upper[0]) for y in (lower[1], upper[1])])
        return self.arrays.precision.widened(xp.amin(corners, 0), xp.amax(corners, 0))

    def instability(self) -> Array:
        return self._radii[0] * self._radii[1]

    def _flattest(self, side: Array | int) -> Array:
        """The t that gives the least slopes, which pass on the least of what was lost before."""
        (x, y), (x_radius, y_radius) = self._middles, self._radii
        t: Array = -(y * x_radius + side * x * y_radius) / (2 * self.instability() + self.arrays.precision.tiny)
        return t.clip(-1, 1)

    def _plane(self, t: Array, side: Array | int) -> Plane:
        a, b = self._middles[1] + t * self._radii[1], self._middles[0] + side * t * self._radii[0]
        offset = -a * b - side * ((1 - t * t) * self.instability() + self._pad)
        return Plane(self.arrays.xp.concatenate([a, b]), offset)

    def planes(self) -> tuple[Plane, Plane]:
        return self._plane(self._first[0], 1), self._plane(self._first[1], -1)

    @cached_property
    def _first(self) -> tuple[Array, Array]:
        return self._flattest(1), self._flattest(-1)

    def first_tilts(self) -> Array:
        return self.arrays.xp.zeros_like(self._radii[0]) + 0.5

    def tilted(self, tilts: Array, below: Array, is_rough: bool) -> tuple[Plane, None]:
        first, turn = self.arrays.xp.where(below > 0, *self._first), 2 * tilts - 1
        return self._plane((first + turn - first * abs(turn)).clip(-1, 1), 2 * below - 1), None

    def tilt_gradient(self, coefficients: Array, argument: Array, pivot: Array | None) -> Array:
        (x, y), (x_middle, y_middle), (x_radius, y_radius) = _halves(argument), self._middles, self._radii
        return cast(Array, coefficients * y_radius * (x - x_middle) + abs(coefficients) * x_radius * (y - y_middle))

    def split_points(self) -> Array:
        xp, (lower, upper) = self.arrays.xp, self.argument
        is_wide = self.argument.width > _NARROWEST * (abs(lower) + abs(upper) + 1e-3)
        return xp.where(is_wide & xp.concatenate([self.instability() > 0] * 2), self.argument.middle, lower)

    def split_scores(self, coefficients: Array, plane: Plane, argument: Array) -> tuple[Array, Array]:
        """Halving either factor halves the loss, so each estimate favours one."""
        loss, join = abs(coefficients) * self.instability(), self.arrays.xp.concatenate
        return join([loss, 0.9 * loss]), join([0.9 * loss, loss])


OPERATORS = {"mul": lambda op: Product()}
