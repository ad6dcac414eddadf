"""A node with a shape, and NumPy's operations on it. Both front ends and the importer build graphs with it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nesalc.ir import build, reads
from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.nodes import Input, Node, Op
from nesalc.ir.sparse import Sparse


@dataclass(frozen=True)
class Tensor:
    """Shapes that do not fit raise NumPy's `ValueError`; callers check first to give better messages."""

    node: Node
    shape: Shape

    @staticmethod
    def constant(values: Any) -> Tensor:
        exact = Exact.of(values)
        return Tensor(build.constant(exact), exact.shape)

    @staticmethod
    def input(name: str, shape: Shape) -> Tensor:
        return Tensor(Input(name, shape), shape)

    @staticmethod
    def join(parts: Sequence[Tensor], how: Callable[[list[Array]], Array]) -> Tensor:
        """Combine tensors by a function that only picks among their elements, such as `np.stack`."""
        ends = np.cumsum([part.size for part in parts])
        positions = how([p.positions() + (end - p.size) for p, end in zip(parts, ends, strict=True)])
        whole = build.concat([part.node for part in parts])
        return Tensor(build.gather(whole, positions.ravel()), positions.shape)

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def value(self) -> Exact | None:
        """The value in this shape, if the tensor is a constant."""
        flat = build.value_of(self.node)
        return None if flat is None else flat.reshape(self.shape)

    def positions(self) -> Array:
        return np.arange(self.size).reshape(self.shape)

    def reshape(self, shape: Shape) -> Tensor:
        return Tensor(self.node, np.broadcast_to(0, self.size).reshape(shape).shape)

    def rearrange(self, how: Callable[[Array], Any]) -> Tensor:
        """Apply a NumPy function to the array of positions. Where it gives -1, as padding may, the result is 0."""
        positions = np.asarray(how(self.positions()))
        return Tensor(build.gather(self.node, positions.ravel()), positions.shape)

    def __getitem__(self, index: Any) -> Tensor:
        value = self.value
        return self.rearrange(lambda p: p[index]) if value is None else Tensor.constant(value[index])

    def broadcast_to(self, shape: Shape) -> Tensor:
        if math.prod(shape) == self.size:
            return Tensor(self.node, shape)
        return self.rearrange(lambda positions: np.broadcast_to(positions, shape))

    def paired(self, other: Tensor) -> tuple[Node, Node, Shape]:
        """Both nodes, broadcast to their common shape."""
        shape = np.broadcast_shapes(self.shape, other.shape)
        return self.broadcast_to(shape).node, other.broadcast_to(shape).node, shape

    def __neg__(self) -> Tensor:
        return Tensor(build.negate(self.node), self.shape)

    def __add__(self, other: Tensor) -> Tensor:
        left, right, shape = self.paired(other)
        return Tensor(reads.add(left, right), shape)

    def __sub__(self, other: Tensor) -> Tensor:
        return self + -other

    def __mul__(self, factors: Exact) -> Tensor:
        shape = np.broadcast_shapes(self.shape, factors.shape)
        spread = factors.rearrange(lambda values: np.broadcast_to(values, shape))
        return Tensor(reads.scale(self.broadcast_to(shape).node, spread), shape)

    def __matmul__(self, weight: Exact) -> Tensor:
        return self._product(weight, weight_first=False)

    def premultiply(self, weight: Exact) -> Tensor:
        """`weight @ self`."""
        return self._product(weight, weight_first=True)

    def _product(self, weight: Exact, weight_first: bool) -> Tensor:
        mine, theirs = _factors(weight.shape, self.shape)[::-1] if weight_first else _factors(self.shape, weight.shape)
        shape, inner = mine.shape[:-1], mine.shape[-1]
        factors = weight.reshape(-1)[theirs.reshape(-1, inner)]
        if self.size == inner:
            return Tensor(build.dense(factors, self.node), shape)
        height = math.prod(shape)
        rows = np.arange(height).repeat(inner)
        return Tensor(reads.weighted(self.node, height, rows, mine.ravel(), factors.reshape(-1)), shape)

    def matmul(self, other: Tensor) -> Tensor:
        """`self @ other`, where both may vary."""
        left, right = _factors(self.shape, other.shape)
        return self.rearrange(lambda _: left).apply(build.MUL, other.rearrange(lambda _: right)).sum([-1])

    def sum(self, axes: Sequence[int] | None = None) -> Tensor:
        runs, width, shape = self._runs(axes)
        positions = np.arange(runs.size)
        matrix = Sparse.of(math.prod(shape), runs.size, positions // width, positions)
        return Tensor(reads.affine([(matrix, runs)], Exact.zeros(matrix.height)), shape)

    def max(self, axes: Sequence[int] | None = None) -> Tensor:
        runs, width, shape = self._runs(axes)
        return Tensor(build.largest(runs, width), shape)

    def _runs(self, axes: Sequence[int] | None) -> tuple[Node, int, Shape]:
        """The elements with these axes last, the length of a run along them, and the other axes' shape."""
        if axes is None:
            return self.node, self.size, ()
        moved = self.rearrange(lambda positions: np.moveaxis(positions, axes, range(-len(axes), 0)))
        cut = len(self.shape) - len(axes)
        return moved.node, math.prod(moved.shape[cut:]), moved.shape[:cut]

    def maximum(self, other: Tensor) -> Tensor:
        left, right, shape = self.paired(other)
        return Tensor(build.maximum(left, right), shape)

    def minimum(self, other: Tensor) -> Tensor:
        return -(-self).maximum(-other)

    def __abs__(self) -> Tensor:
        return self.maximum(-self)

    def apply(self, op: Op, *others: Tensor) -> Tensor:
        """An operator that keeps the shape, on operands that broadcast. `ops.apply` also folds constants."""
        shape = np.broadcast_shapes(self.shape, *(other.shape for other in others))
        return Tensor(reads.apply(op, *(each.broadcast_to(shape).node for each in (self, *others))), shape)


def _factors(first: Shape, second: Shape) -> tuple[Array, Array]:
    """The positions that a matrix product multiplies, with the terms of each sum along the last axis."""
    left, right = (np.arange(math.prod(shape)).reshape(shape) for shape in (first, second))
    if not left.ndim or not right.ndim or left.shape[-1] != right.shape[-min(right.ndim, 2)]:
        raise ValueError(f"shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied")
    # Both get the axes [..., row, column, inner], less the row or column axis of a vector.
    if right.ndim > 1:
        left, right = left[..., None, :], right.swapaxes(-1, -2)
        right = right[..., None, :, :] if left.ndim > 2 else right
    left, right = np.broadcast_arrays(left, right)
    return left, right
