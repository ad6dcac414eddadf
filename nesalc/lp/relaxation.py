"""The triangle relaxation of a ReLU circuit as a linear program, solved again and again as bounds change.

HiGHS only suggests multipliers. Every bound is then derived from them here, with its rounding error.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import highspy
import numpy as np

from nesalc.bounds.arrays import Arrays
from nesalc.bounds.circuit import Circuit
from nesalc.bounds.relaxations import Relu
from nesalc.bounds.sweep import Bounds
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

_EPSILON = 2.0**-52
_OPTIONS = {"output_flag": False, "presolve": "off", "solver": "simplex", "threads": 1, "simplex_scale_strategy": 1}


class Solution(NamedTuple):
    margin: float  # The least that the largest row can be, as HiGHS sees it.
    variables: Array
    arguments: Array  # Of each ReLU, like the rest.
    results: Array
    chord_prices: Array  # What each upper line is worth to the margin.
    argument_prices: Array


class Relaxation:
    """Its columns are the margin, every stage's argument, then the ReLUs' results."""

    def __init__(self, circuit: Circuit, bounds: Sequence[Bounds], errors: Sequence[Array], rows: Array) -> None:
        stages = circuit.stages[:-1]
        starts = np.cumsum([1, *(stage.size for stage in stages)])
        arguments = [np.arange(start, start + stage.size) for start, stage in zip(starts, stages, strict=False)]
        relus = [index for index, stage in enumerate(stages) if stage.function is not None]
        self._variables = arguments[0]
        self._arguments = np.concatenate([np.zeros(0, int), *(arguments[index] for index in relus)])
        self._results = starts[-1] + np.arange(len(self._arguments))
        results = np.arange(starts[-1])
        results[self._arguments] = self._results

        # Rows: each ReLU's chord and its floor, the stages' equations, then the rows of the case.
        count = len(self._arguments)
        self._chords, self._floors = np.arange(count), count + np.arange(count)
        entries = [(self._chords, self._arguments, np.zeros(count)), (self._chords, self._results, np.ones(count))]
        entries += [(self._floors, self._arguments, -np.ones(count)), (self._floors, self._results, np.ones(count))]
        row_lower, row_upper = [np.repeat([-np.inf, 0], count)], [np.full(2 * count, np.inf)]
        noise = [np.zeros(2 * count)]
        for index, stage in enumerate(circuit.stages[1:], 1):
            chosen = np.arange(stage.size) if index < len(stages) else rows
            place = np.full(stage.size, -1)
            place[chosen] = sum(map(len, row_lower)) + np.arange(len(chosen))
            for source, operator in stage.links:
                row, column, value = operator.entries()
                used = place[row] >= 0
                entries.append((place[row[used]], results[starts[source] + column[used]], value[used]))
            entries.append((place[chosen], arguments[index] if index < len(stages) else 0 * rows, -np.ones(len(chosen))))
            row_upper.append(-stage.bias[chosen, 0])
            row_lower.append(row_upper[-1] if index < len(stages) else np.full(len(rows), -np.inf))
            noise.append(errors[index][chosen, 0])
        self._row, self._column, self._value = (np.concatenate(part) for part in zip(*entries, strict=True))
        self._row_lower, self._row_upper, self._noise = map(np.concatenate, (row_lower, row_upper, noise))
        self._lower, self._upper = (
            np.concatenate([[0.0], *(each[side][:, 0] for each in bounds[:-1]), np.zeros(count)]) for side in (0, 1)
        )
        self.bounds = Bounds(self._lower[self._arguments], self._upper[self._arguments])
        self._set_triangles(np.arange(count))
        self._lower[self._results], self._upper[self._results] = (side.clip(min=0) for side in self.bounds)
        self._magnitude = np.maximum(abs(self._lower), abs(self._upper))
        self._highs = self._load()

    def _load(self) -> Any:
        width = len(self._lower)
        positions, slots = np.unique(self._row * width + self._column, return_inverse=True)
        program = highspy.HighsLp()
        program.num_col_, program.num_row_ = width, len(self._row_lower)
        program.col_cost_ = (np.arange(width) == 0) * 1.0
        program.col_lower_, program.col_upper_ = np.append(-1e9, self._lower[1:]), np.append(np.inf, self._upper[1:])
        program.row_lower_, program.row_upper_ = self._row_lower, self._row_upper
        matrix = program.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_ = np.searchsorted(positions, np.arange(program.num_row_ + 1) * width)
        matrix.index_, matrix.value_ = positions % width, np.bincount(slots, self._value)
        highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            highs.setOptionValue(name, value)
        highs.passModel(program)
        return highs

    def _set_triangles(self, neurons: Array) -> None:
        lines = Relu(Arrays(), self.bounds.lower[neurons], self.bounds.upper[neurons]).lines()
        self._value[neurons], self._row_upper[neurons] = -lines.high_slope, lines.high_offset

    def restrict(self, lower: Array, upper: Array) -> None:
        """Give the ReLUs' arguments these bounds, which lie within the first ones."""
        neurons = np.flatnonzero((lower != self.bounds.lower) | (upper != self.bounds.upper))
        if not len(neurons):
            return
        self.bounds = Bounds(lower.copy(), upper.copy())
        low, high = lower[neurons], upper[neurons]
        columns = np.append(self._arguments[neurons], self._results[neurons])
        self._lower[columns], self._upper[columns] = np.append(low, low.clip(min=0)), np.append(high, high.clip(min=0))
        self._highs.changeColsBounds(len(columns), columns, self._lower[columns], self._upper[columns])
        # A decided neuron keeps its old chord, since a change to the matrix costs HiGHS its factorisation.
        self._row_upper[self._floors[neurons]] = np.where(low >= 0, 0, np.inf)
        slopes, offsets = -self._value[neurons], self._row_upper[neurons]
        fresh = Relu(Arrays(), low, high).lines()
        covers = (slopes * low + offsets >= low.clip(min=0)) & (slopes * high + offsets >= high.clip(min=0))
        stale = np.where((low < 0) & (high > 0), (slopes != fresh.high_slope) | (offsets != fresh.high_offset), ~covers)
        self._set_triangles(neurons[stale])
        for neuron in neurons[stale]:
            self._highs.changeCoeff(neuron, self._arguments[neuron], self._value[neuron])
        for row in np.append(neurons[stale], self._floors[neurons]):
            self._highs.changeRowBounds(row, self._row_lower[row], self._row_upper[row])

    def _run(self, budget: Budget) -> tuple[Any, bool]:
        """HiGHS's solution if it has one, and whether the program is provably infeasible."""
        budget.check()
        self._highs.setOptionValue("time_limit", self._highs.getRunTime() + min(budget.remaining, 1e6))
        self._highs.run()
        status = self._highs.getModelStatus()
        if status == highspy.HighsModelStatus.kInfeasible:
            _, has_ray, ray = self._highs.getDualRay()
            return None, bool(has_ray) and max(self._least(np.asarray(ray)), self._least(-np.asarray(ray))) > 0
        return self._highs.getSolution() if status == highspy.HighsModelStatus.kOptimal else None, False

    def _least(self, prices: Array, column: int = 0, sign: float = 0.0) -> float:
        """A sound lower bound on `sign` times a column, over the points at which no row exceeds zero."""
        sides = np.where(prices > 0, self._row_lower, self._row_upper)
        prices = np.where(np.isfinite(sides), prices, 0)
        held = prices * np.where(prices == 0, 0, sides)
        products = prices[self._row] * self._value
        reduced = -np.bincount(self._column, products, len(self._lower))
        reduced[column] += sign
        least = held.sum() + np.minimum(reduced * self._lower, reduced * self._upper).sum()
        size = abs(held).sum() + abs(products) @ self._magnitude[self._column] + abs(sign) * self._magnitude[column]
        error = _EPSILON * (len(prices) + len(reduced) + 8) * size + abs(prices) @ self._noise * 2 + 1e-200
        return float(least - error) if np.isfinite(least - error) else -np.inf

    def solve(self, budget: Budget) -> tuple[bool, Solution | None]:
        """Whether some row is provably positive throughout and, if not, the point that HiGHS finds worst."""
        solution, infeasible = self._run(budget)
        if solution is None:
            return infeasible, None
        margin, prices = self._highs.getObjectiveValue(), np.asarray(solution.row_dual)
        if margin > 0 and self._least(prices) > 0:
            return True, None
        values, costs = np.asarray(solution.col_value), np.asarray(solution.col_dual)
        arguments, results = values[self._arguments], values[self._results]
        return False, Solution(margin, values[self._variables], arguments, results, -prices[self._chords], costs[self._arguments])

    def tighten(self, budget: Budget) -> bool:
        """Minimise and maximise each undecided argument where no row exceeds zero. False if there is no such point."""
        self._highs.changeColBounds(0, 0.0, 0.0)
        self._highs.setOptionValue("simplex_strategy", 4)  # Primal, as only the objective changes.
        try:
            return all(self._tighten(neuron, sign, budget) for neuron in range(len(self._arguments)) for sign in (1, -1))
        finally:
            self._highs.changeColBounds(0, -1e9, np.inf)
            self._highs.setOptionValue("simplex_strategy", 1)

    def _tighten(self, neuron: int, sign: int, budget: Budget) -> bool:
        lower, upper = (side.copy() for side in self.bounds)
        if not lower[neuron] < 0 < upper[neuron]:
            return True
        column = self._arguments[neuron]
        self._highs.changeColCost(column, sign)
        solution, infeasible = self._run(budget)
        least = -np.inf if solution is None else self._least(np.asarray(solution.row_dual), column, sign)
        self._highs.changeColCost(column, 0)
        if sign > 0:
            lower[neuron] = max(lower[neuron], least)
        else:
            upper[neuron] = min(upper[neuron], -least)
        if infeasible or lower[neuron] > upper[neuron]:
            return False
        self.restrict(lower, upper)
        return True
