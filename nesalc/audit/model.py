"""A formula as stages and cases, and the exact facts that a certificate may add to them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nesalc.audit.curves import DIFFERENCES
from nesalc.audit.formulas import asserted_atoms, limits, linear_rows, variables_of
from nesalc.audit.maps import Map
from nesalc.audit.operators import Relu
from nesalc.audit.records import MOST_ELEMENTS, require
from nesalc.audit.stages import Link, Lowering, Stage
from nesalc.audit.whole import whole_node, whole_variables
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, And, Atom, Formula, Input, Node, Or

_MOST_CASES = 512  # From a product of disjunctions.
_MOST_STAGES_ADDED = 2**12


class Model:
    """At a solution of the formula, the `common` rows and those in some line of `own` are at most zero.

    The rows are the argument of the stage `rows`. Strict comparisons count as weak ones, which only adds solutions.
    """

    def __init__(self, formula: Formula, watched: Node | None = None) -> None:
        """`watched` comes after the rows, and is in no case."""
        variables = variables_of(formula)
        self.is_whole = whole_variables(formula, variables)
        formula = logic.conjoin(part for part in logic.conjuncts(formula) if whole_node(part) is None)
        root, self.common, self.own = _cases(_without_limits(formula, variables))
        root = root if watched is None else build.concat([root, watched])
        self.stages = Lowering(variables, root).stages
        self.rows = len(self.stages) - 1
        lower, upper = _box(formula, variables)
        # Any one value will do for an unbounded variable that nothing reads.
        self.is_idle = ~_is_read(variables, root) & (np.isinf(lower) | np.isinf(upper))
        lower, upper = (np.where(self.is_idle, 0, side)[:, None] for side in (lower, upper))
        self.stages[0] = replace(self.stages[0], lowest=lower, highest=upper)
        limit = np.where(np.isin(np.arange(root.size), self.common), 0, np.inf)
        self.stages[self.rows] = replace(self.stages[self.rows], highest=limit[:, None])
        # Where each stage's argument begins among all *values*, and then their number.
        self.starts = [0, *itertools.accumulate(stage.size for stage in self.stages)]
        self._most_values, self._spare_weights = 4 * self.starts[-1] + 2**16, 2 * MOST_ELEMENTS

    @property
    def rounding(self) -> float:
        """32 times the relative error of a sum that has a term for each value and each link."""
        return 2.0**-48 * (sum(stage.size + len(stage.links) for stage in self.stages) + 64)

    def add(self, stage: Stage) -> int:
        self.stages, self.starts = [*self.stages, stage], [*self.starts, self.starts[-1] + stage.size]
        is_small = self.starts[-1] <= self._most_values and len(self.stages) <= self.rows + _MOST_STAGES_ADDED
        self._spare_weights -= sum(link.weight.size for _, link in stage.links)
        require(is_small and self._spare_weights >= 0, "too much is defined")
        return len(self.stages) - 1

    def _gap(self, first: int, second: int) -> tuple[tuple[Link, ...], Array]:
        """The second stage's argument less the first's. Its bias stays apart, so that its rounding is covered."""
        one, other = self.stages[first], self.stages[second]
        alike = (
            one.op == other.op and one.op in DIFFERENCES and one.size == other.size and one.twin is other.twin is None
        )
        require(first < second and alike, "the stages are no twins")
        return (*other.links, *((source, -link) for source, link in one.links)), np.hstack([other.bias, -one.bias])

    def subtract_twin(self, first: int, second: int) -> None:
        """Let the second stage be what it adds to the first: f(a + gap) - f(a). Its readers read both."""
        links, bias = self._gap(first, second)
        self.stages[second] = Stage(_merged(links), bias, self.stages[first].op, twin=first)
        for place, stage in enumerate(self.stages):
            require(stage.twin != second and (stage.larger_of or [0])[0] != second, "the stage's own result is needed")
            if extra := [(first, link) for source, link in stage.links if source == second]:
                self.stages[place] = replace(stage, links=_merged([*stage.links, *extra]))

    def relate_twins(self, first: int, second: int) -> None:
        """Add the gap g, relu(g), and the facts that the results differ by at least g - relu(g) and at most relu(g)."""
        require(isinstance(self.stages[first].operator, Relu), "the stages are no twins of ReLUs")
        gap = self.add(Stage(*self._gap(first, second)))
        size = self.stages[gap].size
        plus, zero = Map.picking(np.arange(size), size), np.zeros((size, 1))
        rise = self.add(Stage(((gap, plus),), zero, build.RELU))
        self.add(Stage(((second, plus), (first, -plus), (rise, -plus)), zero, highest=0))
        self.add(Stage(((second, -plus), (first, plus), (rise, -plus), (gap, plus)), zero, highest=0))


def _merged(links: Iterable[Link]) -> tuple[Link, ...]:
    """Dense maps from one stage become one, in which like weights cancel."""
    dense: dict[int, Map] = {}
    others = []
    for source, link in links:
        if link.is_dense:
            dense[source] = dense[source] + link if source in dense else link
        else:
            others.append((source, link))
    return (*dense.items(), *others)


def _is_read(variables: Input, root: Node) -> Array:
    is_read = np.full(variables.size, root == variables)
    for term in graph.walk([root]):
        if isinstance(term, Affine):
            for matrix in (matrix for matrix, source in term.terms if source == variables):
                is_read[matrix.columns] = True
        elif variables in term.children:
            is_read[:] = True
    return is_read


def _without_limits(formula: Formula, variables: Input) -> Formula:
    atoms, parts = asserted_atoms(formula), []
    for part in logic.conjuncts(formula):
        if isinstance(part, Atom) and part in atoms:
            others = np.flatnonzero(linear_rows(part, variables)[0].row_counts != 1)
            part = logic.atom(build.gather(part.node, others), part.strict)
        parts.append(part)
    return logic.conjoin(parts)


def _box(formula: Formula, variables: Input) -> tuple[Array, Array]:
    """The variables' limits, rounded outward. Linear rows such as `sum(x) <= 1` close what sides they can."""
    lower, upper = np.full(variables.size, -np.inf), np.full(variables.size, np.inf)
    for columns, values, are_upper in limits(formula, variables):
        np.minimum.at(upper, columns[are_upper], values.rounded_up()[are_upper])
        np.maximum.at(lower, columns[~are_upper], values.rounded_down()[~are_upper])
    for atom in asserted_atoms(formula) * 4:
        if np.isfinite(upper - lower).all():
            break
        matrix, offset = linear_rows(atom, variables)
        rows, columns, factors = matrix.rows, matrix.columns, matrix.values.floats
        least = factors * np.where(factors > 0, lower[columns], upper[columns])
        is_endless = ~np.isfinite(least) | (abs(factors) < 2.0**-500)
        least[is_endless] = 0
        total, size, endless = (np.bincount(rows, each, matrix.height) for each in (least, abs(least), is_endless))
        slack = 2.0**-48 * (matrix.row_counts + 4) * (size + abs(offset.floats)) + 2.0**-500
        ends = ((slack - offset.floats - total)[rows] + least) / factors
        usable = (
            (endless[rows] == is_endless) & np.isfinite(ends) & (abs(factors) >= 2.0**-500) & (abs(factors) < 2.0**500)
        )
        np.minimum.at(upper, columns[usable & (factors > 0)], ends[usable & (factors > 0)])
        np.maximum.at(lower, columns[usable & (factors < 0)], ends[usable & (factors < 0)])
    return lower, upper


