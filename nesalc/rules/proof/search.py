"""The search for a wide region: cover the rule's matches with cells, and halve a group whose cell fails."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nesalc.ir.exact import Array
from nesalc.outcome import Budget, Outcome, Verdict
from nesalc.rules.proof.cutting import Cutter, Margins
from nesalc.rules.proof.region import Cell, Space, rounded_outward
from nesalc.rules.rule import Rule

# Relative to the best cell so far: a smaller group is not worth a cell, and a larger one is halved untried.
_LEAST_SHARE, _MOST_GROWTH = 0.02, 2.5
_SLACK = 0.05  # Of the median margin. Points nearer to failing would make proofs slow, and are left out.
_FIRST_REACH, _LEAST_REACH = 0.02, 1e-4  # How far a cell reaches past its points, as a share of the data's spread.
_LEAST_TO_CUT, _WIDEST_TO_CUT = 8, 1024


class _Group(NamedTuple):
    rows: Array
    reach: float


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
        pending = [_Group(np.flatnonzero(uncovered), _FIRST_REACH)]
        record = 0  # The most points that one cell has added.
        while budget.remaining > 0:
            least = max(2, _LEAST_SHARE * record) if cells else 1
            pending = [_Group(rows[uncovered[rows]], reach) for rows, reach in pending]
            if not (pending := [group for group in pending if len(group.rows) >= least]):
                break
            group = pending.pop(self._most_promising(pending, record))
            is_hopeless = cells and len(group.rows) > _MOST_GROWTH * record
            if is_hopeless or (cell := self._prove_around(self.points[group.rows], group.reach, budget)) is None:
                pending += self._narrower(*group)
            else:
                cells.append(cell)
                added = uncovered & cell.contains(self.points)
                uncovered, record = uncovered & ~added, max(record, int(added.sum()))
                pending.append(group)
        return cells

    @property
    def _slack(self) -> float:
        return max(_SLACK * float(np.median(self.margins)), 0.0)

    def _most_promising(self, groups: list[_Group], record: int) -> int:
        """The safest until something is proved, so that a short budget gives a result. Then the largest come first."""

        def rank(group: _Group) -> tuple[float, float]:
            return round(math.log2(len(group.rows) / record)) if record else 0, self.margins[group.rows].min()

        return max(range(len(groups)), key=lambda index: rank(groups[index]))

    def _prove_around(self, points: Array, reach: float, budget: Budget) -> Cell | None:
        cuttable = len(points) >= _LEAST_TO_CUT and points.shape[1] <= _WIDEST_TO_CUT and np.ptp(points, axis=0).any()
        if self.tail_margins is None or not cuttable:
            cell = self._box(points, np.ptp(points, axis=0) / len(points) / 2, reach)
            return cell if cell.has_room and self.solve(cell, budget).verdict is Verdict.HOLDS else None
        box = self._box(points, points.std(axis=0) / 2, reach)  # Generous, since cuts take off what is too much.
        cutter = Cutter(box, self.rule, points, self.tail_margins, self._slack)
        while cutter.exclude_easy(budget):
            outcome = self.solve(cutter.cell, budget)
            if outcome.verdict is Verdict.HOLDS:
                return cutter.cell
            if outcome.witness is None or not cutter.exclude(outcome.witness["a"].floats):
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

    def _narrower(self, rows: Array, reach: float) -> list[_Group]:
        """The halves of a group along its widest coordinate or, for a lone point, a smaller box around it."""
        points = self.points[rows]
        widths = points.std(axis=0)
        if self.frame.space is Space.INPUT:  # Inputs come in different units, unlike the neurons of a layer.
            widths = widths / np.maximum(self.points.std(axis=0), np.finfo(float).tiny)
        if not np.ptp(points, axis=0).any():
            return [_Group(rows, reach / 4)] if reach / 4 >= _LEAST_REACH else []
        halves = np.array_split(rows[np.argsort(points[:, widths.argmax()])], 2)
        return [_Group(half, reach) for half in halves]
