"""The search for a wide region: cover the rule's matches with cells, and halve a group whose cell fails."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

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
_MORE_PATIENCE = 3


@dataclass(eq=False)
class _Group:
    rows: Array
    reach: float
    seconds: float  # For its next try.
    cutter: Cutter | None = None  # Kept between tries, with the cuts made so far.


class Cover:
    """The cells proved so far, in whichever space."""

    def __init__(self, margins: Array) -> None:
        self.margins = margins  # The least margin of the claim at each match.
        self.slack = max(_SLACK * float(np.median(margins)), 0.0)
        self.uncovered = margins > self.slack
        self.cells: list[Cell] = []
        self.record = 0  # The most points that one cell has added.

    def add(self, cell: Cell, points: Array) -> None:
        added = self.uncovered & cell.contains(points)
        self.cells.append(cell)
        self.uncovered, self.record = self.uncovered & ~added, max(self.record, int(added.sum()))

    def is_worth_a_cell(self, rows: Array) -> bool:
        return bool(self.uncovered[rows].sum() >= (max(2, _LEAST_SHARE * self.record) if self.cells else 1))


@dataclass
class Search:
    """The search in one space, a step at a time. A cell that is not decided in its time is postponed."""

    rule: Rule
    frame: Cell  # No cell needs to reach outside this box.
    points: Array  # The matches in the frame's space, [match, coordinate].
    cover: Cover
    solve: Callable[[Cell, Budget], Outcome]
    tail_margins: Margins | None  # Given where cells may be cut by half-spaces.
    slice: float  # The seconds for a cell's first try.
    _untried: list[_Group] = field(default_factory=list)
    _postponed: list[_Group] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._untried.append(_Group(np.arange(len(self.points)), _FIRST_REACH, self.slice))

    def has_untried(self) -> bool:
        self._untried = [group for group in self._untried if self.cover.is_worth_a_cell(group.rows)]
        for group in self._untried:
            group.rows = group.rows[self.cover.uncovered[group.rows]]
        return bool(self._untried)

    def try_next(self, budget: Budget) -> None:
        group = max(self._untried, key=self._rank)
        self._untried.remove(group)
        is_hopeless = self.cover.cells and len(group.rows) > _MOST_GROWTH * self.cover.record
        if is_hopeless or not self._try(group, budget):
            self._untried += self._narrower(group.rows, group.reach)

    def best_postponed(self) -> tuple[int, float] | None:
        """The points that `resume` would try to cover, and the seconds that it would take."""

        def prospect(group: _Group) -> tuple[int, float]:
            return int(self.cover.uncovered[group.rows].sum()), group.seconds

        worthwhile = (group for group in self._postponed if self.cover.is_worth_a_cell(group.rows))
        self._postponed = sorted(worthwhile, key=lambda group: prospect(group)[0] / group.seconds)
        return prospect(self._postponed[-1]) if self._postponed else None

    def resume(self, budget: Budget) -> None:
        self._try(self._postponed.pop(), budget)

    def _rank(self, group: _Group) -> tuple[float, float]:
        """The safest until something is proved, so that a short budget gives a result. Then the largest come first."""
        record = self.cover.record
        return round(math.log2(len(group.rows) / record)) if record else 0, self.cover.margins[group.rows].min()

    def _try(self, group: _Group, budget: Budget) -> bool:
        """Whether a cell around the group was proved, and covers a point more."""
        share, before = budget.capped(group.seconds), self.cover.uncovered.sum()
        if (cell := self._prove_around(group, share)) is not None:
            self.cover.add(cell, self.points)
            if is_gain := bool(self.cover.uncovered.sum() < before):
                self._untried.append(_Group(group.rows, group.reach, self.slice))
            return is_gain
        if share.remaining < group.seconds / 10:  # Else more time would not help.
            group.seconds *= _MORE_PATIENCE
            self._postponed.append(group)
        return False

    def _prove_around(self, group: _Group, budget: Budget) -> Cell | None:
        points = self.points[group.rows]
        cuttable = len(points) >= _LEAST_TO_CUT and points.shape[1] <= _WIDEST_TO_CUT and np.ptp(points, axis=0).any()
        if self.tail_margins is None or not cuttable:
            cell = self._box(points, np.ptp(points, axis=0) / len(points) / 2, group.reach)
            return cell if cell.has_room and self.solve(cell, budget).verdict is Verdict.HOLDS else None
        if group.cutter is None:
            box = self._box(points, points.std(axis=0) / 2, group.reach)  # Generous: cuts take off what is too much.
            group.cutter = Cutter(box, self.rule, points, self.tail_margins, self.cover.slack)
        while group.cutter.exclude_easy(budget) and budget.remaining > 0:
            outcome = self.solve(group.cutter.cell, budget)
            if outcome.verdict is Verdict.HOLDS:
                return group.cutter.cell
            if outcome.witness is None or not group.cutter.exclude(outcome.witness["a"].floats):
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
            return [_Group(rows, reach / 4, self.slice)] if reach / 4 >= _LEAST_REACH else []
        halves = np.array_split(rows[np.argsort(points[:, widths.argmax()])], 2)
        return [_Group(half, reach, self.slice) for half in halves]
