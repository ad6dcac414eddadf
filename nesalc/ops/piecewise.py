"""The ReLU, and the maximum, which is a tournament of ReLUs."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import cast

import numpy as np

from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir import build
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Apply, Node, Op
from nesalc.ir.tensor import Tensor
from nesalc.ops.definition import ANY_NUMBER, Composite, Domain, Enclosure, Plane, Primitive, Range, Relaxation, Traits


def _traits(results: Range, rectifies: bool, onnx: str | None) -> Traits:
    return Traits(
        arity=1, domain=Domain.ALL, range=results, keeps_order=False, steepest=1, piecewise_linear=True,
        rectifies=rectifies, takes_largest=not rectifies, onnx=onnx,
    )  # fmt: skip


class Relu(Primitive):
    traits = _traits(Range(0, np.inf, False), True, "Relu")

    def value(self, *operands: Array) -> Array:
        return np.maximum(operands[0], 0)

    def exact(self, *operands: Exact) -> Exact:
        return operands[0].maximum(Exact.zeros(1))

    def preimage(self, result: Fraction) -> None:
        return None

    def interval(self, *operands: Bounds) -> Bounds:
        return Bounds(*map(self.value, operands[0]))

    def gradient(self, argument: Array, blur: Array | None) -> Array:
        return argument > 0 if blur is None else (0.5 + argument / (2 * blur)).clip(0, 1)

    def relax(self, arrays: Arrays, argument: Bounds) -> Relaxation:
        return _Triangle(arrays, argument)

    def relax_difference(self, twin: Enclosure, change: Bounds) -> Enclosure:
        return _ReluDifference(twin.arrays, change, twin.argument)


class _Triangle(Relaxation):
    def image(self) -> Bounds:
        return Bounds(self.argument.lower.clip(min=0), self.argument.upper.clip(min=0))

    def instability(self) -> Array:
        return self.arrays.xp.minimum(-self.argument.lower, self.argument.upper)

    @cached_property
    def _chord(self) -> Plane:
        """It goes through (lower, 0), and stays above (upper, upper). The stage's own error covers an underflow."""
        below, above = (-self.argument.lower).clip(min=0), self.argument.upper.clip(min=0)
        width, raised = above + below, self.arrays.precision.raised
        # A width that overflows would give a slope of zero.
        width = width if (width < np.inf).all() else self.arrays.xp.where(width < np.inf, width, np.nan)
        slope = raised(above / (width + (width == 0))).clip(max=1)
        return Plane(slope, raised(slope * below))

    def planes(self) -> tuple[Plane, Plane]:
        return Plane(self.first_tilts(), self.arrays.zeros(1, 1)), self._chord

    def first_tilts(self) -> Array:
        return self.arrays.put(self.argument.upper > -self.argument.lower)

    @cached_property
    def _unstable(self) -> Array:
        return self.arrays.put(self.instability() > 0)

    def tilted(self, tilts: Array, below: Array, is_rough: bool) -> tuple[Plane, None]:
        # Any slope from 0 to 1 through the origin lies below.
        free = below * self._unstable
        fixed = 1 - free
        free = free * tilts
        free += fixed * self._chord.slope
        fixed *= self._chord.offset
        return Plane(free, fixed), None

    def tilt_gradient(self, coefficients: Array, argument: Array, pivot: Array | None) -> Array:
        return cast(Array, coefficients.clip(min=0) * argument)

    def split_points(self) -> Array:
        return self.arrays.zeros(1, 1)

    def split_scores(self, coefficients: Array, plane: Plane, argument: Array) -> tuple[Array, Array]:
        return -coefficients * plane.offset, abs(coefficients) * self._chord.offset


