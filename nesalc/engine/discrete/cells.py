"""Branch and bound on whole numbers, on the thresholds of trees and of `if`s, and on the real variables beside them."""

from dataclasses import dataclass

import numpy as np

from nesalc import ops, work
from nesalc.analysis.simplify import simplify
from nesalc.bounds.sweep import Sweep
from nesalc.engine.boxes import clip_to_cases, split_scores
from nesalc.engine.discrete.leaves import Extremes
from nesalc.engine.discrete.lifting import Lifting
from nesalc.engine.discrete.mutation import Mutation
from nesalc.engine.frontier import Branches, Search
from nesalc.engine.steps import Open, Refuted, Step
from nesalc.floats.rounding import Bounds, in_singles
from nesalc.ir import build, graph
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, Apply, Output, Term
from nesalc.ir.sparse import Sparse
from nesalc.outcome import Budget

_BATCH_ELEMENTS, _LARGEST_BATCH = 2**19, 2048
_MOST_SLOPES = 2**16  # For each box.
_MOST_RESTS = 3  # Rounds in which a branch that cannot be split may still narrow.
_MOST_HALVINGS = 200
_FINEST = 2.0**-36  # Of the size of its range, a real variable is not halved below this.
_GUIDES = 2
_PROBED = 32
_ATTACK_SHARE = 0.12


@dataclass
class Cells(Branches):
    lower: Array  # [variables, branches]
    upper: Array
    first: Array  # [axes, branches]: the range of cells.
    last: Array
    known_lower: Array  # The parent's bounds on all stages' arguments.
    known_upper: Array
    is_open: Array  # [cases, branches]
    halvings: Array
    rests: Array


