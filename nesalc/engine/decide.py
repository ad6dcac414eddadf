"""The engine's entry: a query's regions take turns, and a referee settles what floating point cannot."""

import time
from collections import deque
from collections.abc import Iterator

import numpy as np

from nesalc.engine.cases import regions_of
from nesalc.engine.chart import chart_of
from nesalc.engine.implied import with_norm_boxes
from nesalc.engine.problem import Found, Problem
from nesalc.engine.strategy import Options, Strategy
from nesalc.ir import graph
from nesalc.ir.box import split_box
from nesalc.ir.evaluate import evaluate
from nesalc.ir.nodes import FALSE, Activation, Formula, Max
from nesalc.ir.query import Point, Query
from nesalc.outcome import OUT_OF_TIME, Backend, Budget, Outcome, Progress, Verdict
from nesalc.replay.confirm import confirm

_NAME = "native"
_REGIONS_AT_ONCE = 16
_TINY_NEURONS = 16  # The referee is as quick as any search on so few.
_FIRST_APPEAL = 0.05


def decide(query: Query, budget: Budget, options: Options, referee: Backend | None = None) -> Outcome:
    with np.errstate(all="ignore"):
        if (witness := _fitting_hint(query, budget.hints)) is not None:
            return Outcome(Verdict.VIOLATED, _NAME, witness)
        return _Decision(query, budget, options, referee).outcome()


def _fitting_hint(query: Query, hints: tuple[Point, ...]) -> Point | None:
    fitting = [h for h in hints if all(each.name in h and h[each.name].size == each.size for each in query.inputs)]
    if not (fitting and query.inputs):
        return None
    columns = {each: np.stack([hint[each.name].floats for hint in fitting], axis=1) for each in query.inputs}
    likely = evaluate([query.violation], columns)[query.violation]
    points = ({each.name: fitting[index][each.name] for each in query.inputs} for index in np.flatnonzero(likely))
    return next((point for point in points if confirm(query, point)), None)


class _Decision:
    def __init__(self, query: Query, budget: Budget, options: Options, referee: Backend | None) -> None:
        self._query, self._budget, self._options, self._referee = query, budget, options, referee
        self._decider = _NAME
        self._progress: dict[Formula, Progress] = {}
        self._left_open: list[tuple[Formula, str]] = []

    def outcome(self) -> Outcome:
        try:
            reason = self._settle()
        except Found as found:
            return Outcome(Verdict.VIOLATED, self._decider, found.witness)
        except TimeoutError:
            reason = OUT_OF_TIME
        if reason is None:
            return Outcome(Verdict.HOLDS, self._decider)
        return Outcome(Verdict.UNKNOWN, _NAME, reason=reason, progress=self._overall_progress())

    def _settle(self) -> str | None:
        active: deque[Iterator[None]] = deque()
        waiting = regions_of(self._query.violation, self._query.inputs)
        while True:
            if len(active) < _REGIONS_AT_ONCE and (region := next(waiting, None)) is not None:
                active.appendleft(self._search(region))
            if not active:
                break
            self._budget.check()
            if next(turn := active.popleft(), StopIteration) is None:
                active.append(turn)
        for region, reason in self._left_open:
            if (failure := self._appeal(region, self._budget)) is not None:
                return f"{reason}; {failure}" if failure else reason
        return None

    def _search(self, region: Formula) -> Iterator[None]:
        self._progress[region] = Progress(None, 0.0)
        reason = None
        problem = self._problem(region)
        if problem is not None:
            steps, start, patience = Strategy(problem, self._options, self._budget).steps(), time.monotonic(), _FIRST_APPEAL
            is_tiny = sum(term.size for term in graph.walk([region]) if isinstance(term, Activation | Max)) <= _TINY_NEURONS
            while True:
                try:
                    status = next(steps)
                except StopIteration as end:
                    reason = end.value
                    break
                self._progress[region] = status.progress
                if (status.is_close or is_tiny) and time.monotonic() - start > patience:
                    if self._appeal(region, self._budget.capped(max(1.0, patience))) is None:
                        break
                    patience = 3 * (time.monotonic() - start)
                yield
        if reason is None:
            self._progress[region] = Progress(0.0, 1.0)
        else:
            self._left_open.append((region, reason))

    def _problem(self, region: Formula) -> Problem | None:
        """None if the region is plainly empty."""
        chart = chart_of(self._query.inputs, with_norm_boxes(region))
        if chart.box.is_empty or chart.rest == FALSE:
            return None
        box = chart.box if chart.inputs == chart.variables else split_box(region, self._query.inputs)[0]
        return Problem.of(self._query, box, chart)

    def _appeal(self, region: Formula, budget: Budget) -> str | None:
        """None if the referee proves the region empty, or else why it did not."""
        if self._referee is None:
            return ""
        outcome = self._referee.solve(Query(self._query.inputs, region, FALSE), budget)
        if outcome.verdict is Verdict.UNKNOWN or (outcome.witness and not confirm(self._query, outcome.witness)):
            return outcome.reason or ""
        self._decider = outcome.backend
        if outcome.witness is not None:
            raise Found(outcome.witness)
        return None

    def _overall_progress(self) -> Progress | None:
        if not self._progress:
            return None
        bounds = [each.bound for each in self._progress.values()]
        known = [bound for bound in bounds if bound is not None]
        proved = float(np.mean([each.proved for each in self._progress.values()]))
        return Progress(max(known) if len(known) == len(bounds) else None, proved)
