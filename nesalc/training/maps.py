"""The IR's linear maps in PyTorch, on columns [size, batch]."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from nesalc.ir.exact import Array
from nesalc.ir.nodes import Conv, Dense
from nesalc.ir.sparse import Sparse

Tensor = Any  # PyTorch is optional, so its types are not checked.

_ALWAYS_DENSE = 2**13


def tensor_like(values: Array, like: Tensor) -> Tensor:
    return torch.tensor(np.array(values), dtype=like.dtype, device=like.device)


class SparseMap:
    def __init__(self, matrix: Sparse, like: Tensor) -> None:
        self._height, self._is_identity, self._dense = matrix.height, matrix.is_identity, None
        self._rows, self._columns = (torch.tensor(each, device=like.device) for each in (matrix.rows, matrix.columns))
        self._values = tensor_like(matrix.values.floats, like)
        if not matrix.is_identity and matrix.height * matrix.width <= max(_ALWAYS_DENSE, 8 * matrix.count):
            self._dense = like.new_zeros(matrix.height, matrix.width)
            self._dense[self._rows, self._columns] = self._values

    def __call__(self, columns: Tensor, sizes_only: bool = False) -> Tensor:
        if self._is_identity:
            return columns
        if self._dense is not None:
            return (self._dense.abs() if sizes_only else self._dense) @ columns
        terms = (self._values.abs() if sizes_only else self._values)[:, None] * columns[self._columns]
        return columns.new_zeros(self._height, columns.shape[1]).index_add(0, self._rows, terms)


def product(layer: Dense | Conv, weight: Tensor, columns: Tensor) -> Tensor:
    if isinstance(layer, Dense):
        return weight @ columns
    geometry = layer.geometry
    if layer.transposed:
        return geometry.adjoint(weight, columns, torch)
    pads = []
    for axis in (1, 0):
        reach = (geometry.target[axis + 1] - 1) * geometry.strides[axis]
        reach += (geometry.kernel[axis] - 1) * geometry.dilations[axis] + 1
        pads += [geometry.padding[axis], reach - geometry.padding[axis] - geometry.source[axis + 1]]
    images = functional.pad(columns.T.reshape(-1, *geometry.source), pads)
    return (
        functional.conv2d(images, weight, None, geometry.strides, 0, geometry.dilations, geometry.groups).flatten(1).T
    )
