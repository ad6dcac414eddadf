"""What the operators are built from, beyond the methods of a `Tensor`."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from nesalc import ops
from nesalc.ir import build, reads
from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.nodes import Op
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.operation import Value, as_tensor, limited


def apply(name: str, *operands: Tensor, parameters: Sequence[Fraction | int] = (), width: int = 1) -> Tensor:
    return ops.apply(Op(name, tuple(map(Fraction, parameters)), width), *operands)


def square(tensor: Tensor) -> Tensor:
    return apply("power", tensor, parameters=[2])


def is_positive(tensor: Tensor) -> Tensor:
    """1 or 0."""
    return apply("relu", apply("sign", tensor))


def truncated(tensor: Tensor) -> Tensor:
    return apply("floor", apply("relu", tensor)) - apply("floor", apply("relu", -tensor))


def unless_zero(tensor: Tensor) -> Tensor:
    """1 in place of 0, in a tensor that is not negative."""
    return tensor + Tensor.constant(1) - is_positive(tensor)


def join(parts: Sequence[Value], how: Callable[[list[Array]], Array]) -> Value:
    """Combine values by a function that only picks among their elements."""
    constants = [part for part in parts if isinstance(part, Exact)]
    return Exact.join(constants, how) if len(constants) == len(parts) else Tensor.join(list(map(as_tensor, parts)), how)


def linear(matrix: Sparse, tensor: Tensor, shape: Shape) -> Tensor:
    return Tensor(reads.affine([(matrix, tensor.node)], Exact.zeros(matrix.height)), shape)


def scatter(tensor: Tensor, targets: Array, shape: Shape) -> Tensor:
    """Add each element to the flat position that `targets` gives for it, unless that is negative."""
    sources = np.flatnonzero(targets >= 0)
    matrix = Sparse.of(math.prod(shape), tensor.size, targets.ravel()[sources], sources)
    return linear(matrix, tensor, shape)


def along(tensor: Tensor, axis: int, matrix: Sparse) -> Tensor:
    """Apply the matrix along one axis."""
    before, after = math.prod(tensor.shape[:axis]), math.prod(tensor.shape[axis + 1 :])
    outer, entry, inner = np.indices(limited((before, matrix.count, after))).reshape(3, -1)
    rows = (outer * matrix.height + matrix.rows[entry]) * after + inner
    columns = (outer * matrix.width + matrix.columns[entry]) * after + inner
    whole = Sparse.of(before * matrix.height * after, tensor.size, rows, columns, matrix.values[entry])
    return linear(whole, tensor, (*tensor.shape[:axis], matrix.height, *tensor.shape[axis + 1 :]))


def in_runs(positions: Array, axes: Sequence[int]) -> Array:
    """A row for each position on the other axes."""
    moved = np.moveaxis(positions, axes, range(-len(axes), 0))
    return moved.reshape(math.prod(moved.shape[: moved.ndim - len(axes)]), -1)


def from_runs(runs: Tensor, like: Tensor, axes: Sequence[int]) -> Tensor:
    """The inverse of `in_runs`."""
    order = np.argsort(in_runs(like.positions(), axes), axis=None).reshape(like.shape)
    return runs.reshape((-1,))[order]


def largest(tensor: Tensor, infinite: Array, windows: Array) -> tuple[Tensor, Array]:
    """The maximum of each row of positions, less those that are negative, and where it is infinite."""
    signs = np.where(windows < 0, -1, infinite.ravel()[windows])
    finite = np.where(signs == 0, windows, -1)
    # What never wins may be replaced by one of the window's own elements.
    filled = np.where(finite < 0, finite.max(axis=1, keepdims=True), finite)
    node = build.largest(build.gather(tensor.node, filled.ravel()), windows.shape[1])
    return Tensor(node, (len(windows),)), signs.max(axis=1)
