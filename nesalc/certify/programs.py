"""Proofs by splitting ReLUs, with a linear program at each branch. The prices of its equations are the multipliers."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from nesalc.certify.script import Attempt
from nesalc.certify.triangles import Optimum, Triangles, Unfolded
from nesalc.certify.work import Work
from nesalc.ir.exact import Array

_TOLERANCE = 1e-9


class _Node(NamedTuple):
    number: int
    share: float
    lower: Array  # Of the program's ReLUs.
    upper: Array
    origin: tuple[int, int, float, float] | None = None  # The split: neuron, side, its price, the parent's margin.


def prove_by_programs(work: Work, twins: list[tuple[int, int]]) -> Attempt:
    """`work` has one branch, whose intervals are known."""
    (number,), known = work.tree.branches, len(work.model.stages)
    for pair in twins:
        work.relate(*pair)
    visit = work.visit(number)
    for place in range(known, len(work.model.stages)):
        visit.propagate(place)
    if work.leave(visit).all():
        return work.script
    unfolded = Unfolded(visit.state)
    # What splits of each neuron have gained for each unit of loss, and their number, by side.
    gains, counts = np.zeros((2, len(unfolded.neurons), 2))
    cases, numbers = work.separate(number)
    proved = 0.0
    for case, number in zip(cases.tolist(), numbers.tolist(), strict=True):
        program = Triangles(unfolded, case)
        if _closes(work, program, number, program.least_margin()) or (
            yield from _tighten(work, program, number, proved)
        ):
            proved += 1 / len(cases)
            continue
        stack = [_Node(number, 1 / len(cases), program.lower.copy(), program.upper.copy())]
        while stack:
            yield proved
            node = stack.pop()
            program.restrict(node.lower, node.upper)
            optimum = program.least_margin()
            if node.origin is not None and np.isfinite(node.origin[3]):
                neuron, side, loss, before = node.origin
                gains[neuron, side] += max(min(optimum.value, 0) - before, 0) / loss
                counts[neuron, side] += 1
            if _closes(work, program, node.number, optimum):
                proved += node.share
                continue
            if not (losses := _losses(program, optimum)).any():
                return None
            rates = np.where(counts > 0, gains / counts.clip(min=1), 1) + 1e-6
            neuron = int((losses * np.sqrt(rates.prod(axis=1))).argmax())
            halves = work.split(np.array([node.number]), unfolded.neurons[[neuron]], np.zeros(1, np.float16))
            for side, half in enumerate(halves.tolist()):
                lower, upper = node.lower.copy(), node.upper.copy()
                (lower if side else upper)[neuron] = 0
                stack.append(_Node(half, node.share / 2, lower, upper, (neuron, side, losses[neuron], optimum.value)))
    return work.script


def _closes(work: Work, program: Triangles, number: int, optimum: Optimum) -> bool:
    for prices in optimum.prices if optimum.value > 0 else ():
        visit = work.visit(number)
        visit.refute(program.hints(prices))
        if visit.are_closed.all():
            return bool(work.leave(visit).all())
    return False


def _tighten(work: Work, program: Triangles, number: int, proved: float) -> Generator[float, None, bool]:
    """Minimise and maximise each argument where no row exceeds zero. Returns whether that closes the branch."""
    visit, unfolded = work.visit(number), program.unfolded
    for neuron, sign in ((neuron, sign) for neuron in unfolded.order.tolist() for sign in (1, -1)):
        if visit.are_closed.all() or not (program.lower[neuron] < 0 < program.upper[neuron] or unfolded.is_gap[neuron]):
            continue
        yield proved
        optimum, (place, position) = program.least(neuron, sign), unfolded.places[neuron]
        for prices in optimum.prices:
            if optimum.value == np.inf:
                visit.refute(program.hints(prices))
            else:
                goal = position + (sign < 0) * work.model.stages[place].size
                visit.narrow(place, np.array([[goal]]), program.hints(prices, neuron, sign))
        lower, upper = program.lower.copy(), program.upper.copy()
        lower[neuron], upper[neuron] = visit.state.lower[place][position, 0], visit.state.upper[place][position, 0]
        program.restrict(lower, upper)
    return bool(work.leave(visit).all())


def _losses(program: Triangles, optimum: Optimum) -> Array:
    """Positive for each neuron that is worth a split."""
    lower, upper, unfolded = program.lower, program.upper, program.unfolded
    heights = np.where((lower < 0) & (upper > 0), -lower * upper / (upper - lower), 0)
    if optimum.excess is None or optimum.value > 0:  # No optimum, or one that the auditor finds too close.
        return np.where(unfolded.is_gap, 0, heights)
    losses = heights * (optimum.chord_prices + 1e-6)
    for twins in unfolded.twins_of_gaps.T:  # A gap's chord is mended by splitting its twins.
        losses += np.bincount(twins[twins >= 0], losses[unfolded.is_gap][twins >= 0], len(losses))
    return np.where((heights > 0) & (optimum.excess > _TOLERANCE * heights) & ~unfolded.is_gap, losses, 0)
