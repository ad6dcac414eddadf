"""The values that a quantised tensor stands for: a scale times whole numbers, less a zero point.

Rounding and clipping are written in the units of the real tensor, so that a quantised layer has the same graph in
every form, and one like its float original's.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import intervals
from nesalc.ir import graph
from nesalc.ir.exact import Exact, Shape
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Input, Node, Op, Term
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import add
from nesalc.networks.operators.maps import apply
from nesalc.networks.operators.operation import Operation, Typed, UnsupportedError, Value, as_tensor

ROUND = Op("round")
_DEEPEST = 8  # How far back a tensor is followed to see that it is already on a grid.


@dataclass(frozen=True)
class Grid:
    """The scale and the zero point broadcast to the tensor."""

    scale: Exact
    zero: Exact
    dtype: np.dtype[Any]

    @staticmethod
    def of(operation: Operation, index: int, shape: Shape = (), axis: int = 1, dtype: Any = np.uint8) -> Grid:
        """From the scale at this index and the zero point after it. `dtype` stands in where there is none."""
        block = operation.attributes.get("block_size", 0)
        scale = spread(operation.constant(index), shape, axis, block)
        if not operation.has(index + 1):
            return Grid(scale, Exact.of(0), np.dtype(dtype))
        return Grid(scale, spread(operation.constant(index + 1), shape, axis, block), operation.dtype(index + 1))

    def real(self, stored: Value) -> Value:
        return add(stored, -self.zero) * self.scale

    def stored(self, real: Value) -> Typed:
        """The nearest point, with ties to the even multiple of the scale, or the end that is nearest."""
        if self.dtype.kind not in "iu" or (self.scale.signs() <= 0).any():
            raise UnsupportedError("it needs a positive scale and a type of whole numbers")
        tensor, limits, inverse = as_tensor(real), np.iinfo(self.dtype), self.scale.reciprocal()
        least, most = (Exact.of(int(end)) - self.zero for end in (limits.min, limits.max))
        lower, upper = (side.reshape(tensor.shape) / self.scale.floats for side in extent(tensor.node))
        if self.scale.size > 1 or not _is_multiple(tensor.node, self.scale.item()):
            tensor = apply("round", tensor * inverse) * self.scale
        # Whatever is within half a step of an end is rounded to it.
        if not (lower > least.floats - 0.25).all():
            tensor = _at_least(tensor, least * self.scale)
        if not (upper < most.floats + 0.25).all():
            tensor = -_at_least(-tensor, -most * self.scale)
        return Typed(add(tensor * inverse, self.zero), self.dtype)


def _at_least(tensor: Tensor, level: Exact) -> Tensor:
    return as_tensor(add(apply("relu", as_tensor(add(tensor, -level))), level))


def spread(values: Exact, shape: Shape, axis: int, block: int = 0) -> Exact:
    """One value for a tensor, for each channel along the axis, or for each block along it."""
    if values.size == 1:
        return values.reshape(())
    if block:
        return values.rearrange(lambda array: array.take(np.arange(shape[axis]) // block, axis))
    if len(values.shape) > 1:
        return values
    lengths = [1] * len(shape)
    lengths[axis] = shape[axis]
    return values.reshape(tuple(lengths))


def extent(node: Node) -> tuple[Any, Any]:
    """Bounds that hold for all inputs, from the operators since the last layer."""
    sources = _Sources()
    free = {
        term: Input(term.key.hex(), (term.size,))
        for term in graph.walk([node], sources)
        if isinstance(term, Node) and term in sources
    }
    (shallow,) = graph.substitute([node], free)
    given = {each: (np.full(each.size, -np.inf), np.full(each.size, np.inf)) for each in free.values()}
    return intervals([shallow], given)[shallow]


class _Sources:
    def __contains__(self, term: object) -> bool:
        return isinstance(term, Input | Dense | Conv) or (isinstance(term, Apply) and term.op == ROUND)


def _is_multiple(term: Term, step: Fraction, depth: int = _DEEPEST) -> bool:
    """Of the step, in every element and for all inputs."""
    if isinstance(term, Apply) and term.op == ROUND:
        return step.numerator == 1
    if depth and isinstance(term, Apply) and (ops.traits(term).rectifies or ops.traits(term).takes_largest):
        return _is_multiple(term.operand, step, depth - 1)
    if not (depth and isinstance(term, Affine)):
        return False
    return all(each % step == 0 for each in _distinct(term.offset)) and all(
        len(factors := _distinct(matrix.values)) == 1
        and factors[0] != 0
        and _is_multiple(source, step / abs(factors[0]), depth - 1)
        for matrix, source in term.terms
    )


def _distinct(values: Exact) -> list[Fraction]:
    return values[np.unique(values.ranks(), return_index=True)[1]].fractions()
