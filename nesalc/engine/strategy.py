"""What to try on one region, and for how long: the cheapest step first, then the searches in turn."""

import time
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from nesalc.bounds.dual import Pace
from nesalc.bounds.root import Root
from nesalc.bounds.sweep import Bounds
from nesalc.engine.attack import Attack
from nesalc.engine.boxes import BoxSearch
from nesalc.engine.frontier import Search
from nesalc.engine.neurons import NeuronSearch
from nesalc.engine.problem import Problem
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Function
from nesalc.outcome import Budget, Progress

TOO_CLOSE = "the margin is too close to zero for floating point"
UNBOUNDED = "an input is unbounded"

_FEW_VARIABLES = 8  # Up to here, splitting the box is the best search.
_SOME_VARIABLES = 24  # Up to here, it is worth a try.
_FEW_NEURONS = 120  # Up to here, a linear program for each branch pays.
_FIRST_TURN = 0.02
_LONGEST_TURN = 2.0
_ATTACK_SHARE = 0.1


@dataclass(frozen=True)
class Options:
    device: str = "cpu"
    differential: bool = True


@dataclass(frozen=True)
class Status:
    progress: Progress
    is_close: bool  # Points have been seen whose margin floating point cannot tell from zero.


# Yields now and then. Returns None for a proof, or else why there is none. Raises `Found` for a counterexample.
Steps = Generator[Status, None, str | None]

_NO_PROGRESS = Progress(None, 0.0)


class Strategy:
    def __init__(self, problem: Problem, options: Options, budget: Budget) -> None:
        self._problem, self._options, self._budget = problem, options, budget
        self._attack = Attack(problem)
        self._attacks = 0
        self._attack_seconds = 0.0
        self._started = time.monotonic()

    def steps(self) -> Steps:
        if not self._problem.is_bounded:
            return (yield from self._attack_growing_boxes())
        self._strike(self._problem.box)
        yield self._status(_NO_PROGRESS)
        searches = yield from self._searches()
        return (yield from self._take_turns(searches)) if searches else None

    def _status(self, progress: Progress) -> Status:
        return Status(progress, self._attack.is_close)

    def _strike(self, box: Bounds) -> None:
        """One more attack, up to eight times as long as the first."""
        start, effort = time.monotonic(), min(self._attacks, 3)
        starts = int(np.clip(2**24 // self._problem.circuit.cost, 16, 64)) * (1 + (effort > 1))
        self._attack.search(box, starts, (12, 30, 50, 60)[effort], self._budget)
        self._attacks += 1
        self._attack_seconds += time.monotonic() - start

    def _keep_attacking(self) -> None:
        while self._attack_seconds < _ATTACK_SHARE * (time.monotonic() - self._started):
            self._strike(self._problem.box)

    def _attack_growing_boxes(self) -> Steps:
        lower, upper = self._problem.box
        anchor = np.clip(0, lower, upper)
        for radius in (1.0, 4.0, 16.0, 256.0, 1e4, 1e6, 1e9):
            self._strike(Bounds(np.fmax(lower, anchor - radius), np.fmin(upper, anchor + radius)))
            yield self._status(_NO_PROGRESS)
        return UNBOUNDED

    def _open_cases(self, root: Root, earlier: Array) -> tuple[Array, Status]:
        margins = self._problem.cases.margins(root.row_bounds(self._budget))[earlier, 0]
        cases = earlier[np.argsort(-margins)][np.sort(-margins) >= 0]
        bound = -float(margins.min())
        return cases, self._status(Progress(bound if np.isfinite(bound) else None, 0.0))

    def _searches(self) -> Generator[Status, None, list[Search]]:
        """The searches that suit the problem, or none if the bounds on the whole box already prove it."""
        problem, budget, device = self._problem, self._budget, self._options.device
        variables, searches = len(problem.box.lower), list[Search]()
        differential = problem.differential if self._options.differential else None
        if variables <= _SOME_VARIABLES:
            circuits = [circuit for circuit in (differential, problem.circuit) if circuit is not None]
            searches += [BoxSearch(problem, circuit, self._attack, device) for circuit in circuits]
            if variables <= _FEW_VARIABLES and len(problem.cases.common) <= 2 * _FEW_VARIABLES:
                return searches
        cases = np.arange(len(problem.cases))
        for circuit in (differential, problem.circuit):
            if circuit is not None:
                root = Root.of(circuit, problem.box, device, budget)
                cases, status = self._open_cases(root, cases)
                if not len(cases):
                    return []
                yield status
        self._keep_attacking()
        root = root.condensed(budget).tightened(Pace(10), budget).condensed(budget)
        cases, status = self._open_cases(root, cases)
        if not len(cases):
            return []
        yield status
        only_relus = all(stage.function in (None, Function.RELU) for stage in root.circuit.stages)
        if only_relus and root.undecided_count <= _FEW_NEURONS:
            from nesalc.engine.simplex import SimplexSearch

            searches.append(SimplexSearch(problem, root, cases, self._attack))
        return [*searches, NeuronSearch(problem, root, cases, self._attack)]

    def _take_turns(self, searches: list[Search]) -> Steps:
        """The search that has proved most for its time gets most of the time."""
        spent = dict.fromkeys(searches, 0.0)
        while spent:
            total = sum(spent.values())
            leader = max(spent, key=lambda search: search.progress.proved / (spent[search] + _FIRST_TURN))
            search = min(spent, key=lambda search: spent[search] / (8 if search is leader else 1))
            start = time.monotonic()
            search.run(self._budget, float(np.clip(total / 4, _FIRST_TURN, _LONGEST_TURN)))
            spent[search] += time.monotonic() - start
            if search.is_exhausted:
                if not search.stuck:
                    return None
                del spent[search]
            status = self._status(max((each.progress for each in searches), key=lambda progress: progress.proved))
            yield Status(status.progress, status.is_close or any(each.stuck for each in searches))
            self._keep_attacking()
        return TOO_CLOSE
