"""The products that ONNX Runtime gives to a kernel which can saturate: those of uint8 activations and int8 weights.

Graph optimisation makes one of a float product between `DequantizeLinear` nodes, and shifts int8 activations to uint8.
"""

import math
from typing import NamedTuple

import numpy as np

from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.kernels import LARGEST_BYTE, LARGEST_SUM, Kernel
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import add
from nesalc.networks.operators.operation import Operation, UnsupportedError, Value, as_tensor
from nesalc.networks.operators.windows import Axis, sliding_axes

FUSED = ("Conv", "Gemm", "MatMul")
REQUANTISED = ("QLinearConv", "QGemm", "QLinearMatMul")


class _Bytes(NamedTuple):
    """The operands as the kernel gets them."""

    stored: Tensor
    zero: Value
    weights: Array
    units: Exact  # One for all, or one for each channel.


def kernel_of(operation: Operation) -> Kernel | None:
    """None if no pair of the node's products can saturate. Its loss is in the units of the real product."""
    name = operation.node.op_type
    if (given := _bytes_of(operation)) is None:
        return None
    if "Conv" in name:
        groups, kernel = operation.attributes.get("group", 1), given.weights.shape[2:]
        if given.weights.shape[:2] == (groups, 1):
            return None  # A depthwise convolution has a kernel of its own.
        return _kernel(given, sliding_axes(operation, kernel), groups)
    if math.prod(given.weights.shape[:-2]) > 1:
        raise UnsupportedError("saturation is not modelled for a stack of int8 matrices")
    stored = given.stored.rearrange(np.transpose) if operation.attributes.get("transA") else given.stored
    weights: Array = given.weights.reshape(given.weights.shape[-2:] if given.weights.ndim > 1 else (-1, 1))
    weights = weights if operation.attributes.get("transB") else weights.T
    units = given.units * operation.number("alpha", 1)
    return _kernel(_Bytes(stored.reshape((-1, weights.shape[-1])), given.zero, weights, units), [], 1)


def _bytes_of(operation: Operation) -> _Bytes | None:
    name = operation.node.op_type
    if name in FUSED:
        return _fused(operation)
    if name not in (*REQUANTISED, "MatMulInteger") and not (name == "ConvInteger" and operation.dtype(0) == np.int8):
        return None
    place = 3 if name in REQUANTISED else 1
    if (operation.dtype(0).name, operation.dtype(place).name) != (
        ("int8", "uint8") if name == "ConvInteger" else ("uint8", "int8")
    ):
        return None
    if name == "ConvInteger" or operation.operand(place).known is None:
        raise UnsupportedError("saturation is not modelled where the int8 factor is computed")
    units = operation.constant(1).reshape(-1) * operation.constant(4).reshape(-1) if place == 3 else Exact.of([1])
    zero = operation.value(2) if operation.has(2) else Exact.of(0)
    return _Bytes(operation.tensor(0), zero, operation.array(place).astype(int), units)


def _fused(operation: Operation) -> _Bytes | None:
    first, second = operation.operand(0).grid, operation.operand(1).grid
    if first is None or second is None or operation.operand(1).varies:
        return None
    if first.dtype.itemsize > 1 or second.dtype != np.int8 or first.scale.size > 1 or not first.scale.signs().all():
        return None
    real = operation.constant(1)
    channels = 0 if operation.node.op_type == "Conv" or operation.attributes.get("transB") else -1
    if second.scale.size > 1 and not second.scale.size == second.scale.shape[channels] == real.shape[channels]:
        return None
    zero = first.zero - Exact.of(int(np.iinfo(first.dtype).min))
    stored = as_tensor(add(operation.tensor(0) * first.scale.reciprocal(), zero))
    weights = np.rint(np.nan_to_num(real.floats / second.scale.floats) + second.zero.floats).astype(int)
    return _Bytes(stored, zero, weights, first.scale * second.scale.reshape(-1))


def _kernel(given: _Bytes, axes: list[Axis], groups: int) -> Kernel | None:
    """Of a convolution, which without axes is a product with a matrix. Its sums run over the channels first."""
    channels = len(given.weights)
    pairs = _in_pairs(np.moveaxis(given.weights, 1, -1).reshape(channels, -1), 0)
    channel, place = np.nonzero(LARGEST_BYTE * abs(pairs.sum(axis=2)) > LARGEST_SUM)
    if not len(channel):
        return None
    stored = given.stored
    windows = _in_pairs(_windows(stored.shape, axes, groups), stored.size)
    used, slots = np.unique(channel // (channels // groups) * pairs.shape[1] + place, return_inverse=True)
    count = math.prod(axis.count for axis in axes)
    image, pixel = np.divmod(np.arange(stored.shape[0] * count), count)
    return Kernel(
        Tensor.join([stored, as_tensor(given.zero)], lambda parts: np.append(parts[0], parts[1].ravel()[:1])).node,
        windows.reshape(len(image), -1, 2)[:, used].astype(np.int32),
        image * channels * count + pixel,
        slots,
        pairs[channel, place],
        channel * count,
        given.units[channel % given.units.size],
        len(image) * channels,
    )


def _in_pairs(terms: Array, filler: int) -> Array:
    padding = [(0, 0)] * (terms.ndim - 1) + [(0, terms.shape[-1] % 2)]
    return np.pad(terms, padding, constant_values=filler).reshape(*terms.shape[:-1], -1, 2)


def _windows(shape: Shape, axes: list[Axis], groups: int) -> Array:
    """[windows, groups, terms]: positions in a tensor of this shape, with its size for the padding."""
    size, rank = math.prod(shape), len(axes)
    positions = np.pad(np.arange(size).reshape(shape), [(0, 0), (0, 0), *[(0, 1)] * rank], constant_values=size)
    for index, axis in enumerate(axes):
        pixels = axis.pixels()
        positions = positions.take(np.where((pixels >= 0) & (pixels < axis.length), pixels, -1), 2 + 2 * index)
    positions = positions.reshape(shape[0], groups, -1, *positions.shape[2:])
    steps, taps = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    positions = positions.transpose(0, *steps, 1, *taps, 2)
    return positions.reshape(math.prod(positions.shape[: 1 + rank]), groups, -1)
