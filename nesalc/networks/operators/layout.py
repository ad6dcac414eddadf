"""Operators that only move, repeat or drop elements."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from nesalc.ir.exact import Array
from nesalc.networks.operators.maps import join
from nesalc.networks.operators.operation import (
    Constants,
    Operation,
    Operator,
    Typed,
    UnsupportedError,
    as_extended,
    limited,
)


def moved(operand: Typed, how: Callable[[Array], Any]) -> Typed:
    """Apply a NumPy function that only picks among the elements."""
    if isinstance(operand.value, np.ndarray):
        return Typed(np.asarray(how(operand.value)), operand.dtype)
    result = operand.value.rearrange(how)
    if operand.infinite is None:
        return Typed(result, operand.dtype)
    return Typed.extended(result, operand.dtype, np.asarray(how(operand.infinite)))


def combined(operands: Sequence[Typed], how: Callable[[list[Array]], Array]) -> Typed:
    """The same for several operands of one type."""
    dtype, arrays = operands[0].dtype, [each.value for each in operands if isinstance(each.value, np.ndarray)]
    if len(arrays) == len(operands):
        return Typed(np.asarray(how(arrays)), dtype)
    values, infinite = zip(*(as_extended("a constant", each) for each in operands), strict=True)
    if not any(each.any() for each in infinite):
        return Typed(join(values, how), dtype)
    return Typed.extended(join(values, how), dtype, how(list(infinite)))


def moving(how: Callable[[Operation, Array], Any], signature: str) -> Operator:
    """An operator from a NumPy function of its first operand."""
    return _placing(lambda operation: moved(operation.operand(), functools.partial(how, operation)), signature)


def _placing(translate: Callable[[Operation], Typed | list[Typed]], signature: str) -> Operator:
    return Operator(translate, signature, weights=(0,), constants=Constants.ANY)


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
    order = (0, 3, 5, 1, 2, 4) if operation.attributes.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = array.reshape(batch, channels, height // block, block, width // block, block).transpose(order)
    return blocks.reshape(batch, -1, height // block, width // block)


def _squeeze(operation: Operation, array: Array) -> Array:
    return array.squeeze(tuple(operation.setting("axes", 1, ())) or None)


def _concat(operation: Operation) -> Typed:
    operands = [operation.operand(index) for index in range(len(operation.operands))]
    limited([sum(math.prod(each.shape) for each in operands)])
    return combined(operands, lambda arrays: np.concatenate(arrays, operation.attributes["axis"]))


def _split(operation: Operation) -> list[Typed]:
    operand, count = operation.operand(), len(operation.node.output)
    axis = normalize_axis_index(operation.attributes.get("axis", 0), len(operand.shape))
    lengths = operation.setting("split", 1) or [math.ceil(operand.shape[axis] / count)] * count
    pieces = np.split(np.arange(operand.shape[axis]), np.cumsum(lengths)[:-1])
    return [moved(operand, functools.partial(np.take, indices=piece, axis=axis)) for piece in pieces]


def _pad(operation: Operation) -> Typed:
    shape, mode = operation.shape(), operation.attributes.get("mode", "constant")
    widths = np.zeros((len(shape), 2), int)
    widths[operation.setting("axes", 3, slice(None))] = np.reshape(operation.setting("pads", 1), (2, -1)).T
    if not widths.any():
        return operation.operand()
    crops, margins = np.maximum(-widths, 0), np.maximum(widths, 0)
    limited(shape + margins.sum(axis=1))
    kept = tuple(slice(first, length - last) for length, (first, last) in zip(shape, crops, strict=True))
    if mode != "constant":
        return moved(operation.operand(), lambda array: np.pad(array[kept], margins, mode))
    level = np.array(operation.attributes.get("value", 0), operation.dtype())
    filling = operation.operand(2) if operation.has(2) and 0 not in operation.shape(2) else Typed(level, level.dtype)
    return combined(
        [operation.operand(), filling], lambda pair: np.pad(pair[0][kept], margins, constant_values=pair[1].item())
    )


def _dropout(operation: Operation) -> Typed:
    if operation.has(2) and operation.array(2).any():
        raise UnsupportedError("it is in training mode", "call `model.eval()` before the export")
    return operation.operand()


_MORE_TYPES = "21; 23; 24; 25"

OPERATORS = {
    "Concat": _placing(_concat, "4 axis; 11; 13"),
    "DepthToSpace": moving(_depth_to_space, "1 blocksize; 11 mode=DCR|CRD; 13; 28"),
    "Dropout": _placing(_dropout, "7 ratio; 10; 12 -ratio seed; 13; 22"),
    "Expand": moving(_expand, "8; 13"),
    "Flatten": moving(_flatten, f"1 axis; 9; 11; 13; {_MORE_TYPES}"),
    "Identity": _placing(Operation.operand, f"1; 13; 14; 16; 19; {_MORE_TYPES}"),
    "Pad": _placing(
        _pad,
        "2 mode=constant|reflect|edge pads value; 11 -pads -value; 13; 18;"
        f"19 mode=constant|reflect|edge|wrap; {_MORE_TYPES}",
    ),
    "Reshape": moving(_reshape, f"5; 13; 14 allowzero?; 19; {_MORE_TYPES}"),
    "Slice": moving(_slice, "1 axes ends starts; 10 -axes -ends -starts; 11; 13"),
    "SpaceToDepth": moving(_space_to_depth, "1 blocksize; 13; 28 mode=DCR|CRD"),
    "Split": _placing(_split, "2 axis split; 11; 13 -split; 18 num_outputs"),
    "Squeeze": moving(_squeeze, f"1 axes; 11; 13 -axes; {_MORE_TYPES}"),
    "Tile": moving(_tile, "6; 13"),
    "Transpose": moving(
        lambda operation, array: array.transpose(operation.attributes.get("perm")), f"1 perm; 13; {_MORE_TYPES}"
    ),
    "Unsqueeze": moving(
        lambda operation, array: np.expand_dims(array, operation.setting("axes", 1)),
        f"1 axes; 11; 13 -axes; {_MORE_TYPES}",
    ),
}
