"""The search for counterexamples by projected gradient descent, in single precision where that suffices."""

import numpy as np

from nesalc import work
from nesalc.bounds.gradient import Run
from nesalc.engine.balls import into_ball, steepest_move
from nesalc.engine.problem import Problem
from nesalc.engine.steps import Refuted
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.box import input_rows
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

# Steps taken after the first hit, since a witness with a margin survives the runtime's rounding.
_DEEPENING = 4
_DEEPENING_STEPS = np.array([1e-2, 1e-3, 1e-4, 1e-5], np.float32)  # A hit on one edge may have little room to the next.
_MOST_REFUSALS = 12
_PROBE_POINTS, _PROBE_STARTS = 2048, 64
_LOCAL_STARTS = 16
_CLOSE = 1e-7
_GLIMPSE, _HOPELESS = 2, 0.6
_WORK_PER_STEP, _WORK_PER_VALUE = 8e-5, 6e-9


class Attack:
    """Points are columns of variables. One that is switched off finds nothing, so that tests see every wrong bound."""

    def __init__(self, problem: Problem, is_on: bool = True) -> None:
        self._problem, self.is_on = problem, is_on
        self._circuit = problem.circuit.to(Arrays(single=True))
        self._random = np.random.default_rng(0)
        self._fences = _Fences(problem)
        self._refusals = 0  # Hits that were no counterexample over the reals: the question is a close one.
        self.least_margin = np.inf
        self.closest = np.zeros(0)  # The point that has it.

    @property
    def is_close(self) -> bool:
        return self._refusals > 0 or abs(self.least_margin) < _CLOSE

    def _rows(self, run: Run) -> Array:
        rows: Array = np.where(run.rows < np.inf, run.rows, np.inf).clip(min=-1e30)
        rows[self._fences.rows] = -1e30
        return rows

    def try_points(self, points: Array, box: Bounds) -> Refuted | None:
        """Evaluate the points, and descend from a hit."""
        return self._sample(points, box)[1] if self.is_on else None

    def _sample(self, points: Array, box: Bounds) -> tuple[Array, Refuted | None]:
        """Each case's margin as [cases, batch]."""
        points = self._fences.project(points, box)
        margins = self._problem.cases.margins(self._rows(Run.at(self._circuit, points)))
        case, column = np.unravel_index(margins.argmin(), margins.shape)
        if margins[case, column] > 0 or self._refusals >= _MOST_REFUSALS:
            return margins, None
        hits, cases = points[:, [column] * len(_DEEPENING_STEPS)], np.full(len(_DEEPENING_STEPS), case)
        return margins, self._descend(hits, cases, box, _DEEPENING, _DEEPENING_STEPS)

    def _descend(
        self,
        points: Array,
        cases: Array,
        box: Bounds,
        steps: int,
        first_step: Array | float,
        blur: Array | None = None,
        may_quit: bool = False,
    ) -> Refuted | None:
        """Move each point towards its case, with steps that shrink from a share of the box's width.

        With `blur`, the first steps round off each corner, so that neurons which are nearly on give a direction
        across flat regions.
        """
        members = self._problem.cases.members(cases, self._circuit.stages[-1].size)
        box = Bounds(*(side.astype(np.float32) for side in box)) if _fits_singles(box) else box
        points, momentum = points.astype(box.lower.dtype), np.zeros(points.shape, np.float32)
        start, least, best, deepened = np.inf, np.inf, points[:, 0], 0
        for step in range(steps + 1):
            work.charge(_WORK_PER_STEP + _WORK_PER_VALUE * (points.size + members.size))
            points = self._fences.project(points, box)
            run = Run.at(self._circuit, points)
            rows = np.where(members, self._problem.cases.excess(self._rows(run)), -np.inf)
            margins = rows.max(axis=0)
            if margins[column := int(margins.argmin())] < least:
                least, best = float(margins[column]), points[:, column]
            deepened += least <= 0
            start = start if step else least
            is_hopeless = may_quit and step == _GLIMPSE and _HOPELESS * start < least < start
            if step == steps or deepened > _DEEPENING or is_hopeless:
                break
            # The gradient of the squared excess over zero or, once there is none, over twice the margin.
            weights = (rows - np.minimum(2 * margins, 0) + 1e-20).clip(min=0)
            weights[~(weights < np.inf)] = 0
            fade = 1 - 1.3 * step / steps
            gradient = run.gradient(
                weights / (weights.sum(0) + 1e-30), None if blur is None or fade <= 0 else blur * fade
            )
            momentum = 0.6 * momentum + gradient / (abs(gradient).sum(axis=0) + 1e-30)
            ball = self._problem.ball
            move = box.width * np.sign(momentum) if ball is None else steepest_move(ball, points, momentum, box)
            points = points - first_step * 0.01 ** (step / steps) * move
        if least < self.least_margin:
            self.least_margin, self.closest = least, best
        if least > 0 or self._refusals >= _MOST_REFUSALS:
            return None
        found = self._problem.refutation_near(best.astype(np.float64))
        self._refusals += found is None
        return found

    def search(self, box: Bounds, starts: int, steps: int, budget: Budget, may_quit: bool = False) -> Refuted | None:
        """Descend from the most promising of some random points, for the most promising cases.

        With `may_quit`, it ends after the first long steps if they leave most of the margin.
        """
        budget.check()
        size, count = len(box.lower), len(self._problem.cases)
        samples = starts * (16 if size <= 16 else 1)
        # Extremes often lie on faces and corners, which uniform samples never reach.
        shares = self._random.uniform(-0.15, 1.15, (size, samples)).clip(0, 1)
        shares[:, 0] = 0.5
        points = box.lower + shares * box.width
        margins, found = self._sample(points, box)
        ranked = np.argsort(margins.min(axis=1))[: max(1, min(count, starts // 2))]
        turn, rank = np.divmod(np.arange(starts), len(ranked))
        chosen = np.argsort(margins[ranked], axis=1)[rank, turn]
        first_steps, blur = np.exp(self._random.uniform([[-2.0], [-3.0]], [[0.0], [0.3]], (2, starts))).astype(
            np.float32
        )
        return found or self._descend(points[:, chosen], ranked[rank], box, steps, first_steps, blur, may_quit)

    def search_from(self, point: Array, case: int, box: Bounds, steps: int) -> Refuted | None:
        """Descend from one point, in steps of many lengths."""
        first_steps = np.exp(self._random.uniform(-6, -0.5, _LOCAL_STARTS)).astype(np.float32)
        points = point[:, None].repeat(_LOCAL_STARTS, axis=1)
        return self._descend(points, np.full(_LOCAL_STARTS, case), box, steps, first_steps)

    def search_among(self, parts: Bounds, box: Bounds) -> Refuted | None:
        """Descend in small steps from the best of some random points in these parts of the box."""
        widths = parts.width
        chosen = self._random.integers(widths.shape[1], size=_PROBE_POINTS)
        points = parts.lower[:, chosen] + self._random.random((len(widths), _PROBE_POINTS)) * widths[:, chosen]
        margins, found = self._sample(points, box)
        best = np.argsort(margins.min(axis=0))[:_PROBE_STARTS]
        first_steps = np.exp(self._random.uniform(-5, -1.5, len(best))).astype(np.float32)
        return found or self._descend(points[:, best], margins.argmin(axis=0)[best], box, 30, first_steps)


def _fits_singles(box: Bounds) -> bool:
    magnitude = np.maximum(abs(box.lower), abs(box.upper))
    return bool(((box.upper - box.lower) >= 1e-4 * magnitude).all() and magnitude.max() < 1e30)


class _Fences:
    """Rows that every case has and that read two variables, such as the bounds of `x + offset`.

    They are met by moving the later variable, not by descent. A ball is met by moving towards its centre.
    """

    def __init__(self, problem: Problem) -> None:
        matrix, offset = input_rows(problem.rows, (problem.substitution.variables,))
        rows = np.intersect1d(problem.cases.common, np.flatnonzero(matrix.row_counts == 2))
        rows = np.setdiff1d(rows, problem.cases.falling)
        first = matrix.row_starts[rows]
        # A variable that one row moves and another reads would undo the other's work.
        rows = rows[~np.isin(matrix.columns[first], matrix.columns[first + 1])]
        first, values = matrix.row_starts[rows], matrix.values.signed_floats
        self.rows, self._ball = rows, problem.ball
        self._read, self._moved = matrix.columns[first], matrix.columns[first + 1]
        self._is_upper = values[first + 1] > 0
        self._slope = (-values[first] / values[first + 1])[:, None]
        self._offset = (-offset.floats[rows] / values[first + 1])[:, None]

    def project(self, points: Array, box: Bounds) -> Array:
        points = np.minimum(np.maximum(points, box.lower), box.upper)
        if self._ball is not None:
            points = np.minimum(np.maximum(into_ball(self._ball, points), box.lower), box.upper)
        if len(self.rows):
            limits = self._slope * points[self._read] + self._offset
            margin = 2.0**-20 * (abs(limits) + abs(self._offset))
            np.minimum.at(points, self._moved[self._is_upper], (limits - margin)[self._is_upper])
            np.maximum.at(points, self._moved[~self._is_upper], (limits + margin)[~self._is_upper])
        return points
