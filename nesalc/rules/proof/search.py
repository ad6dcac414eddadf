"""The search for a wide region: cover the rule's matches with cells, and halve a group whose cell fails."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nesalc.ir.exact import Array
from nesalc.outcome import Budget, Outcome, Verdict
from nesalc.rules.proof.cutting import Cutter, Margins
from nesalc.rules.proof.peeling import Peeler
from nesalc.rules.proof.region import Cell, Space, rounded_outward
from nesalc.rules.rule import Rule

_LEAST_SHARE = 0.01  # Once something is proved, a smaller group of the matches is not worth a cell.
_SLACK = 0.05  # Of the median margin. Points nearer to failing would make proofs slow, and are left out.
_FIRST_REACH, _LEAST_REACH = 0.02, 1e-4  # How far a cell reaches past its points, as a share of the data's spread.
_LEAST_TO_CUT, _WIDEST_TO_CUT = 8, 1024


@dataclass(frozen=True)
class Search:
    rule: Rule
    frame: Cell  # No cell needs to reach outside this box.
    points: Array  # The matches in the frame's space, [match, coordinate].
    margins: Array  # The least margin of the claim at each.
    solve: Callable[[Cell, Budget], Outcome]
    tail_margins: Margins | None  # Given where cells may be cut by half-spaces.

    def run(self, budget: Budget) -> list[Cell]:
        cells: list[Cell] = []
        uncovered = self.margins > self._slack
        pending = [(np.flatnonzero(uncovered), _FIRST_REACH)]
        while budget.remaining > 0:
            least = max(2, _LEAST_SHARE * len(self.points)) if cells else 1
            pending = [(rows[uncovered[rows]], reach) for rows, reach in pending]
            pending = sorted((group for group in pending if len(group[0]) >= least), key=lambda group: len(group[0]))
            if not pending:
                break
            # Dive until something is proved, so that a short budget gives a result. Then the largest group is next.
            rows, reach = pending.pop() if cells else pending.pop(self._safest([rows for rows, _ in pending]))
            cell = self._prove_around(self.points[rows], reach, budget)
            if cell is None:
                pending += self._narrower(rows, reach)
            else:
                cells.append(cell)
                uncovered &= ~cell.contains(self.points)
                pending.append((rows, reach))
        return cells

    @property
    def _slack(self) -> float:
        return max(_SLACK * float(np.median(self.margins)), 0.0)

    def _safest(self, groups: list[Array]) -> int:
        return int(np.argmax([self.margins[rows].min() for rows in groups]))

    def _prove_around(self, points: Array, reach: float, budget: Budget) -> Cell | None:
        cuttable = len(points) >= _LEAST_TO_CUT and points.shape[1] <= _WIDEST_TO_CUT and np.ptp(points, axis=0).any()
        if self.tail_margins is not None and cuttable:
            box = self._box(points, points.std(axis=0) / 2, reach)  # Generous, since cuts take off what is too much.
            return self._strengthen(Cutter(box, self.rule, points, self.tail_margins, self._slack), budget)
        box = self._box(points, np.ptp(points, axis=0) / len(points) / 2, reach)
        return self._strengthen(Peeler(box, points), budget)

    def _strengthen(self, shrinker: Cutter | Peeler, budget: Budget) -> Cell | None:
        """Exclude one counterexample after another, until there is none or too little of the cell is left."""
        while shrinker.cell.has_room and shrinker.exclude_easy(budget):
            outcome = self.solve(shrinker.cell, budget)
            if outcome.verdict is Verdict.HOLDS:
                return shrinker.cell
            if outcome.witness is None:
                break
            [counterexample] = outcome.witness.values()
            if not shrinker.exclude(counterexample.floats):
                break
        return None

    def _box(self, points: Array, padding: Array, reach: float) -> Cell:
        spread = self.points.std(axis=0)
        if self.frame.space is Space.INPUT:
            spread = np.where(spread > 0, spread, self.frame.upper - self.frame.lower)
        else:
            spread = np.maximum(spread, spread.mean() / 10 or 1)  # A silent neuron may speak up on new data.
        padding = padding + reach * spread
        lower, upper = rounded_outward(points.min(axis=0) - padding, points.max(axis=0) + padding)
        return Cell.box(self.frame.space, np.maximum(lower, self.frame.lower), np.minimum(upper, self.frame.upper))

    def _narrower(self, rows: Array, reach: float) -> list[tuple[Array, float]]:
        """The halves of a group along its widest coordinate or, for a lone point, a smaller box around it."""
        points = self.points[rows]
        widths = points.std(axis=0)
        if self.frame.space is Space.INPUT:  # Inputs come in different units, unlike the neurons of a layer.
            widths = widths / np.maximum(self.points.std(axis=0), np.finfo(float).tiny)
        if not np.ptp(points, axis=0).any():
            return [(rows, reach / 4)] if reach / 4 >= _LEAST_REACH else []
        return [(half, reach) for half in np.array_split(rows[np.argsort(points[:, widths.argmax()])], 2)]
