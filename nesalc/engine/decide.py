"""The engine's entry: a query's regions take turns, and an exact fallback settles what floating point cannot."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nesalc import work
from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.selects import without_selects
from nesalc.analysis.simplify import keeps_units, simplify, violation
from nesalc.engine.discrete.jumps import has_jumps
from nesalc.engine.discrete.route import cell_steps
from nesalc.engine.discrete.whole import Counted, rounded
from nesalc.engine.frontier import TOO_CLOSE
from nesalc.engine.logic.route import logic_steps
from nesalc.engine.problem import Problem
from nesalc.engine.sieve import sifted_regions
from nesalc.engine.steps import NO_PROGRESS, Open, Proved, Refuted, Step
from nesalc.engine.strategy import UNBOUNDED, Options, Strategy
from nesalc.ir import build, graph, logic
from nesalc.ir.box import split_box
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, TRUE, Apply, Formula, Select
from nesalc.ir.query import Point, Query
from nesalc.outcome import OUT_OF_TIME, Backend, Budget, Outcome, Progress, Verdict
from nesalc.replay.confirm import confirm

_NAME = "native"
_REGIONS_AT_ONCE = 16
_WORK_PER_REGION = 0.004
_TINY_NEURONS = 16  # The fallback is as quick as any search on so few.
_MANY_CONDITIONS = 6  # Beyond this, taking each combination of `if`s in turn may never end.
_FIRST_FALLBACK = 0.05
_SHORTEST_FALLBACK, _SHORTEST_TRY = 2.0, 0.1  # Where it is the likelier to succeed, and where it is not.
_GROWING_BOXES, _WORK_PER_BOX = ((0.0, 1.0), (-1.0, 1.0), (-16.0, 16.0)), 8.0
_LOG = logging.getLogger(__name__)


def decide(query: Query, budget: Budget, options: Options, fallback: Backend | None = None) -> Outcome:
    with work.afresh(), np.errstate(all="ignore"):
        if options.attack and (witness := _fitting_hint(query, budget.hints)) is not None:
            _LOG.info("a sibling's counterexample fits")
            return Outcome(Verdict.VIOLATED, _NAME, witness)
        return _Decision(query, budget, options, fallback).outcome()


def _fitting_hint(query: Query, hints: tuple[Point, ...]) -> Point | None:
    fitting = [h for h in hints if all(each.name in h and h[each.name].size == each.size for each in query.inputs)]
    if not (fitting and query.inputs):
        return None
    columns = {each: np.stack([hint[each.name].floats for hint in fitting], axis=1) for each in query.inputs}
    likely = evaluate([violation(query)], columns)[violation(query)]
    points = ({each.name: fitting[index][each.name] for each in query.inputs} for index in np.flatnonzero(likely))
    return next((point for point in points if confirm(query, point)), None)


class _Decision:
    def __init__(self, query: Query, budget: Budget, options: Options, fallback: Backend | None) -> None:
        self._query, self._budget, self._options, self._fallback = query, budget, options, fallback
        self._decider = _NAME
        self._progress = NO_PROGRESS  # Of the region that is the whole violation, if there is one.
        self._closest: tuple[float, Callable[[], Point]] | None = None  # With its margin.

    def outcome(self) -> Outcome:
        try:
            step = next(step for step in self._routes() if _is_final(step))
        except TimeoutError:
            step = Open(failure=OUT_OF_TIME)
        if isinstance(step, Open):
            return Outcome(Verdict.UNKNOWN, _NAME, reason=step.failure, progress=self._true_progress())
        if isinstance(step, Refuted):
            return Outcome(Verdict.VIOLATED, self._decider, step.witness)
        return Outcome(Verdict.HOLDS, self._decider, closest=self._closest[1]() if self._closest else None)

    def _routes(self) -> Iterator[Step]:
        query, calls = self._query, self._query.calls
        is_pair = len(calls) == 2 and calls[0].network is calls[1].network
        if is_pair and self._options.only is None and query.arithmetic == "real":
            from nesalc.engine.jacobian.route import jacobian_steps

            return _race(self._steps(), jacobian_steps(query, self._budget))
        return self._steps()

    def _steps(self) -> Iterator[Step]:
        formula = rounded(violation(self._query), self._query.inputs)
        if (counted := Counted.of(formula, self._query.inputs)) is not None:
            return self._in_steps(counted)
        terms = graph.walk([formula])
        is_tiny = sum(t.size for t in terms if isinstance(t, Apply)) + graph.tree_nodes(formula) <= _TINY_NEURONS
        steps = self._all_regions(formula)
        if self._options.only == "logic":
            return logic_steps(self._query, formula, self._options, self._budget)
        if self._options.only is None:
            steps = _race(steps, logic_steps(self._query, formula, self._options, self._budget))
        if len({term.condition for term in terms if isinstance(term, Select)}) > _MANY_CONDITIONS:
            (arithmetic,) = graph.rewrite([formula], without_selects)
            return self._with_fallback(formula, _race(self._all_regions(arithmetic), steps), always=True)
        return self._with_fallback(formula, steps, always=True) if is_tiny else steps

    def _in_steps(self, counted: Counted) -> Iterator[Step]:
        _LOG.info("finite sets become whole numbers")
        inner = _Decision(counted.query, self._budget, self._options, self._fallback)
        for step in inner._steps():
            self._decider = inner._decider
            if isinstance(step, Refuted):
                witness = counted.original(step.witness)
                step = Refuted(witness) if confirm(self._query, witness) else Open(failure=TOO_CLOSE)
            yield step

    def _all_regions(self, formula: Formula) -> Iterator[Step]:
        active: deque[tuple[Formula, Iterator[Step]]] = deque()
        waiting, left_open = sifted_regions(formula, self._query.inputs, self._options.device, self._budget), []
        proved = 0
        while True:
            if len(active) < _REGIONS_AT_ONCE and (region := next(waiting, None)) is not None:
                active.appendleft((region, self._with_fallback(region, self._one_region(region), always=False)))
            if not active:
                break
            self._budget.check()
            if work.spent() > self._budget.most_work:
                raise TimeoutError
            region, steps = active.popleft()
            step = next(steps)
            if not _is_final(step):
                active.append((region, steps))
            elif isinstance(step, Open):
                left_open.append((region, step.failure))
            elif isinstance(step, Proved) and (proved := proved + 1) == 1:
                continue  # Mostly it is the only one, and a rival should not get another turn first.
            yield step if isinstance(step, Refuted) else Open()
        for region, reason in left_open:
            step = self._fall_back(region, self._budget.most_work - work.spent())
            if isinstance(step, Open):
                yield Open(failure="; ".join(filter(None, (reason, step.failure))))
            yield step if isinstance(step, Refuted) else Open()
        yield Proved("regions")

    def _one_region(self, region: Formula) -> Iterator[Step]:
        query, options = self._query, self._options
        if graph.tree_nodes(region) or options.only == "cells":
            return cell_steps(query, region, options, self._budget, is_alone=True)
        if options.only is None and (len(query.calls) > 1 or has_jumps(region)):
            return _race(self._over_the_reals(region), cell_steps(query, region, options, self._budget, is_alone=False))
        return self._over_the_reals(region)

    def _over_the_reals(self, region: Formula) -> Iterator[Step]:
        work.charge(_WORK_PER_REGION)
        if (problem := Problem.of(self._query, region)) is None:
            yield Proved("an empty box")
            return
        _LOG.info("a region of %d variables and %d cases", len(problem.box.lower), len(problem.cases))
        strategy = Strategy(problem, self._options, self._budget)
        for step in strategy.steps():
            if (margin := strategy.attack.least_margin) < (self._closest[0] if self._closest else np.inf):
                self._closest = margin, partial(problem.point_at, strategy.attack.closest)
            if isinstance(step, Open) and step.progress != NO_PROGRESS and region == violation(self._query):
                proved = step.progress.proved if problem.substitution.keeps_volumes else 0.0
                bounds = [bound for bound in (step.progress.bound, self._progress.bound) if bound is not None]
                self._progress = Progress(min(bounds, default=None), proved)
            if step == Open(failure=UNBOUNDED) and self._options.attack:
                yield from self._within_growing_boxes(region)
            yield step

    def _within_growing_boxes(self, region: Formula) -> Iterator[Step]:
        """The searches can find a counterexample that the attack has missed, though they cannot prove the region."""
        joined = build.concat(self._query.inputs)
        for ends in _GROWING_BOXES:
            low, high = (build.constant(Exact(np.full(joined.size, end))) for end in ends)
            part = logic.conjoin([region, logic.less(low, joined, False), logic.less(joined, high, False)])
            problem, start = Problem.of(self._query, part), work.spent()
            for step in Strategy(problem, self._options, self._budget).steps() if problem else ():
                yield step if isinstance(step, Refuted) else Open(is_close=True)
                if _is_final(step) or work.spent() - start > _WORK_PER_BOX:
                    break

    def _with_fallback(self, formula: Formula, steps: Iterator[Step], always: bool) -> Iterator[Step]:
        """Whenever the work has tripled, the fallback gets as much, if the question is a close one."""
        start, due, least = work.spent(), _FIRST_FALLBACK, _SHORTEST_FALLBACK if always else _SHORTEST_TRY
        for step in steps:
            done = work.spent() - start
            if isinstance(step, Open) and step.failure is None and (always or step.is_close) and done >= due:
                answer, due = self._fall_back(formula, max(least, done)), max(3 * done, done + 0.5)
                step = step if isinstance(answer, Open) else answer
            yield step

    def _fall_back(self, region: Formula, amount: float) -> Step:
        if self._fallback is None:
            return Open()
        budget = replace(self._budget, most_work=amount)
        outcome = self._fallback.solve(Query(self._query.inputs, region, FALSE), budget)
        _LOG.info("exact arithmetic: %s", outcome.verdict)
        if outcome.verdict is Verdict.UNKNOWN or (outcome.witness and not confirm(self._query, outcome.witness)):
            return Open(failure=outcome.reason)
        self._decider = outcome.backend
        return Proved(outcome.backend) if outcome.witness is None else Refuted(outcome.witness)

    def _true_progress(self) -> Progress | None:
        """A search speaks of its box and of all its rows. That is the instance only if nothing else is assumed."""
        query, (bound, proved) = self._query, (self._progress.bound, self._progress.proved)
        if split_box(simplify(logic.conjoin([query.precondition, query.premise])), query.inputs)[1] != TRUE:
            return None
        progress = Progress(bound if keeps_units(query.negation) else None, proved)
        return None if progress == NO_PROGRESS else progress


def _is_final(step: Step) -> bool:
    return not isinstance(step, Open) or step.failure is not None


def _race(*routes: Iterator[Step]) -> Iterator[Step]:
    """Routes to one answer get equal work, until one arrives or all have failed."""
    spent, failure = dict.fromkeys(routes, 0.0), ""
    while True:
        route, start = min(spent, key=spent.__getitem__), work.spent()
        step = next(route)
        spent[route] += work.spent() - start + (step.idles if isinstance(step, Open) else 0)
        if isinstance(step, Open) and step.failure is not None:
            del spent[route]
            failure = failure or step.failure
            step = replace(step, failure=None if spent else failure)
        yield step
