"""All the work on one end: first bounds, the descent and the ladder in turns, and the certificate."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from nesalc import work
from nesalc.analysis.interval import intervals
from nesalc.analysis.region import enclosing_box
from nesalc.analysis.simplify import violation
from nesalc.backends.auto import Auto
from nesalc.engine.strategy import Options
from nesalc.ir import graph
from nesalc.ir.nodes import Select, Term
from nesalc.outcome import OUT_OF_TIME, Budget
from nesalc.ranges.descent import Descent
from nesalc.ranges.ladder import ENDLESS, climb
from nesalc.ranges.minimum import LARGEST, Minimum, Objective, Standing

_HEAD_START = 3.0  # Work during which the descent has no rival.
_HEAD_START_SHARE = 0.05  # Of the time limit, if that is less.
_DESCENT_WEIGHT = 4
_MANY_CONDITIONS = 6  # Beyond this, the descent may never get through the combinations of `if`s.
_SEARCH_SHARE = 0.45  # Of the time, when a certificate has to follow.


@dataclass(frozen=True)
class Settings:
    tolerance: float
    engine: Options = Options()  # noqa: RUF009
    certify: bool = False


def minimise(
    objective: Objective, settings: Settings, budget: Budget, announce: Callable[[Standing], None]
) -> Standing:
    """Each standing that is announced is true, and with `certify` its proved end is certified."""

    def announce_attained(standing: Standing) -> None:
        announce(replace(standing, proved=-math.inf))

    minimum = Minimum(objective, announce_attained if settings.certify else announce)
    reason: str | None = OUT_OF_TIME
    with work.afresh(), np.errstate(all="ignore"), suppress(TimeoutError):
        reason = _narrow(minimum, settings, budget.capped(budget.remaining * _SEARCH_SHARE**settings.certify))
    standing = replace(minimum.standing, reason=reason)
    if settings.certify:
        from nesalc.ranges.certification import certified

        return certified(minimum, standing, settings.tolerance, budget)
    return standing


def _narrow(minimum: Minimum, settings: Settings, budget: Budget) -> str | None:
    """Returns why it stopped short, if it did."""
    objective, tolerance, options = minimum.objective, settings.tolerance, settings.engine
    lowest, highest = _interval(objective)
    minimum.prove(lowest)
    ladder = climb(minimum, tolerance, Auto(options.device, options.differential), budget)
    while highest > LARGEST:  # The descent needs a level to start from.
        if (failure := next(ladder).failure) is not None or minimum.standing.is_within(tolerance):
            return failure
        highest = minimum.standing.attained
        if LARGEST < highest < math.inf:
            return "the values are too large for doubles"
    descent = Descent(minimum, tolerance, highest + max(1e-3 * abs(highest), tolerance, 1e-9), options, budget).steps()
    spent, failure = {descent: 0.0, ladder: 0.0}, None
    terms = graph.walk([objective.value, violation(objective.region)])
    are_equals = len({term.condition for term in terms if isinstance(term, Select)}) > _MANY_CONDITIONS
    head_start = min(_HEAD_START, _HEAD_START_SHARE * budget.remaining)
    while not minimum.standing.is_within(tolerance):
        if not spent:
            return failure
        if minimum.standing.attained <= -LARGEST:
            return ENDLESS
        if len(spent) == 1:
            (route,) = spent
        elif not are_equals and spent[descent] < head_start:
            route = descent
        else:
            route = ladder if spent[ladder] * (1 if are_equals else _DESCENT_WEIGHT) < spent[descent] else descent
        start, step = work.spent(), next(route, None)
        spent[route] += work.spent() - start
        if step is None or step.failure is not None:
            failure = step.failure if step is not None and route is ladder else failure
            del spent[route]
        else:
            are_equals |= step.is_close
    return None


def _interval(objective: Objective) -> tuple[float, float]:
    inputs = objective.region.inputs
    box = enclosing_box(violation(objective.region), inputs)
    if box.is_empty:
        return math.inf, 0.0
    cuts = np.cumsum([each.size for each in inputs])
    sides = zip(np.split(box.lower, cuts), np.split(box.upper, cuts), strict=True)
    given: dict[Term, tuple[object, object]] = dict(zip(inputs, sides, strict=False))
    lower, upper = intervals([objective.value], given)[objective.value]
    return min(float(lower[0]), LARGEST), float(upper[0])
