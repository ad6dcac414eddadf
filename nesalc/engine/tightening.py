"""Branch and bound that bounds every open neuron again in each branch, given the case and the splits.

A branch costs as much as hundreds of plain ones. But a counterexample can lie only where the relaxations are
loose, so the neurons' ranges shrink, which tightens the relaxations, and so on: often no split is needed at all.
"""

from dataclasses import replace

import numpy as np

from nesalc.bounds.dual import Pace, Setting
from nesalc.bounds.root import Root
from nesalc.engine.cases import Cases
from nesalc.engine.neurons import NeuronSearch, Probe, Splits
from nesalc.engine.steps import Refuted
from nesalc.floats.rounding import Bounds, singles_below
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

_NEURON_PACE = Pace(steps=8, multipliers=0.5)
_CASE_PACE = Pace(steps=20, multipliers=0.1)
_LEAST_GAIN = 0.1  # A round that closes less of a branch's gap is followed by a split.


class TighteningSearch(NeuronSearch):
    name = "tightening"

    def __init__(self, all_cases: Cases, root: Root, cases: Array, probe: Probe) -> None:
        super().__init__(all_cases, root, cases, probe)
        self.batch = 1

    def expand(self, branches: Splits, budget: Budget) -> Splits | Refuted:
        if not len(branch := self._open_with_cuts(branches, _CASE_PACE, budget)):
            return branch
        gap = -branch.bound[0]
        for index in self._root.unstable:
            self._tighten_stage(branch, index, budget)
            if (branch.lower > branch.upper)[self._arguments[index]].any():
                return branch.take(slice(0))
        branch = self._still_open(branch, _CASE_PACE)
        if not len(branch) or -branch.bound[0] < (1 - _LEAST_GAIN) * gap:
            return branch
        return self._split(branch)

    def _tighten_stage(self, branch: Splits, index: int, budget: Budget) -> None:
        circuit, part = self._root.circuit, self._arguments[index]
        lower, upper = bounds = Bounds(branch.lower[part], branch.upper[part])
        points = circuit.stages[index].relax(circuit.arrays, bounds).split_points()
        neurons, step = np.flatnonzero((lower < points) & (points < upper)), max(8, circuit.chunk // 2)
        for start in range(0, len(neurons), step):
            budget.check()
            chosen = neurons[start : start + step]
            least, negated_most = np.split(singles_below(self._least(branch, index, chosen))[:, None], 2)
            lower[chosen], upper[chosen] = np.fmax(lower[chosen], least), np.fmin(upper[chosen], -negated_most)

    def _least(self, branch: Splits, index: int, neurons: Array) -> Array:
        """Lower bounds on these elements of an argument, and then on their negations."""
        objective = {index: self._root.both_signs(index, neurons)}
        sides, multipliers, tilts = (
            each.repeat(2 * len(neurons), axis=1) for each in (branch.sides, branch.multipliers, branch.tilts)
        )
        spread = replace(branch, sides=sides, multipliers=multipliers, tilts=tilts)
        setting, _ = self._dual(spread, False, objective).ascend(self._setting(spread), _NEURON_PACE)
        return self._sound_least(spread, index, neurons, setting)

    def _sound_least(self, spread: Splits, index: int, neurons: Array, setting: Setting) -> Array:
        objective = {index: self._root.both_signs(index, neurons)}
        return self._get(self._dual(spread, True, objective).certify(setting, self._root.sweep))