@dataclass(eq=False)
class _ReluDifference(Enclosure):
    """`relu(a + z) - relu(a)`. For a fixed z it is monotone in a, so its extremes are at the ends of a's interval."""

    twin: Bounds

    def _extremes(self, z: Array) -> Bounds:
        xp = self.arrays.xp
        ends = [xp.maximum(z + a.clip(max=0), -a.clip(min=0)) for a in self.twin]
        return Bounds(xp.minimum(*ends), xp.maximum(*ends))

    @cached_property
    def _at_ends(self) -> tuple[Bounds, Bounds]:
        return self._extremes(self.argument.lower), self._extremes(self.argument.upper)

    @cached_property
    def _clearance(self) -> tuple[Array, Array]:
        """By how much both neurons are surely on, and surely off. A rounded sum keeps its sign."""
        lower, upper = self.argument
        return self.twin.lower + lower.clip(max=0), -(self.twin.upper + upper.clip(min=0))

    def image(self) -> Bounds:
        low, high, unit = self._at_ends[0].lower, self._at_ends[1].upper, 4 * self.arrays.precision.unit
        return Bounds(low - unit * abs(low), high + unit * abs(high))  # Zero stays zero: one sum cannot underflow.

    def instability(self) -> Array:
        return -self.arrays.xp.maximum(*self._clearance)

    def planes(self) -> tuple[Plane, Plane]:
        xp, (lower, upper), (start, end) = self.arrays.xp, self.argument, self._at_ends
        on, off = (self.arrays.put(clearance >= 0) for clearance in self._clearance)
        mixed, width = (1 - on) * (1 - off), (upper - lower).clip(min=self.arrays.precision.tiny)
        low_slope, high_slope = (((last - first) / width).clip(0, 1) for first, last in zip(start, end, strict=True))
        # The upper envelope is convex, so its ends decide; the lower one also has corners.
        high = xp.maximum(start.upper - high_slope * lower, end.upper - high_slope * upper)
        low = xp.minimum(start.lower - low_slope * lower, end.lower - low_slope * upper)
        for corner in self.twin:
            z = xp.minimum(xp.maximum(-corner, lower), upper)
            low = xp.minimum(low, self._extremes(z).lower - low_slope * z)
        pad = self.arrays.precision.pad(upper.clip(min=0) - lower.clip(max=0))
        return Plane(on + mixed * low_slope, mixed * (low - pad)), Plane(on + mixed * high_slope, mixed * (high + pad))


@dataclass(frozen=True)
class Maximum(Composite):
    op: Op
    traits = _traits(ANY_NUMBER, False, None)

    def value(self, *operands: Array) -> Array:
        return cast(Array, operands[0].reshape(-1, self.op.width, operands[0].shape[1]).max(axis=1))

    def exact(self, *operands: Exact) -> Exact:
        return operands[0].reshape((-1, self.op.width)).max(axis=1)

    def preimage(self, result: Fraction) -> None:
        return None

    def interval(self, *operands: Bounds) -> Bounds:
        return Bounds(*map(self.value, operands[0]))

    def expansion(self, *operands: Node) -> Node:
        return tournament(operands[0], self.op.width, lambda a, b: b + (a - b).apply(build.RELU))


def tournament(operand: Node, width: int, larger: Callable[[Tensor, Tensor], Tensor]) -> Node:
    """The maximum of each run, from maxima of two."""
    terms, offset = build.affine_parts(operand)
    if len(terms) == 1 and not offset.signs().any():
        matrix, source = terms[0]
        copies = matrix.values.is_double and (matrix.row_counts == 1).all() and (matrix.values.floats == 1).all()
        if copies and isinstance(source, Apply) and source.op == build.RELU:
            # Pooling first leaves one ReLU for each window in place of one for each pixel.
            return build.relu(tournament(build.linear(matrix, source.operand), width, larger))
    field = Tensor(operand, (operand.size // width, width))
    while (width := field.shape[1]) > 1:
        winners = larger(field[:, : width - 1 : 2], field[:, 1::2])
        field = Tensor.join([winners, field[:, -1:]], np.hstack) if width % 2 else winners
    return field.node


OPERATORS = {"relu": lambda op: Relu(), "max": Maximum}
