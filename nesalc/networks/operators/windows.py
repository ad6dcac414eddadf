"""Operators that slide a window: convolutions and pooling."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nesalc.ir import build
from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.operation import Operation, Operator, UnsupportedError, limited, per_channel


@dataclass(frozen=True)
class _Axis:
    """How the window moves along one axis: `count` steps over `length` pixels."""

    length: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    count: int = 1

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def padded_by(self, total: int, extra_after: bool) -> "_Axis":
        before = total // 2 if extra_after else total - total // 2
        return replace(self, before=before, after=total - before)

    def pixels(self) -> Array:
        """[count, kernel]; those in the padding are out of range."""
        return np.arange(self.count)[:, None] * self.stride + np.arange(self.kernel) * self.dilation - self.before


def _declared_axes(operation: Operation, kernel: Shape) -> list[_Axis]:
    rank, attributes = len(kernel), operation.attributes
    pads = attributes.get("pads", [0] * 2 * rank) if _auto_pad(operation) == "NOTSET" else [0] * 2 * rank
    strides, dilations = attributes.get("strides", [1] * rank), attributes.get("dilations", [1] * rank)
    if min(*kernel, *strides, *dilations) < 1:
        raise ValueError("its kernel, strides and dilations must be positive")
    columns = operation.shape()[2:], kernel, strides, dilations, pads[:rank], pads[rank:]
    return [_Axis(*row) for row in zip(*columns, strict=True)]


def _auto_pad(operation: Operation) -> str:
    return str(operation.attributes.get("auto_pad") or "NOTSET")


def _sliding_axes(operation: Operation, kernel: Shape) -> list[_Axis]:
    axes, mode = [], _auto_pad(operation)
    for axis in _declared_axes(operation, kernel):
        if mode.startswith("SAME"):
            covered = (axis.length - 1) // axis.stride * axis.stride + axis.reach
            axis = axis.padded_by(max(covered - axis.length, 0), mode == "SAME_UPPER")
        steps, left_over = divmod(axis.before + axis.length + axis.after - axis.reach, axis.stride)
        # A last, partial window counts unless it would start in the padding.
        if operation.attributes.get("ceil_mode"):
            steps += left_over > 0
            steps -= steps * axis.stride >= axis.before + axis.length
        if steps < 0:
            raise ValueError("its window is larger than its input")
        axes.append(replace(axis, count=steps + 1))
    return axes


def _transposed_axes(operation: Operation, kernel: Shape) -> list[_Axis]:
    """The axes of the convolution that this one is the adjoint of."""
    axes, mode, rank = [], _auto_pad(operation), len(kernel)
    extras, wanted = operation.attributes.get("output_padding", [0] * rank), operation.attributes.get("output_shape")
    for index, axis in enumerate(_declared_axes(operation, kernel)):
        full = (axis.length - 1) * axis.stride + axis.reach + extras[index]
        length = full - axis.before - axis.after
        if wanted or mode.startswith("SAME"):
            length = wanted[index - rank] if wanted else min(axis.length * axis.stride, full)
            axis = axis.padded_by(max(full - length, 0), mode == "SAME_UPPER")
        axes.append(replace(axis, length=length, count=axis.length))
    return axes


def _convolution(operation: Operation, transposed: bool) -> Tensor:
    images, weight, groups = operation.tensor(), operation.constant(1), operation.attributes.get("group", 1)
    if len(weight.shape) not in (3, 4):
        raise UnsupportedError("only one- and two-dimensional convolutions are supported")
    axes = (_transposed_axes if transposed else _sliding_axes)(operation, weight.shape[2:])
    source = (weight.shape[1] * groups, *(axis.length for axis in axes))
    target = (weight.shape[0], *(axis.count for axis in axes))
    taken, made = (target, source) if transposed else (source, target)
    if images.shape[1:] != taken or weight.shape[0] % groups or min(made) < 1:
        raise ValueError(f"weights of shape {list(weight.shape)} do not fit an input of shape {list(images.shape)}")
    shape = limited((images.shape[0], *made))
    geometry = _geometry(source[0], target[0], axes, groups)
    filters = weight.reshape((*weight.shape[:2], *geometry.kernel))
    results = [build.conv(filters, geometry, images[index].node, transposed) for index in range(shape[0])]
    result = Tensor(build.concat(results), shape)
    return result + Tensor.constant(per_channel(operation.constant(2), len(shape))) if operation.has(2) else result


def _geometry(source_channels: int, target_channels: int, axes: list[_Axis], groups: int) -> Geometry:
    y, x = axes if len(axes) == 2 else (_Axis(1, 1), axes[0])
    return Geometry(
        (source_channels, y.length, x.length),
        (target_channels, y.count, x.count),
        (y.kernel, x.kernel),
        (y.stride, x.stride),
        (y.before, x.before),
        (y.dilation, x.dilation),
        groups,
    )


def _windows(operation: Operation) -> tuple[Array, Array, Shape]:
    """Each window's positions [windows, taps], -1 outside the input; its area with padding; the result's shape."""
    axes = _sliding_axes(operation, tuple(operation.attributes["kernel_shape"]))
    shape = (*operation.shape()[:2], *(axis.count for axis in axes))
    limited([*shape, *(axis.kernel for axis in axes)])
    positions = np.arange(shape[0] * shape[1])[:, None]
    areas = np.ones(len(positions), int)
    for axis in axes:
        pixels, outer = axis.pixels()[None, :, None, :], positions[:, None, :, None]
        inside = (outer >= 0) & (pixels >= 0) & (pixels < axis.length)
        positions = np.where(inside, outer * axis.length + pixels, -1).reshape(len(positions) * axis.count, -1)
        areas = np.outer(areas, (axis.pixels() < axis.length + axis.after).sum(axis=1)).ravel()
    if (positions.max(axis=1) < 0).any():
        raise UnsupportedError("a window lies wholly in the padding")
    return positions, areas, shape


def _max_pool(operation: Operation) -> Tensor:
    positions, _, shape = _windows(operation)
    # Padding never wins, so one of the window's own pixels can stand in for it.
    filled = np.where(positions < 0, positions.max(axis=1, keepdims=True), positions)
    return Tensor(build.largest(build.gather(operation.tensor().node, filled.ravel()), filled.shape[1]), shape)


def _average_pool(operation: Operation) -> Tensor:
    (positions, areas, shape), images = _windows(operation), operation.tensor()
    inside = positions >= 0
    divisors = areas if operation.attributes.get("count_include_pad") else inside.sum(axis=1)
    rows = np.nonzero(inside)[0]
    matrix = Sparse.of(math.prod(shape), images.size, rows, positions[inside], Exact.of(divisors).reciprocal()[rows])
    return Tensor(build.linear(matrix, images.node), shape)


OPERATORS: dict[str, Operator] = {
    "AveragePool": _average_pool,
    "Conv": lambda operation: _convolution(operation, transposed=False),
    "ConvTranspose": lambda operation: _convolution(operation, transposed=True),
    "MaxPool": _max_pool,
}
