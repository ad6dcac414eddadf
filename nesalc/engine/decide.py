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
_SHORTEST_APPEAL = 2.0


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


class _Patience:
    def __init__(self) -> None:
        self.start = time.monotonic()
        self.next_appeal = self.start + _FIRST_APPEAL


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
        violation = self._query.violation
        neurons = sum(term.size for term in graph.walk([violation]) if isinstance(term, Activation | Max))
        active: deque[Iterator[None]] = deque()
        waiting, patience = regions_of(violation, self._query.inputs), _Patience()
        while True:
            if len(active) < _REGIONS_AT_ONCE and (region := next(waiting, None)) is not None:
                active.appendleft(self._search(region))
            if not active:
                break
            self._budget.check()
            if neurons <= _TINY_NEURONS and self._appeal_in_time(violation, patience):
                return None
            if next(turn := active.popleft(), StopIteration) is None:
                active.append(turn)
        for region, reason in self._left_open:
            if (failure := self._appeal(region, self._budget)) is not None:
                return f"{reason}; {failure}" if failure else reason
        return None

    def _search(self, region: Formula) -> Iterator[None]:
        self._progress[region] = Progress(None, 0.0)
        problem, patience = self._problem(region), _Patience()
        for status in () if problem is None else Strategy(problem, self._options, self._budget).steps():
            if status.failure is not None:
                self._left_open.append((region, status.failure))
                return
            self._progress[region] = status.progress
            if status.is_close and self._appeal_in_time(region, patience):
                break
            yield
        self._progress[region] = Progress(0.0, 1.0)

    def _appeal_in_time(self, region: Formula, patience: _Patience) -> bool:
        """Whether the referee proves the region empty. It gets at most as much time as the search."""
        if time.monotonic() < patience.next_appeal:
            return False
        failure = self._appeal(region, self._budget.capped(max(_SHORTEST_APPEAL, time.monotonic() - patience.start)))
        patience.next_appeal = time.monotonic() + 2 * (time.monotonic() - patience.start)
        return failure is None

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
