"""Exact changes of variables that make the searched region as near to a small box as it can be.

Fixed and tied inputs disappear, and an input that stays near another becomes that one plus an offset.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nesalc.ir import build, graph, logic
from nesalc.ir.box import Box, input_rows, split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import TRUE, Atom, Formula, Input, Node
from nesalc.ir.sparse import Sparse

_MOST_ELIMINATIONS = 64


@dataclass(frozen=True)
class Substitution:
    variables: Input
    inputs: Node  # The query's joined inputs, as an affine function of the variables.
    formula: Formula
    keeps_volumes: bool = True  # A share of the new box is the same share of the old one.

    @cached_property
    def _split(self) -> tuple[Box, Formula]:
        return split_box(self.formula, (self.variables,))

    @property
    def box(self) -> Box:
        return self._split[0]

    @property
    def rest(self) -> Formula:
        """What the formula says beyond the box."""
        return self._split[1]

    def linear_rows(self) -> Iterator[tuple[Sparse, Exact, bool]]:
        """The conjuncts' rows over the variables alone, with their offsets and strictness."""
        for part in logic.conjuncts(self.rest):
            if isinstance(part, Atom) and part.every:
                yield *input_rows(part.node, (self.variables,)), part.strict

    def changed(self, matrix: Sparse, offset: Exact, extra: Formula = TRUE) -> Substitution:
        """In new variables v, where the old ones are `matrix @ v + offset`."""
        variables = _variables(matrix.width)
        old = {self.variables: build.affine([(matrix, variables)], offset)}
        (formula,) = graph.substitute([logic.conjoin([self.formula, extra])], old)
        keeps_volumes = self.keeps_volumes and matrix.count <= matrix.width
        return Substitution(variables, graph.substitute([self.inputs], old)[0], formula, keeps_volumes)


def _variables(size: int) -> Input:
    return Input("", (max(size, 1),))


def substitution_for(inputs: tuple[Input, ...], formula: Formula) -> Substitution:
    if len(inputs) == 1:
        current = Substitution(inputs[0], inputs[0], formula)
    else:
        owners = np.repeat(np.arange(len(inputs)), [each.size for each in inputs])
        variables, parts = build.joined_input(inputs)
        current = _couple(Substitution(variables, variables, graph.substitute([formula], parts)[0]), owners)
    for _ in range(_MOST_ELIMINATIONS):
        simpler = None if current.box.is_empty else _drop_fixed(current) or _solve_equation(current)
        if simpler is None:
            break
        current = simpler
    return current


def _couple(current: Substitution, owners: Array) -> Substitution:
    """Where `z[j] - x[i]` is bounded, let that difference take the place of `z[j]`."""
    size = current.variables.size
    parents = np.full(size, -1)
    for matrix, _, _ in current.linear_rows():
        first = matrix.row_starts[:-1][matrix.row_counts == 2]
        first = first[(matrix.values[first] + matrix.values[first + 1]).signs() == 0]
        earlier, later = matrix.columns[first], matrix.columns[first + 1]
        apart = owners[earlier] != owners[later]
        parents[later[apart]] = earlier[apart]
    children = np.flatnonzero(parents >= 0)
    if not len(children):
        return current
    # A chain of inputs hangs from its first member, so that each is a sum of two variables.
    while (deep := children[parents[parents[children]] >= 0]).size:
        parents[deep] = parents[parents[deep]]
    everything = np.arange(size)
    matrix = Sparse.of(size, size, np.append(everything, children), np.append(everything, parents[children]))
    return current.changed(matrix, Exact.zeros(size), _implied_gaps(current, children, parents[children]))


def _implied_gaps(current: Substitution, children: Array, parents: Array) -> Formula:
    """The bounds that the box puts on these differences."""
    below, above, atoms = current.box.below, current.box.above, []
    for high, low in ((children, parents), (parents, children)):
        known = above.present[high] & below.present[low]
        high, low = high[known], low[known]
        gap = build.subtract(build.gather(current.variables, high), build.gather(current.variables, low))
        atoms.append(logic.less(gap, build.constant(above.values[high] + below.values[low]), strict=False))
    return logic.conjoin(atoms)


def _keeping(free: Array) -> Sparse:
    return Sparse.selection(np.where(free, np.cumsum(free) - 1, -1), max(int(free.sum()), 1))


def _drop_fixed(current: Substitution) -> Substitution | None:
    below, above = current.box.below, current.box.above
    fixed = below.present & above.present & ((below.values + above.values).signs() == 0)
    return current.changed(_keeping(~fixed), above.values * Exact(fixed)) if fixed.any() else None


def _solve_equation(current: Substitution) -> Substitution | None:
    """Remove one variable of an equation such as `sum(x) == 1`, whose solutions no search could hit."""
    seen: dict[tuple[bytes, bytes], tuple[Sparse, Exact, int, slice]] = {}
    for matrix, offset, strict in current.linear_rows():
        if strict:
            continue
        values, constants = matrix.values.floats, offset.floats
        for row in np.flatnonzero(matrix.row_counts).tolist():
            entries = slice(*matrix.row_starts[row : row + 2])
            columns, numbers = matrix.columns[entries], np.append(values[entries], constants[row])
            opposite = seen.get((columns.tobytes(), (0.0 - numbers).tobytes()))
            equation = matrix, offset, row, entries
            if opposite and not (_numbers(*opposite) + _numbers(*equation)).signs().any():
                return _eliminate(current, columns, _numbers(*equation))
            seen[columns.tobytes(), (numbers + 0.0).tobytes()] = equation
    return None


def _numbers(matrix: Sparse, offset: Exact, row: int, entries: slice) -> Exact:
    return Exact.join([matrix.values[entries], offset[row : row + 1]])


def _eliminate(current: Substitution, columns: Array, numbers: Exact) -> Substitution:
    """`numbers` holds the coefficients of `columns`, then the constant."""
    size, pivot = current.variables.size, columns[-1]
    solved = -numbers / numbers[-2:-1]
    keeping = _keeping(np.arange(size) != pivot)
    others = Sparse.of(size, keeping.width, np.full(len(columns) - 1, pivot), columns[:-1], solved[:-2])
    return current.changed(Sparse.total([keeping, others]), solved[-1:] * Exact(np.arange(size) == pivot))
