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
class Chart:
    variables: Input
    inputs: Node  # The query's joined inputs, as an affine function of the variables.
    formula: Formula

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

    def changed(self, matrix: Sparse, offset: Exact, extra: Formula = TRUE) -> Chart:
        """In new variables v, where the old ones are `matrix @ v + offset`."""
        variables = _variables(matrix.width)
        old = {self.variables: build.affine([(matrix, variables)], offset)}
        (formula,) = graph.substitute([logic.conjoin([self.formula, extra])], old)
        return Chart(variables, graph.substitute([self.inputs], old)[0], formula)


def _variables(size: int) -> Input:
    return Input("", (max(size, 1),))


def chart_of(inputs: tuple[Input, ...], formula: Formula) -> Chart:
    if len(inputs) == 1:
        chart = Chart(inputs[0], inputs[0], formula)
    else:
        owners = np.repeat(np.arange(len(inputs)), [each.size for each in inputs])
        variables, parts = build.joined_input(inputs)
        chart = _couple(Chart(variables, variables, graph.substitute([formula], parts)[0]), owners)
    for _ in range(_MOST_ELIMINATIONS):
        simpler = None if chart.box.is_empty else _drop_fixed(chart) or _solve_equation(chart)
        if simpler is None:
            break
        chart = simpler
    return chart


def _couple(chart: Chart, owners: Array) -> Chart:
    """Where `z[j] - x[i]` is bounded, let that difference take the place of `z[j]`."""
    size = chart.variables.size
    parents = np.full(size, -1)
    for matrix, _, _ in chart.linear_rows():
        first = matrix.row_starts[:-1][matrix.row_counts == 2]
        first = first[(matrix.values[first] + matrix.values[first + 1]).signs() == 0]
        earlier, later = matrix.columns[first], matrix.columns[first + 1]
        apart = owners[earlier] != owners[later]
        parents[later[apart]] = earlier[apart]
    children = np.flatnonzero(parents >= 0)
    if not len(children):
        return chart
    # A chain of inputs hangs from its first member, so that each is a sum of two variables.
    while (deep := children[parents[parents[children]] >= 0]).size:
        parents[deep] = parents[parents[deep]]
    everything = np.arange(size)
    matrix = Sparse.of(size, size, np.append(everything, children), np.append(everything, parents[children]))
    return chart.changed(matrix, Exact.zeros(size), _implied_gaps(chart, children, parents[children]))


def _implied_gaps(chart: Chart, children: Array, parents: Array) -> Formula:
    """The bounds that the box puts on these differences."""
    below, above, atoms = chart.box.below, chart.box.above, []
    for high, low in ((children, parents), (parents, children)):
        known = above.present[high] & below.present[low]
        high, low = high[known], low[known]
        gap = build.subtract(build.gather(chart.variables, high), build.gather(chart.variables, low))
        atoms.append(logic.less(gap, build.constant(above.values[high] + below.values[low]), strict=False))
    return logic.conjoin(atoms)


def _keeping(free: Array) -> Sparse:
    return Sparse.selection(np.where(free, np.cumsum(free) - 1, -1), max(int(free.sum()), 1))


def _drop_fixed(chart: Chart) -> Chart | None:
    below, above = chart.box.below, chart.box.above
    fixed = below.present & above.present & ((below.values + above.values).signs() == 0)
    return chart.changed(_keeping(~fixed), above.values * Exact(fixed)) if fixed.any() else None


def _solve_equation(chart: Chart) -> Chart | None:
    """Remove one variable of an equation such as `sum(x) == 1`, whose solutions no search could hit."""
    seen: dict[tuple[bytes, bytes], tuple[Sparse, Exact, int, slice]] = {}
    for matrix, offset, strict in chart.linear_rows():
        if strict:
            continue
        values, constants = matrix.values.floats, offset.floats
        for row in np.flatnonzero(matrix.row_counts).tolist():
            entries = slice(*matrix.row_starts[row : row + 2])
            columns, numbers = matrix.columns[entries], np.append(values[entries], constants[row])
            opposite = seen.get((columns.tobytes(), (0.0 - numbers).tobytes()))
            equation = matrix, offset, row, entries
            if opposite and not (_numbers(*opposite) + _numbers(*equation)).signs().any():
                return _eliminate(chart, columns, _numbers(*equation))
            seen[columns.tobytes(), (numbers + 0.0).tobytes()] = equation
    return None


def _numbers(matrix: Sparse, offset: Exact, row: int, entries: slice) -> Exact:
    return Exact.join([matrix.values[entries], offset[row : row + 1]])


def _eliminate(chart: Chart, columns: Array, numbers: Exact) -> Chart:
    """`numbers` holds the coefficients of `columns`, then the constant."""
    size, pivot = chart.variables.size, columns[-1]
    solved = -numbers / numbers[-2:-1]
    keeping = _keeping(np.arange(size) != pivot)
    others = Sparse.of(size, keeping.width, np.full(len(columns) - 1, pivot), columns[:-1], solved[:-2])
    return chart.changed(Sparse.total([keeping, others]), solved[-1:] * Exact(np.arange(size) == pivot))