class CellSearch(Search[Cells]):
    name = "cells"
    shares_are_volumes = False

    def __init__(self, lifting: Lifting, attack: Mutation) -> None:
        self._lifting, self._attack, self._attack_work, self._work_done = lifting, attack, 0.0, 0.0
        self._ends = np.cumsum([stage.size for stage in lifting.circuit.stages])
        self._slopes = lifting.slopes if lifting.slopes and lifting.slopes.size <= _MOST_SLOPES else None
        known, zero = np.full((self._ends[-1], 1), np.inf, np.float32), np.zeros(1, int)
        (lower, upper), (first, last) = lifting.box, (side[:, None].astype(np.int32) for side in lifting.cells)
        is_open = np.ones((len(lifting.rows.cases), 1), bool)
        root = Cells(np.ones(1), np.full(1, -np.inf), lower, upper, first, last, -known, known, is_open, zero, zero)
        root, _ = self._narrowed(root)
        self._root = Bounds(root.lower, root.upper) if len(root) else lifting.box
        self.is_bounded = not len(root) or bool(np.isfinite(self._root)[:, lifting.is_read].all())
        words = lifting.leaves.words if lifting.leaves else 0
        size = 2 * self._ends[-1] + words + len(lifting.relations) + (self._slopes.size if self._slopes else 0)
        super().__init__(root, int(np.clip(_BATCH_ELEMENTS // size, 8, _LARGEST_BATCH)))

    def run(self, budget: Budget, amount: float) -> Step:
        start, own = work.spent(), self._lifting.own
        while self._attack.is_on and self._stack and self._attack_work <= _ATTACK_SHARE * self._work_done:
            before = work.spent()
            sides = zip(*((each.lower[:own], each.upper[:own]) for each in self._stack), strict=True)
            if found := self._attack.search(Bounds(*map(np.hstack, sides))):
                return found
            budget.check()
            self._attack_work += work.spent() - before
        step = super().run(budget, amount) if self.is_bounded else Open()
        self._work_done += work.spent() - start
        # Its rows are not all in the units of the postcondition, so it reports no bound.
        return (
            Open(is_close=step.is_close or self._attack.is_close, failure=step.failure)
            if isinstance(step, Open)
            else step
        )

    def _narrowed(self, branches: Cells) -> tuple[Cells, Extremes | None]:
        """Those that are not empty once their bounds, cells and sums agree."""
        lifting, grid = self._lifting, self._lifting.grid
        branches = branches.take(np.arange(len(branches)))
        self._match_cells(branches)
        branches.lower, branches.upper = lifting.relations.narrow(
            Bounds(branches.lower, branches.upper), lifting.is_whole
        )
        self._match_cells(branches)
        work.charge(5e-5 * len(grid.cuts) + 1e-7 * branches.first.size)
        is_empty = (branches.lower > branches.upper).any(axis=0) | (branches.first > branches.last).any(axis=0)
        branches = branches.take(np.flatnonzero(~is_empty))
        if lifting.leaves is None or not len(branches):
            return branches, None
        found, sums = lifting.leaves.extremes(branches.first, branches.last), lifting.sums
        branches.lower[sums] = np.maximum(branches.lower[sums], found.sums.lower)
        branches.upper[sums] = np.minimum(branches.upper[sums], found.sums.upper)
        kept = ~found.is_empty & ~(branches.lower > branches.upper).any(axis=0)
        return branches.take(kept), found._replace(lowest=found.lowest[kept], highest=found.highest[kept])

    def _match_cells(self, branches: Cells) -> None:
        grid, first, last = self._lifting.grid, branches.first, branches.last
        for axis, variable in enumerate(grid.variables):
            first[axis] = np.maximum(first[axis], grid.cuts[axis].cells_at(branches.lower[variable]))
            last[axis] = np.minimum(last[axis], grid.cuts[axis].cells_at(branches.upper[variable]))
        for order in self._lifting.orders:
            order.narrow(first, last)
        for axis, variable in enumerate(grid.variables):
            starts, ends = grid.cuts[axis].extents
            branches.lower[variable] = np.maximum(branches.lower[variable], starts[first[axis]])
            branches.upper[variable] = np.minimum(branches.upper[variable], ends[last[axis]])

    def expand(self, branches: Cells, budget: Budget) -> Cells | Refuted:
        lifting, cases = self._lifting, self._lifting.rows.cases
        branches, extremes = self._narrowed(branches)
        if not len(branches):
            return branches
        is_read = lifting.is_read[:, None]
        box = Bounds(np.where(is_read, branches.lower, 0), np.where(is_read, branches.upper, 0))
        sides = (np.split(side.astype(float), self._ends[:-1]) for side in (branches.known_lower, branches.known_upper))
        sweep = Sweep(lifting.circuit, box, budget, [Bounds(*each) for each in zip(*sides, strict=True)])
        wanted = np.union1d(cases.common, cases.own[branches.is_open.any(axis=1)])
        losses: dict[int, Array] = {}
        slopes, offset, least = sweep.rows(wanted[:, None].repeat(sweep.batch, axis=1), losses)
        rows = sweep.bounds[-1].lower.copy()
        rows[wanted] = np.fmax(rows[wanted], least)
        if self._slopes is not None:
            rows[lifting.ties] = np.where(
                self._slopes.are_not_negative(sweep, lifting.places), np.inf, rows[lifting.ties]
            )
        margins = np.where(branches.is_open, cases.margins(rows), np.inf)
        clipped, branches.is_open = clip_to_cases(cases, box, wanted, slopes, offset, ~(margins > 0))
        worst = np.where(branches.is_open, margins, np.inf).argmin(axis=0)
        scores = self._scores(sweep, wanted, cases.members(worst, len(rows))[wanted], rows, slopes, losses)

        lower, upper = (
            np.where(is_read, clipped.lower, branches.lower),
            np.where(is_read, clipped.upper, branches.upper),
        )
        is_whole = lifting.is_whole[:, None]
        lower, upper = np.where(is_whole, np.ceil(lower), lower), np.where(is_whole, np.floor(upper), upper)
        has_narrowed = (upper - lower < 0.9 * (branches.upper - branches.lower)).any(axis=0)
        branches.lower, branches.upper = lower, upper
        known = Bounds(*(np.concatenate([bounds[side] for bounds in sweep.bounds]) for side in (0, 1)))
        branches.known_lower, branches.known_upper = in_singles(known)
        alive = np.flatnonzero(branches.is_open.any(axis=0) & ~(lower > upper).any(axis=0))
        alive = alive[np.argsort(-margins[worst[alive], alive])]
        survivors = branches.take(alive)
        if not len(alive):
            return survivors
        probed = np.s_[: lifting.own, -_PROBED:]
        if found := self._attack.try_boxes(Bounds(survivors.lower[probed], survivors.upper[probed])):
            return found
        votes = (
            None if extremes is None else self._votes(extremes.lowest[alive], extremes.highest[alive], scores[:, alive])
        )
        return self._split(survivors, scores[:, alive], votes, has_narrowed[alive])

    def _scores(
        self, sweep: Sweep, wanted: Array, members: Array, rows: Array, slopes: Array, losses: dict[int, Array]
    ) -> Array:
        """What narrowing each variable would gain the rows of the worst case that are nearest to closing it."""
        lifting, everyone, width = self._lifting, np.arange(sweep.batch), sweep.bounds[0].width
        upper = sweep.bounds[-1].upper[wanted]
        promise = np.nan_to_num(upper.clip(min=0) / (upper.clip(min=0) - rows[wanted]), nan=1e-3).clip(0, 1) * members
        is_jumpy = lifting.is_whole.copy()
        is_jumpy[lifting.sums] = True
        total = np.zeros(width.shape)
        for guide in np.argsort(-promise, axis=0)[:_GUIDES]:
            slope, costs = slopes[:, guide, everyone], {at: loss[:, guide, everyone] for at, loss in losses.items()}
            scores = split_scores(sweep, costs, slope, width) + 0.3 * is_jumpy[:, None] * np.nan_to_num(
                abs(slope) * width
            )
            total += promise[guide, everyone] ** 2 * scores / (scores.sum(axis=0) + 1e-300)
        return np.nan_to_num(total)

    def _votes(self, lowest: Array, highest: Array, scores: Array) -> tuple[Array, Array, Array]:
        """Each sum's score goes to its trees by their spread, and from each to the cut between its extremes."""
        leaves = self._lifting.leaves
        assert leaves is not None
        gaps, axes, cuts = leaves.disputes(lowest, highest)
        spreads = np.add.reduceat(gaps, np.searchsorted(leaves.owner, np.arange(len(self._lifting.sums))), axis=1)
        shares = (scores[self._lifting.sums].T + 1e-9) / (spreads + 1e-300)
        return np.nan_to_num(gaps * shares[:, leaves.owner]), axes, cuts

    def _halving_scores(self, branches: Cells, scores: Array) -> Array:
        """Where they say nothing, the widest variable that anything reads is halved."""
        lifting, width = self._lifting, branches.upper - branches.lower
        size = np.nan_to_num(np.abs(self._root), posinf=0).max(axis=0)
        is_free = lifting.is_whole | (np.arange(len(width)) < lifting.own)
        is_used = lifting.is_read.copy()
        is_used[lifting.relations.read] = True
        middle = branches.lower / 2 + branches.upper / 2
        can = (is_free & is_used)[:, None] & (branches.lower < middle) & (middle < branches.upper)
        can &= np.where(
            lifting.is_whole[:, None],
            abs(middle) < 2**52,
            (width > _FINEST * size) & (branches.halvings < _MOST_HALVINGS),
        )
        widest = 1e-20 * np.nan_to_num(width / self._root.width).clip(1e-20, 1) * (1 + 9 * lifting.is_whole[:, None])
        return np.where(can, scores + widest, 0)

    def _split(
        self, branches: Cells, scores: Array, votes: tuple[Array, Array, Array] | None, has_narrowed: Array
    ) -> Cells:
        lifting, everyone = self._lifting, np.arange(len(branches))
        halving = self._halving_scores(branches, scores)
        variable, best = halving.argmax(axis=0), halving.max(axis=0)
        axis, cut, worth = _best_cuts(branches, votes) if votes else (0 * variable, 0 * variable, 0 * best)
        # A cut also halves its variable.
        at_cut = (worth > 0) & (worth + halving[lifting.grid.variables[axis], everyone] >= best)
        is_split = at_cut | (best > 0)
        rests = ~is_split & has_narrowed & (branches.rests < _MOST_RESTS)
        stuck = np.flatnonzero(~is_split & ~rests).tolist()
        self.give_up(branches, np.array([each for each in stuck if not self._is_exactly_false(branches, each)], int))

        children, resting = branches.take(is_split).doubled(), branches.take(rests)
        resting.rests += 1
        variable, axis, cut, at_cut = (each[is_split] for each in (variable, axis, cut, at_cut))
        low = 2 * np.flatnonzero(at_cut)
        axis, cut = axis[at_cut], cut[at_cut]
        children.last[axis, low] = np.minimum(children.last[axis, low], cut)
        children.first[axis, low + 1] = np.maximum(children.first[axis, low + 1], cut + 1)
        low, variable = 2 * np.flatnonzero(~at_cut), variable[~at_cut]
        middle, is_whole = (
            children.lower[variable, low] / 2 + children.upper[variable, low] / 2,
            lifting.is_whole[variable],
        )
        middle = np.where(is_whole, np.floor(middle), middle)
        children.upper[variable, low], children.lower[variable, low + 1] = middle, middle + is_whole
        children.halvings[np.append(low, low + 1)] += np.tile(~is_whole, 2)
        return Cells.join([resting, children]) if len(resting) else children

    def _is_exactly_false(self, branches: Cells, branch: int) -> bool:
        """In fractions, with the variables that the branch has fixed."""
        lifting, values = self._lifting, branches.lower[:, branch]
        is_fixed = values == branches.upper[:, branch]
        if len(self.stuck) > _PROBED:
            return False
        terms = graph.walk([lifting.formula])
        work.charge(2e-4 * len(terms) + 1e-5 * sum(term.size for term in terms if isinstance(term, Apply)))
        free = Sparse.selection(np.where(is_fixed, -1, np.arange(len(values))), len(values))
        point = build.affine([(free, lifting.variables)], Exact(np.where(is_fixed, values, 0)))
        fixed = graph.rewrite(graph.substitute([lifting.formula], {lifting.variables: point}), _folded)
        return simplify(fixed[0]) == FALSE


def _folded(term: Term) -> Term:
    return term.operand if isinstance(term, Output) else ops.fold(term)


def _best_cuts(branches: Cells, votes: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    """For each branch: the axis with the most votes, the cut in the middle of those, and their sum."""
    (weights, axes, cuts), count = votes, len(branches.first)
    everyone = np.arange(len(branches))
    work.charge(3e-8 * weights.size)
    totals = np.bincount((axes + count * everyone[:, None]).ravel(), weights.ravel(), count * len(branches))
    # Forks too deep to be on record get no votes, so any range of several cells has a little worth.
    totals = (totals.reshape(-1, count) + 1e-15 * (weights.sum(axis=1) == 0)[:, None]) * (
        branches.first < branches.last
    ).T
    axis = totals.argmax(axis=1)
    own, first, last = weights * (axes == axis[:, None]), branches.first[axis, everyone], branches.last[axis, everyone]
    mean = np.where(own.any(axis=1), (own * cuts).sum(axis=1) / (own.sum(axis=1) + 1e-300), (first + last - 1) / 2)
    nearest = cuts[everyone, np.where(own > 0, abs(cuts - mean[:, None]), np.inf).argmin(axis=1)]
    cut = np.where(own.any(axis=1), nearest, mean.astype(int))
    return axis, cut.clip(first, np.maximum(first, last - 1)), totals[everyone, axis]
