"""What all outside solvers share: a child process, the witnesses of siblings, lowering, and refining curves."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from nesalc.backends.child import run_in_child
from nesalc.ir.query import Point, Query
from nesalc.lower.lowering import lower
from nesalc.lower.places import locate
from nesalc.lower.solver_query import SolverQuery
from nesalc.lower.system import ConstraintSystem
from nesalc.ops.envelopes import has_envelope
from nesalc.outcome import Budget, Outcome, Verdict
from nesalc.replay.confirm import confirm

# Yields an answer for a constraint system of the query, and then perhaps sturdier witnesses. It must be picklable.
Solver = Callable[[Query, ConstraintSystem], Iterator[Outcome]]

_PIECES = (4, 16, 64, 256)  # On each side of a curve, in successive rounds.
_MOST_PIECES = 20_000  # For all curves together.


def solve_outside(solver: Solver, backend: str, query: Query, budget: Budget, algebraic: bool = False) -> Outcome:
    """An `algebraic` solver takes products and whole numbers."""
    return run_in_child(partial(_decide, solver, backend, query, budget.hints, algebraic), backend, budget)


def _decide(solver: Solver, backend: str, query: Query, hints: Sequence[Point], algebraic: bool) -> Iterator[Outcome]:
    for hint in hints:
        if confirm(query, hint):
            yield Outcome(Verdict.VIOLATED, backend, hint)
            return
    problem = SolverQuery.of(query)
    problem = problem.with_encodings(bounded=True) if algebraic else problem
    for relaxation in _relaxations(problem):
        outcomes = solver(query, lower(relaxation))
        if (first := next(outcomes)).verdict is not Verdict.UNKNOWN or not problem.curves:
            yield first
            yield from outcomes
            return
    words, span = locate(min((curve.op for curve in problem.curves), key=has_envelope), query)
    place = "" if span is None else f" ({span.file}:{span.line}:{span.column})"
    reason = f"{backend} knows {words}{place} only by bounds, which do not decide this"
    reason += "" if algebraic else "; try `--backend auto`"  # Which itself falls back on z3.
    yield Outcome(Verdict.UNKNOWN, backend, reason=reason)


def _relaxations(problem: SolverQuery) -> Iterator[SolverQuery]:
    yield problem
    if curved := sum(node.size for node in problem.curves if has_envelope(node.op)):
        yield from (problem.with_envelopes(pieces) for pieces in _PIECES if pieces * curved <= _MOST_PIECES)
