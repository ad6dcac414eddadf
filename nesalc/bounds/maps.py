"""Linear maps in floats, applied to columns [size, batch]. Each keeps its own structure."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nesalc.floats.arrays import Arrays
from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Array
from nesalc.ir.sparse import Sparse

if TYPE_CHECKING:
    from nesalc.compiled.blocks import Blocks
    from nesalc.compiled.convolution import Filters

# A dense product is about this many times faster for each entry than a sparse one.
_DENSE_ADVANTAGE = 16
_ALWAYS_DENSE = 2**17
BLOCK_COST = 1.5  # The same for a product in blocks.
_FEW_COLUMNS = 3
_WORTH_COMPILING = 2**21  # Multiplications in one product.


class LinearMap(ABC):
    @abstractmethod
    def push(self, columns: Array) -> Array: ...

    @abstractmethod
    def pull(self, columns: Array) -> Array:
        """The product with the transpose."""

    @abstractmethod
    def rows(self, indices: Array) -> Array:
        """These rows of the matrix, as columns."""

    @abstractmethod
    def entries(self) -> tuple[Array, Array, Array]:
        """Rows, columns and values."""

    @abstractmethod
    def reach(self, rows: Array) -> Array:
        """For each column, whether these rows may read it."""

    @abstractmethod
    def between(self, rows: Array, columns: Array) -> LinearMap:
        """A part of the matrix. For a convolution, both are rectangles of pixels with all their channels."""

    @abstractmethod
    def to(self, arrays: Arrays) -> LinearMap:
        """A copy in other arrays of a map that is in NumPy doubles."""

    @abstractmethod
    def __abs__(self) -> LinearMap: ...

    @property
    @abstractmethod
    def cost(self) -> int:
        """The time of one product, in multiplications of a dense one."""

    @property
    def weights(self) -> int:
        """About how many entries it has."""
        return self.cost

    def as_sparse(self, height: int, width: int) -> Any:
        """SciPy's rows, of a map that is in NumPy."""
        from scipy.sparse import csr_array

        rows, columns, values = self.entries()
        return csr_array((values, (rows, columns)), (height, width))

    @cached_property
    def is_selection(self) -> bool:
        """Whether it only scales and places its columns. False may also mean that this is dear to find out."""
        return False

    @cached_property
    def magnitude(self) -> LinearMap:
        return abs(self)


@dataclass(frozen=True, eq=False)
class Matrix(LinearMap):
    weight: Array

    def push(self, columns: Array) -> Array:
        return self.weight @ columns

    def pull(self, columns: Array) -> Array:
        return self.weight.T @ columns

    def rows(self, indices: Array) -> Array:
        return self.weight[indices].T

    def entries(self) -> tuple[Array, Array, Array]:
        rows, columns = np.nonzero(self.weight)
        return rows, columns, self.weight[rows, columns]

    def reach(self, rows: Array) -> Array:
        return np.array((self.weight[rows] != 0).any(0).tolist(), bool)

    def between(self, rows: Array, columns: Array) -> LinearMap:
        return self if (len(rows), len(columns)) == self.weight.shape else Matrix(self.weight[rows][:, columns])

    def to(self, arrays: Arrays) -> LinearMap:
        return Matrix(arrays.put(self.weight))

    def __abs__(self) -> LinearMap:
        return Matrix(abs(self.weight))

    @property
    def cost(self) -> int:
        return int(math.prod(self.weight.shape))


@dataclass(frozen=True, eq=False)
class SparseMatrix(LinearMap):
    matrix: Any  # SciPy's, in doubles.
    arrays: Arrays

    @cached_property
    def is_selection(self) -> bool:
        rows, columns, _ = self.entries()
        return len(np.unique(rows)) == len(np.unique(columns)) == len(rows)

    @cached_property
    def _forward(self) -> Array:
        return self.arrays.put_sparse(self.matrix)

    @cached_property
    def _backward(self) -> Array:
        return self.arrays.put_sparse(self.matrix.T)

    def push(self, columns: Array) -> Array:
        return self._forward @ columns

    def pull(self, columns: Array) -> Array:
        return self._backward @ columns

    def rows(self, indices: Array) -> Array:
        return self.arrays.put(self.matrix[self.arrays.get(indices)].T.toarray(order="C"))

    def entries(self) -> tuple[Array, Array, Array]:
        entries = self.matrix.tocoo()
        return entries.row, entries.col, entries.data

    def reach(self, rows: Array) -> Array:
        return np.bincount(self.matrix[rows].indices, minlength=self.matrix.shape[1]) > 0

    def between(self, rows: Array, columns: Array) -> LinearMap:
        return SparseMatrix(self.matrix[rows][:, columns], self.arrays)

    def to(self, arrays: Arrays) -> LinearMap:
        return SparseMatrix(self.matrix, arrays)

    def __abs__(self) -> LinearMap:
        return SparseMatrix(abs(self.matrix), self.arrays)

    @property
    def cost(self) -> int:
        return self.weights * _DENSE_ADVANTAGE

    @property
    def weights(self) -> int:
        return int(self.matrix.nnz)

    def as_sparse(self, height: int, width: int) -> Any:
        return self.matrix


class BlockMatrix(SparseMatrix):
    """Many of its rows read the same columns, and so do those of its transpose."""

    @cached_property
    def _blocks(self) -> Blocks:
        from nesalc.compiled.blocks import Blocks

        return Blocks.of(self.matrix.T.tocsr(), np.float32 if self.arrays.single else np.float64)

    def pull(self, columns: Array) -> Array:
        if columns.shape[1] < _FEW_COLUMNS:
            return super().pull(columns)
        return self._blocks.times(columns, self.matrix.shape[1])

    def to(self, arrays: Arrays) -> LinearMap:
        return BlockMatrix(self.matrix, arrays) if arrays.device == "cpu" else super().to(arrays)

    @property
    def cost(self) -> int:
        return int(self.weights * BLOCK_COST)


