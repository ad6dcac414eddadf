"""Operators that only move, repeat or drop elements."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.operation import (
    Operation,
    Operator,
    Typed,
    UnsupportedError,
    Value,
    as_tensor,
    limited,
)


def _moving(how: Callable[[Operation, Array], Any]) -> Operator:
    """An operator from a NumPy function of its first operand."""

    def operator(operation: Operation) -> Value | Array:
        value = operation.operand().value
        if isinstance(value, np.ndarray):
            return np.asarray(how(operation, value))
        return value.rearrange(lambda array: how(operation, array))

    return operator


def _reshape(operation: Operation, array: Array) -> Array:
    shape = operation.setting("shape", 1)
    if not operation.attributes.get("allowzero"):
        shape = [length or array.shape[axis] for axis, length in enumerate(shape)]
    return array.reshape(shape)


def _flatten(operation: Operation, array: Array) -> Array:
    return array.reshape(math.prod(array.shape[: operation.attributes.get("axis", 1)]), -1)


def _expand(operation: Operation, array: Array) -> Array:
    return np.broadcast_to(array, limited(np.broadcast_shapes(array.shape, tuple(operation.array(1).tolist()))))


def _tile(operation: Operation, array: Array) -> Array:
    repeats = operation.array(1).tolist()
    limited([array.size, *repeats])
    return np.tile(array, repeats)


def _gather(operation: Operation, array: Array) -> Any:
    indices, axis = operation.array(1), operation.attributes.get("axis", 0)
    limited([indices.size, array.size // array.shape[axis]])
    return np.take(array, indices, axis)


def _gather_elements(operation: Operation, array: Array) -> Array:
    indices = operation.array(1)
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    coordinates[operation.attributes.get("axis", 0)] = indices
    return array[tuple(coordinates)]


def _gather_nd(operation: Operation, array: Array) -> Array:
    indices = operation.array(1)
    limited([*indices.shape[:-1], *array.shape[indices.shape[-1] :]])
    batch = np.indices(indices.shape[:-1], sparse=True)[: operation.attributes.get("batch_dims", 0)]
    return np.asarray(array[(*batch, *np.moveaxis(indices, -1, 0))])


def _slice(operation: Operation, array: Array) -> Array:
    starts, ends = operation.setting("starts", 1), operation.setting("ends", 2)
    axes, steps = operation.setting("axes", 3, range(len(starts))), operation.setting("steps", 4, [1] * len(starts))
    index = [slice(None)] * array.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, ONNX starts at that element and NumPy gives nothing.
        index[axis] = slice(max(start, -array.shape[axis]), end, step)
    return array[tuple(index)]


def _depth_to_space(operation: Operation, array: Array) -> Array:
    (batch, _, height, width), block = array.shape, operation.attributes["blocksize"]
    if operation.attributes.get("mode", "DCR") == "DCR":
        moved = array.reshape(batch, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        moved = array.reshape(batch, -1, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return moved.reshape(batch, -1, height * block, width * block)


def _space_to_depth(operation: Operation, array: Array) -> Array:
    (batch, channels, height, width), block = array.shape, operation.attributes["blocksize"]
    moved = array.reshape(batch, channels, height // block, block, width // block, block).transpose(0, 3, 5, 1, 2, 4)
    return moved.reshape(batch, -1, height // block, width // block)


def _concat(operation: Operation) -> Value:
    def join(arrays: list[Array]) -> Array:
        return np.concatenate(arrays, operation.attributes["axis"])

    values = operation.values()
    limited([sum(value.size for value in values)])
    constants = [value for value in values if isinstance(value, Exact)]
    if len(constants) == len(values):
        return Exact.join(constants, join)
    return Tensor.join(list(map(as_tensor, values)), join)


def _split(operation: Operation) -> list[Value]:
    value, count = operation.value(), len(operation.node.output)
    axis = normalize_axis_index(operation.attributes.get("axis", 0), len(value.shape))
    lengths = operation.setting("split", 1) or [math.ceil(value.shape[axis] / count)] * count
    ends = np.cumsum(lengths)
    return [value[(*[slice(None)] * axis, slice(end - n, end))] for n, end in zip(lengths, ends, strict=True)]


def _pad(operation: Operation) -> Tensor:
    tensor, mode = operation.tensor(), operation.attributes.get("mode", "constant")
    widths = np.zeros((len(tensor.shape), 2), int)
    widths[operation.setting("axes", 3, slice(None))] = np.reshape(operation.setting("pads", 1), (2, -1)).T
    crops, margins = np.maximum(-widths, 0), np.maximum(widths, 0)
    limited(tensor.shape + margins.sum(axis=1))
    kept = tensor[tuple(slice(first, n - last) for n, (first, last) in zip(tensor.shape, crops, strict=True))]
    if mode in ("reflect", "edge", "wrap"):
        return kept.rearrange(lambda positions: np.pad(positions, margins, mode))
    given = operation.has(2) and 0 not in operation.shape(2)
    filling = operation.tensor(2) if given else Tensor.constant(operation.attributes.get("value", 0))
    return Tensor.join([kept, filling], lambda pair: np.pad(pair[0], margins, constant_values=pair[1].item()))


def _where(operation: Operation) -> Typed:
    condition = operation.array(0)
    limited(np.broadcast_shapes(*map(operation.shape, range(3))))
    chosen = Tensor.join([operation.tensor(1), operation.tensor(2)], lambda pair: np.where(condition, *pair))
    return Typed(chosen, operation.dtype(1))


def _dropout(operation: Operation) -> Typed:
    if operation.has(2) and operation.array(2).any():
        raise UnsupportedError("it is in training mode", "call `model.eval()` before the export")
    return operation.operand()


OPERATORS: dict[str, Operator] = {
    "Concat": _concat,
    "DepthToSpace": _moving(_depth_to_space),
    "Dropout": _dropout,
    "Expand": _moving(_expand),
    "Flatten": _moving(_flatten),
    "Gather": _moving(_gather),
    "GatherElements": _moving(_gather_elements),
    "GatherND": _moving(_gather_nd),
    "Identity": Operation.operand,
    "Pad": _pad,
    "Reshape": _moving(_reshape),
    "Slice": _moving(_slice),
    "SpaceToDepth": _moving(_space_to_depth),
    "Split": _split,
    "Squeeze": _moving(lambda operation, array: array.squeeze(tuple(operation.setting("axes", 1, ())) or None)),
    "Tile": _moving(_tile),
    "Transpose": _moving(lambda operation, array: array.transpose(operation.attributes.get("perm"))),
    "Unsqueeze": _moving(lambda operation, array: np.expand_dims(array, operation.setting("axes", 1))),
    "Where": _where,
}