def _cases(formula: Formula) -> tuple[Node, Array, Array]:
    """The disjunctive normal form: all rows, those of every case, and each case's own, padded by repetition."""
    numbers: dict[Node, range] = {}
    found: dict[Formula, list[frozenset[int]]] = {}
    margins: dict[Formula, Node] = {}

    def rows(node: Node) -> range:
        start = next(reversed(numbers.values())).stop if numbers else 0
        return numbers.setdefault(node, range(start, start + node.size))

    def expand(part: Formula) -> list[frozenset[int]]:
        if part in found:
            return found[part]
        if isinstance(part, Atom):
            cases = [frozenset(rows(part.node))] if part.every else [frozenset([row]) for row in rows(part.node)]
        elif isinstance(part, Or):
            cases = [case for option in part.parts for case in expand(option)]
        else:
            cases, shared = [frozenset()], set[int]()
            for inner in sorted(part.parts, key=lambda inner: -len(expand(inner))):
                if len(factor := expand(inner)) == 1:
                    shared |= factor[0]
                elif len(cases) == 1 or len(cases) * len(factor) <= _MOST_CASES:
                    cases = [one | other for one in cases for other in factor]
                else:
                    shared.update(rows(_margin(inner, margins)))
            cases = [case | shared for case in cases]
        return found.setdefault(part, list(dict.fromkeys(cases)))

    cases = expand(formula) or [frozenset(rows(build.constant(Exact.of([1]))))]
    common = frozenset.intersection(*cases)
    if common in cases:  # It asks least, so it covers the others.
        own = [[max(common or rows(build.constant(Exact.of([-1]))))]]
    else:
        own = [sorted(case - common) for case in cases]
    width = max(map(len, own))
    require(width * len(own) <= MOST_ELEMENTS, "there are too many cases")
    padded = np.array([case + case[:1] * (width - len(case)) for case in own])
    return build.concat(list(numbers)), np.array(sorted(common), int), padded


def _margin(formula: Formula, done: dict[Formula, Node]) -> Node:
    """One value that is at most zero wherever the formula holds."""
    if formula not in done:
        if isinstance(formula, Atom):
            values, every = formula.node, formula.every
        else:
            values, every = build.concat([_margin(part, done) for part in formula.parts]), isinstance(formula, And)
        largest = build.largest(values if every else build.negate(values), values.size)
        done[formula] = largest if every else build.negate(largest)
    return done[formula]
