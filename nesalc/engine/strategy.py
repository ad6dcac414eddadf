"""What to try on one region, and for how much work: the cheapest step first, then the searches in turn."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from nesalc import work
from nesalc.bounds.circuit import Circuit
from nesalc.bounds.dual import TIGHTENING_PACE
from nesalc.bounds.root import Root
from nesalc.engine.attack import Attack
from nesalc.engine.boxes import BoxSearch
from nesalc.engine.frontier import TOO_CLOSE
from nesalc.engine.neurons import NeuronSearch
from nesalc.engine.problem import Problem
from nesalc.engine.rounding_attack import RoundingAttack
from nesalc.engine.steps import Open, Proved, Step
from nesalc.engine.tightening import TighteningSearch
from nesalc.engine.turns import Turns
from nesalc.floats.rounding import Bounds
from nesalc.outcome import Budget, Progress

UNBOUNDED = "an input is unbounded"
SEARCHES = ("boxes", "boxes of twins", "neurons", "tightening", "linear programs", "cells", "logic")

_FEW_VARIABLES = 8  # Up to here, splitting the box is the best search.
_SOME_VARIABLES = 24  # Up to here, it is worth a try.
_FEW_NEURONS = 120  # Up to here, a linear program for each branch pays.
_MANY_ROWS = 16
_HEAD_START = 0.3  # Work during which a search of few variables has no rival.
_BEFORE_MIRRORING = 2.5
_ATTACK_SHARE = 0.1
_LARGE_CIRCUIT = 10**6  # From this cost on, intervals are so much cheaper that they get a try of their own.
_HUGE_CIRCUIT = 10**7  # From here on, boxes are split only once the stable neurons are multiplied out.
_CHEAP_TIGHTENING = 2e8  # In the units of `Root.tightening_cost`: about a quarter of a second.
_TIGHTENING_OF_CURVES = 8e8  # No split makes a curve straight, so narrower ranges are worth more.
_DEAREST_BOX = 1e10  # Beyond, splitting more than a few variables would take hours.
_SIMPLEX_WORK = 3e-7  # For each of those units.
_GLANCE_WORK = 0.03  # For each `_CHEAP_TIGHTENING`.
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    device: str = "cpu"
    differential: bool = True
    attack: bool = True
    only: str | None = None  # One of `SEARCHES`, to run alone wherever it can run at all.


class Strategy:
    def __init__(self, problem: Problem, options: Options, budget: Budget) -> None:
        self._problem, self._options, self._budget = problem, options, budget
        self.attack = Attack(problem, options.attack)
        self._probe = partial(self.attack.try_points, box=problem.box)
        self._rounding_attack, self._turns = RoundingAttack(problem), Turns()
        self._cases = np.arange(len(problem.cases))  # Those that no bound of the whole box has closed.
        self._attacks, self._attack_work, self._started = 0, 0.0, work.spent()

    def steps(self) -> Iterator[Step]:
        """Reports now and then. The first step that is not open, or that names a failure, is the last to ask for."""
        if self._problem.is_bounded:
            parts = [
                self._strike(self._problem.box),
                self._split_boxes(),
                self._bound_whole_box(),
                self._mirror_twins(),
            ]
            parts.append(self._take_turns())
        else:
            parts = [self._attack_growing_boxes()]
        for part in parts:
            for step in part:
                yield replace(step, is_close=True) if isinstance(step, Open) and self.attack.is_close else step
        yield Open(is_close=True, failure=TOO_CLOSE)

    @cached_property
    def _circuits(self) -> list[Circuit]:
        differential = self._problem.differential if self._options.differential else None
        return [circuit for circuit in (differential, self._problem.circuit) if circuit is not None]

    @property
    def _has_few_variables(self) -> bool:
        return len(self._problem.box.lower) <= _FEW_VARIABLES and len(self._problem.cases.common) <= _MANY_ROWS

    @property
    def _has_some_variables(self) -> bool:
        return len(self._problem.box.lower) <= _SOME_VARIABLES

    @property
    def _is_huge(self) -> bool:
        return self._problem.circuit.cost > _HUGE_CIRCUIT

    def _uses(self, search: str, pays: bool) -> bool:
        return pays if self._options.only is None else self._options.only == search

    def _strike(self, box: Bounds) -> Iterator[Step]:
        """One more attack, up to eight times as long as the first."""
        if self.attack.is_on:
            start, effort = work.spent(), min(self._attacks, 3)
            cost = self._problem.circuit.cost
            starts = int(np.clip(2**24 // cost, np.clip(2**28 // cost, 2, 16), 64)) * (1 + (effort > 1))
            # Where the first bound is cheap, it had better come soon.
            may_quit = not (effort or self._has_some_variables) and cost <= _LARGE_CIRCUIT
            found = self.attack.search(box, starts, (12, 30, 50, 60)[effort], self._budget, may_quit)
            if found is None and self._problem.query.arithmetic == "float":
                found = self._rounding_attack.around(self.attack.closest, box)
            self._attacks, self._attack_work = self._attacks + 1, self._attack_work + work.spent() - start
            _LOG.info("attack from %d points: least margin %.4g", starts, self.attack.least_margin)
            yield found or Open()

    def _keep_attacking(self) -> Iterator[Step]:
        while self.attack.is_on and self._attack_work < _ATTACK_SHARE * (work.spent() - self._started):
            yield from self._strike(self._problem.box)

    def _attack_growing_boxes(self) -> Iterator[Step]:
        lower, upper = self._problem.box
        anchor = np.clip(0, lower, upper)
        for radius in (1.0, 4.0, 16.0, 256.0, 1e4, 1e6, 1e9):
            yield from self._strike(Bounds(np.fmax(lower, anchor - radius), np.fmin(upper, anchor + radius)))
        yield Open(failure=UNBOUNDED)

    def _take_turns(self, amount: float = np.inf) -> Iterator[Step]:
        while self._turns and self._turns.spent < amount:
            yield self._turns.take_one(self._budget)
            yield from self._keep_attacking()

    def _split_boxes(self) -> Iterator[Step]:
        for circuit in self._circuits:
            of_twins = circuit is not self._problem.circuit
            if self._uses(SEARCHES[of_twins], self._has_some_variables and (of_twins or not self._is_huge)):
                search = BoxSearch(self._problem, circuit, self.attack, self._options.device)
                # The difference to a twin is nearly always the better form.
                self._turns.add(search, is_favourite=of_twins and self._has_few_variables)
        yield from self._take_turns(_HEAD_START if self._has_few_variables else 0)

    def _mirror_twins(self) -> Iterator[Step]:
        """Where a neuron switches, a difference can lose the same in ever smaller boxes, and its mirror image not."""
        if len(self._circuits) > 1 and self._has_few_variables and self._options.only is None:
            yield from self._take_turns(_BEFORE_MIRRORING)
            if (circuit := self._problem.twins_circuit(is_mirrored=True)) is not None:
                self._turns.add(BoxSearch(self._problem, circuit, self.attack, self._options.device), is_favourite=True)

    def _close_cases(self, root: Root, name: str) -> Step:
        margins = self._problem.cases.margins(root.row_bounds(self._budget))[self._cases, 0]
        self._cases = self._cases[np.argsort(-margins)][~(np.sort(-margins) < 0)]
        bound = -float(margins.min())
        _LOG.info("%s: margin %.4g, %d cases open, %d unstable", name, -bound, len(self._cases), root.unstable_count)
        return Open(Progress(bound if np.isfinite(bound) else None, 0.0)) if len(self._cases) else Proved(name)

    def _bound_whole_box(self) -> Iterator[Step]:
        """Ever dearer bounds on the whole box. If they do not prove it, the searches on neurons join in."""
        problem, budget = self._problem, self._budget
        root_of = partial(Root.of, box=problem.box, device=self._options.device, budget=budget)
        if problem.circuit.cost > _LARGE_CIRCUIT:
            yield self._close_cases(root_of(problem.circuit, known=problem.known, tighten=False), "intervals")
        for circuit in self._circuits:
            root = root_of(circuit, known=problem.known if circuit is problem.circuit else None)
            yield self._close_cases(root, "planes" if circuit is problem.circuit else "planes of twins")
        if self._options.only is None and self._has_some_variables and self._is_huge:
            root = root.condensed(budget)
            if self._has_few_variables or root.tightening_cost <= _DEAREST_BOX:
                self._turns.add(BoxSearch(problem, root.circuit, self.attack, self._options.device, root.bounds))
        if self._options.only is None and self._has_few_variables and root.unstable_count > _FEW_NEURONS:
            return
        yield from self._keep_attacking()
        root = root.condensed(budget)
        if self._uses("neurons", True) and root.tightening_cost > _CHEAP_TIGHTENING:
            # A search for a fraction of the work that tightening would take.
            glance = NeuronSearch(problem.cases, root, self._cases, self._probe)
            step = glance.run(budget, _GLANCE_WORK * root.tightening_cost / _CHEAP_TIGHTENING)
            _LOG.info("a glance at neurons: %d branches, %.2f%% closed", glance.visited, 100 * glance.share_closed)
            yield Open() if isinstance(step, Open) else step
        root = root.tightened(TIGHTENING_PACE, budget).condensed(budget)
        yield self._close_cases(root, "tilted planes")
        yield from self._start_neuron_searches(root)

    def _start_neuron_searches(self, root: Root) -> Iterator[Step]:
        arguments = self._problem.cases, root, self._cases, self._probe
        if self._uses("neurons", not self._has_few_variables):
            self._turns.add(NeuronSearch(*arguments))
        only_relus = root.circuit.only_rectifies
        affordable = _CHEAP_TIGHTENING if only_relus else _TIGHTENING_OF_CURVES
        if self._uses("tightening", not self._has_few_variables and 0 < root.tightening_cost <= affordable):
            self._turns.add(TighteningSearch(*arguments), is_favourite=True)
        if only_relus and self._uses("linear programs", root.unstable_count <= _FEW_NEURONS):
            # Only a linear program makes full use of twins and of many constraints.
            is_coupled = len(self._circuits) > 1 or len(self._problem.cases.common) > _MANY_ROWS
            # Its first turn is long and cannot be cut short, so the others get about as much work before it.
            yield from self._take_turns(0 if is_coupled else _SIMPLEX_WORK * root.tightening_cost)
            from nesalc.engine.simplex import SimplexSearch

            self._turns.add(SimplexSearch(self._problem, root, self._cases, self.attack), is_coupled)
