"""A formula in which every sum of trees, and every expression that one tests, is a variable of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nesalc import ops
from nesalc.engine.discrete.cuts import Cuts, Order
from nesalc.engine.discrete.jumps import MOST_SIGNS, SIGN
from nesalc.engine.discrete.leaves import Placed
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph
from nesalc.ir.box import Box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Apply, Formula, Input, Node, Term
from nesalc.ir.sparse import Sparse
from nesalc.ir.trees import Trees

SIGN_TREE = Trees(
    roots=np.array([0]),
    feature=np.array([0, -1, 0, -1, -1]),
    number=np.array([0.0, -1, 0, 0, 1]),
    inclusive=np.array([False, False, True, False, False]),
    below=np.array([1, 1, 3, 3, 4]),
    above=np.array([2, 1, 4, 3, 4]),
)

Form = tuple[tuple[Node, int, Fraction], ...]  # A sum of elements of nodes, each times a factor.


class Use(NamedTuple):
    """One sum of trees on one run of features."""

    trees: Trees
    features: Node


def without_trees(formula: Formula) -> tuple[Formula, list[Input], list[Use]]:
    """With a placeholder for each node of trees or of signs. Their elements, in order, stand for the uses."""
    takes_signs = sum(t.size for t in graph.walk([formula]) if isinstance(t, Apply) and t.op == SIGN) <= MOST_SIGNS
    placeholders: dict[Term, Input] = {}
    uses: list[Use] = []

    def replace(term: Term) -> Term:
        term = ops.fold(term)
        if not (isinstance(term, Apply) and (term.op.trees or (term.op == SIGN and takes_signs))):
            return term
        if term not in placeholders:
            placeholders[term] = Input(f"trees {len(placeholders)}", (term.size,))
            runs = np.arange(term.operand.size).reshape(term.size, -1)
            uses.extend(Use(term.op.trees or SIGN_TREE, build.gather(term.operand, run)) for run in runs)
        return placeholders[term]

    return graph.rewrite([formula], replace)[0], list(placeholders.values()), uses


class Feature(NamedTuple):
    """`factor` times a variable, plus `offset`. A constant has the factor 0."""

    variable: int
    factor: Fraction
    offset: Fraction


@dataclass
class Axes:
    """It finds the variable for an expression, and adds one where there is none."""

    starts: dict[Node, int]  # Where the elements of each input lie among the variables.
    is_whole: list[bool]
    added: list[tuple[Form, Fraction]] = field(default_factory=list)  # With their offsets.
    _known: dict[Form, Feature] = field(default_factory=dict)

    def features(self, node: Node, chosen: Array, are_whole: bool = False) -> dict[int, Feature]:
        terms, offset = build.affine_parts(build.gather(node, chosen))
        forms: list[list[tuple[Node, int, Fraction]]] = [[] for _ in chosen]
        for matrix, source in terms:
            for row, column, value in zip(matrix.rows, matrix.columns.tolist(), matrix.values.fractions(), strict=True):
                forms[row].append((source, column, value))
        rows = zip(chosen.tolist(), forms, offset.fractions(), strict=True)
        return {row: self._feature(tuple(form), shift, are_whole) for row, form, shift in rows}

    def _feature(self, form: Form, offset: Fraction, is_whole: bool) -> Feature:
        if not form:
            return Feature(0, Fraction(0), offset)
        source, column, lead = form[0]
        if len(form) == 1 and source in self.starts and (not is_whole or self.is_whole[self.starts[source] + column]):
            return Feature(self.starts[source] + column, lead, offset)
        unit = tuple((node, at, value / lead) for node, at, value in form)
        if unit not in self._known:
            scale, shift = (lead, offset) if is_whole else (Fraction(1), Fraction(0))
            if not is_whole and all(
                node in self.starts and self.is_whole[self.starts[node] + at] for node, at, _ in form
            ):
                scale, is_whole = Fraction(math.lcm(*(value.denominator for _, _, value in unit))), True
            self._known[unit] = Feature(len(self.is_whole), 1 / scale, -shift / scale)
            self.added.append((tuple((node, at, value * scale) for node, at, value in unit), shift))
            self.is_whole.append(is_whole)
        variable, factor, shift = self._known[unit]
        return Feature(variable, lead * factor, lead * shift + offset)

    def definitions(self) -> Node:
        """Of the added variables."""
        entries: dict[Node, list[tuple[int, int, Fraction]]] = {}
        for row, (form, _) in enumerate(self.added):
            for source, column, value in form:
                entries.setdefault(source, []).append((row, column, value))
        terms = []
        for source, own in entries.items():
            rows, columns, values = zip(*own, strict=True)
            terms.append(
                (Sparse.of(len(self.added), source.size, np.array(rows), np.array(columns), Exact.of(values)), source)
            )
        return build.affine(terms, Exact.of([offset for _, offset in self.added]))


@dataclass(frozen=True)
class Grid:
    """The variables that trees test are its *axes*."""

    variables: Array  # Of each axis.
    cuts: dict[int, Cuts]  # By axis.
    placed: list[Placed]  # For each use.

    @staticmethod
    def of(uses: list[Use], axes: Axes) -> Grid:
        tests: dict[int, list[tuple[int, Array, Exact, Array]]] = {}
        placed = []
        for number, (trees, node) in enumerate(uses):
            axis, cut = np.minimum(trees.feature, 0), np.zeros(len(trees.feature), int)
            placed.append(Placed(trees.roots, axis, cut, trees.below.copy(), trees.above.copy(), trees.number))
            order = np.argsort(trees.feature, kind="stable")
            tested, starts = np.unique(trees.feature[order], return_index=True)
            features = axes.features(node, tested[tested >= 0])
            for column, nodes in zip(tested.tolist(), np.split(order, starts[1:]), strict=True):
                if column >= 0 and (found := _place(trees, nodes, features[column], placed[-1])) is not None:
                    tests.setdefault(features[column].variable, []).append((number, nodes, *found))
        cuts = {}
        for axis_number, (variable, own) in enumerate(tests.items()):
            values, inclusive = Exact.join([each[2] for each in own]), np.concatenate([each[3] for each in own])
            cuts[axis_number], numbers = Cuts.of(values, inclusive, axes.is_whole[variable])
            for (use, nodes, _, _), part in zip(
                own, np.split(numbers, np.cumsum([len(e[1]) for e in own])), strict=False
            ):
                placed[use].axis[nodes], placed[use].cut[nodes] = axis_number, part
        if not tests:
            tests[0], cuts[0] = [], Cuts(Exact.zeros(0), np.zeros(0, bool), False)
        return Grid(np.array(list(tests)), cuts, placed)

    def cells_within(self, box: Box) -> Bounds:
        """The first and the last cell on each axis. The box is exact, and on the first variables."""
        first, last = np.zeros(len(self.cuts), int), np.array([len(cuts) for cuts in self.cuts.values()])
        for axis, variable in enumerate(self.variables.tolist()):
            at = slice(variable, variable + 1)
            if box.below.present[at].any():
                first[axis] = self.cuts[axis].count_before(-box.below.values[at], box.below.strict[at], True)[0]
            if box.above.present[at].any():
                last[axis] = self.cuts[axis].count_before(box.above.values[at], ~box.above.strict[at], False)[0]
        return Bounds(first, last)

    def orders(self, axes: Axes, box: Box) -> Iterator[Order]:
        """Between each added variable that is a sum of two of the box's, and either of them."""
        axis_of = {variable: axis for axis, variable in enumerate(self.variables.tolist())}
        for variable, (form, offset) in enumerate(axes.added, len(axes.is_whole) - len(axes.added)):
            terms = [(axes.starts[node] + at, value) for node, at, value in form if node in axes.starts]
            if variable not in axis_of or not len(form) == len(terms) == 2:
                continue
            for (main, factor), (other, weight) in (terms, terms[::-1]):
                if main in axis_of and factor > 0 and other < len(box.lower):
                    ends = [
                        sign * side.values[other].item() * weight + offset if side.present[other] else None
                        for side, sign in ((box.below, -1), (box.above, 1))
                    ][:: 1 if weight > 0 else -1]
                    back = tuple(None if end is None else -end / factor for end in reversed(ends))
                    yield Order.of(axis_of[main], axis_of[variable], self.cuts, factor, tuple(ends))
                    yield Order.of(axis_of[variable], axis_of[main], self.cuts, 1 / factor, back)


def _place(trees: Trees, nodes: Array, feature: Feature, placed: Placed) -> tuple[Exact, Array] | None:
    """The tests of one feature as cuts on its variable. Those of a constant lead the same way on both sides."""
    gaps, inclusive = Exact(trees.number[nodes]) - Exact.of(feature.offset), trees.inclusive[nodes]
    below, above = trees.below[nodes], trees.above[nodes]
    if not feature.factor:
        placed.below[nodes] = placed.above[nodes] = np.where(gaps.signs() + inclusive > 0, below, above)
        placed.cut[nodes] = -1  # Every cell is above it.
        return None
    if feature.factor < 0:
        placed.below[nodes], placed.above[nodes], inclusive = above, below, ~inclusive
    return gaps * Exact.of(1 / feature.factor), inclusive
