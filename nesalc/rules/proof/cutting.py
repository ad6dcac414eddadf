"""Strengthening a rule by half-spaces, each of which parts one counterexample from the data.

A cut's direction comes from the counterexample and the spread of the data, never from the model's weights.
Cuts along the weights would end in a region that only restates the claim.
"""

from collections.abc import Callable

import numpy as np

from nesalc.ir.exact import Array
from nesalc.outcome import Budget
from nesalc.rules.proof.region import Cell, rounded_outward
from nesalc.rules.rule import Rule

Margins = Callable[[Array], Array]  # From points [point, neuron] to [point, part of the claim].

_MOST_COEFFICIENTS = 40_000  # In one cell, which has to stay a file that a compiler reads quickly.
_LARGEST_COEFFICIENT = 999
_RIDGE = 0.1  # Of the mean variance. It keeps the directions in which the data hardly vary from dominating.
_KEPT = 0.995  # The share of the points that one cut is meant to keep.
_PROGRESS = 0.8  # A cut lies at most this far along the way from the centre to the counterexample.
_ATTACK_STEPS, _RESTARTS = 4, 2


class Cutter:
    """Cuts a box around some points down until the claim may hold in it."""

    def __init__(self, cell: Cell, rule: Rule, points: Array, margins: Margins, slack: float) -> None:
        import highspy

        self.cell, self._points, self._margins, self._slack = cell, points, margins, slack
        self._centre = points.mean(axis=0)
        self._kept = np.ones(len(points), dtype=bool)
        covariance = np.atleast_2d(np.cov(points, rowvar=False))
        self._metric = np.linalg.inv(covariance + _RIDGE * covariance.diagonal().mean() * np.eye(len(covariance)))
        lower, upper = cell.lower.copy(), cell.upper.copy()
        for condition in rule.conditions:
            side, tighter = (lower, max) if condition.above else (upper, min)
            side[condition.neuron] = tighter(side[condition.neuron], condition.threshold)
        self._columns = np.arange(len(lower), dtype=np.int32)
        self._program = highspy.Highs()
        self._program.silent()
        self._program.setOptionValue("threads", 1)  # HiGHS refuses to run with another count than it first ran with.
        self._program.addVars(len(lower), lower, upper)
        self._lower, self._upper, self._random = lower, upper, np.random.default_rng(0)
        self._step = 1e-4 * float((upper - lower).max())

    def exclude(self, counterexample: Array) -> bool:
        """Cut it off. False once the cell has too many cuts or has lost half of its points."""
        direction = self._metric @ (counterexample - self._centre)
        if not direction.any():
            return False
        normal = np.round(direction * (_LARGEST_COEFFICIENT / abs(direction).max()))
        heights, base, top = self._points @ normal, self._centre @ normal, counterexample @ normal
        height = min(np.quantile(heights[self._kept], _KEPT, method="higher"), base + _PROGRESS * (top - base))
        offset = float(rounded_outward(np.array(base), np.array(height))[1])
        self.cell = self.cell.cut(normal, offset)
        self._program.addRow(-np.inf, offset, len(normal), self._columns, normal)
        self._kept &= heights <= offset
        return offset < top and self._kept.mean() >= 0.5 and self.cell.normals.size <= _MOST_COEFFICIENTS

    def exclude_easy(self, budget: Budget) -> bool:
        """Cut off what a linear program can find in time, which is far cheaper than a query. False as for `exclude`."""
        for part in range(self._margins(self._centre[None]).shape[1]):
            start, misses = self._centre, 0
            while misses <= _RESTARTS and budget.remaining > 0:
                if (counterexample := self._attack(part, start)) is None:
                    start, misses = self._random.uniform(self._lower, self._upper), misses + 1
                elif not self.exclude(counterexample):
                    return False
                else:
                    misses = 0
        return True

    def _attack(self, part: int, point: Array) -> Array | None:
        """Go to the corner of the cell where the margin, taken as linear, is least; and again from there."""
        slope = np.zeros(len(point))
        for _ in range(_ATTACK_STEPS):
            nearby = self._margins(np.vstack([point, point + self._step * np.eye(len(point))]))[:, part]
            previous, slope = slope, (nearby[1:] - nearby[0]) / self._step
            if not (np.isfinite(slope).all() and slope.any()) or np.allclose(slope, previous):
                return None
            self._program.changeColsCost(len(point), self._columns, slope / abs(slope).max())
            self._program.run()
            point = np.array(self._program.getSolution().col_value)
            if self._margins(point[None])[0, part] < self._slack:
                return point
        return None
