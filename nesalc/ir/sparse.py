"""Exact sparse matrices: indexing, broadcasting, scaling, sums and pooling are all one of these."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from nesalc.ir.exact import Array, Exact


@dataclass(frozen=True, eq=False)
class Sparse:
    """Non-zero entries, each position once, sorted by row and then by column. `of` puts any entries so."""

    height: int
    width: int
    rows: Array
    columns: Array
    values: Exact

    @staticmethod
    def of(height: int, width: int, rows: Array, columns: Array, values: Exact | None = None) -> Sparse:
        """Entries in any order, 1 by default; those at one position add up."""
        rows, columns = np.asarray(rows, np.int64), np.asarray(columns, np.int64)
        values = Exact(np.ones(len(rows))) if values is None else values
        positions = rows * width + columns
        if not (positions[1:] > positions[:-1]).all():
            order = np.argsort(positions, kind="stable")
            positions, values = positions[order], values[order]
            first = np.concatenate([[True], positions[1:] > positions[:-1]])
            if not first.all():
                values = values.sum_into(np.cumsum(first) - 1, int(first.sum()))
            rows, columns = np.divmod(positions[first], width)
        kept = values.signs() != 0
        if not kept.all():
            rows, columns, values = rows[kept], columns[kept], values[kept]
        return Sparse(height, width, rows, columns, values)

    @staticmethod
    @lru_cache(maxsize=64)
    def identity(size: int) -> Sparse:
        return Sparse.diagonal(Exact(np.ones(size)))

    @staticmethod
    def diagonal(values: Exact) -> Sparse:
        positions = np.arange(values.size)
        return Sparse.of(values.size, values.size, positions, positions, values)

    @staticmethod
    def selection(indices: Array, width: int) -> Sparse:
        """Row i copies element `indices[i]`, or is zero where that is negative."""
        rows = np.flatnonzero(indices >= 0)
        return Sparse(len(indices), width, rows, indices[rows].astype(np.int64), Exact(np.ones(len(rows))))

    @staticmethod
    def total(parts: Sequence[Sparse]) -> Sparse:
        if len(parts) == 1:
            return parts[0]
        rows = np.concatenate([part.rows for part in parts])
        columns = np.concatenate([part.columns for part in parts])
        return Sparse.of(parts[0].height, parts[0].width, rows, columns, Exact.join([p.values for p in parts]))

    @property
    def count(self) -> int:
        return len(self.rows)

    @cached_property
    def row_starts(self) -> Array:
        return np.searchsorted(self.rows, np.arange(self.height + 1))

    @cached_property
    def row_counts(self) -> Array:
        return np.bincount(self.rows, minlength=self.height)

    @cached_property
    def is_identity(self) -> bool:
        return (
            self.height == self.width == self.count
            and self.values.is_double
            and bool(((self.rows == self.columns) & (self.values.floats == 1)).all())
        )

    @cached_property
    def key(self) -> bytes:
        shape = f"{self.height},{self.width},".encode()
        return hashlib.sha256(shape + self.rows.tobytes() + self.columns.tobytes() + self.values.key).digest()

    def apply(self, vector: Exact) -> Exact:
        if self.is_identity:
            return vector
        return (self.values * vector[self.columns]).sum_into(self.rows, self.height)

    def multiply(self, values: Array, columns: Array) -> Array:
        """The product with `columns` [width, batch] in floats, with `values` in place of the entries."""
        return self.row_sums(values[:, None] * columns[self.columns])

    def row_sums(self, entries: Array) -> Array:
        """From floats [entries, ...] to [height, ...]."""
        result = np.zeros((self.height, *entries.shape[1:]))
        filled = np.flatnonzero(self.row_counts)
        result[filled] = entries if len(filled) == self.count else np.add.reduceat(entries, self.row_starts[filled])
        return result

    def __matmul__(self, inner: Sparse) -> Sparse:
        if self.is_identity or inner.is_identity:
            return inner if self.is_identity else self
        lengths = inner.row_counts[self.columns]
        outer = np.repeat(np.arange(self.count), lengths)
        picked = np.arange(len(outer)) + (inner.row_starts[self.columns] - np.cumsum(lengths) + lengths)[outer]
        values = self.values[outer] * inner.values[picked]
        return Sparse.of(self.height, inner.width, self.rows[outer], inner.columns[picked], values)
