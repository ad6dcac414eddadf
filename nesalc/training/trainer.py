"""The training between two verifications: on counterexamples, on the slack of a bound, and on the data."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from nesalc.ir import build
from nesalc.ir.exact import Array
from nesalc.ir.query import Network, Point, Query
from nesalc.outcome import Budget
from nesalc.training.adversary import Adversaries, Adversary, Failure, split
from nesalc.training.fidelity import Fidelity
from nesalc.training.interpreter import FAR, Interpreter, Trainable, Weights
from nesalc.training.maps import Tensor
from nesalc.training.slack import Slack
from nesalc.training.weights import Change, Editable, Layer

_STEPS = 30  # Of a cycle, between two attacks.
_MOST_CYCLES = 12  # Of a round, between two verifications.
_LEAST_RATE, _MOST_RATE = 1e-4, 2e-2
_ENOUGH_PROGRESS = 0.6  # A cycle that leaves more of the shortfall makes the next one bolder.
_CALM_CYCLES = 2
_ROWS = 256
_STATISTICS_ROWS = 2048
_ATTACK_STEPS = 15
_MOST_STARTS, _LEAST_STARTS = 256, 16
_WORK_PER_PASS = 2e7  # Multiplications, for all the columns of a pass where that leaves enough of them.
_POOL = 4  # Attacks whose points are kept.
_FAILURES_PER_STEP = 6
_SLACKS_PER_STEP = 2
_FIRST_MARGIN = 0.1  # Of the worst violation.
_FIRST_WEIGHT, _MOST_WEIGHT = 0.3, 1e4  # Beside the data.
_LOG = logging.getLogger(__name__)


@dataclass(eq=False)
class _Lesson:
    """The points at which one way of failing has come close."""

    failure: Failure
    points: Tensor = None
    margin: float = 0.0  # What is asked of them.
    weight: float = _FIRST_WEIGHT
    shortfall: float = 0.0  # In margins, at the latest attack. Half a margin counts as none.

    def ask_for(self, violation: float, least: float) -> None:
        self.margin = self.margin or max(_FIRST_MARGIN * violation, least)


@dataclass(eq=False)
class _Watch:
    """An instance that has been in doubt."""

    adversary: Adversary
    lesson: _Lesson
    hardest: Tensor = None  # Variables.
    witnesses: list[Tensor] = field(default_factory=list)  # The verifier's points.
    slack: Slack | None = None
    share: float = 2.0**-6  # Of each variable's range, in the boxes whose slack is trained.


class Trainer:
    def __init__(self, editable: Editable, layers: Sequence[Layer], network: Network, rows: Array) -> None:
        """The network was loaded from the tagged model. The rows are its joined inputs."""
        self._like, self._random = torch.zeros(0), torch.Generator().manual_seed(0)
        self._editable, self._inputs = editable, network.inputs
        self._trainable = Trainable(frozenset(layer.term.weight.key for layer in layers))
        self._data = torch.tensor(rows, dtype=torch.float32).T
        self._outputs = build.concat([output.node for output in network.outputs.values()])
        sample = self._data[:, torch.randperm(len(rows), generator=self._random)[:_STATISTICS_ROWS]]
        work = sum(each.term.size * each.term.weight.size // each.term.weight.shape[0] for each in layers)
        self._columns = int(np.clip(_WORK_PER_PASS / work, _LEAST_STARTS, _MOST_STARTS))
        values = Interpreter([self._outputs], self._like)(split(sample[:, : 8 * self._columns], self._inputs))
        self._changes = [
            Change(each, editable.original(each), values[each.term.operand], values[each.term]) for each in layers
        ]
        self._network = Interpreter([self._outputs], self._like, self._trainable)
        self._parameters = [each for change in self._changes for each in change.parameters]
        self._moments = [(torch.zeros_like(each), torch.zeros_like(each)) for each in self._parameters]
        self._steps, self._rate = 0, _LEAST_RATE
        self._adversaries = Adversaries(self._like, self._trainable)
        self._lessons: dict[Failure, _Lesson] = {}
        self._watches: dict[int, _Watch] = {}

    def _weights(self) -> Weights:
        return {change.layer.term.weight.key: change.current() for change in self._changes}

    def model(self) -> bytes:
        with torch.no_grad():
            added = {change.layer: change.added() for change in self._changes}
        return self._editable.written({layer: (own[0].numpy(), own[1].numpy()) for layer, own in added.items()})

    def can_change(self, index: int, query: Query, witness: Point | None) -> bool:
        """Watch an instance from now on. False if no weights would mend it."""
        if index not in self._watches:
            adversary = self._adversaries.of(query)
            lesson = self._lessons.setdefault(adversary.failure, _Lesson(adversary.failure))
            self._watches[index] = _Watch(adversary, lesson)
        watch = self._watches[index]
        if witness is None:
            return True
        values = [witness[each.name].floats for each in query.inputs] or [np.zeros(1)]
        watch.witnesses.append(torch.tensor(np.concatenate(values)[:, None].clip(-FAR, FAR), dtype=torch.float32))
        with torch.no_grad():
            return bool(watch.lesson.failure.margins(watch.witnesses[-1], self._weights())[1] > -FAR)

    def press(self, doubtful: Sequence[int], unknown: Sequence[int]) -> None:
        """Ask more of these instances, and ask of the unknown ones that a bound proves them."""
        for lesson in dict.fromkeys(self._watches[index].lesson for index in doubtful):
            lesson.margin *= 1.5
        for watch in (self._watches[index] for index in unknown):
            if watch.adversary.problem is not None:
                watch.slack = watch.slack or Slack(watch.adversary, self._like, self._trainable)

    def train(self, fidelity: Fidelity, rows: Array, budget: Budget) -> None:
        """Until the attack finds nothing twice in a row, or a round is over. Raises `TimeoutError`."""
        calm, earlier, own = 0, math.inf, torch.tensor(rows)
        for _ in range(_MOST_CYCLES):
            shortfall = self._attack(fidelity, budget)
            calm = 0 if shortfall else calm + 1
            if calm > _CALM_CYCLES:
                return
            if shortfall > _ENOUGH_PROGRESS * earlier and shortfall > 1:
                self._rate = min(2 * self._rate, _MOST_RATE)
            elif not shortfall:
                self._rate = max(self._rate / 2, _LEAST_RATE)
            earlier = shortfall or math.inf
            _LOG.info("a shortfall of %.3g margins; the rate is %.2g", shortfall, self._rate)
            for step in range(_STEPS):
                budget.check()
                self._step(fidelity, own, self._rate * 0.6**calm * math.sin(math.pi * (step + 1) / (_STEPS + 1)))

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _attack(self, fidelity: Fidelity, budget: Budget) -> float:
        """By how many margins the worst points of the broken lessons fall short, in all."""
        weights, count = self._weights(), max(_LEAST_STARTS, self._columns // math.isqrt(len(self._watches)))
        found: dict[_Lesson, list[Tensor]] = {}
        for watch in self._watches.values():
            budget.check()
            found.setdefault(watch.lesson, []).extend([*watch.witnesses, *self._hard_points(watch, count, weights)])
        for lesson, parts in found.items():
            if not parts:
                continue
            points = torch.cat(parts, 1)
            room = _POOL * max(points.shape[1], self._columns)
            points = points if lesson.points is None else torch.cat([points, lesson.points], 1)
            margins = lesson.failure.margins(points, weights)[1]
            order = margins.argsort()
            order = order[margins[order].abs() < FAR][:room]
            if not len(order):
                continue
            lesson.points, least = points[:, order], float(margins[order[0]])
            lesson.ask_for(-least, 1e-3 * fidelity.scale)
            lesson.shortfall = 1 - least / lesson.margin if least < lesson.margin / 2 else 0.0
            lesson.weight = min(lesson.weight * (1.5 if lesson.shortfall else 1), _MOST_WEIGHT)
        return sum(lesson.shortfall for lesson in found)

    def _hard_points(self, watch: _Watch, count: int, weights: Weights) -> list[Tensor]:
        adversary = watch.adversary
        if adversary.problem is None:
            return []
        starts = adversary.starts(count * (16 if len(adversary.box[0]) <= 16 else 1), self._random)
        if starts.shape[1] > count:
            starts = starts[:, adversary.search(starts, 0, weights, self._random)[1].argsort()[:count]]
        earlier = [] if watch.hardest is None else [watch.hardest[:, : count // 4]]
        if (
            len(adversary.box[0]) == sum(each.size for each in adversary.query.inputs[:1])
            and len(adversary.query.inputs) == 1
        ):
            earlier += [each.clamp(*adversary.box) for each in watch.witnesses[-2:] for _ in range(count // 8)]
        variables, margins = adversary.search(torch.cat([starts, *earlier], 1), _ATTACK_STEPS, weights, self._random)
        order = margins.argsort()
        order = order[margins[order] < FAR]
        watch.hardest = variables[:, order] if len(order) else watch.hardest
        return [adversary.points(variables[:, order])] if len(order) else []

    def _some(self, count: int, most: int) -> Tensor:
        return torch.randperm(count, generator=self._random)[:most]

    def _step(self, fidelity: Fidelity, rows: Tensor, rate: float) -> None:
        weights = self._weights()
        rows = rows[torch.randint(len(rows), (min(2 * self._columns, _ROWS),), generator=self._random)]
        loss = fidelity.loss(self._network(split(self._data[:, rows], self._inputs), weights)[self._outputs], rows)
        lessons = [each for each in self._lessons.values() if each.points is not None]
        lessons = [lessons[index] for index in self._some(len(lessons), len(lessons))]
        for lesson in sorted(lessons, key=lambda each: not each.shortfall)[:_FAILURES_PER_STEP]:
            count = lesson.points.shape[1]  # They are sorted, and the hardest are drawn most often.
            chosen = (count * torch.rand(min(count, self._columns), generator=self._random) ** 2).long()
            margins = lesson.failure.margins(lesson.points[:, chosen], weights)[1]
            loss = loss + lesson.weight * _shortfall(margins, lesson.margin, lesson.margin)
        watches = [each for each in self._watches.values() if each.slack is not None and each.hardest is not None]
        for index in self._some(len(watches), _SLACKS_PER_STEP):
            loss = loss + self._slack_loss(watches[index], weights)
        self._descend(torch.autograd.grad(loss, self._parameters, materialize_grads=True), rate)

    def _slack_loss(self, watch: _Watch, weights: Weights) -> Tensor:
        """On boxes around the hardest points. They grow as the bound learns to prove them."""
        assert watch.slack is not None
        lower, upper = watch.adversary.box
        count = int(np.clip(2 * _WORK_PER_PASS / watch.slack.work, 1, 64))
        radius = watch.share * (upper - lower) / 2
        middles = watch.hardest[:, self._some(watch.hardest.shape[1], count)].clamp(lower + radius, upper - radius)
        least = watch.slack.least(middles - radius, middles + radius, weights)
        watch.share = min(1.0, watch.share * (1.1 if (least > 0).float().mean() >= 0.5 else 0.93))
        return watch.lesson.weight * _shortfall(least, 0.0, watch.lesson.margin)

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _descend(self, gradients: Sequence[Tensor], rate: float) -> None:
        """Adam, with one second moment for each tensor, which keeps the directions that the units were chosen for."""
        self._steps += 1
        for parameter, gradient, (mean, square) in zip(self._parameters, gradients, self._moments, strict=True):
            gradient = gradient.nan_to_num(0, 0, 0)
            mean.lerp_(gradient, max(0.2, 1 / self._steps))
            square.lerp_(gradient.square().mean().expand_as(square), max(0.02, 1 / self._steps))
            parameter.addcdiv_(mean, square.sqrt() + 1e-20, value=-rate)


def _shortfall(margins: Tensor, wanted: float, unit: float) -> Tensor:
    return (torch.relu(wanted - margins) * (margins > -FAR)).mean() / (unit / _FIRST_MARGIN)
