"""What all outside solvers share: a child process, the witnesses of siblings, lowering, and refining curves."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from nesalc.backends.child import run_in_child
from nesalc.ir.query import Point, Query
from nesalc.lower.circuit import Circuit
from nesalc.lower.lowering import lower
from nesalc.lower.problem import Problem
from nesalc.outcome import Budget, Outcome, Verdict
from nesalc.replay.confirm import confirm

# Yields an answer for a circuit of the query, and then perhaps sturdier witnesses. It must be picklable.
Solver = Callable[[Query, Circuit], Iterator[Outcome]]

_PIECES = (4, 16, 64, 256)  # On each side of a curve, in successive rounds.
_MOST_PIECES = 20_000  # For all curves together.


def solve_outside(solver: Solver, backend: str, query: Query, budget: Budget) -> Outcome:
    return run_in_child(partial(_decide, solver, backend, query, budget.hints), backend, budget)


def _decide(solver: Solver, backend: str, query: Query, hints: Sequence[Point]) -> Iterator[Outcome]:
    for hint in hints:
        if confirm(query, hint):
            yield Outcome(Verdict.VIOLATED, backend, hint)
            return
    problem = Problem.of(query)
    for relaxation in _relaxations(problem):
        outcomes = solver(query, lower(relaxation))
        if (first := next(outcomes)).verdict is not Verdict.UNKNOWN or not problem.curves:
            yield first
            yield from outcomes
            return
    function = next(iter(problem.curves.values()))
    reason = f"{backend} knows a {function} only by bounds, which do not decide this; try `--backend auto`"
    yield Outcome(Verdict.UNKNOWN, backend, reason=reason)


def _relaxations(problem: Problem) -> Iterator[Problem]:
    yield problem
    curved = sum(node.size for node in problem.curves)
    yield from (problem.with_envelopes(pieces) for pieces in _PIECES if pieces * curved <= _MOST_PIECES)
