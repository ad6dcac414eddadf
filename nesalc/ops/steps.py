"""Staircases. Over one step they are constant; over many, their trend give or take a step."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from nesalc.floats.arrays import NUMPY, Arrays, Library
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array, Exact
from nesalc.ops.definition import ANY_NUMBER, Domain, Enclosure, Plane, Primitive, Range, Relaxation, Traits

_NARROWEST = 1e-4  # An interval with a jump at its end that is no longer split.


@dataclass(frozen=True, kw_only=True, eq=False)
class Staircase(Primitive):
    traits: Traits
    function: Callable[[Library, Array], Array]  # It never falls, and floats compute it exactly.
    on_fraction: Callable[[Fraction], int]
    jump_near: Callable[[Library, Array], Array]
    deviation: tuple[float, float]  # Bounds on the result minus the argument.

    def value(self, *operands: Array) -> Array:
        return self.function(NUMPY, operands[0])

    def exact(self, *operands: Exact) -> Exact:
        if operands[0].is_double:
            return Exact(self.value(operands[0].floats))
        return Exact.of([self.on_fraction(each) for each in operands[0].fractions()])

    def preimage(self, result: Fraction) -> None:
        return None

    def interval(self, *operands: Bounds) -> Bounds:
        return Bounds(*map(self.value, operands[0]))

    def gradient(self, argument: Array, blur: Array | None) -> Array:
        return np.ones_like(argument) if np.isfinite(self.deviation[0]) else 1 / (1 + argument**2)

    def relax(self, arrays: Arrays, argument: Bounds) -> Relaxation:
        return _Band(arrays, argument, self)

    def relax_difference(self, twin: Enclosure, change: Bounds) -> Enclosure:
        raise NotImplementedError("a jump has no steepest slope")


@dataclass(eq=False)
class _Band(Relaxation):
    staircase: Staircase

    def image(self) -> Bounds:
        return Bounds(*(self.staircase.function(self.arrays.xp, side) for side in self.argument))

    def instability(self) -> Array:
        return self.image().width

    @cached_property
    def _planes(self) -> tuple[Plane, Plane]:
        least, most = self.staircase.deviation
        follows = self.instability() > most - least
        below, above = (
            Plane(self.arrays.put(follows), self.arrays.xp.where(follows, deviation, level))
            for deviation, level in zip((least, most), self.image(), strict=True)
        )
        return below, above

    def planes(self) -> tuple[Plane, Plane]:
        return self._planes

    def first_tilts(self) -> Array:
        return self.arrays.xp.zeros_like(self.argument.lower)

    def tilted(self, tilts: Array, below: Array, is_rough: bool) -> tuple[Plane, None]:
        low, high = self._planes
        return Plane(low.slope + 0 * below, self.arrays.xp.where(below > 0, low.offset, high.offset)), None

    def tilt_gradient(self, coefficients: Array, argument: Array, pivot: Array | None) -> Array:
        return 0 * coefficients

    def split_points(self) -> Array:
        xp, (lower, upper), middle = self.arrays.xp, self.argument, self.argument.middle
        jump = self.staircase.jump_near(xp, middle)
        # Both halves keep the jump at their end. Halving then confines it to an ever thinner slice.
        point = xp.where((lower < jump) & (jump < upper), jump, middle)
        return xp.where((self.instability() > 0) & (upper - lower > _NARROWEST), point, lower)

    def split_scores(self, coefficients: Array, plane: Plane, argument: Array) -> tuple[Array, Array]:
        low, high = self._planes
        # Among many steps, a split leaves the noise as it was.
        gain = self.argument.width.clip(max=1) / (1 + low.slope * self.instability() ** 2)
        loss = abs(coefficients) * (high.offset - low.offset) * gain
        return loss, 1 * loss


def _traits(results: Range, onnx: str) -> Traits:
    return Traits(
        arity=1, domain=Domain.ALL, range=results, keeps_order=False, steepest=np.inf, piecewise_linear=False,
        rectifies=False, takes_largest=False, onnx=onnx,
    )  # fmt: skip


OPERATORS = {
    "floor": lambda op: Staircase(
        traits=_traits(ANY_NUMBER, "Floor"),
        function=lambda xp, z: xp.floor(z),
        on_fraction=lambda z: z // 1,
        jump_near=lambda xp, z: xp.round(z),
        deviation=(-1, 0),
    ),
    "round": lambda op: Staircase(
        traits=_traits(ANY_NUMBER, "Round"),
        function=lambda xp, z: xp.round(z),
        on_fraction=round,
        jump_near=lambda xp, z: xp.floor(z) + 0.5,
        deviation=(-0.5, 0.5),
    ),
    "sign": lambda op: Staircase(
        traits=_traits(Range(-1, 1, False), "Sign"),
        function=lambda xp, z: xp.sign(z),
        on_fraction=lambda z: (z > 0) - (z < 0),
        jump_near=lambda xp, z: 0 * z,
        deviation=(-np.inf, np.inf),
    ),
}
