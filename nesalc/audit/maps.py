"""Linear maps in doubles, on columns [size, count]. Each weight is the true one, rounded once."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Array, Shape


@dataclass(frozen=True, eq=False)
class Map:
    """A NumPy or SciPy matrix, or the filters of a convolution if there is a `geometry`."""

    weight: Any
    geometry: Geometry | None = None
    transposed: bool = False
    summands: Map | None = None  # If the weights are sums: the sums of the summands' magnitudes.

    @staticmethod
    def of_entries(rows: Array, columns: Array, values: Array | float, shape: tuple[int, int]) -> Map:
        """No place may occur twice."""
        values = np.broadcast_to(np.asarray(values, np.float64), rows.shape)
        if math.prod(shape) > max(2**14, 16 * len(rows)):
            from scipy.sparse import csr_array

            return Map(csr_array((values, (rows, columns)), shape))
        weight = np.zeros(shape)
        weight[rows, columns] = values
        return Map(weight)

    @staticmethod
    def picking(columns: Array, width: int, factor: float = 1.0) -> Map:
        """Row i is the factor times the sum of the elements that `columns[i]` names."""
        rows = np.arange(len(columns)).repeat(columns[:1].size)
        return Map.of_entries(rows, columns.ravel(), factor, (len(columns), width))

    @property
    def is_dense(self) -> bool:
        return self.geometry is None and isinstance(self.weight, np.ndarray)

    @property
    def images(self) -> tuple[Shape, Shape] | None:
        """What a convolution writes, and what it reads."""
        if self.geometry is None:
            return None
        source, target = self.geometry.source, self.geometry.target
        return (source, target) if self.transposed else (target, source)

    def push(self, columns: Array) -> Array:
        if self.geometry is None:
            return np.asarray(self.weight @ columns)
        return np.asarray((self.geometry.adjoint if self.transposed else self.geometry.apply)(self.weight, columns))

    def pull(self, columns: Array) -> Array:
        """The product with the transpose."""
        return self._transpose.push(columns)

    def rows(self, chosen: Array, height: int) -> Array:
        """These rows, as columns."""
        if self.is_dense:
            return np.asarray(np.take(self.weight.T, chosen, axis=1))
        units = np.zeros((height, len(chosen)))
        units[chosen, np.arange(len(chosen))] = 1
        return self.pull(units)

    @cached_property
    def _transpose(self) -> Map:
        return Map(self.weight.T) if self.geometry is None else Map(self.weight, self.geometry, not self.transposed)

    @cached_property
    def absolute(self) -> Map:
        return Map(abs(self.weight), self.geometry, self.transposed)

    @property
    def magnitude(self) -> Map:
        """What the weights' rounding errors are relative to."""
        return self.summands or self.absolute

    def __neg__(self) -> Map:
        return replace(self, weight=-self.weight)

    def __add__(self, other: Map) -> Map:
        """Of two dense maps."""
        return Map(self.weight + other.weight, summands=Map(self.magnitude.weight + other.magnitude.weight))
