"""Sharing work among searches of one problem, when nobody knows which will finish first."""

import logging
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nesalc import work
from nesalc.engine.frontier import Search
from nesalc.engine.steps import Open, Refuted, Step
from nesalc.outcome import Budget, Progress

_SHORTEST_TURN = 0.02
_LONGEST_TURN = 1.0
_LEADER_WEIGHT = 6
_LOG = logging.getLogger(__name__)


@dataclass(eq=False)
class _Runner:
    search: Search[Any]
    is_favourite: bool
    spent: list[float] = field(default_factory=lambda: [0.0])  # After each turn, like `closed`.
    closed: list[float] = field(default_factory=lambda: [0.0])
    forgiven: float = 0.0  # The work up to its last counterexample.

    @property
    def work_to_finish(self) -> float:
        """At the pace of its later half: the easy share of a space goes at once, and says little of the rest."""
        half = self.spent[-1] / 2
        gained = self.closed[-1] - float(np.interp(half, self.spent, self.closed))
        return half * (1 - self.closed[-1]) / gained if gained > 0 else math.inf


class Turns:
    """The search that promises to finish first gets most of the work, and so does a favourite."""

    def __init__(self) -> None:
        self._runners: list[_Runner] = []
        self._progress: dict[str, Progress] = {}
        self._is_stuck = False

    def add(self, search: Search[Any], is_favourite: bool = False) -> None:
        self._runners.append(_Runner(search, is_favourite))

    def __bool__(self) -> bool:
        return bool(self._runners)

    @property
    def spent(self) -> float:
        return sum(runner.spent[-1] for runner in self._runners)

    def take_one(self, budget: Budget) -> Step:
        leader = min(self._runners, key=lambda runner: runner.work_to_finish)

        def weighted_work(runner: _Runner) -> float:
            return (runner.spent[-1] - runner.forgiven) / math.pow(
                _LEADER_WEIGHT, (runner is leader) + runner.is_favourite
            )

        runner, start = min(self._runners, key=weighted_work), work.spent()
        search = runner.search
        step = search.run(budget, float(np.clip(runner.spent[-1] / 3, _SHORTEST_TURN, _LONGEST_TURN)))
        runner.spent.append(runner.spent[-1] + work.spent() - start)
        runner.closed.append(search.share_closed)
        gained = search.name, search.visited, runner.spent[-1], 100 * runner.closed[-1]
        _LOG.info("%s: %d branches for %.3f of work, %.2f%% closed", *gained)
        if isinstance(step, Refuted):  # If the turns go on, with lower ceilings, it is the one to find more.
            for each in self._runners:
                each.is_favourite = each is runner
            runner.forgiven = runner.spent[-1]
        if not isinstance(step, Open):
            return step
        if step.failure is not None:
            self._runners.remove(runner)
        self._progress[search.name], self._is_stuck = step.progress, self._is_stuck or step.is_close
        bounds = [each.bound for each in self._progress.values() if each.bound is not None]
        return Open(Progress(min(bounds, default=None), max(p.proved for p in self._progress.values())), self._is_stuck)