@dataclass(frozen=True, eq=False)
class Convolution(LinearMap):
    weight: Array
    geometry: Geometry
    transposed: bool
    arrays: Arrays

    def push(self, columns: Array) -> Array:
        return self._product(columns, self.transposed)

    def pull(self, columns: Array) -> Array:
        return self._product(columns, not self.transposed)

    def _product(self, columns: Array, is_adjoint: bool) -> Array:
        geometry, count = self.geometry, columns.shape[1]
        is_plain = self.arrays.device == "cpu" and geometry.groups == 1 and geometry.dilations == (1, 1)
        fills_a_vector = count >= (16 if self.arrays.single else 8) and columns.dtype == self.weight.dtype
        if not (is_plain and fills_a_vector and self.weights * count >= _WORTH_COMPILING):
            return (geometry.adjoint if is_adjoint else geometry.apply)(self.weight, columns, self.arrays.xp)
        from nesalc.compiled.convolution import Filters

        if is_adjoint not in self._filters:
            self._filters[is_adjoint] = Filters.of(self.weight, geometry, is_adjoint)
        return self._filters[is_adjoint].times(columns)

    @cached_property
    def _filters(self) -> dict[bool, Filters]:
        return {}

    def rows(self, indices: Array) -> Array:
        put, chosen = self.arrays.put_indices, self.arrays.get(indices)
        picked = self.arrays.zeros(math.prod(self.geometry.source), len(chosen))
        if self.transposed:
            picked[indices, put(np.arange(len(chosen)))] = 1
            return self.pull(picked)
        row, column, tap = self.geometry.entries(chosen)
        picked[put(column), put(row)] = self.weight.reshape(-1)[put(tap)]
        return picked

    def entries(self) -> tuple[Array, Array, Array]:
        row, column, tap = self.geometry.entries()
        return (*((column, row) if self.transposed else (row, column)), self.weight.ravel()[tap])

    @property
    def shapes(self) -> tuple[tuple[int, int, int], ...]:
        """Of the image that it reads, and of the one that it makes."""
        return (self.geometry.source, self.geometry.target)[:: -1 if self.transposed else 1]

    def reach(self, rows: Array) -> Array:
        read, made = self.shapes
        flat = replace(
            self.geometry, source=(1, *self.geometry.source[1:]), target=(1, *self.geometry.target[1:]), groups=1
        )
        pixels = np.bincount(rows % (made[1] * made[2]), minlength=made[1] * made[2])[:, None] * 1.0
        reached = (flat.apply if self.transposed else flat.adjoint)(np.ones((1, 1, *flat.kernel)), pixels)
        return np.tile(reached[:, 0] > 0, read[0])

    def between(self, rows: Array, columns: Array) -> LinearMap:
        whole, corners, shapes = self.geometry, [], []
        for chosen, shape in zip(
            (rows, columns) if self.transposed else (columns, rows), (whole.source, whole.target), strict=True
        ):
            first, last = np.transpose(np.unravel_index(chosen[[0, -1]], shape))
            corners.append(first[1:])
            shapes.append(tuple((last - first + 1).tolist()))
        down, across = (whole.padding + corners[0] - corners[1] * whole.strides).tolist()
        return replace(self, geometry=replace(whole, source=shapes[0], target=shapes[1], padding=(down, across)))

    def to(self, arrays: Arrays) -> LinearMap:
        return Convolution(arrays.put(self.weight), self.geometry, self.transposed, arrays)

    def __abs__(self) -> LinearMap:
        return Convolution(abs(self.weight), self.geometry, self.transposed, self.arrays)

    @property
    def cost(self) -> int:
        # Moving the patches costs about as much as 32 more filters would.
        filters, *patch = self.weight.shape
        return int((filters + 32 * self.geometry.groups) * math.prod(patch) * math.prod(self.geometry.target[1:]))

    @property
    def weights(self) -> int:
        return int(math.prod(self.weight.shape) * math.prod(self.geometry.target[1:]))


def in_blocks(matrix: Any) -> LinearMap:
    """A part of a layer, from SciPy's rows."""
    is_dense = matrix.nnz * BLOCK_COST > math.prod(matrix.shape)
    return Matrix(matrix.toarray()) if is_dense else BlockMatrix(matrix, Arrays())


def from_sparse(matrix: Sparse) -> LinearMap:
    return from_entries(matrix.rows, matrix.columns, matrix.values.signed_floats, (matrix.height, matrix.width))


def from_entries(rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> LinearMap:
    """No two entries that are not zero may share a place."""
    rows, columns, values = (part[values != 0] for part in (rows, columns, values))
    if _better_sparse(len(values), math.prod(shape)):
        return _sparse((values, (rows, columns)), shape)
    weight = np.zeros(shape)
    weight[rows, columns] = values
    return Matrix(weight)


def from_dense(weight: Array) -> LinearMap:
    if _better_sparse(int(np.count_nonzero(weight)), weight.size):
        return _sparse(weight, weight.shape)
    return Matrix(np.ascontiguousarray(weight))


def _better_sparse(entries: int, size: int) -> bool:
    return size > max(_ALWAYS_DENSE, entries * _DENSE_ADVANTAGE)


def _sparse(content: Any, shape: tuple[int, ...]) -> LinearMap:
    from scipy.sparse import csr_array

    return SparseMatrix(csr_array(content, shape=shape), Arrays())
