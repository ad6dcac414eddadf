"""The search for counterexamples by projected gradient descent, in single precision where that suffices."""

import numpy as np

from nesalc.bounds.arrays import Arrays
from nesalc.bounds.relaxations import CURVES
from nesalc.bounds.sweep import Bounds, pull_back
from nesalc.engine.problem import Problem
from nesalc.ir.box import input_rows
from nesalc.ir.evaluate import FUNCTIONS
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Function
from nesalc.outcome import Budget

# Steps taken after the first hit, since a witness with a margin survives the runtime's rounding.
_DEEPENING = 4
_MOST_REFUSALS = 12
_PROBE_POINTS, _PROBE_STARTS = 2048, 64
_CLOSE = 1e-7


class Attack:
    """Points are columns of variables. A hit that is confirmed raises `Found`."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._circuit = problem.circuit.to(Arrays(single=True))
        self._random = np.random.default_rng(0)
        self._fences = _Fences(problem)
        self.refusals = 0  # Hits that were no counterexample over the reals: the question is a close one.
        self.best: tuple[float, int, Array] | None = None  # The least margin so far, its case and its point.

    @property
    def is_close(self) -> bool:
        return self.refusals > 0 or (self.best is not None and abs(self.best[0]) < _CLOSE)

    def _results(self, points: Array, arguments: list[Array] | None = None) -> list[Array]:
        results = [points.astype(np.float32)]
        for stage in self._circuit.stages[1:]:
            argument = np.broadcast_to(stage.argument(results), (stage.size, points.shape[1]))
            if arguments is not None:
                arguments.append(argument)
            results.append(argument if stage.function is None else FUNCTIONS[stage.function](argument))
        return results

    def _rows(self, results: list[Array]) -> Array:
        rows: Array = np.nan_to_num(results[-1], nan=np.inf)
        rows[self._fences.rows] = -1e30
        return rows

    def _gradient(self, results: list[Array], weights: Array, arguments: list[Array], blur: Array | None) -> Array:
        stages = self._circuit.stages
        for index, coefficients in pull_back([stage.links for stage in stages], {len(stages) - 1: weights}):
            if index == 0:
                return np.asarray(np.nan_to_num(coefficients))
            function, result = stages[index].function, results[index]
            if function is Function.RELU and blur is not None:
                z = arguments[index - 1]
                coefficients *= (0.5 + z / (2 * blur * abs(z).mean(axis=0) + 1e-30)).clip(0, 1)
            elif function is not None:
                coefficients *= result > 0 if function is Function.RELU else CURVES[function].slope_at_value(np, result)
        return np.zeros_like(results[0])

    def try_points(self, points: Array, box: Bounds) -> Array:
        """Evaluate the points, descend from a hit, and return each case's margin as [cases, batch]."""
        points = self._fences.project(points, box)
        margins = self._problem.cases.margins(self._rows(self._results(points)))
        case, column = np.unravel_index(margins.argmin(), margins.shape)
        if margins[case, column] <= 0 and self.refusals < _MOST_REFUSALS:
            own = Bounds(*(np.broadcast_to(side, points.shape)[:, [column]] for side in box))
            self.descend(points[:, [column]], np.array([case]), own, _DEEPENING, 0.01)
        return margins

    def descend(
        self, points: Array, cases: Array, box: Bounds, steps: int, first_step: Array | float, blur: Array | None = None
    ) -> None:
        """Move each point towards its case, with steps that shrink from a share of the box's width.

        With `blur`, the first steps round off each ReLU's corner by that share of its layer's mean size,
        so that neurons which are nearly on give a direction across flat regions.
        """
        members = self._problem.cases.members(cases, self._circuit.stages[-1].size)
        box = Bounds(*(side.astype(np.float32) for side in box)) if _fits_singles(box) else box
        points, momentum = points.astype(box.lower.dtype), np.zeros(points.shape, np.float32)
        best, deepened = (np.inf, 0, points[:, 0]), 0
        for step in range(steps + 1):
            points = self._fences.project(points, box)
            arguments: list[Array] = []
            results = self._results(points, arguments)
            rows = np.where(members, self._rows(results), -np.inf)
            margins = rows.max(axis=0)
            if margins[column := int(margins.argmin())] < best[0]:
                best = (float(margins[column]), int(cases[column]), points[:, column])
            deepened += best[0] <= 0
            if step == steps or deepened > _DEEPENING:
                break
            # The gradient of the squared excess over zero or, once there is none, over twice the margin.
            weights = np.nan_to_num((rows - np.minimum(2 * margins, 0) + 1e-20).clip(min=0), posinf=0)
            fade = 1 - 1.3 * step / steps
            gradient = self._gradient(
                results,
                weights / (weights.sum(axis=0) + 1e-30),
                arguments,
                None if blur is None or fade <= 0 else blur * fade,
            )
            momentum = 0.6 * momentum + gradient / (abs(gradient).sum(axis=0) + 1e-30)
            points = points - first_step * 0.01 ** (step / steps) * (box.upper - box.lower) * np.sign(momentum)
        if self.best is None or best[0] < self.best[0]:
            self.best = best
        if best[0] <= 0 and self.refusals < _MOST_REFUSALS:
            self._problem.offer(best[2].astype(np.float64))
            self.refusals += 1

    def search(self, box: Bounds, starts: int, steps: int, budget: Budget) -> None:
        """Descend from the most promising of some random points, for the most promising cases."""
        budget.check()
        size, count = len(box.lower), len(self._problem.cases)
        samples = starts * (16 if size <= 16 else 1)
        # Extremes often lie on faces and corners, which uniform samples never reach.
        shares = self._random.uniform(-0.15, 1.15, (size, samples)).clip(0, 1)
        shares[:, 0] = 0.5
        points = box.lower + shares * (box.upper - box.lower)
        margins = self.try_points(points, box)
        ranked = np.argsort(margins.min(axis=1))[: max(1, min(count, starts // 2))]
        turn, rank = np.divmod(np.arange(starts), len(ranked))
        chosen = np.argsort(margins[ranked], axis=1)[rank, turn]
        first_steps, blur = np.exp(self._random.uniform([[-2.0], [-3.0]], [[0.0], [0.3]], (2, starts))).astype(
            np.float32
        )
        self.descend(points[:, chosen], ranked[rank], box, steps, first_steps, blur)

    def search_among(self, parts: Bounds, box: Bounds) -> None:
        """Descend in small steps from the best of some random points in these parts of the box."""
        widths = parts.upper - parts.lower
        chosen = self._random.integers(widths.shape[1], size=_PROBE_POINTS)
        points = parts.lower[:, chosen] + self._random.random((len(widths), _PROBE_POINTS)) * widths[:, chosen]
        margins = self.try_points(points, box)
        best = np.argsort(margins.min(axis=0))[:_PROBE_STARTS]
        first_steps = np.exp(self._random.uniform(-5, -1.5, len(best))).astype(np.float32)
        self.descend(points[:, best], margins.argmin(axis=0)[best], box, 30, first_steps)


def _fits_singles(box: Bounds) -> bool:
    magnitude = np.maximum(abs(box.lower), abs(box.upper))
    return bool(((box.upper - box.lower) >= 1e-4 * magnitude).all() and magnitude.max() < 1e30)


class _Fences:
    """Rows that every case has and that read two variables, such as the bounds of `x + offset`.

    They are met by moving the later variable, not by descent.
    """

    def __init__(self, problem: Problem) -> None:
        matrix, offset = input_rows(problem.rows, (problem.chart.variables,))
        rows = np.intersect1d(problem.cases.common, np.flatnonzero(matrix.row_counts == 2))
        first = matrix.row_starts[rows]
        # A variable that one row moves and another reads would undo the other's work.
        rows = rows[~np.isin(matrix.columns[first], matrix.columns[first + 1])]
        first, values = matrix.row_starts[rows], matrix.values.floats
        self.rows = rows
        self._read, self._moved = matrix.columns[first], matrix.columns[first + 1]
        self._is_upper = values[first + 1] > 0
        self._slope = (-values[first] / values[first + 1])[:, None]
        self._offset = (-offset.floats[rows] / values[first + 1])[:, None]

    def project(self, points: Array, box: Bounds) -> Array:
        points = np.minimum(np.maximum(points, box.lower), box.upper)
        if len(self.rows):
            limits = self._slope * points[self._read] + self._offset
            margin = 2.0**-20 * (abs(limits) + abs(self._offset))
            np.minimum.at(points, self._moved[self._is_upper], (limits - margin)[self._is_upper])
            np.maximum.at(points, self._moved[~self._is_upper], (limits + margin)[~self._is_upper])
        return points
