"""The neuron IR: numbered real variables, linear, ReLU and product definitions, and a condition on linear rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice

import numpy as np

from nesalc.ir.box import Box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Input
from nesalc.ir.sparse import Sparse

_WIDTH = 2**31  # Rows are made before the number of variables is known.


@dataclass(frozen=True, eq=False)
class Rows:
    """Exact affine forms over the variables. No variable occurs twice in a row."""

    matrix: Sparse
    offset: Exact

    @staticmethod
    def of(height: int, rows: Array, variables: Array, values: Exact) -> Rows:
        return Rows(Sparse.of(height, _WIDTH, rows, variables, values), Exact.zeros(height))

    @staticmethod
    def copies(variables: Array) -> Rows:
        """Each row is a variable, or zero where its number is negative."""
        return Rows(Sparse.selection(variables, _WIDTH), Exact.zeros(len(variables)))

    @staticmethod
    def constant(offset: Exact) -> Rows:
        return Rows(Sparse.selection(np.full(offset.size, -1), _WIDTH), offset)

    @staticmethod
    def stack(parts: Sequence[Rows]) -> Rows:
        parts = [Rows.constant(Exact.zeros(0)), *parts]
        ends = np.cumsum([len(part) for part in parts])
        rows = np.concatenate([part.matrix.rows + end - len(part) for part, end in zip(parts, ends, strict=True)])
        columns = np.concatenate([part.matrix.columns for part in parts])
        values = Exact.join([part.matrix.values for part in parts])
        return Rows(Sparse(int(ends[-1]), _WIDTH, rows, columns, values), Exact.join([part.offset for part in parts]))

    def __len__(self) -> int:
        return self.offset.size

    def __add__(self, other: Rows) -> Rows:
        matrices = [matrix for matrix in (self.matrix, other.matrix) if matrix.count]
        return Rows(Sparse.total(matrices or [self.matrix]), self.offset + other.offset)

    def mapped(self, matrix: Sparse) -> Rows:
        return Rows(matrix @ self.matrix, matrix.apply(self.offset))

    def take(self, indices: Array) -> Rows:
        """The rows at these positions; a negative position gives zero."""
        return self.mapped(Sparse.selection(indices, len(self)))

    def fractions(self) -> Iterator[tuple[list[tuple[int, Fraction]], Fraction]]:
        """Each row's variables with their coefficients, and its offset."""
        terms = zip(self.matrix.columns.tolist(), self.matrix.values.fractions(), strict=True)
        for count, offset in zip(self.matrix.row_counts.tolist(), self.offset.fractions(), strict=True):
            yield list(islice(terms, count)), offset


@dataclass(frozen=True, eq=False)
class LinearLayer:
    """Each target equals its row."""

    targets: Array
    rows: Rows


@dataclass(frozen=True, eq=False)
class ReluLayer:
    """Each target is the larger of its source and zero. No other ReLU has that source, whose bounds enclose zero."""

    targets: Array
    sources: Array


@dataclass(frozen=True, eq=False)
class ProductLayer:
    """Each target is the product of two variables. Only a solver that asked for products gets one."""

    targets: Array
    factors: Array  # [2, targets]


Layer = LinearLayer | ReluLayer | ProductLayer


@dataclass(frozen=True, eq=False)
class Condition:
    """Every one, or else some, of the numbered tests and of the parts is true. Parts may be shared."""

    every: bool
    tests: tuple[int, ...] = ()
    parts: tuple[Condition, ...] = ()

    def __len__(self) -> int:
        return len(self.tests) + len(self.parts)

    @property
    def is_false(self) -> bool:
        return not self.every and not len(self)


@dataclass(frozen=True, eq=False)
class Tests:
    """Comparisons: each row is below zero (`strict`) or at most zero."""

    rows: Rows
    strict: Array
    lower: Array
    upper: Array

    @cached_property
    def roomless(self) -> Array:
        """The tests to ask no margin of: the sides of an equality, and those whose least value is zero."""
        matrix, offsets = self.rows.matrix, self.rows.offset.floats

        def key(row: int, sign: int) -> tuple[bytes, bytes, float]:
            span = slice(*matrix.row_starts[row : row + 2])
            return matrix.columns[span].tobytes(), (sign * matrix.values.floats[span]).tobytes(), sign * offsets[row]

        closed = {key(row, 1) for row in np.flatnonzero(~self.strict).tolist()}
        mirrored = np.array([key(row, -1) in closed for row in range(len(offsets))], dtype=bool)
        touching = np.isfinite(self.upper) & (self.lower >= -(2.0**-30) * self.upper)
        return np.asarray((mirrored | touching) & ~self.strict)


@dataclass(frozen=True, eq=False)
class ConstraintSystem:
    """Is there a point in the box whose variables satisfy the condition?

    The inputs are the first variables. The layers define each later one from earlier ones.
    """

    inputs: tuple[Input, ...]
    box: Box
    names: tuple[str, ...]
    lower: Array  # Bounds on the variables, which cut off no such point. They may be infinite.
    upper: Array
    layers: tuple[Layer, ...]
    tests: Tests
    condition: Condition
    whole: frozenset[Input] = frozenset()  # The inputs whose elements are whole numbers.

    @property
    def is_linear(self) -> bool:
        return not any(isinstance(layer, ProductLayer) for layer in self.layers)

    @property
    def input_count(self) -> int:
        return sum(each.size for each in self.inputs)

    @property
    def matrices(self) -> list[Sparse]:
        return [self.tests.rows.matrix, *(layer.rows.matrix for layer in self.layers if isinstance(layer, LinearLayer))]
