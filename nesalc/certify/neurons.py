"""The engine's searches on neurons, with the auditor as the judge of each leaf and of each new interval."""

from dataclasses import dataclass

import numpy as np

from nesalc.audit.bound import Hints
from nesalc.audit.tree import Visit, most_columns
from nesalc.bounds.cuts import STAGE
from nesalc.bounds.dual import Dual, Setting
from nesalc.certify.mirror import NO_LIMIT, Mirror, in_few_bits
from nesalc.certify.script import Attempt
from nesalc.certify.work import Work
from nesalc.engine.cases import Cases
from nesalc.engine.neurons import NeuronSearch, Splits
from nesalc.engine.steps import Open, Refuted
from nesalc.engine.tightening import TighteningSearch
from nesalc.ir.exact import Array

_TURN = 0.02  # In the engine's units of work.


@dataclass
class _Numbered(Splits):
    number: Array  # In the auditor's tree.
    point: Array  # Of the latest split.


class AuditedNeurons(NeuronSearch):
    def __init__(self, work: Work, mirror: Mirror) -> None:
        """`work` has one branch, which the mirror is of."""
        self._proof, self._mirror, model = work, mirror, work.model
        self._cut_stages: dict[int, tuple[int, Array]] = {}  # By case: the auditor's stage, and the neurons in it.
        (number,) = work.tree.branches
        common = model.common if work.ball is None else model.common[model.common != work.ball.row]
        rows, cases = work.visit(number).state.lower[model.rows], Cases(common, model.own)
        still_open, numbers = work.separate(number)
        order = np.argsort(-cases.margins(rows)[still_open, 0])
        self._first_numbers = numbers[order]
        super().__init__(cases, mirror.root, still_open[order], lambda _: None)
        self.batch = min(self.batch, most_columns(model) // 8 + 1)
        values = [model.starts[mirror.places[index]] + mirror.elements[index] for index in self._arguments]
        self._values = np.concatenate(values)

    def attempt(self, amount: float = np.inf) -> Attempt:
        for _ in range(int(min(amount / _TURN + 1, 2**62))):
            step = self.run(NO_LIMIT, _TURN)
            if not isinstance(step, Open) or self.stuck:
                break
            yield self.share_closed
        return self._proof.script if self._proof.is_done else None

    def _roots(self, cases: Array) -> Splits:
        unused = np.zeros(len(cases), np.float32)
        return _Numbered(**vars(super()._roots(cases)), number=self._first_numbers, point=unused)

    def _hints(self, branches: Splits, dual: Dual, setting: Setting, state: Visit) -> Hints:
        trace = dual.trace(setting)
        pushes = {index: branches.sides[self._arguments[index]] * each for index, each in setting.multipliers.items()}
        hints, of_cuts = self._mirror.hints(state, trace, pushes), {}
        for cuts, taken in trace.cut:
            place, neurons = next(self._cut_stages[case] for case, each in self._cuts.items() if each[0] is cuts)
            shape = (len(neurons), -1, 1) if state.count == 1 else (len(neurons), 1, -1)
            of_cuts[place] = np.arange(len(neurons)), in_few_bits(-taken[neurons]).reshape(shape)
        return Hints(hints.turns, {**hints.pushes, **of_cuts})

    def _define_cuts(self, branches: Splits) -> None:
        for case in sorted(self._cuts.keys() & set(branches.case.tolist()) - self._cut_stages.keys()):
            cuts = self._cuts[case][1]
            if len(neurons := np.flatnonzero(cuts.present)):
                place, own = self._mirror.places[STAGE], self._mirror.elements[STAGE][neurons]
                self._cut_stages[case] = self._proof.cut(place, own, in_few_bits(cuts.slopes.rows(neurons))), neurons
            else:
                del self._cuts[case]

    def _sound_bounds(self, branches: Splits) -> Array:
        assert isinstance(branches, _Numbered)
        self._define_cuts(branches)
        visit = self._proof.visit(branches.number)
        bounds = visit.refute(self._hints(branches, self._dual(branches), self._setting(branches), visit.state))
        if visit.are_closed.any():
            self._proof.leave(visit)
        return np.where(visit.are_closed, 1.0, np.nan_to_num(bounds))

    def _children(self, branches: Splits, neurons: Array, points: Array) -> Splits:
        children = super()._children(branches, neurons, points)
        assert isinstance(children, _Numbered)
        children.point = points[neurons, np.arange(len(neurons))].repeat(2)
        return children

    def _split(self, branches: Splits) -> Splits | Refuted:
        children = super()._split(branches)
        assert isinstance(children, _Numbered)
        parents = children.take(slice(0, None, 2))
        children.number = self._proof.split(parents.number, self._values[parents.element], parents.point)
        return children


class AuditedTightening(AuditedNeurons, TighteningSearch):
    def _sound_least(self, spread: Splits, index: int, neurons: Array, setting: Setting) -> Array:
        assert isinstance(spread, _Numbered)
        mirror, proof = self._mirror, self._proof
        if spread.number[0] in proof.tree.branches:
            self._define_cuts(spread)
            visit, place, own = proof.visit(spread.number), mirror.places[index], mirror.elements[index][neurons]
            dual = self._dual(spread, False, {index: mirror.root.both_signs(index, neurons)})
            visit.narrow(
                place, mirror.goals(index, neurons, proof.model), self._hints(spread, dual, setting, visit.state)
            )
            if not proof.leave(visit).all():
                return np.append(visit.state.lower[place][own], -visit.state.upper[place][own])
        return np.full(2 * len(neurons), np.inf)
