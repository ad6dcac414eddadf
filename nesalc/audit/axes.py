"""What decision trees test, in exact arithmetic.

An *axis* is a linear form that some feature is a multiple of, plus a constant. Its thresholds, in order, are its
*cuts*, and its *rank* at a point is the number of cuts that it lies above.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nesalc.audit.formulas import asserted_atoms
from nesalc.ir import build
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Formula, Input, Node
from nesalc.ir.trees import Trees

Form = tuple[tuple[tuple[bytes, int], Fraction], ...]  # Elements of nodes in order, each with a factor.
Cut = tuple[Fraction, bool]  # A number, and whether that number itself is below the cut.


class Use(NamedTuple):
    trees: Trees
    features: Node


class Placed(NamedTuple):
    """For each node of some trees: it goes `below` where the rank of `axis` is at most `cut`."""

    axis: Array  # Negative at a leaf.
    cut: Array
    below: Array
    above: Array


def _normal(entries: dict[tuple[bytes, int], Fraction]) -> tuple[Form, Fraction]:
    """The form whose first factor is 1, and the multiple of it that this is."""
    kept = sorted(each for each in entries.items() if each[1])
    return tuple((place, factor / kept[0][1]) for place, factor in kept), kept[0][1] if kept else Fraction(0)


def _rows(node: Node) -> Iterator[tuple[Form, Fraction, Fraction]]:
    """Each as a form, a factor and a constant."""
    terms, offset = build.affine_parts(node)
    rows: list[dict[tuple[bytes, int], Fraction]] = [{} for _ in range(node.size)]
    for matrix, source in terms:
        for row, column, value in zip(matrix.rows, matrix.columns.tolist(), matrix.values.fractions(), strict=True):
            rows[row][source.key, column] = value
    return ((*_normal(row), shift) for row, shift in zip(rows, offset.fractions(), strict=True))


class Axes:
    def __init__(self, uses: list[Use], formula: Formula, variables: Input, is_whole: Array) -> None:
        """Axis 0 is the form with no terms, and has no cuts."""
        self._numbers: dict[Form, int] = {(): 0}
        self.nodes = [build.constant(Exact.zeros(1))]  # The value of each axis.
        self._whole = {(variables.key, column) for column in np.flatnonzero(is_whole).tolist()}
        found: dict[int, set[Cut]] = {0: set()}
        tests = [list(self._tests(use)) for use in uses]
        for _, axis, cut, _ in (test for own in tests for test in own if test[1]):
            found.setdefault(axis, set()).add(cut)
        self.cuts = [sorted(found[axis]) for axis in range(len(found))]
        self.placed = [self._placed(use.trees, own) for use, own in zip(uses, tests, strict=True)]
        # For a form and a side, 1 or -1: the side times the form is below this cut.
        self._limits: dict[tuple[Form, int], Cut] = {}
        for atom in asserted_atoms(formula):
            for form, factor, shift in (row for row in _rows(atom.node) if row[1]):
                key, cut = (form, 1 if factor > 0 else -1), (-shift / abs(factor), not atom.strict)
                self._limits[key] = min(cut, self._limits.get(key, cut))

    def _tests(self, use: Use) -> Iterator[tuple[Array, int, Cut, bool]]:
        """Nodes with one test: their axis and cut, and whether being below that takes them above."""
        trees, rows = use.trees, list(_rows(use.features))
        inner = np.flatnonzero(trees.feature >= 0)
        keys = np.column_stack([trees.feature[inner], trees.number[inner], trees.inclusive[inner]])
        distinct, kinds, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        groups = np.split(inner[np.argsort(kinds.ravel(), kind="stable")], np.cumsum(counts))
        for (feature, number, inclusive), nodes in zip(distinct.tolist(), groups, strict=False):
            form, factor, shift = rows[int(feature)]
            if not factor:
                yield nodes, 0, (shift, True), (shift, True) > (Fraction(number), bool(inclusive))
                continue
            if form not in self._numbers:
                self._numbers[form] = len(self.nodes)
                own = build.subtract(
                    build.gather(use.features, np.array([int(feature)])), build.constant(Exact.of(shift))
                )
                self.nodes.append(build.scale(own, Exact.of(1 / factor)))
            value, is_below = (Fraction(number) - shift) / factor, bool(inclusive) == (factor > 0)
            if all(place in self._whole and each.denominator == 1 for place, each in form):
                value, is_below = (math.floor(value) if is_below else math.ceil(value) - 1) + Fraction(1, 2), True
            yield nodes, self._numbers[form], (value, is_below), factor < 0

    def _placed(self, trees: Trees, tests: list[tuple[Array, int, Cut, bool]]) -> Placed:
        placed = Placed(np.full(len(trees.feature), -1), 0 * trees.feature, trees.below.copy(), trees.above.copy())
        for nodes, axis, cut, is_flipped in tests:
            placed.axis[nodes], placed.cut[nodes] = axis, bisect_left(self.cuts[axis], cut)
            if is_flipped:
                placed.below[nodes], placed.above[nodes] = trees.above[nodes], trees.below[nodes]
        return placed

    def ranks(self) -> tuple[Array, Array]:
        """The least and the greatest that the formula's limits allow."""
        first, last = np.zeros(len(self.cuts), int), np.array([len(cuts) for cuts in self.cuts])
        for form, axis in self._numbers.items():
            if (limit := self._limits.get((form, 1))) is not None:
                last[axis] = bisect_left(self.cuts[axis], limit)
            if (limit := self._limits.get((form, -1))) is not None:
                first[axis] = bisect_right(self.cuts[axis], (-limit[0], not limit[1]))
        return first, last

    def ceilings(self, low: int, high: int) -> Array | None:
        """If the formula limits how far one axis exceeds another: its greatest rank for each rank of that one."""
        forms = list(self._numbers)
        gap = dict(forms[high])
        for place, factor in forms[low]:
            gap[place] = gap.get(place, 0) - factor
        form, factor = _normal(gap)
        if (limit := self._limits.get((form, 1 if factor > 0 else -1))) is None:
            return None
        reach = [(value + abs(factor) * limit[0], is_below and limit[1]) for value, is_below in self.cuts[low]]
        return np.array([*(bisect_left(self.cuts[high], cut) for cut in reach), len(self.cuts[high])])
