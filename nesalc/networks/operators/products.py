"""Matrix products and Einstein sums."""

import math
import re
from collections import Counter

import numpy as np

from nesalc.ir import build
from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Node
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import add, multiply
from nesalc.networks.operators.operation import Operation, Operator, Value, as_tensor, limited

_MOST_REPEATED = 512  # Entries of a matrix that repeats a weight for each row. Beyond, the weight is stored once.
_LEAST_PRUNED, _PRUNED_DENSITY = 100_000, 0.02  # A matrix so large and so nearly all zeros is kept as its entries.


def transform(weight: Exact, rows: Tensor) -> Tensor:
    """The weight [out, in] applied to each run along the last axis."""
    height, width = weight.shape
    if rows.shape[-1:] != (width,):
        raise ValueError(f"rows of shape {list(rows.shape)} do not fit weights for {width} elements")
    count, shape = rows.size // width, limited((*rows.shape[:-1], height))
    if count == 1:
        return Tensor(_once(weight, rows), shape)
    if count * weight.size <= _MOST_REPEATED:
        return rows @ weight.rearrange(np.transpose)
    # A convolution of one pixel, with the rows for pixels.
    geometry = Geometry((width, count, 1), (height, count, 1), (1, 1))
    filters = weight.rearrange(np.ascontiguousarray).reshape((height, width, 1, 1))
    columns = rows.reshape((count, width)).rearrange(np.transpose)
    return Tensor(build.conv(filters, geometry, columns.node), (height, count)).rearrange(np.transpose).reshape(shape)


def _once(weight: Exact, vector: Tensor) -> Node:
    is_pruned = weight.size >= _LEAST_PRUNED and np.count_nonzero(weight.floats) <= _PRUNED_DENSITY * weight.size
    if is_pruned and not vector.node.partial:  # A weight of zero still reads what is undefined.
        rows, columns = np.nonzero(weight.signs())
        return build.linear(Sparse.of(weight.shape[0], vector.size, rows, columns, weight[rows, columns]), vector.node)
    is_in_order = not weight.is_double or weight.floats.flags.c_contiguous
    return build.dense(weight if is_in_order else weight.rearrange(np.ascontiguousarray), vector.node)


def matmul(left: Value, right: Value) -> Value:
    if not left.shape or not right.shape or left.shape[-1] != right.shape[-min(len(right.shape), 2)]:
        raise ValueError(f"shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied")
    if isinstance(left, Tensor) and isinstance(right, Exact) and len(right.shape) == 2:
        return transform(right.rearrange(np.transpose), left)
    if len(right.shape) == 1:
        return _without_axis(matmul(left, right.reshape((-1, 1))), -1)
    if len(left.shape) == 1:
        return _without_axis(matmul(left.reshape((1, -1)), right), -2)
    shape = limited((*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1]))
    if isinstance(left, Exact):
        return left @ right if isinstance(right, Exact) else transposed(matmul(transposed(right), transposed(left)))
    if isinstance(right, Exact) and math.prod(right.shape[:-2]) == 1:
        return matmul(left, right.reshape(right.shape[-2:])).reshape(shape)
    limited((*shape, left.shape[-1]))
    if isinstance(right, Exact):
        return left @ right
    return as_tensor(multiply(left[..., :, None, :], transposed(right)[..., None, :, :])).sum([-1])


def transposed(value: Value) -> Value:
    return value.rearrange(lambda array: array.swapaxes(-1, -2))


def _without_axis(value: Value, axis: int) -> Value:
    return value.reshape(tuple(np.delete(value.shape, axis).tolist()))


def _gemm(operation: Operation) -> Value:
    def factor(index: int, flag: str) -> Value:
        return transposed(operation.value(index)) if operation.attributes.get(flag) else operation.value(index)

    def scaled(value: Value, name: str) -> Value:
        return value if operation.attributes.get(name, 1) == 1 else value * operation.number(name, 1)

    product = scaled(matmul(factor(0, "transA"), factor(1, "transB")), "alpha")
    return add(product, scaled(operation.value(2), "beta")) if operation.has(2) else product


def _einsum(operation: Operation) -> Value:
    values = operation.values()
    labels, wanted = _labels(operation.attributes["equation"], [len(value.shape) for value in values])
    factors = [_with_axes(value, own, "".join(dict.fromkeys(own))) for value, own in zip(values, labels, strict=True)]
    labels = ["".join(dict.fromkeys(own)) for own in labels]
    result, own = factors[0], labels[0]
    for index in range(1, len(factors)):
        result, own = _contract(result, own, factors[index], labels[index], wanted + "".join(labels[index + 1 :]))
    return _with_axes(result, own, wanted)


def _labels(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """A character for each axis of each operand, and of the result."""
    given, arrow, wanted = re.sub(r"\s", "", equation).partition("->")
    terms = given.split(",")
    hidden = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    extra = "".join(chr(0x100 + index) for index in range(max(hidden)))
    labels = [term.replace("...", extra[len(extra) - count :]) for term, count in zip(terms, hidden, strict=True)]
    once = sorted(label for label, count in Counter(given).items() if count == 1 and label.isalpha())
    return labels, wanted.replace("...", extra) if arrow else extra + "".join(once)


def _with_axes(value: Value, own: str, wanted: str) -> Value:
    """Take diagonals, sum over the axes that are not wanted, and put the others in order."""
    summed = [label for label in dict.fromkeys(own) if label not in wanted]
    numbers = {label: index for index, label in enumerate(dict.fromkeys(own))}

    def arrange(array: Array) -> Array:
        places = np.arange(array.size).reshape(array.shape)
        picked = np.einsum(places, [numbers[label] for label in own], [numbers[label] for label in [*wanted, *summed]])
        return np.asarray(array.ravel()[picked])

    arranged = value.rearrange(arrange)
    if not summed:
        return arranged
    total = as_tensor(arranged).sum(range(-len(summed), 0))
    return total if isinstance(value, Tensor) or total.value is None else total.value


def _contract(left: Value, ours: str, right: Value, theirs: str, later: str) -> tuple[Value, str]:
    """A product of two factors, as a batch of matrix products."""
    batch, inner = ("".join(a for a in ours if a in theirs and (a in later) == kept) for kept in (True, False))
    rows = "".join(label for label in ours if label not in theirs and label in later)
    columns = "".join(label for label in theirs if label not in ours and label in later)
    lengths: dict[str, int] = {}
    for label, length in zip(ours + theirs, left.shape + right.shape, strict=True):
        [lengths[label]] = np.broadcast_shapes(lengths.get(label, 1), length)

    def stacked(value: Value, own: str, *groups: str) -> Value:
        shape = limited([lengths[label] for label in "".join(groups)])
        spread = _with_axes(value, own, "".join(groups)).rearrange(lambda array: np.broadcast_to(array, shape))
        return spread.reshape(tuple(math.prod(lengths[label] for label in group) for group in groups))

    product = matmul(stacked(left, ours, batch, rows, inner), stacked(right, theirs, batch, inner, columns))
    return product.reshape(tuple(lengths[label] for label in batch + rows + columns)), batch + rows + columns


OPERATORS = {
    "Einsum": Operator(_einsum, "12 equation; 28", weights=(0, 1)),
    "Gemm": Operator(_gemm, "7 alpha beta transA? transB?; 9; 11; 13", weights=(0, 1, 2)),
    "MatMul": Operator(lambda operation: matmul(operation.value(0), operation.value(1)), "1; 9; 13", weights=(0, 1)),
}
