"""What to try on one region, and for how long: the cheapest step first, then the searches in turn."""

import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from nesalc.bounds.circuit import Circuit
from nesalc.bounds.dual import Pace
from nesalc.bounds.root import Root
from nesalc.bounds.sweep import Bounds
from nesalc.engine.attack import Attack
from nesalc.engine.boxes import BoxSearch
from nesalc.engine.neurons import NeuronSearch
from nesalc.engine.problem import Problem
from nesalc.engine.tightening import TighteningSearch
from nesalc.engine.turns import Turns
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Function
from nesalc.outcome import Budget, Progress

TOO_CLOSE = "the margin is too close to zero for floating point"
UNBOUNDED = "an input is unbounded"

_FEW_VARIABLES = 8  # Up to here, splitting the box is the best search.
_SOME_VARIABLES = 24  # Up to here, it is worth a try.
_FEW_NEURONS = 120  # Up to here, a linear program for each branch pays.
_MANY_ROWS = 16
_HEAD_START = 0.3  # Seconds in which a search of few variables has no rival.
_ATTACK_SHARE = 0.1
_LARGE_CIRCUIT = 10**6  # From this cost on, intervals are so much cheaper that they get a try of their own.
_CHEAP_TIGHTENING = 2e8  # In the units of `Root.tightening_cost`: about a quarter of a second.
_SIMPLEX_SECONDS = 3e-7  # For each of those units.
_GLANCE_SECONDS = 0.03  # For each `_CHEAP_TIGHTENING`.


@dataclass(frozen=True)
class Options:
    device: str = "cpu"
    differential: bool = True


@dataclass(frozen=True)
class Status:
    progress: Progress
    is_close: bool  # Points have been seen whose margin floating point cannot tell from zero.
    failure: str | None = None  # Why the strategy gives up.


_NO_PROGRESS = Progress(None, 0.0)


class Strategy:
    def __init__(self, problem: Problem, options: Options, budget: Budget) -> None:
        self._problem, self._options, self._budget = problem, options, budget
        self._attack = Attack(problem)
        self._turns = Turns()
        self._attacks = 0
        self._attack_seconds = 0.0
        self._started = time.monotonic()

    def steps(self) -> Iterator[Status]:
        """Reports now and then. An end without a failure is a proof, and a counterexample raises `Found`."""
        if not self._problem.is_bounded:
            yield from self._attack_growing_boxes()
            return
        self._strike(self._problem.box)
        yield self._status(_NO_PROGRESS)
        for step in (self._split_boxes(), self._bound_whole_box(), self._take_turns()):
            if (yield from step):
                return
        yield Status(_NO_PROGRESS, is_close=True, failure=TOO_CLOSE)

    @cached_property
    def _circuits(self) -> list[Circuit]:
        differential = self._problem.differential if self._options.differential else None
        return [circuit for circuit in (differential, self._problem.circuit) if circuit is not None]

    @property
    def _has_few_variables(self) -> bool:
        return len(self._problem.box.lower) <= _FEW_VARIABLES and len(self._problem.cases.common) <= _MANY_ROWS

    def _status(self, progress: Progress) -> Status:
        return Status(progress, self._attack.is_close or self._turns.is_stuck)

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

    def _attack_growing_boxes(self) -> Iterator[Status]:
        lower, upper = self._problem.box
        anchor = np.clip(0, lower, upper)
        for radius in (1.0, 4.0, 16.0, 256.0, 1e4, 1e6, 1e9):
            self._strike(Bounds(np.fmax(lower, anchor - radius), np.fmin(upper, anchor + radius)))
            yield self._status(_NO_PROGRESS)
        yield Status(_NO_PROGRESS, is_close=False, failure=UNBOUNDED)

    def _open_cases(self, root: Root, earlier: Array) -> tuple[Array, Status]:
        margins = self._problem.cases.margins(root.row_bounds(self._budget))[earlier, 0]
        cases = earlier[np.argsort(-margins)][np.sort(-margins) >= 0]
        bound = -float(margins.min())
        return cases, self._status(Progress(bound if np.isfinite(bound) else None, 0.0))

    def _take_turns(self, seconds: float = np.inf) -> Generator[Status, None, bool]:
        """Whether the searches finish a proof before they have had this much time."""
        while self._turns and self._turns.spent < seconds:
            if self._turns.take_one(self._budget):
                return True
            yield self._status(self._turns.progress)
            self._keep_attacking()
        return False

    def _split_boxes(self) -> Generator[Status, None, bool]:
        variables = len(self._problem.box.lower)
        if variables <= _SOME_VARIABLES:
            for circuit in self._circuits:
                # The difference to a twin is nearly always the better form.
                is_favourite = len(self._circuits) > 1 and circuit is self._circuits[0] and self._has_few_variables
                self._turns.add(BoxSearch(self._problem, circuit, self._attack, self._options.device), is_favourite)
        return (yield from self._take_turns(_HEAD_START if self._has_few_variables else 0))

    def _bound_whole_box(self) -> Generator[Status, None, bool]:
        """Whether ever dearer bounds on the whole box prove it. If not, the searches on neurons join in."""
        budget, cases = self._budget, np.arange(len(self._problem.cases))
        for root in self._first_roots():
            cases, status = self._open_cases(root, cases)
            if not len(cases):
                return True
            yield status
        if self._has_few_variables and root.undecided_count > _FEW_NEURONS:
            return False
        self._keep_attacking()
        root = root.condensed(budget)
        if root.tightening_cost > _CHEAP_TIGHTENING and self._proves_untightened(root, cases):
            return True
        root = root.tightened(Pace(10), budget).condensed(budget)
        cases, status = self._open_cases(root, cases)
        if not len(cases):
            return True
        yield status
        return (yield from self._start_neuron_searches(root, cases))

    def _first_roots(self) -> Iterator[Root]:
        problem = self._problem
        root_of = partial(Root.of, box=problem.box, device=self._options.device, budget=self._budget)
        if problem.circuit.cost > _LARGE_CIRCUIT:
            yield root_of(problem.circuit, known=problem.known, tighten=False)
        for circuit in self._circuits:
            yield root_of(circuit, known=problem.known if circuit is problem.circuit else None)

    def _proves_untightened(self, root: Root, cases: Array) -> bool:
        """A search for a fraction of the time that tightening would take."""
        search = NeuronSearch(self._problem, root, cases, self._attack)
        search.run(self._budget, _GLANCE_SECONDS * root.tightening_cost / _CHEAP_TIGHTENING)
        return search.is_exhausted and not search.stuck

    def _start_neuron_searches(self, root: Root, cases: Array) -> Generator[Status, None, bool]:
        arguments = self._problem, root, cases, self._attack
        if not self._has_few_variables:
            self._turns.add(NeuronSearch(*arguments))
            if 0 < root.tightening_cost <= _CHEAP_TIGHTENING:
                self._turns.add(TighteningSearch(*arguments), is_favourite=True)
        only_relus = all(stage.function in (None, Function.RELU) for stage in root.circuit.stages)
        if only_relus and root.undecided_count <= _FEW_NEURONS:
            # Only a linear program makes full use of twins and of many constraints.
            is_coupled = len(self._circuits) > 1 or len(self._problem.cases.common) > _MANY_ROWS
            # Its first turn is long and cannot be cut short, so the others get about as much time before it.
            if not is_coupled and (yield from self._take_turns(_SIMPLEX_SECONDS * root.tightening_cost)):
                return True
            from nesalc.engine.simplex import SimplexSearch

            self._turns.add(SimplexSearch(*arguments), is_coupled)
        return False
