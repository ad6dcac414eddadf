"""The maximum and the mean of a sliding window."""

import math

import numpy as np

from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.maps import largest, linear
from nesalc.networks.operators.operation import Operation, Operator, Typed, UnsupportedError, as_tensor, limited
from nesalc.networks.operators.windows import ATTRIBUTES, sliding_axes


def _windows(operation: Operation) -> tuple[Array, Array, Shape]:
    """Each window's positions [windows, taps], -1 outside the input; its area with padding; the result's shape."""
    axes = sliding_axes(operation, tuple(operation.attributes["kernel_shape"]))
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


def _max_pool(operation: Operation) -> Typed:
    (positions, _, shape), (images, infinite) = _windows(operation), operation.extended()
    result, signs = largest(as_tensor(images), infinite, positions)
    return Typed.extended(result.reshape(shape), operation.dtype(), signs.reshape(shape))


def _average_pool(operation: Operation) -> Tensor:
    (positions, areas, shape), images = _windows(operation), operation.tensor()
    inside = positions >= 0
    divisors = areas if operation.attributes.get("count_include_pad") else inside.sum(axis=1)
    rows = np.nonzero(inside)[0]
    matrix = Sparse.of(math.prod(shape), images.size, rows, positions[inside], Exact.of(divisors).reciprocal()[rows])
    return linear(matrix, images, shape)


OPERATORS = {
    "AveragePool": Operator(
        _average_pool, f"1 {ATTRIBUTES}; 7 count_include_pad?; 10 ceil_mode?; 11; 19 dilations; 22"
    ),
    "MaxPool": Operator(_max_pool, f"1 {ATTRIBUTES}; 8 storage_order?; 10 ceil_mode? dilations; 11; 12; 22"),
}
