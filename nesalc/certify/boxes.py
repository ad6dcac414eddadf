"""Proofs by halving the box, for few variables."""

from functools import partial

import numpy as np

from nesalc.audit.bound import Linear
from nesalc.audit.records import MOST_ELEMENTS
from nesalc.audit.tree import Visit, most_columns
from nesalc.certify.script import Attempt
from nesalc.certify.sweep import sweep
from nesalc.certify.work import Work
from nesalc.ir.exact import Array

_BATCH_VALUES = 60_000
_LARGEST_BATCH = 1024
_DEEPEST = 200
_SLOPE_WEIGHT = 0.1  # The bound's own slope chooses a split only where the relaxations lose little.

# An open box: its number, its depth, and its share of the whole.
_Box = tuple[int, int, float]


def prove_by_boxes(work: Work) -> Attempt:
    model = work.model
    rows = model.stages[model.rows].size
    widest = (rows + model.own.size + len(model.common)) * model.stages[0].size + model.starts[-1]
    batch = min(max(4, _BATCH_VALUES // model.starts[-1]), _LARGEST_BATCH, MOST_ELEMENTS // widest)
    if not (batch := min(batch, most_columns(model) // rows)):
        return None
    stack: list[_Box] = [(number, 0, 1 / len(work.tree.branches)) for number in work.tree.branches]
    proved = 0.0
    while stack:
        numbers, depths, shares = map(np.array, zip(*stack[-batch:], strict=True))
        del stack[-batch:]
        visit, reaches = work.visit(numbers), []
        for narrowed in sweep(visit):
            if narrowed is not None:
                place, values, slopes = narrowed
                reaches.append((place, values, abs(slopes[:, : len(values)] - slopes[:, len(values) :])))
            yield proved
        state, sizes = visit.state, dict[int, Array]()
        wanted = np.union1d(model.common, model.own[state.is_open.any(1)])
        linear = visit.clip(wanted, partial(note_sizes, sizes))
        are_closed = work.leave(visit)
        proved += shares[are_closed].sum()
        if not are_closed.all():
            margins, guiding = guides(state, wanted)
            alive = np.flatnonzero(~are_closed)
            alive = alive[np.argsort(-margins[alive])]
            # A box that clipping has left as a point is bounded again.
            is_point = (state.lower[0] == state.upper[0]).all(0)[alive] & (depths[alive] < _DEEPEST - 1)
            stack += ((numbers[each], _DEEPEST - 1, shares[each]) for each in alive[is_point])
            alive = alive[~is_point]
            variables = split_scores(state, linear, guiding, sizes, reaches).argmax(0)[alive]
            lower, upper = state.lower[0][variables, alive], state.upper[0][variables, alive]
            middle = (lower + upper) / 2
            if not ((lower < middle) & (middle < upper)).all() or depths[alive].max(initial=0) >= _DEEPEST:
                return None
            are_whole = model.is_whole[variables]
            points = np.where(are_whole, np.floor(middle) + 0.5, middle) if are_whole.any() else None
            children = work.split(numbers[alive], variables, points)
            halves = depths[alive].repeat(2) + 1, shares[alive].repeat(2) / 2
            stack += zip(children.tolist(), halves[0].tolist(), halves[1].tolist(), strict=True)
        yield proved
    return work.script


def note_sizes(sizes: dict[int, Array], place: int, coefficients: Array) -> None:
    sizes[place] = abs(coefficients)


def guides(state: Visit, wanted: Array) -> tuple[Array, Array]:
    """For each box, the margin of its worst open case, and the column of the row that is nearest to closing it."""
    model, boxes = state.model, np.arange(state.count)
    rows = state.lower[model.rows]
    margins = np.maximum(rows[model.own].max(1), rows[model.common].max(0, initial=-np.inf))
    worst = np.where(state.is_open, margins, np.inf).argmin(0)
    members = np.vstack([model.own[worst].T, model.common[:, None].repeat(state.count, axis=1)])
    best = members[rows[members, boxes].argmax(0), boxes]
    return margins[worst, boxes], np.searchsorted(wanted, best).clip(max=len(wanted) - 1)


def split_scores(
    state: Visit,
    linear: Linear,
    guides: Array,
    sizes: dict[int, Array],
    reaches: list[tuple[int, Array, Array]],
    slope_weight: float = _SLOPE_WEIGHT,
    or_widest: bool = True,
) -> Array:
    """Share out what each relaxation costs the guiding row among the variables, by how far each moves its argument."""
    stages, boxes, width = state.model.stages, np.arange(state.count), state.upper[0] - state.lower[0]
    losses: dict[int, Array] = {}
    for place, coefficients in sizes.items():
        if stages[place].operator is not None:
            lines, middle = state.lines(place), (state.lower[place] + state.upper[place]) / 2
            shifted = (middle - stages[place].bias.sum(1, keepdims=True)).reshape(-1, *lines.offset.shape)
            loss = (
                coefficients[:, guides, boxes]
                * 2
                * ((lines.slope_spread[:, :, 0] * shifted).sum(0) + lines.offset_spread)
            )
            # A difference is as uncertain as its twin's argument is.
            owner = place if (twin := stages[place].twin) is None else twin
            losses[owner] = losses.get(owner, 0) + np.tile(loss / len(shifted), (len(shifted), 1))
    scores: Array = slope_weight * abs(linear.slopes[:, guides, boxes]) * width
    for place, values, slopes in reaches:
        if place in losses:
            reach = slopes * width[:, None]
            scores += np.einsum("vkb,kb->vb", reach, losses[place][values, boxes] / (reach.sum(0) + 1e-300))
    for place in losses.keys() - {place for place, _, _ in reaches}:
        for link in (link.absolute for source, link in stages[place].links if source == 0):
            scores += width * link.pull(losses[place] / (link.push(width) + 1e-300))
    scores = np.nan_to_num(scores, posinf=0) * (width > 0)
    # Where the scores say nothing, the widest variable is split.
    whole = np.nan_to_num(np.subtract(stages[0].highest, stages[0].lowest), posinf=1)
    return np.asarray(np.where((scores.max(0) > 0) | (not or_widest), scores, width / (whole + 1e-300)))
