"""What a rounding leaves over. It jumps about so quickly that only its range is worth knowing.

The operator clips to [-1/2, 1/2]. That changes no residue, but it tells the bounds what they could not work out.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array, Exact
from nesalc.ops.definition import Domain, Enclosure, Plane, Primitive, Range, Relaxation, Traits

_HALF = 0.5


class Level(Relaxation):
    """Level planes at the ends of the image, which no tilt and no split improves."""

    def instability(self) -> Array:
        return self.arrays.xp.zeros_like(self.argument.lower)

    def planes(self) -> tuple[Plane, Plane]:
        lower, upper = self.image()
        return Plane(self.instability(), lower), Plane(self.instability(), upper)

    def first_tilts(self) -> Array:
        return self.instability()

    def tilted(self, tilts: Array, below: Array, is_rough: bool) -> tuple[Plane, None]:
        return Plane(0 * below, self.arrays.xp.where(below > 0, *self.image())), None

    def tilt_gradient(self, coefficients: Array, argument: Array, pivot: Array | None) -> Array:
        return 0 * coefficients

    def split_points(self) -> Array:
        return self.argument.lower

    def split_scores(self, coefficients: Array, plane: Plane, argument: Array) -> tuple[Array, Array]:
        return 0 * coefficients, 0 * coefficients


@dataclass(eq=False)
class _Clipped(Level):
    def image(self) -> Bounds:
        where, (lower, upper) = self.arrays.xp.where, self.argument
        return Bounds(
            where(lower > -_HALF, lower, -_HALF).clip(max=_HALF), where(upper < _HALF, upper, _HALF).clip(min=-_HALF)
        )


class Residue(Primitive):
    traits = Traits(
        arity=1, domain=Domain.ALL, range=Range(-_HALF, _HALF, False), keeps_order=False, steepest=np.inf,
        piecewise_linear=False, rectifies=False, takes_largest=False, onnx=None,
    )  # fmt: skip

    def value(self, *operands: Array) -> Array:
        return operands[0].clip(-_HALF, _HALF)

    def exact(self, *operands: Exact) -> Exact:
        return operands[0].maximum(Exact.of(-_HALF)).minimum(Exact.of(_HALF))

    def preimage(self, result: Fraction) -> None:
        return None

    def interval(self, *operands: Bounds) -> Bounds:
        return Bounds(*map(self.value, operands[0]))

    def gradient(self, argument: Array, blur: Array | None) -> Array:
        return abs(argument) < _HALF

    def relax(self, arrays: Arrays, argument: Bounds) -> Relaxation:
        return _Clipped(arrays, argument)

    def relax_difference(self, twin: Enclosure, change: Bounds) -> Enclosure:
        raise NotImplementedError("two residues have nothing in common")


OPERATORS = {"residue": lambda op: Residue()}
