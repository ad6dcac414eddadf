"""One region, prepared for the search over cells.

Its variables are, in order: the region's own; one for each sum of trees; one for each expression that is tested or must
be whole; and one for each difference between two sums of the same trees.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nesalc.analysis.interval import intervals
from nesalc.analysis.region import enclosing_box
from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.slopes import Slopes
from nesalc.engine.discrete.axes import SIGN_TREE, Axes, Grid, without_trees
from nesalc.engine.discrete.leaves import Leaves, Sum
from nesalc.engine.discrete.relations import Relations
from nesalc.engine.discrete.rows import Rows
from nesalc.engine.discrete.whole import whole_variables
from nesalc.engine.problem import Problem
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph, logic
from nesalc.ir.box import elements_read
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, Formula, Input, Node
from nesalc.ir.query import Query
from nesalc.ir.sparse import Sparse
from nesalc.outcome import Budget


def problem_of(query: Query, region: Formula) -> Problem | None:
    """With the whole inputs first, since a change of variables removes later inputs in favour of earlier ones."""
    return Problem.of(replace(query, inputs=tuple(sorted(query.inputs, key=lambda each: not each.whole))), region)


class Lifting:
    def __init__(self, problem: Problem, pairs_calls: bool, budget: Budget) -> None:
        substitution, inputs = problem.substitution, problem.query.inputs
        own = substitution.variables
        self.own = own.size
        formula, placeholders, uses = without_trees(substitution.rest)
        sources = [own, *placeholders]
        starts = np.cumsum([0, *(each.size for each in sources)]).tolist()
        is_whole_input = np.repeat([each.whole for each in inputs], [each.size for each in inputs]).astype(bool)
        is_whole = whole_variables(substitution.inputs, is_whole_input, own) if inputs else np.zeros(own.size, bool)
        axes = Axes(dict(zip(sources, starts, strict=False)), [*is_whole, *[False] * len(uses)])
        axes.features(substitution.inputs, np.flatnonzero(is_whole_input), are_whole=True)
        self.grid = Grid.of(uses, axes)
        self.orders = list(self.grid.orders(axes, substitution.box))
        self.cells = self.grid.cells_within(substitution.box)

        firsts = {use.trees: number for number, use in reversed(list(enumerate(uses)))}
        twins = [(number, firsts[use.trees]) for number, use in enumerate(uses) if use.trees != SIGN_TREE]
        twins = [(later, first) for later, first in twins if pairs_calls and later != first]
        placed = self.grid.placed
        sums = [*map(Sum, placed), *(Sum(placed[later], placed[first]) for later, first in twins)]
        self.leaves = Leaves(sums, self.cells, self.orders, budget) if uses else None
        gaps = len(axes.is_whole) + np.arange(len(twins))
        self.sums = np.append(own.size + np.arange(len(uses)), gaps)  # The variable of each sum.
        self.is_whole = np.array([*axes.is_whole, *[False] * len(twins)])

        self.variables = variables = Input("", (len(self.is_whole) + 1,))
        self.is_whole = np.append(self.is_whole, False)  # One idle variable keeps this input apart from the region's.
        parts = {each: build.gather(variables, start + np.arange(each.size)) for each, start in axes.starts.items()}
        self.box = self._first_box(problem)
        if axes.added:
            added = np.arange(starts[-1], len(axes.is_whole))
            (definitions,) = graph.substitute([axes.definitions()], parts)
            given = {variables: (self.box.lower[:, 0], self.box.upper[:, 0])}
            self.box.lower[added, 0], self.box.upper[added, 0] = intervals([definitions], given)[definitions]
            formula = logic.conjoin([formula, logic.equal(build.gather(variables, added), definitions)])
        (self.formula,) = graph.substitute([formula], parts)
        self.relations = Relations(self.formula, variables)
        self.is_empty = self.relations.rest == FALSE
        if not self.is_empty:
            shift: dict[Node, Node] | None = {variables: self._as_twins(twins, gaps)} if pairs_calls else None
            self._lay_out(Rows.of(self.relations.rest, variables, shift, gaps))

    def _first_box(self, problem: Problem) -> Bounds:
        substitution = problem.substitution
        lower, upper = np.full((2, self.variables.size), [[-np.inf], [np.inf]])
        stated = substitution.box
        if not np.isfinite([stated.lower, stated.upper]).all():
            stated = enclosing_box(substitution.formula, (substitution.variables,))
        lower[: self.own], upper[: self.own], lower[-1], upper[-1] = stated.lower, stated.upper, 0, 0
        if self.leaves is not None:
            found = self.leaves.extremes(self.cells.lower[:, None], self.cells.upper[:, None])
            lower[self.sums], upper[self.sums] = (side[:, 0] for side in found.sums)
        return Bounds(lower[:, None], upper[:, None])

    def _as_twins(self, twins: list[tuple[int, int]], gaps: Array) -> Node:
        """The variables, with each later sum of some trees as the first plus their difference, unless that is zero."""
        size, (later, first) = self.variables.size, self.own + np.array(twins, int).reshape(-1, 2).T
        columns = np.arange(size)
        columns[later] = first
        varies = (self.box.lower[gaps, 0] != 0) | (self.box.upper[gaps, 0] != 0)
        entries = np.append(np.arange(size), later[varies]), np.append(columns, gaps[varies])
        return build.affine([(Sparse.of(size, size, *entries), self.variables)], Exact.zeros(size))

    def _lay_out(self, rows: Rows) -> None:
        self.rows = rows
        self.circuit, self.places = build_circuit(self.variables, rows.node)
        self.is_read = elements_read(graph.walk([rows.node]), self.variables) | (rows.node == self.variables)
        self.ties = np.flatnonzero(rows.is_strict & rows.is_difference)  # The rows for which zero is enough.
        self.slopes = Slopes(build.gather(rows.node, self.ties), self.variables) if len(self.ties) else None
