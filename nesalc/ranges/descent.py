"""One branch and bound for an input below a level, where the level follows the lowest value found.

A branch that is closed at one level is closed at every lower one, and what is known of an open branch stays true.
So a better point only lowers the ceilings of some rows, and the engine's searches go on from where they were.
"""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import count

import numpy as np

from nesalc import work
from nesalc.analysis.simplify import simplify, violation
from nesalc.engine.cases import Cases, regions_of
from nesalc.engine.problem import Problem
from nesalc.engine.steps import Open, Proved, Refuted, Step
from nesalc.engine.strategy import Options, Strategy
from nesalc.ir import build, graph
from nesalc.ir.exact import Array
from nesalc.ir.nodes import FALSE, Formula, Input
from nesalc.outcome import Budget
from nesalc.ranges.minimum import Minimum, as_node
from nesalc.ranges.polish import Polisher

_LEVEL = Input("the level", (1,))
_REGIONS_AT_ONCE = 16
_MANY_STARTS = 4  # Beyond this, the search is creeping.
_WORK_PER_PROBLEM = 0.004
_COARSEST = 2.0**16  # Of a ceiling, in tolerances. Single precision would round more than a trace of one away.
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Falling(Problem):
    """A problem with ceilings of its own, whose hits go to `on_hit`."""

    on_hit: Callable[[Array], Refuted | None]

    @staticmethod
    def like(problem: Problem, falling: Array, on_hit: Callable[[Array], Refuted | None]) -> _Falling:
        parts = {each.name: getattr(problem, each.name) for each in fields(Problem)}
        ceilings = np.zeros((problem.stated_rows.size, 1), np.float32)
        parts["cases"] = replace(problem.cases, falling=falling, ceilings=ceilings)
        return _Falling(**parts, on_hit=on_hit)

    def refutation_near(self, values: Array) -> Refuted | None:
        return self.on_hit(values)


def ceilings_for(first: Problem, later: Problem) -> Array | None:
    """The ceilings, rounded up, at which the first problem is the later one. None if there are none."""
    (terms, offset), (later_terms, later_offset) = (build.affine_parts(each.stated_rows) for each in (first, later))
    pairs = [(getattr(first.cases, part), getattr(later.cases, part)) for part in ("common", "own")]
    pairs += [
        (getattr(first.substitution.box, end), getattr(later.substitution.box, end)) for end in ("lower", "upper")
    ]
    if first.ball is not None and later.ball is not None:
        pairs += [(first.ball.centre, later.ball.centre), (first.ball.weights, later.ball.weights)]
    is_alike = (
        (first.ball is None) == (later.ball is None)
        and first.substitution.inputs == later.substitution.inputs
        and offset.size == later_offset.size
        and [(matrix.key, node) for matrix, node in terms] == [(matrix.key, node) for matrix, node in later_terms]
        and all(np.array_equal(*pair) for pair in pairs)
    )
    return (offset - later_offset).rounded_up(np.float32)[:, None] if is_alike else None


class Descent:
    def __init__(self, minimum: Minimum, tolerance: float, highest: float, options: Options, budget: Budget) -> None:
        """No input gives as much as `highest`."""
        self._minimum, self._tolerance, self._highest = minimum, tolerance, highest
        self._options, self._budget = options, budget

    @property
    def _level(self) -> float:
        level = self._minimum.level(self._tolerance)
        return level if level < math.inf else self._highest

    def steps(self) -> Iterator[Open]:
        """It ends once the level is proved, or with a step that names a failure."""
        query = self._minimum.objective.below_node(_LEVEL)
        waiting = regions_of(violation(query), query.inputs)
        active: deque[Iterator[Open]] = deque()
        failure = None
        while True:
            if len(active) < _REGIONS_AT_ONCE and (region := next(waiting, None)) is not None:
                active.appendleft(self._one_region(region))
            if not active:
                break
            self._budget.check()
            if (step := next(steps := active.popleft(), None)) is not None:
                failure = failure or step.failure
                active.extend([] if step.failure else [steps])
            yield Open(is_close=step is not None and step.is_close)
        if failure is not None:
            yield Open(failure=failure)
        else:
            self._minimum.prove(math.inf if self._minimum.standing.point is None else self._level)

    def _problem(self, region: Formula, level: float) -> Problem | None:
        work.charge(_WORK_PER_PROBLEM)
        formula = simplify(graph.substitute([region], {_LEVEL: as_node(level)})[0])
        return None if formula == FALSE else Problem.of(self._minimum.objective.below(level), formula)

    def _one_region(self, region: Formula) -> Iterator[Open]:
        for starts in count(1):
            if (first := self._problem(region, level := self._level)) is None:
                return
            for step in self._follow(region, first, level):
                if not isinstance(step, Open):
                    return
                yield step
            yield Open(is_close=starts > _MANY_STARTS)
            _LOG.info("the search starts again, below %.6g", self._level)

    def _follow(self, region: Formula, first: Problem, level: float) -> Iterator[Step]:
        """Ends without a proof if the search cannot follow the level."""
        start, latest = level, first
        lower = self._problem(region, level - max(self._tolerance, 1e-6 * abs(level), 1e-9))
        shift = None if lower is None else ceilings_for(first, lower)

        def on_hit(values: Array) -> Refuted | None:
            for candidate in polisher.improvements(values):
                if (found := latest.refutation_near(candidate)) and self._minimum.offer(found.witness):
                    return found
            return None

        problem = _Falling.like(first, np.zeros(0, int) if shift is None else np.flatnonzero(shift), on_hit)
        polisher = Polisher(problem, partial(_Falling.like, first, problem.cases.falling), self._tolerance)
        for turn, step in enumerate(Strategy(problem, self._options, self._budget).steps()):
            if isinstance(step, Proved) or (isinstance(step, Open) and (step.failure is None or self._level == start)):
                yield step
            elif turn == 0 or isinstance(step, Open):  # Nothing is lost yet, or what was too close may no longer be.
                return
            if self._level == level:
                continue
            if (later := self._problem(region, level := self._level)) is None:
                return
            ceilings = ceilings_for(first, latest := later)
            if ceilings is None or not self._can_lower(problem.cases, ceilings):
                return
            _LOG.info("the level falls to %.6g", level)
            problem.cases.ceilings[:] = ceilings

    def _can_lower(self, cases: Cases, ceilings: Array) -> bool:
        is_lower = (ceilings <= cases.ceilings).all() and np.isin(np.flatnonzero(ceilings), cases.falling).all()
        return bool(is_lower and ceilings.min() >= -_COARSEST * self._tolerance)
