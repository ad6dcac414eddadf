"""The memory in which the compiled passes work on one vector of columns, and their calls on it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nesalc import work
from nesalc.bounds.cuts import STAGE as CUT_STAGE
from nesalc.bounds.cuts import Cuts
from nesalc.bounds.layout import Layout
from nesalc.compiled import passes
from nesalc.compiled.blocks import Blocks
from nesalc.compiled.tracing import lanes_of, vectors
from nesalc.ir.exact import Array

LANES = lanes_of(np.float32)
_NEURON_COST, _SLOT_COST = 8, 40  # In multiplications, for one column in one direction.
_WORK_PER_PASS = 1.5e-5

Call = Callable[[], None]


class _Calls(NamedTuple):
    backward: Call
    meet_box: Call
    forward: Call
    move: Call
    work: float


class _CutCalls(NamedTuple):
    lanes: Array  # 1 in those that use the cuts.
    push: Call
    pull: Call
    work: float


class Tile:
    """It serves one thread, and one bound after another."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._state = vectors(len(passes.Slots._fields), layout.slot_count + 1)
        self.at = passes.Slots(*self._state)
        self._values, self._from_cuts = vectors(layout.starts[-1] + 1), vectors(layout.starts[1] + 1)
        self.point, self.box = self._values[: layout.starts[1]], np.zeros((2, layout.starts[1]), np.float32)
        self._result, self._rates = vectors(2), np.zeros(3, np.float32)
        self.value: Array = self._result[0]
        self.best_value: Array = self._result[1]
        self._known_calls: dict[tuple[int, bool, bool], _Calls] = {}
        self._known_cuts: dict[Cuts, _CutCalls] = {}

    def _bind(self, top: int, has_objective: bool, has_cuts: bool) -> _Calls:
        layout, count = self.layout, self._state.shape[1]
        (back, to_variables, forth, multiplications), last = layout.up_to(top), layout.slots[top]
        shared = layout.bias, self._values, self._state, count, layout.slots[CUT_STAGE].stop if has_cuts else 0
        ends = len(to_variables.heads), len(self.point), *self.box, self._from_cuts, self._values, self._result
        first_held = last.stop if has_objective else last.start
        return _Calls(
            passes.backward.bind(*back.blocks, back.plan, len(back.plan), *shared, self._result),
            passes.meet_box.bind(*to_variables, *ends),
            passes.forward.bind(*forth.blocks, forth.plan, len(forth.plan), *shared),
            passes.move.bind(self._state, count, first_held, last.stop, self._rates, self._result),
            _work(multiplications + _NEURON_COST * layout.starts[top + 1] + _SLOT_COST * last.stop),
        )

    def _bind_cuts(self, cuts: Cuts) -> _CutCalls:
        matrix, lanes = cuts.slopes.as_sparse(len(cuts.offset), len(self.point)), vectors(1)
        push, pull = Blocks.of(matrix, np.float32), Blocks.of(matrix.T.tocsr(), np.float32)
        return _CutCalls(
            lanes[0],
            passes.product_where.bind(*push, len(push.heads), self._values, lanes, self.at.cut_value),
            passes.product_where.bind(*pull, len(pull.heads), self.at.cut_taken, lanes, self._from_cuts),
            _work(push.multiplications()),
        )

    def prepare(self, top: int, has_objective: bool, cuts: Sequence[tuple[Cuts, Array]]) -> None:
        """Each of `cuts` comes with the first lanes, true where they use it."""
        cuts = [(each, chosen) for each, chosen in cuts if chosen.any()]
        if (kind := (top, has_objective, bool(cuts))) not in self._known_calls:
            self._known_calls[kind] = self._bind(*kind)
        self._known_cuts |= {each: self._bind_cuts(each) for each, _ in cuts if each not in self._known_cuts}
        self._calls, self._cut_calls = self._known_calls[kind], [self._known_cuts[each] for each, _ in cuts]
        self._work = self._calls.work + sum(calls.work for calls in self._cut_calls)
        self._from_cuts[:] = 0
        for calls, (_, chosen) in zip(self._cut_calls, cuts, strict=True):
            calls.lanes[: len(chosen)], calls.lanes[len(chosen) :] = chosen, 0
        if cuts:
            lanes, first = np.stack([calls.lanes for calls in self._cut_calls]), self.layout.slots[CUT_STAGE]
            self.at.has_cut[first] = np.hstack([each.present for each, _ in cuts]).dot(lanes)
            self.at.cut_offset[first] = np.hstack([each.offset for each, _ in cuts]).dot(lanes)

    def bound(self) -> Array:
        work.charge(self._work)
        self._calls.backward()
        for calls in self._cut_calls:
            calls.pull()
        self._calls.meet_box()
        return self.value

    def attain(self) -> None:
        work.charge(self._work)
        for calls in self._cut_calls:
            calls.push()
        self._calls.forward()

    def keep_and_move(self, *rates: float) -> None:
        self._rates[:] = rates
        self._calls.move()


def _work(cost: int) -> float:
    return _WORK_PER_PASS + LANES * cost * work.MULTIPLICATION
