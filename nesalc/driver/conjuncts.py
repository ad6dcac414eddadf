"""Splitting a goal whose conjuncts speak of different network calls, so that no search pays for another's neurons."""

import math
from dataclasses import dataclass, field, replace

from nesalc.ir import graph, logic
from nesalc.ir.nodes import Formula, Output
from nesalc.ir.query import Query
from nesalc.outcome import Backend, Budget, Outcome, Progress, Verdict
from nesalc.threads import parallel_map

_ROUNDS = (0.5, 8.0, math.inf)  # The work that each part gets.


def independent_goals(query: Query) -> list[Formula]:
    """Their conjunction is the goal, and no two of them read the same call."""
    conjuncts = logic.conjuncts(query.goal)
    call_of = {result: index for index, call in enumerate(query.calls) for result in call.results}
    if len(conjuncts) < 2 or len(query.calls) < 2:
        return [query.goal]
    groups: dict[frozenset[int], list[Formula]] = {}
    for part in conjuncts:
        calls = frozenset(call_of[term] for term in graph.walk([part]) if isinstance(term, Output) and term in call_of)
        joined = [key for key in groups if key & calls or not key or not calls]
        joined = joined if calls else joined[:1]  # What reads no call needs no search of its own.
        groups[calls.union(*joined)] = [*(each for key in joined for each in groups.pop(key)), part]
    return [logic.conjoin(parts) for parts in groups.values()]


@dataclass(frozen=True)
class _Share(Budget):
    """It runs out as soon as any part is violated."""

    violations: list[Outcome] = field(default_factory=list)

    @property
    def remaining(self) -> float:
        return 0.0 if self.violations else super().remaining


@dataclass(frozen=True)
class ByConjunct:
    inner: Backend

    def solve(self, query: Query, budget: Budget) -> Outcome:
        goals = independent_goals(query)
        if len(goals) == 1:
            return self.inner.solve(query, budget)
        outcomes: dict[Formula, Outcome] = {}
        violations: list[Outcome] = []

        def cores() -> int:
            return max(budget.cores() // len(goals), 1)

        def attempt(goal: Formula) -> None:
            share = _Share(budget.deadline, cores, budget.hints, min(most_work, budget.most_work), violations)
            if not violations:
                outcomes[goal] = self.inner.solve(replace(query, goal=goal), share.capped(seconds))
                violations.extend([outcomes[goal]] if outcomes[goal].verdict is Verdict.VIOLATED else [])

        # A glance at each, so that a hard part cannot hide an easy violation; then ever more.
        for amount in _ROUNDS:
            turns = -(-len(goals) // budget.cores())
            # Some solvers count no work, so each part also has its share of the deadline.
            seconds, most_work = budget.remaining / turns, math.inf if turns == 1 else amount
            parallel_map(attempt, goals, budget)
            goals = [goal for goal in goals if goal in outcomes and outcomes[goal].verdict is Verdict.UNKNOWN]
            if violations or not goals or turns == 1:
                break
        return violations[0] if violations else _conjoined(list(outcomes.values()))


def _conjoined(outcomes: list[Outcome]) -> Outcome:
    notes = tuple(dict.fromkeys(note for each in outcomes for note in each.notes))
    undecided = [each for each in outcomes if each.verdict is Verdict.UNKNOWN]
    if not undecided:
        return replace(outcomes[0], notes=notes)
    steps = [each.progress or Progress(None, 0.0) for each in undecided]
    bounds = [each.bound for each in steps if each.bound is not None]
    proved = max(0.0, 1 - sum(1 - each.proved for each in steps))  # What one part leaves open, all do.
    progress = Progress(max(bounds) if len(bounds) == len(steps) else None, proved)
    return replace(undecided[0], progress=None if progress == Progress(None, 0.0) else progress, notes=notes)
