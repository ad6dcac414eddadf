"""Proofs about decision trees, by cutting the ranks of their axes and halving the other variables."""

from functools import partial

import numpy as np

from nesalc.audit.forests import Forests
from nesalc.audit.records import MOST_ELEMENTS
from nesalc.audit.tree import Visit
from nesalc.certify.boxes import guides, note_sizes, split_scores
from nesalc.certify.script import Attempt
from nesalc.certify.sweep import sweep
from nesalc.certify.work import Work
from nesalc.ir.exact import Array

_BATCH_BYTES, _LARGEST_BATCH = 2**19, 512
_DEEPEST = 200
_CUT_WEIGHT = 0.3  # Of what a sum's width costs a row, against what the relaxations of its readers do.


def prove_by_cells(work: Work) -> Attempt:
    model, forests = work.model, work.tree.forests
    assert forests is not None
    wanted = np.union1d(model.common, model.own)
    widest = (2 * len(wanted) + model.own.size) * model.stages[0].size + model.starts[-1]
    batch = max(
        1, min(max(8, _BATCH_BYTES // (forests.size + model.starts[-1])), _LARGEST_BATCH, MOST_ELEMENTS // widest)
    )
    stack, proved, repeated = [(0, 1.0)], 0.0, set[int]()
    while stack:
        numbers, shares = map(np.array, zip(*stack[-batch:], strict=True))
        del stack[-batch:]
        visit, reaches, sizes = work.visit(numbers), [], dict[int, Array]()
        if forests.watched.size > 1:
            for place in range(1, len(model.stages)):
                visit.propagate(place)
        lowest, highest = visit.narrow_by_trees(forests)
        for narrowed in sweep(visit):
            if narrowed is not None:
                place, values, slopes = narrowed
                reaches.append((place, values, abs(slopes[:, : len(values)] - slopes[:, len(values) :])))
        state, before = visit.state, visit.state.upper[0] - visit.state.lower[0]
        before[forests.sums] = np.add.reduceat(
            forests.values[highest] - forests.values[lowest], forests.starts[:-1], 1
        ).T
        linear = visit.clip(wanted, partial(note_sizes, sizes))
        are_closed = work.leave(visit)
        proved += shares[are_closed].sum()
        if len(alive := np.flatnonzero(~are_closed)):
            margins, rows = guides(state, wanted)
            halving = split_scores(state, linear, rows, sizes, reaches, slope_weight=0, or_widest=False)
            costs = _CUT_WEIGHT * _sum_costs(state, linear.slopes, wanted, before)[forests.sums] + halving[forests.sums]
            alive = alive[np.argsort(-margins[alive])]
            values, points = _splits(
                forests, state, alive, halving, _votes(forests, lowest[alive], highest[alive], costs[:, alive])
            )
            # A box that clipping has left as a point is bounded again.
            again, alive, is_split = numbers[alive[values < 0]].tolist(), alive[values >= 0], values >= 0
            if not repeated.isdisjoint(again) or shares.min() < 2.0**-_DEEPEST:
                return None
            repeated.update(again)
            stack += ((number, shares[numbers == number][0]) for number in again)
            children = work.split(numbers[alive], values[is_split], points[is_split])
            stack += zip(children.tolist(), (shares[alive].repeat(2) / 2).tolist(), strict=True)
        yield proved
    return work.script


def _sum_costs(state: Visit, slopes: Array, wanted: Array, widths: Array) -> Array:
    """What each variable's width costs the rows of the open cases, by how near each is to closing its case."""
    model = state.model
    lower, upper = state.lower[model.rows][wanted], state.upper[model.rows][wanted]
    is_own = (model.own[:, :, None] == wanted).any(1).T.astype(int) @ state.is_open > 0
    spans = (abs(slopes) * widths[:, None]).sum(0) + 1e-300
    promise = np.nan_to_num(1 + lower / spans).clip(0, 1) * (is_own | np.isin(wanted, model.common)[:, None])
    promise *= (upper >= 0) | np.isin(wanted, model.common)[:, None]
    return np.asarray(np.nan_to_num(abs(slopes) * widths[:, None] * (promise**2 + 1e-6 * is_own)).sum(1))


def _votes(forests: Forests, lowest: Array, highest: Array, costs: Array) -> tuple[Array, Array, Array]:
    """Each sum's cost goes to its trees by their spread, and from each to a cut between its extremes.

    Returns for each box the axis with the most votes, the cut in the middle of those, and all votes.
    """
    gaps, boxes = forests.values[highest] - forests.values[lowest], np.arange(len(lowest))
    spreads = np.add.reduceat(gaps, forests.starts[:-1], axis=1)
    weights = gaps * ((costs.T + 1e-12) / (spreads + 1e-300)).repeat(np.diff(forests.starts), axis=1)
    cuts = np.minimum(forests.last[:, lowest], forests.last[:, highest])
    starts = np.maximum(forests.first[:, lowest], forests.first[:, highest])
    is_apart = cuts < starts
    votes = is_apart * (weights / is_apart.sum(0).clip(min=1))
    totals = votes.sum(2)
    axis = totals.argmax(0)
    own, cuts, starts = votes[axis, boxes], cuts[axis, boxes], starts[axis, boxes]
    mean = (own * (cuts + starts - 1) / 2).sum(1) / (own.sum(1) + 1e-300)
    nearest = np.where(own > 0, abs(cuts - mean[:, None]), np.inf).argmin(1)
    return axis, cuts[boxes, nearest], totals.sum(0)


def _splits(
    forests: Forests, state: Visit, alive: Array, halving: Array, votes: tuple[Array, Array, Array]
) -> tuple[Array, Array]:
    """The variable and the point for each box. The variable is -1 where nothing is left to split."""
    (axis, cut, worth), boxes, model = votes, np.arange(len(alive)), state.model
    lower, upper = state.lower[0][:, alive], state.upper[0][:, alive]
    middle = np.where(model.is_whole[:, None], np.floor((lower + upper) / 2) + 0.5, (lower + upper) / 2)
    whole = np.subtract(model.stages[0].highest, model.stages[0].lowest)
    widest = 1e-20 * np.nan_to_num((upper - lower) / whole) * (1 + 2**10 * model.is_whole[:, None])
    scores = np.where((lower < middle) & (middle < upper), halving[:, alive] + widest, 0)
    variable, rank = scores.argmax(0), forests.ranks[axis]
    at_cut = (worth > 0) & (worth >= scores.max(0))
    cut = (cut + 0.5).clip(lower[rank, boxes] + 0.5, upper[rank, boxes] - 0.5)
    values = np.where(at_cut, rank, np.where(scores.max(0) > 0, variable, -1))
    return values, np.where(at_cut, cut, middle[variable, boxes])
