"""The counterexample that breaks a postcondition by the most, by asking again and again for a worse one."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.normal_form import Margins
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import TRUE, And, Atom, Formula
from nesalc.ir.query import Point, Query
from nesalc.outcome import Outcome, Verdict

_TOLERANCE = 0.01  # Of the margin.
_LEAST_MARGIN = 2.0**-20
_FIRST_MARGIN = 2.0**-6  # To ask for when the first counterexample is nearly a tie.
_LARGEST_STEP = 16
_MOST_QUERIES = 32
_MOST_UNKNOWNS = 3

_WORDS = {Verdict.VIOLATED: "reached", Verdict.HOLDS: "out of reach", Verdict.UNKNOWN: "undecided"}
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Worst:
    point: Point
    margin: float
    bound: float | None = None  # It is proved that no input has this margin.


def worsen(query: Query, point: Point, solve: Callable[[Query], Outcome]) -> Iterator[Worst]:
    """Each improvement, of the point or of the bound. Nothing, if doubles cannot give the margin."""
    failure = logic.negate(query.goal)
    worst = Worst(point, margin_at(failure, query, point))
    if not math.isfinite(worst.margin):
        return
    yield worst
    ceiling, step, unknowns = math.inf, 2, 0  # No margin at or above the ceiling could be found.
    for turn in range(_MOST_QUERIES):
        if ceiling <= max(worst.margin * (1 + _TOLERANCE), _LEAST_MARGIN) or unknowns == _MOST_UNKNOWNS:
            return
        if ceiling == math.inf:
            target, step = max(worst.margin * step, _FIRST_MARGIN), min(2 * step, _LARGEST_STEP)
        elif turn % 2 and worst.margin > _LEAST_MARGIN:  # An attack often ends at the very worst.
            target = worst.margin * (1 + _TOLERANCE * 0.9)
        else:
            target = math.sqrt(ceiling) * math.sqrt(max(worst.margin, ceiling / _LARGEST_STEP**2))
        if not math.isfinite(target):
            return
        target = float(f"{target:.4g}")
        outcome = solve(replace(query, goal=logic.negate(_with_margin(failure, target))))
        _LOG.info("worst: a margin of %g is %s", target, _WORDS[outcome.verdict])
        if outcome.witness is not None:
            margin = margin_at(failure, query, outcome.witness)
            worst = replace(worst, point=outcome.witness, margin=margin if target < margin < math.inf else target)
            ceiling = ceiling if worst.margin < ceiling else worst.bound or math.inf
        elif outcome.verdict is Verdict.HOLDS:
            worst, ceiling = replace(worst, bound=target), target
        else:
            ceiling, unknowns = target, unknowns + 1
        yield worst


def margin_at(formula: Formula, query: Query, point: Point) -> float:
    """How far all its comparisons could be tightened with the formula still true at the point, in doubles."""
    if formula == TRUE:
        return math.inf
    node = Margins().of(formula)
    known = evaluate([node], {each: point[each.name].floats.reshape(-1, 1) for each in query.inputs})
    return float(np.maximum(-known[node].item(), 0.0)) + 0.0


def _with_margin(formula: Formula, margin: float) -> Formula:
    @cache
    def tighten(part: Formula) -> Formula:
        if isinstance(part, Atom):
            shifted = build.add(part.node, build.constant(Exact(np.full(part.node.size, margin))))
            return logic.atom(shifted, False, part.every)
        return (logic.conjoin if isinstance(part, And) else logic.disjoin)(map(tighten, part.parts))

    return tighten(formula)
