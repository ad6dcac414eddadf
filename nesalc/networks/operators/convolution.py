"""Convolutions in any number of dimensions, and their adjoints."""

import functools

import numpy as np

from nesalc.ir import build
from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import add
from nesalc.networks.operators.maps import scatter
from nesalc.networks.operators.operation import Operation, Operator, Value, limited, per_channel
from nesalc.networks.operators.windows import ATTRIBUTES, Axis, sliding_axes, transposed_axes


def _convolution(operation: Operation, transposed: bool) -> Value:
    images, weight, groups = operation.tensor(), operation.constant(1), operation.attributes.get("group", 1)
    axes = (transposed_axes if transposed else sliding_axes)(operation, weight.shape[2:])
    source = (weight.shape[1] * groups, *(axis.length for axis in axes))
    target = (weight.shape[0], *(axis.count for axis in axes))
    taken, made = (target, source) if transposed else (source, target)
    if images.shape[1:] != taken or weight.shape[0] % groups or min(made) < 1:
        raise ValueError(f"weights of shape {list(weight.shape)} do not fit an input of shape {list(images.shape)}")
    shape = limited((images.shape[0], *made))
    convolve = _in_plane if len(axes) <= 2 else _unfolded
    results = [convolve(images[index], weight, axes, groups, transposed).node for index in range(shape[0])]
    result = Tensor(build.concat(results), shape)
    return add(result, per_channel(operation.value(2), len(shape))) if operation.has(2) else result


def _in_plane(image: Tensor, weight: Exact, axes: list[Axis], groups: int, transposed: bool) -> Tensor:
    y, x = axes if len(axes) == 2 else (Axis(1, 1), axes[0])
    geometry = Geometry(
        (weight.shape[1] * groups, y.length, x.length),
        (weight.shape[0], y.count, x.count),
        (y.kernel, x.kernel),
        (y.stride, x.stride),
        (y.before, x.before),
        (y.dilation, x.dilation),
        groups,
    )
    node = build.conv(weight.reshape((*weight.shape[:2], *geometry.kernel)), geometry, image.node, transposed)
    return Tensor(node, geometry.source if transposed else geometry.target)


def _unfolded(image: Tensor, weight: Exact, axes: list[Axis], groups: int, transposed: bool) -> Tensor:
    """Along all axes but the last, the window's taps become channels, and its steps become rows."""
    source = (weight.shape[1] * groups, *(axis.length for axis in axes))
    positions = _taps_as_channels(source, axes)
    filters = weight.reshape((weight.shape[0], -1, 1, axes[-1].kernel))
    plane = [Axis(positions.shape[1], 1, count=positions.shape[1]), axes[-1]]
    if transposed:
        return scatter(_in_plane(image, filters, plane, groups, True), positions, source)
    return _in_plane(image.rearrange(lambda _: positions), filters, plane, groups, False)


def _taps_as_channels(source: tuple[int, ...], axes: list[Axis]) -> Array:
    """Positions in the source, or -1 outside it, as [channels × taps, steps, the last axis]."""
    limited([source[0], source[-1], *(axis.kernel * axis.count for axis in axes[:-1])])
    positions = np.arange(source[0])[:, None]
    for axis in axes[:-1]:
        pixels, outer = axis.pixels().T[None, :, None, :], positions[:, None, :, None]
        inside = (outer >= 0) & (pixels >= 0) & (pixels < axis.length)
        positions = np.where(inside, outer * axis.length + pixels, -1).reshape(len(positions) * axis.kernel, -1)
    return np.where(positions[..., None] < 0, -1, positions[..., None] * source[-1] + np.arange(source[-1]))


OPERATORS = {
    "Conv": Operator(
        functools.partial(_convolution, transposed=False), f"1 {ATTRIBUTES} dilations group; 11; 22", weights=(1, 2)
    ),
    "ConvTranspose": Operator(
        functools.partial(_convolution, transposed=True),
        f"1 {ATTRIBUTES} dilations group output_padding output_shape; 11; 22",
        weights=(1, 2),
    ),
}
