"""Holding a proved end to the auditor. It is the certificate of the query that asks for an input below it."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

from nesalc.audit.check import Auditor
from nesalc.certify.certifier import Certifier, Uncertified
from nesalc.outcome import Budget
from nesalc.ranges.minimum import Minimum, Standing

_SHARE = 0.7  # Of the time that is left, for each level but the last.
_ROOM = 1e-6  # A level from intervals may be attained, which the auditor's own rounding could not tell.


def certified(minimum: Minimum, standing: Standing, tolerance: float, budget: Budget) -> Standing:
    """With the highest level that is certified in the time, but no higher than the tolerance asks for."""
    enough = minimum.level(tolerance)
    levels = [min(level, enough) for level in minimum.floors]
    if levels and math.isfinite(levels[0]):
        levels.insert(0, levels[0] - _ROOM * (1 + abs(levels[0])))
    levels, reason = sorted(set(levels)), standing.reason
    with tempfile.TemporaryDirectory(prefix="nesalc-") as folder:
        certifier = Certifier(Auditor(Path(folder)))
        while levels:
            level = levels.pop()
            share = budget.capped(budget.remaining * (_SHARE if levels else 1))
            try:
                certifier.certify(minimum.objective.below(level).negation, share)
            except Uncertified as failure:
                reason = reason or f"a closer bound was proved, but the proof is not certified: {failure}"
            else:
                return replace(standing, proved=level, reason=reason)
    return replace(standing, proved=-math.inf, reason=reason)
