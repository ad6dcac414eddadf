"""Sound verdicts from solvers that work to tolerances."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from nesalc.ir.box import split_box
from nesalc.ir.exact import Array
from nesalc.ir.query import Point, Query
from nesalc.lower.circuit import Circuit
from nesalc.lower.lowering import lower
from nesalc.lower.problem import Problem
from nesalc.lower.scaling import MARGIN, Scaled, UnscalableError, scale
from nesalc.outcome import Outcome, Verdict
from nesalc.replay.confirm import witness_near

# Values of the variables at which the condition is true if each test may reach the slack, or None if none exist.
Search = Callable[[Scaled, float], Array | None]

_MOST_EXACT_ENTRIES = 20_000  # z3 needs gigabytes for ten times as many coefficients, and seldom finishes.


def decide(search: Search, backend: str, query: Query) -> Iterator[Outcome]:
    """`holds` needs the query to have no solution even when loosened by the margin; `violated`, a confirmed point."""
    circuit = lower(Problem.of(query))
    if circuit.condition.is_false:
        yield Outcome(Verdict.HOLDS, backend)
        return
    try:
        scaled = scale(circuit)
    except UnscalableError as error:
        yield from _hand_over(query, circuit, backend, f"{backend} needs bounds, and {error}")
        return
    values = search(scaled, MARGIN)
    if values is None:
        yield Outcome(Verdict.HOLDS, backend)
        return
    witness = _witness(query, scaled, values)
    if witness is None and (values := search(scaled, -MARGIN)) is not None:
        witness = _witness(query, scaled, values)
    if witness is None:
        yield from _hand_over(query, circuit, backend, f"it is too close to call within the tolerances of {backend}")
    else:
        yield Outcome(Verdict.VIOLATED, backend, witness)


def _witness(query: Query, scaled: Scaled, values: Array) -> Point | None:
    box = split_box(query.violation, query.inputs)[0]
    return witness_near(query, box, scaled.inputs_at(values)[: len(box.lower)])


def _hand_over(query: Query, circuit: Circuit, backend: str, reason: str) -> Iterator[Outcome]:
    from nesalc.backends.smt import Smt, why_spurious

    if Problem.of(query).curves:
        yield Outcome(Verdict.UNKNOWN, backend, reason=why_spurious(query, backend))
    elif sum(matrix.count for matrix in circuit.matrices) > _MOST_EXACT_ENTRIES:
        yield Outcome(Verdict.UNKNOWN, backend, reason=reason)
    else:
        for outcome in Smt("z3").decide(query, circuit):
            yield replace(outcome, notes=(f"decided by z3: {reason}",))
