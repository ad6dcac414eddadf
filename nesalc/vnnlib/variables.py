"""The elements of all declared tensors, numbered in one sequence."""

import itertools
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from nesalc.diagnostics import did_you_mean
from nesalc.floats.formats import Format
from nesalc.ir import build, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Formula, Node
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.ops.noise import rounding
from nesalc.vnnlib.declarations import INDICES, DeclaredTensor

# The factor of each column, and under `CONSTANT` what is added to them.
Linear = dict[int, Fraction | int]
CONSTANT = -1

_INDEXED = re.compile(rf"([^\s\[]++)\s*+(?:{INDICES})?", re.ASCII)


class UnknownVariableError(Exception):
    def __init__(self, reason: str, hint: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.hint = reason, hint


class Variables(dict[str, int]):
    """Each element's column, by its spelling. Inputs come first. A lookup may raise `UnknownVariableError`."""

    def __init__(self, tensors: Sequence[DeclaredTensor], elements: Mapping[str, int], in_floats: bool = False) -> None:
        """Only version 1.0 names `elements`; version 2.0 indexes tensors."""
        super().__init__(elements)
        self._tensors = [each.variable for each in sorted(tensors, key=lambda each: each.role != "input")]
        self._sources: list[Node] = [*self._tensors]  # And then products and roundings.
        self._products: dict[Node, int] = {}
        self._products_of_inputs: list[int] = []
        self._starts = [0, *itertools.accumulate(each.size for each in self._tensors)]
        self._indexable = {} if elements else {each.name: place for place, each in enumerate(self._tensors)}
        self.input_count = sum(each.variable.size for each in tensors if each.role == "input")
        self.count = self._starts[-1]
        typed = (each for each in tensors if in_floats and each.is_float)
        self.formats: dict[Node, Format] = {each.variable: Format(np.dtype(each.element_type)) for each in typed}

    def __missing__(self, spelling: str) -> int:
        match = _INDEXED.fullmatch(spelling)
        if match is None or match[1] not in self._indexable:
            name = (match[1] if match and self._indexable else spelling)[:40]
            raise UnknownVariableError(f"`{name}` is not declared", did_you_mean(name, self._indexable))
        place, indices = self._indexable[match[1]], list(map(int, match[2].split(","))) if match[2] else []
        shape, position = self._tensors[place].shape, 0
        if len(indices) != len(shape) or any(map(int.__ge__, indices, shape)):
            message = f"`{match[1]}` has the shape {list(shape)}, so it has no element {indices}"
            raise UnknownVariableError(message, "give one index for each axis, counting from 0")
        for index, length in zip(indices, shape, strict=True):
            position = position * length + index
        self[spelling] = self._starts[place] + position
        return self[spelling]

    def element(self, column: int) -> Tensor:
        place = bisect_right(self._starts, column) - 1
        return Tensor(build.gather(self._sources[place], np.array([column - self._starts[place]])), ())

    def product(self, left: Linear, right: Linear) -> int:
        """A column for the product of two forms."""
        return self._column(build.multiply(self._node(left), self._node(right)), [*left, *right])

    def rounding(self, form: Linear, target: Format) -> int:
        """A column for what rounding adds to the form."""
        return self._column(build.apply(rounding(target), self._node(form)), [*form])

    def format_of(self, column: int) -> Format | None:
        return self.formats.get(self._sources[bisect_right(self._starts, column) - 1])

    def _column(self, node: Node, read: list[int]) -> int:
        if node not in self._products:
            if not self._are_results(np.array(read)).any():
                self._products_of_inputs.append(self.count)
            self._products[node], self.count = self.count, self.count + 1
            self._sources.append(node)
            self._starts.append(self.count)
        return self._products[node]

    def _node(self, form: Linear) -> Node:
        columns = [column for column in form if column != CONSTANT]
        factors = Exact.of([form[column] for column in columns])
        matrix = Sparse.of(1, self.count, np.zeros(len(columns)), np.array(columns), factors)
        return self._rows(matrix, Exact.of([form.get(CONSTANT, 0)]), np.ones(1, bool))

    def _are_results(self, columns: Array) -> Array:
        later = columns >= self.input_count
        return later & ~np.isin(columns, self._products_of_inputs) if self._products_of_inputs else later

    def atoms(self, matrix: Sparse, offset: Exact, strict: Array, every: bool) -> list[Formula]:
        """`matrix @ columns + offset` against zero. Rows on inputs alone get atoms of their own."""
        on_results = np.zeros(matrix.height, bool)
        on_results[matrix.rows[self._are_results(matrix.columns)]] = True
        kinds = 2 * on_results + strict
        return [
            logic.atom(self._rows(matrix, offset, kinds == kind), bool(kind % 2), every)
            for kind in sorted(set(kinds.tolist()))
        ]

    def _rows(self, matrix: Sparse, offset: Exact, chosen: Array) -> Node:
        if not chosen.all():
            matrix, offset = Sparse.selection(np.flatnonzero(chosen), matrix.height) @ matrix, offset[chosen]
        places = np.searchsorted(self._starts, matrix.columns, "right") - 1
        terms = []
        for place in set(places.tolist()):
            tensor, own = self._sources[place], places == place
            columns = matrix.columns[own] - self._starts[place]
            terms.append((Sparse(matrix.height, tensor.size, matrix.rows[own], columns, matrix.values[own]), tensor))
        return build.affine(terms, offset)
