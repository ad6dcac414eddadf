"""A linear program that changes between solves, and whose answers are checked.

HiGHS only suggests multipliers. Every bound is then derived from them here, with its rounding error.
"""

import logging
from typing import Any, NamedTuple

import highspy
import numpy as np

from nesalc import work
from nesalc.floats.rounding import DOUBLE, Bounds
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

_OPTIONS = {"output_flag": False, "presolve": "off", "solver": "simplex", "threads": 1, "simplex_scale_strategy": 1}
_DUAL_SIMPLEX, _PRIMAL_SIMPLEX = 1, 4
_LEAST_MARGIN = -1e9
_MARGIN = 0  # Its column.
_WORK_PER_SOLVE, _WORK_PER_ENTRY, _PIVOTS_TO_START = 4e-4, 8e-9, 10
_LOG = logging.getLogger(__name__)


class Optimum(NamedTuple):
    values: Array
    prices: Array


class Draft:
    """A program being written down. Column 0 is the margin; a point counts only if it is feasible at margin 0."""

    def __init__(self) -> None:
        self.columns = [Bounds(np.zeros(1), np.zeros(1))]
        self.rows: list[tuple[Array, ...]] = []  # Lower sides, upper sides, and the error of each sum.
        self.entries: list[tuple[Array, ...]] = []  # Rows, columns and values.

    def add_columns(self, lower: Array, upper: Array) -> Array:
        start = sum(len(bounds.lower) for bounds in self.columns)
        self.columns.append(Bounds(lower, upper))
        return start + np.arange(len(lower))

    def add_rows(self, count: int, lower: Array | float, upper: Array | float, noise: Array | float = 0.0) -> Array:
        start = sum(len(part[0]) for part in self.rows)
        self.rows.append(tuple(np.zeros(count) + side for side in (lower, upper, noise)))
        return start + np.arange(count)

    def add_entries(self, rows: Array, columns: Array, values: Array | float) -> Array:
        start = sum(len(part[0]) for part in self.entries)
        self.entries.append((rows, columns, np.zeros(len(rows)) + values))
        return start + np.arange(len(rows))

    def soften(self, rows: Array) -> Array:
        """Let these rows exceed their upper sides by the margin. Returns the entries that say so."""
        return self.add_entries(rows, np.full(len(rows), _MARGIN), -1.0)


