"""Strengthening a rule by moving the faces of a box inwards, each past one counterexample."""

import numpy as np

from nesalc.ir.exact import Array
from nesalc.outcome import Budget
from nesalc.rules.proof.region import Cell, rounded_outward

_PROGRESS = 0.75  # A face moves to this share of the way from the centre to the counterexample.
_MOST_PEELS = 12
_LEAST_KEPT = 0.25


class Peeler:
    """Like `Cutter`, but the cell stays a box: a search that splits the inputs proves those fastest."""

    def __init__(self, cell: Cell, points: Array) -> None:
        self.cell, self._points = cell, points
        self._peels = 0

    def exclude(self, counterexample: Array) -> bool:
        """Move the face that loses the fewest points. False once too many faces have moved or points are lost."""
        kept = self._points[self.cell.contains(self._points)]
        centre = kept.mean(axis=0)
        is_above = counterexample > centre
        faces = centre + _PROGRESS * (counterexample - centre)
        losses = np.where(is_above, kept > faces, kept < faces).sum(axis=0)
        axis = int(np.where(counterexample == centre, np.inf, losses).argmin())
        lower, upper = self.cell.lower.copy(), self.cell.upper.copy()
        rounded = rounded_outward(np.minimum(centre, faces), np.maximum(centre, faces))
        if is_above[axis]:
            upper[axis] = min(upper[axis], rounded[1][axis])
        else:
            lower[axis] = max(lower[axis], rounded[0][axis])
        self.cell, self._peels = Cell.box(self.cell.space, lower, upper), self._peels + 1
        enough = len(kept) - losses[axis] >= _LEAST_KEPT * len(self._points)
        return enough and self._peels <= _MOST_PEELS and not self.cell.contains(counterexample[None])[0]

    def exclude_easy(self, budget: Budget) -> bool:
        return budget.remaining > 0
