"""The search for counterexamples where there is no gradient: keep the best points, and change a few variables."""

import numpy as np

from nesalc import work
from nesalc.analysis.evaluate import evaluate
from nesalc.engine.discrete.lifting import Lifting
from nesalc.engine.problem import Problem
from nesalc.engine.steps import Refuted
from nesalc.floats.rounding import Bounds
from nesalc.ir import graph
from nesalc.ir.box import input_rows
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Apply, Conv, Dense, Node

_POINTS, _PARENTS, _GENERATIONS = 256, 24, 10
_MOST_REFUSALS = 40
_INSET = 1e-3  # A point on a threshold may fall to its other side in the runtime, so it is a last resort.
_CLOSE = 1e-9


class Mutation:
    """Points are columns of the region's own variables. Switched off, it finds nothing."""

    def __init__(self, problem: Problem, lifting: Lifting, is_on: bool) -> None:
        self._problem, self.is_on = problem, is_on
        self._is_whole = lifting.is_whole[: lifting.own, None]
        self._random, self._refusals, self.is_close = np.random.default_rng(0), 0, False
        self._box = _finite(lifting)
        substitution = problem.substitution
        matrix, offset = input_rows(problem.stated_rows, (substitution.variables,))
        self._linear = np.intersect1d(problem.cases.common, np.flatnonzero(matrix.row_counts))
        is_bit = (self._is_whole & (self._box.lower == 0) & (self._box.upper == 1))[:, 0]
        is_choice = np.bincount(matrix.rows, is_bit[matrix.columns] & (matrix.values.floats == 1), matrix.height)
        rows = self._linear[((is_choice == matrix.row_counts) & (offset.floats == -1))[self._linear]]
        # Bits of which at most one is set: a category, less the one that is set when they are not.
        self._choices = [matrix.columns[slice(*matrix.row_starts[row : row + 2])] for row in rows]
        terms = [term for term in graph.walk([substitution.rest]) if isinstance(term, Node)]
        self._overhead, self._cost = 3e-5 * len(terms) + 2e-4, sum(map(_cost, terms))

    def _within(self, box: Bounds, inset: float = _INSET) -> Array:
        """One random point of each box. Extremes often lie on faces, which uniform samples never reach."""
        low, high = (np.clip(root, *box) for root in self._box)
        lower, upper = (
            np.where(np.isfinite(box.lower), box.lower, low),
            np.where(np.isfinite(box.upper), box.upper, high),
        )
        shares = self._random.uniform(-0.1, 1.1, lower.shape).clip(inset, 1 - inset)
        points = lower + shares * (upper - lower + self._is_whole)
        points = np.where(self._is_whole, np.floor(points), points).clip(lower, upper)
        singles = points.astype(np.float32)
        points = np.where((lower <= singles) & (singles <= upper), singles, points)
        for bits in self._choices:
            odds = (self._random.random((len(bits), points.shape[1])) + 2 * lower[bits]) * upper[bits]
            points[bits] = (odds == odds.max(axis=0)) & (odds > self._random.random(points.shape[1]))
        return np.asarray(points)

    def _judge(self, points: Array) -> tuple[Array, Refuted | None]:
        """How far each point is from a counterexample."""
        problem, rest = self._problem, self._problem.substitution.rest
        work.charge(self._overhead + self._cost * points.shape[1])
        values = evaluate([problem.stated_rows, rest], {problem.substitution.variables: points})
        rows = np.nan_to_num(values[problem.stated_rows], nan=np.inf)
        is_outside = (rows[self._linear] > 0).any(axis=0)
        rows[self._linear] = np.where(is_outside, rows[self._linear] + 1e9, -np.inf)
        margins = problem.cases.margins(rows).min(axis=0)
        self.is_close |= bool(abs(margins.min()) < _CLOSE)
        hits = np.flatnonzero(values[rest])
        for column in hits[np.argsort(margins[hits], kind="stable")[: 2 * (self._refusals < _MOST_REFUSALS)]]:
            if found := problem.refutation_near(points[:, column]):
                return margins, found
            self._refusals, self.is_close = self._refusals + 1, True
        return margins, None

    def try_boxes(self, boxes: Bounds) -> Refuted | None:
        return self._judge(np.hstack([self._within(boxes), self._within(boxes, 0)]))[1] if self.is_on else None

    def search(self, boxes: Bounds) -> Refuted | None:
        """Start in these boxes, and go anywhere in the region."""
        chosen = self._random.integers(boxes.lower.shape[1], size=_POINTS)
        points = self._within(Bounds(boxes.lower[:, chosen], boxes.upper[:, chosen]))
        everywhere = Bounds(*(side.repeat(_POINTS, axis=1) for side in self._box))
        for _ in range(_GENERATIONS):
            margins, found = self._judge(points)
            if found:
                return found
            best = points[:, np.argsort(margins + 1e-12 * self._random.random(_POINTS))[:_PARENTS]]
            points = self._mutated(best[:, np.arange(_POINTS) % _PARENTS], self._within(everywhere))
            points[:, :_PARENTS] = best
        return None

    def _mutated(self, points: Array, fresh: Array) -> Array:
        rates = np.exp(self._random.uniform(np.log(1 / len(points)), 0, _POINTS)).clip(max=0.6)
        is_changed, reach = self._random.random(points.shape) < rates, self._random.choice([1, 1, 0.3, 0.05], _POINTS)
        moved = points + reach * (fresh - points)
        moved = np.where(self._is_whole, np.where(fresh > points, np.ceil(moved), np.floor(moved)), moved)
        for bits in self._choices:
            is_changed[bits] = is_changed[bits[0]]
        return np.where(is_changed, moved, points)


def _finite(lifting: Lifting) -> Bounds:
    """The box, with an open side closed a little beyond all thresholds."""
    lower, upper = (side[: lifting.own, 0] for side in lifting.box)
    reach = np.ones(len(lifting.is_whole))
    for axis, variable in enumerate(lifting.grid.variables):
        reach[variable] = 2 * abs(lifting.grid.cuts[axis].values.floats).max(initial=0) + 1
    reach = np.ceil(np.where(reach > 1, reach, reach.max()).clip(max=1e30))[: lifting.own]
    anchor = np.clip(0, lower, upper)
    sides = np.where(np.isfinite(lower), lower, anchor - reach), np.where(np.isfinite(upper), upper, anchor + reach)
    return Bounds(*(side[:, None] for side in sides))


def _cost(node: Node) -> float:
    """Of evaluating it at one point."""
    if isinstance(node, Apply) and node.op.trees:
        trees = node.op.trees
        return float(4e-8 * node.size * len(trees.roots) * np.log2(1 + len(trees.feature) / len(trees.roots)))
    weights = node.size * node.weight.size // node.weight.shape[0] if isinstance(node, Dense | Conv) else 0
    return 1e-8 * node.size + 2 * work.MULTIPLICATION * weights
