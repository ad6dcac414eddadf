"""A scaled constraint system as a mixed-integer program that maximises the room by which its tests pass."""

import highspy
import numpy as np

from nesalc.ir.exact import Array
from nesalc.lower.scaling import MARGIN, NEGLIGIBLE, REACH, Equations, Scaled
from nesalc.lower.system import Condition, ReluLayer

_ENOUGH_ROOM = 4 * MARGIN
_MOST_ROOM = REACH  # Far above what is enough, so that the relaxation points the search somewhere.

_Status = highspy.HighsModelStatus


def search(scaled: Scaled, slack: float) -> Array | None:
    """Values of the variables at which the condition is true if each test may reach `slack`, or None."""
    program = _MixedProgram(scaled, slack)
    for layer in scaled.layers:
        if isinstance(layer, ReluLayer):
            program.add_relus(layer)
        else:
            program.add_equations(layer)
    program.require(scaled.condition, program.always)
    return program.solve()


class _MixedProgram:
    def __init__(self, scaled: Scaled, slack: float) -> None:
        self._scaled, self._slack = scaled, slack
        self._indicators: dict[Condition, int] = {}
        highspy.Highs.resetGlobalScheduler(False)  # A forked process has the pool but none of its threads.
        self._highs = highspy.Highs()
        options = {"output_flag": False, "threads": 1, "objective_target": -_ENOUGH_ROOM, "mip_abs_gap": MARGIN}
        for option, value in options.items():
            self._highs.setOptionValue(option, value)
        self._variables(scaled.lower, scaled.upper)
        self._room, self.always = self._variables(np.array([-slack, 1.0]), np.array([_MOST_ROOM, 1.0])).tolist()
        self._highs.changeColCost(self._room, -1.0)

    def solve(self) -> Array | None:
        self._highs.run()
        status = self._highs.getModelStatus()
        if status == _Status.kInfeasible:
            return None
        if status not in (_Status.kOptimal, _Status.kObjectiveTarget):
            raise RuntimeError(self._highs.modelStatusToString(status))
        return np.array(self._highs.getSolution().col_value)

    def add_equations(self, layer: Equations) -> None:
        errors = np.where(layer.errors > NEGLIGIBLE, np.maximum(layer.errors, MARGIN / 16), 0)
        starts = layer.starts[:-1]
        columns, values = np.insert(layer.columns, starts, layer.targets), np.insert(layer.values, starts, -1)
        self._rows(-layer.offsets - errors, -layer.offsets + errors, starts + np.arange(len(starts)), columns, values)

    def add_relus(self, layer: ReluLayer) -> None:
        before, after, active = layer.sources, layer.targets, self._binaries(len(layer.sources))
        lower, upper = self._scaled.lower[before], self._scaled.upper[before]
        self._at_most([(1, before), (-1, after)], 0)
        self._at_most([(1, after), (-upper, active)], 0)
        self._at_most([(1, after), (-1, before), (-lower, active)], -lower)

    def require(self, condition: Condition, indicator: int) -> None:
        """Make the condition true wherever the indicator is 1."""
        tests = np.array(condition.tests, dtype=int)
        parts = np.array([self._indicator(part) for part in condition.parts], dtype=int)
        if condition.every:
            self._require_tests(tests, np.full(len(tests), indicator))
            self._at_most([(1, np.full(len(parts), indicator)), (-1, parts)], 0)
        else:
            chosen = self._binaries(len(tests))
            self._require_tests(tests, chosen)
            self._at_most([(1, np.array([indicator])), *((-1, each) for each in np.append(chosen, parts)[:, None])], 0)

    def _indicator(self, condition: Condition) -> int:
        if condition not in self._indicators:
            self._indicators[condition] = int(self._binaries(1)[0])
            self.require(condition, self._indicators[condition])
        return self._indicators[condition]

    def _require_tests(self, tests: Array, indicators: Array) -> None:
        """A test that can have no room is asked for none, or it would take it from all the others."""
        variables, tied = self._scaled.tests[tests], self._scaled.roomless[tests]
        freedom = np.where(indicators == self.always, 0, self._scaled.upper[variables] + np.where(tied, 0, _MOST_ROOM))
        room = np.full(len(tests), self._room)
        self._at_most([(1, variables), (1.0 - tied, room), (freedom, indicators)], freedom + tied * max(self._slack, 0))

    def _variables(self, lower: Array, upper: Array) -> Array:
        first = self._highs.getNumCol()
        _check(self._highs.addVars(len(lower), lower, upper))
        return np.arange(first, first + len(lower), dtype=np.int32)

    def _binaries(self, count: int) -> Array:
        columns = self._variables(np.zeros(count), np.ones(count))
        _check(self._highs.changeColsIntegrality(count, columns, np.ones(count, dtype=np.uint8)))
        return columns

    def _at_most(self, terms: list[tuple[Array | int, Array]], limit: Array | float) -> None:
        """Rows whose terms are each a coefficient and a variable, both given for all rows at once."""
        height = len(terms[0][1])
        columns = np.stack([variables for _, variables in terms], axis=1).ravel()
        values = np.stack([np.full(height, factor, float) for factor, _ in terms], axis=1).ravel()
        starts = np.arange(height) * len(terms)
        self._rows(np.full(height, -np.inf), np.full(height, limit, float), starts, columns, values)

    def _rows(self, lower: Array, upper: Array, starts: Array, columns: Array, values: Array) -> None:
        indices = starts.astype(np.int32), columns.astype(np.int32)
        _check(self._highs.addRows(len(lower), lower, upper, len(values), *indices, values))


def _check(status: highspy.HighsStatus) -> None:
    if status == highspy.HighsStatus.kError:
        raise RuntimeError("HiGHS refused the program")
