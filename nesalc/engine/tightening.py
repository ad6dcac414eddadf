"""Branch and bound that bounds every open neuron again in each branch, given the case and the splits.

A branch costs as much as hundreds of plain ones. But a counterexample can lie only where the relaxations are
loose, so the neurons' ranges shrink, which tightens the relaxations, and so on: often no split is needed at all.
"""

from functools import partial

import numpy as np

from nesalc.bounds.arrays import singles_below
from nesalc.bounds.dual import Pace
from nesalc.bounds.root import Root
from nesalc.engine.attack import Attack
from nesalc.engine.frontier import Branches, count, take
from nesalc.engine.neurons import NeuronSearch
from nesalc.engine.problem import Problem
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

_NEURON_PACE = Pace(steps=8, multipliers=0.5)
_CASE_PACE = Pace(steps=20, multipliers=0.1)
_LEAST_GAIN = 0.1  # A round that closes less of a branch's gap is followed by a split.


class TighteningSearch(NeuronSearch):
    def __init__(self, problem: Problem, root: Root, cases: Array, attack: Attack) -> None:
        super().__init__(problem, root, cases, attack)
        self.batch = 1

    def expand(self, branches: Branches, budget: Budget) -> Branches:
        if not count(branch := self._open_with_cuts(branches, _CASE_PACE, budget)):
            return branch
        gap = -branch["bound"][0]
        for index in self._root.undecided:
            self._tighten_stage(branch, index, budget)
            if (branch["lower"] > branch["upper"])[self._slices[index]].any():
                return take(branch, slice(0))
        branch = self._still_open(branch, _CASE_PACE)
        if not count(branch) or -branch["bound"][0] < (1 - _LEAST_GAIN) * gap:
            return branch
        return self._split(branch)

    def _tighten_stage(self, branch: Branches, index: int, budget: Budget) -> None:
        part = self._slices[index]
        neurons = np.flatnonzero(self._splittable(branch)[part])
        step = max(8, self._root.circuit.chunk // 2)
        for start in range(0, len(neurons), step):
            budget.check()
            chosen = neurons[start : start + step]
            lower, negated_upper = np.split(singles_below(self._least(branch, index, chosen)), 2)
            for name, found, keep in (("lower", lower, np.maximum), ("upper", -negated_upper, np.minimum)):
                branch[name][part][chosen, 0] = keep(branch[name][part][chosen, 0], found)

    def _least(self, branch: Branches, index: int, neurons: Array) -> Array:
        """Lower bounds on these neurons' arguments, and then on their negations."""
        objective = {index: self._root.both_signs(index, neurons)}
        spread = {name: branch[name].repeat(2 * len(neurons), axis=1) for name in ("sides", "knobs", "multipliers")}
        dual = partial(self._dual, branch | spread, objective=objective)
        setting, _ = dual().ascend(self._setting(spread), _NEURON_PACE)
        return self._root.fast.arrays.get(dual(exact=True).certify(setting, self._root.sweep.errors))
