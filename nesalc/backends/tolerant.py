"""Sound verdicts from solvers that work to tolerances."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from nesalc.analysis.simplify import violation
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array
from nesalc.ir.query import Query
from nesalc.lower.scaling import MARGIN, Scaled, UnscalableError, scale
from nesalc.lower.solver_query import SolverQuery
from nesalc.lower.system import ConstraintSystem
from nesalc.outcome import Outcome, Verdict
from nesalc.replay.confirm import witness_near

# Values of the variables at which the condition is true if each test may reach the slack, or None if none exist.
PointFinder = Callable[[Scaled, float], Array | None]

# Solvers like the edge of a region, so each spurious point is followed by a search further inside.
_SLACKS = (MARGIN, -MARGIN, -(2.0**-4), -4.0)
_MOST_EXACT_ENTRIES = 20_000  # z3 needs gigabytes for ten times as many coefficients, and seldom finishes.


@dataclass(frozen=True)
class Tolerant:
    """`holds` needs the query to have no solution even when loosened by the margin; `violated`, a confirmed point."""

    search: PointFinder
    backend: str

    def __call__(self, query: Query, system: ConstraintSystem) -> Iterator[Outcome]:
        try:
            outcome = self._decide(query, system)
        except UnscalableError as error:
            yield from self._hand_over(query, system, f"{self.backend} needs bounds, and {error}")
            return
        if outcome.reason is None or SolverQuery.of(query).curves:
            yield outcome
        else:
            yield from self._hand_over(query, system, outcome.reason)

    def _decide(self, query: Query, system: ConstraintSystem) -> Outcome:
        if system.condition.is_false:
            return Outcome(Verdict.HOLDS, self.backend)
        scaled, box = scale(system), split_box(violation(query), query.inputs)[0]
        for slack in _SLACKS:
            if (values := self.search(scaled, slack)) is None:
                if slack > 0:
                    return Outcome(Verdict.HOLDS, self.backend)
                break
            if (witness := witness_near(query, box, scaled.inputs_at(values)[: len(box.lower)])) is not None:
                return Outcome(Verdict.VIOLATED, self.backend, witness)
        reason = f"it is too close to call within the tolerances of {self.backend}"
        return Outcome(Verdict.UNKNOWN, self.backend, reason=reason)

    def _hand_over(self, query: Query, system: ConstraintSystem, reason: str) -> Iterator[Outcome]:
        from nesalc.backends.smt import Smt

        if sum(matrix.count for matrix in system.matrices) > _MOST_EXACT_ENTRIES:
            yield Outcome(Verdict.UNKNOWN, self.backend, reason=reason)
        else:
            yield from (handed_over(outcome, reason) for outcome in Smt("z3").decide(query, system))


def handed_over(outcome: Outcome, reason: str) -> Outcome:
    return replace(outcome, notes=(f"handed to {outcome.backend}: {reason}",))
