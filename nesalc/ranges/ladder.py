"""Proofs of levels that are further off than the tolerance, so that the proved end rises while the descent goes on.

They are whole queries, which the exact solver may take. So they also finish what the descent cannot.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace

from nesalc import work
from nesalc.engine.steps import Open
from nesalc.outcome import OUT_OF_TIME, Backend, Budget, Verdict
from nesalc.ranges.minimum import Minimum

ENDLESS = "it seems to be unbounded"

_FIRST_WORK = 0.25
_LEAST_WORK = 0.002
_LEAST_SHARE, _MOST_SHARE = 0.1, 0.85  # Of the gap, for the next level to leave.
_MOST_FAILURES = 3
_LONGEST_STRIDE = 1e30  # In units of the first.
_LOG = logging.getLogger(__name__)


def climb(minimum: Minimum, tolerance: float, backend: Backend, budget: Budget) -> Iterator[Open]:
    """Ends with a step that names a failure, if no more work would help."""
    allowance, share, strides, failures = _FIRST_WORK, 0.25, 1.0, 0
    while failures < _MOST_FAILURES and strides < _LONGEST_STRIDE:
        budget.check()
        work.charge(_LEAST_WORK)
        before = minimum.standing
        if before.point is None:
            slack = 0.0
        elif before.proved == -math.inf:
            slack = strides * max(1.0, abs(before.attained), tolerance)
        else:
            gap = before.attained - before.proved
            slack = share * gap if share * gap > 2 * tolerance and gap > 1e-9 * abs(before.attained) else tolerance
        level = minimum.level(slack)
        outcome = backend.solve(minimum.objective.below(level), replace(budget, most_work=allowance))
        _LOG.info("nothing below %.6g: %s", level, outcome.verdict)
        if outcome.verdict is Verdict.HOLDS:
            minimum.prove(level)
            share = min(max(share**2, _LEAST_SHARE), 0.5)
        elif outcome.witness is not None:
            minimum.offer(outcome.witness)
            strides *= 16 if before.proved == -math.inf else 1
        else:
            allowance, share = 2 * allowance, min(math.sqrt(share), _MOST_SHARE)
        is_idle = (minimum.standing.proved, minimum.standing.attained) == (before.proved, before.attained)
        failures = failures + 1 if is_idle and OUT_OF_TIME not in (outcome.reason or "") else 0
        yield Open()
    yield Open(failure=outcome.reason or "doubles cannot tell the two apart" if failures else ENDLESS)
