"""Sharing time among searches of one problem, when nobody knows which will finish first."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from nesalc.engine.frontier import Search
from nesalc.outcome import Budget, Progress

_SHORTEST_TURN = 0.02
_LONGEST_TURN = 1.0
_LEADER_WEIGHT = 6


@dataclass(eq=False)
class _Runner:
    search: Search
    is_favourite: bool
    spent: list[float] = field(default_factory=lambda: [0.0])  # After each turn, like `proved`.
    proved: list[float] = field(default_factory=lambda: [0.0])

    @property
    def time_to_finish(self) -> float:
        """At the pace of its later half: the easy share of a space goes at once, and says little of the rest."""
        half = self.spent[-1] / 2
        gained = self.proved[-1] - float(np.interp(half, self.spent, self.proved))
        return half * (1 - self.proved[-1]) / gained if gained > 0 else math.inf


class Turns:
    """The search that promises to finish first gets most of the time, and so does a favourite."""

    def __init__(self) -> None:
        self._runners: list[_Runner] = []
        self._searches: list[Search] = []

    def add(self, search: Search, is_favourite: bool = False) -> None:
        self._runners.append(_Runner(search, is_favourite))
        self._searches.append(search)

    def __bool__(self) -> bool:
        return bool(self._runners)

    @property
    def spent(self) -> float:
        return sum(runner.spent[-1] for runner in self._runners)

    @property
    def progress(self) -> Progress:
        each = [search.progress for search in self._searches]
        bounds = [progress.bound for progress in each if progress.bound is not None]
        return Progress(min(bounds, default=None), max(progress.proved for progress in each))

    @property
    def is_stuck(self) -> bool:
        return any(search.stuck for search in self._searches)

    def take_one(self, budget: Budget) -> bool:
        """Whether this turn has finished a proof."""
        leader = min(self._runners, key=lambda runner: runner.time_to_finish)

        def weighted_time(runner: _Runner) -> float:
            return runner.spent[-1] / math.pow(_LEADER_WEIGHT, (runner is leader) + runner.is_favourite)

        runner, start = min(self._runners, key=weighted_time), time.monotonic()
        runner.search.run(budget, float(np.clip(runner.spent[-1] / 3, _SHORTEST_TURN, _LONGEST_TURN)))
        runner.spent.append(runner.spent[-1] + time.monotonic() - start)
        runner.proved.append(runner.search.progress.proved)
        if runner.search.is_exhausted:
            self._runners.remove(runner)
        return runner.search.is_exhausted and not runner.search.stuck