class LinearProgram:
    def __init__(self, draft: Draft) -> None:
        self._row, self._column, self._value = map(np.concatenate, zip(*draft.entries, strict=True))
        self._row_lower, self._row_upper, self._noise = map(np.concatenate, zip(*draft.rows, strict=True))
        self._lower, self._upper = map(np.concatenate, zip(*draft.columns, strict=True))
        self._magnitude = np.maximum(abs(self._lower), abs(self._upper))
        self._highs = self._load()

    def _load(self) -> Any:
        width = len(self._lower)
        positions, slots = np.unique(self._row * width + self._column, return_inverse=True)
        program: Any = highspy.HighsLp()
        program.num_col_, program.num_row_ = width, len(self._row_lower)
        program.col_cost_ = np.zeros(width)
        program.col_lower_, program.col_upper_ = self._lower, self._upper
        program.row_lower_, program.row_upper_ = self._row_lower, self._row_upper
        matrix = program.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_ = np.searchsorted(positions, np.arange(program.num_row_ + 1) * width)
        matrix.index_, matrix.value_ = positions % width, np.bincount(slots, self._value)
        # HiGHS keeps one pool for all programs, and fails any that asks for another number of threads.
        highspy.Highs.resetGlobalScheduler(False)
        highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            highs.setOptionValue(name, value)
        highs.passModel(program)
        return highs

    def set_columns(self, columns: Array, lower: Array, upper: Array) -> None:
        """The bounds must lie within the draft's."""
        self._lower[columns], self._upper[columns] = lower, upper
        self._highs.changeColsBounds(len(columns), columns, lower, upper)

    def set_upper_sides(self, rows: Array, upper: Array) -> None:
        self._row_upper[rows] = upper
        for row in rows:
            self._highs.changeRowBounds(row, self._row_lower[row], self._row_upper[row])

    def set_entries(self, entries: Array, values: Array) -> None:
        self._value[entries] = values
        for entry in entries:
            self._highs.changeCoeff(self._row[entry], self._column[entry], self._value[entry])

    def least_margin(self, budget: Budget) -> tuple[bool, Optimum | None]:
        """Whether the program is provably infeasible at margin 0, and the optimum if HiGHS finds one."""
        self._highs.changeColBounds(_MARGIN, _LEAST_MARGIN, np.inf)
        optimum, infeasible = self._minimise(_MARGIN, 1.0, _DUAL_SIMPLEX, budget)
        if optimum is None:
            return infeasible, None
        return bool(optimum.values[_MARGIN] > 0) and self._certified(optimum.prices) > 0, optimum

    def least(self, column: int, sign: float, budget: Budget) -> float:
        """A sound lower bound on `sign` times a column at margin 0, which is infinite if no point is feasible."""
        self._highs.changeColBounds(_MARGIN, 0.0, 0.0)
        # Only the objective changes between these calls, so the last basis is still feasible.
        optimum, infeasible = self._minimise(column, sign, _PRIMAL_SIMPLEX, budget)
        if optimum is None:
            return np.inf if infeasible else -np.inf
        return self._certified(optimum.prices, column, sign)

    def _minimise(self, column: int, sign: float, method: int, budget: Budget) -> tuple[Optimum | None, bool]:
        budget.check()
        highs = self._highs
        highs.setOptionValue("simplex_strategy", method)
        highs.setOptionValue("time_limit", highs.getRunTime() + min(budget.remaining, 1e6))
        highs.changeColCost(column, sign)
        if highs.run() == highspy.HighsStatus.kError:
            _LOG.info("HiGHS failed on a linear program: %s", highs.modelStatusToString(highs.getModelStatus()))
        pivots = max(highs.getInfoValue("simplex_iteration_count")[1], 0)
        work.charge(_WORK_PER_SOLVE + (pivots + _PIVOTS_TO_START) * len(self._value) * _WORK_PER_ENTRY)
        status, optimum, infeasible = highs.getModelStatus(), None, False
        if status == highspy.HighsModelStatus.kOptimal:
            solution = highs.getSolution()
            optimum = Optimum(np.asarray(solution.col_value), np.asarray(solution.row_dual))
        elif status == highspy.HighsModelStatus.kInfeasible:
            _, has_ray, ray = highs.getDualRay()
            infeasible = bool(has_ray) and any(self._certified(side * np.asarray(ray)) > 0 for side in (1, -1))
        highs.changeColCost(column, 0.0)
        return optimum, infeasible

    def _certified(self, prices: Array, column: int = _MARGIN, sign: float = 0.0) -> float:
        """The lower bound on `sign` times a column that these multipliers prove at margin 0."""
        sides = np.where(prices > 0, self._row_lower, self._row_upper)
        prices = np.where(np.isfinite(sides), prices, 0)
        held = prices * np.where(prices == 0, 0, sides)
        products = prices[self._row] * self._value
        reduced = -np.bincount(self._column, products, len(self._lower))
        reduced[column] += sign
        least = held.sum() + np.minimum(reduced * self._lower, reduced * self._upper).sum()
        size = abs(held).sum() + abs(products) @ self._magnitude[self._column] + abs(sign) * self._magnitude[column]
        error = DOUBLE.of_sum(2 * (len(prices) + len(reduced))) * size + abs(prices) @ self._noise * 2
        error += DOUBLE.tiny * (1 + self._magnitude.sum())
        return float(least - error) if np.isfinite(least - error) else -np.inf
