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
from nesalc.training.changes import Change
from nesalc.training.descent import Descent
from nesalc.training.fidelity import Fidelity, Labels
from nesalc.training.interpreter import FAR, Interpreter, Trainable, Weights
from nesalc.training.lessons import Lesson
from nesalc.training.maps import Tensor
from nesalc.training.slack import Slack
from nesalc.training.weights import Editable, Layer

_STEPS = 30  # Of a cycle, between two attacks.
_MOST_CYCLES = 30  # Of a round, between two verifications.
_ENOUGH_PROGRESS = 0.6  # A cycle that leaves more of the shortfall makes the next one bolder.
_CALM_CYCLES, _DECAY = 4, 0.7  # These win back what the bolder ones cost on the data.
_ROWS = 256
_STATISTICS_ROWS = 2048
_ATTACK_STEPS = 15
_MOST_STARTS, _LEAST_STARTS = 256, 16
_FEW_VARIABLES, _SCREENING = 16, 16  # Up to so many, the starts are the best of so many times as many points.
_WORK_PER_PASS = 2e7  # Multiplications, for all the columns of a pass where that leaves enough of them.
_POOL = 4  # Attacks whose points are kept.
_LESSONS_PER_STEP = 6
_SLACKS_PER_STEP = 2
_LOG = logging.getLogger(__name__)


@dataclass(eq=False)
class _Watch:
    """An instance that is attacked during training."""

    adversary: Adversary
    lesson: Lesson
    hardest: Tensor = None  # Variables.
    witnesses: list[Tensor] = field(default_factory=list)  # The verifier's points.
    slack: Slack | None = None
    share: float = 2.0**-6  # Of each variable's range, in the boxes whose slack is trained.


class Trainer:
    def __init__(
        self, editable: Editable, layers: Sequence[Layer], network: Network, rows: Array, labels: Labels | None
    ) -> None:
        """The network was loaded from the tagged model. The rows are its joined inputs."""
        self._like, self._random = torch.zeros(0), torch.Generator().manual_seed(0)
        self._editable, self._inputs = editable, network.inputs
        self._trainable = Trainable(frozenset(layer.term.weight.key for layer in layers))
        self._outputs = build.concat([output.node for output in network.outputs.values()])
        work = sum(each.term.size * each.term.weight.size // each.term.weight.shape[0] for each in layers)
        self._columns = int(np.clip(_WORK_PER_PASS / work, _LEAST_STARTS, _MOST_STARTS))
        data = torch.tensor(rows, dtype=torch.float32).T
        sample = data[:, self._some(len(rows), min(_STATISTICS_ROWS, 8 * self._columns))]
        values = Interpreter([self._outputs], self._like)(split(sample, self._inputs))
        self._changes = [
            Change(each, editable.original(each), values[each.term.operand], values[each.term]) for each in layers
        ]
        self._network = Interpreter([self._outputs], self._like, self._trainable)
        self._descent = Descent([each for change in self._changes for each in change.parameters])
        self._fidelity = Fidelity(data, self._all_outputs, labels, self._random, _STEPS * self._columns)
        self._adversaries = Adversaries(self._like, self._trainable)
        self._lessons: dict[Failure, Lesson] = {}
        self._watches: dict[int, _Watch] = {}

    def _weights(self) -> Weights:
        return {change.layer.term.weight.key: change.current() for change in self._changes}

    def _all_outputs(self, points: Tensor) -> Tensor:
        with torch.no_grad():
            weights = self._weights()
            return torch.cat([self._outputs_at(part, weights) for part in points.split(8 * self._columns, 1)], 1)

    def _outputs_at(self, points: Tensor, weights: Weights) -> Tensor:
        return self._network(split(points, self._inputs), weights)[self._outputs]

    def model(self) -> bytes:
        with torch.no_grad():
            added = {change.layer: change.added() for change in self._changes}
        return self._editable.written({layer: (own[0].numpy(), own[1].numpy()) for layer, own in added.items()})

    def watch(self, index: int, query: Query, witness: Point | None) -> bool:
        """Attack an instance from now on. False if no weights would mend it at the witness."""
        if index not in self._watches:
            adversary = self._adversaries.of(query)
            lesson = self._lessons.setdefault(adversary.failure, Lesson(adversary.failure, self._fidelity.scale))
            self._watches[index] = _Watch(adversary, lesson)
        watch = self._watches[index]
        if witness is None:
            return True
        values = [witness[each.name].floats for each in query.inputs] or [np.zeros(1)]
        watch.witnesses.append(torch.tensor(np.concatenate(values)[:, None].clip(-FAR, FAR), dtype=torch.float32))
        if not watch.lesson.failure.can_change:
            return False
        with torch.no_grad():
            return bool(watch.lesson.failure.margins(watch.witnesses[-1], self._weights())[1] > -FAR)

    def press(self, violated: Sequence[int], unknown: Sequence[int]) -> None:
        """Ask more of these instances, and ask of the unknown ones that a bound proves them."""
        unproved = [self._watches[index] for index in unknown]
        for lesson in dict.fromkeys(self._watches[index].lesson for index in (*violated, *unknown)):
            lesson.ask_for_more(room_to_prove=any(watch.lesson is lesson for watch in unproved))
        for watch in unproved:
            if watch.adversary.problem is not None:
                watch.slack = watch.slack or Slack(watch.adversary, self._like, self._trainable)

    def train(self, budget: Budget) -> None:
        """Until the attack has found nothing for some cycles, or a round is over. Raises `TimeoutError`."""
        calm, earlier = 0, math.inf
        for _ in range(_MOST_CYCLES):
            shortfall = self._attack(budget)
            calm = 0 if shortfall else calm + 1
            if calm > _CALM_CYCLES:
                return
            is_stuck = any(lesson.is_stuck for lesson in self._lessons.values())
            self._descent.adapt(shortfall > max(_ENOUGH_PROGRESS * earlier, 1), bool(calm), is_stuck)
            earlier = shortfall or math.inf
            _LOG.info("a shortfall of %.3g margins; the rate is %.2g", shortfall, self._descent.rate)
            self._fidelity.focus(self._all_outputs)
            for step in range(_STEPS):
                budget.check()
                self._descent.step(self._loss(), _DECAY**calm * math.sin(math.pi * (step + 1) / (_STEPS + 1)))

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _attack(self, budget: Budget) -> float:
        """By how many margins the worst points of the lessons fall short, in all."""
        weights, count = self._weights(), max(_LEAST_STARTS, self._columns // math.isqrt(len(self._watches)))
        found: dict[Lesson, list[Tensor]] = {}
        for watch in self._watches.values():
            budget.check()
            found.setdefault(watch.lesson, []).extend([*watch.witnesses, *self._hard_points(watch, count, weights)])
        for lesson, parts in found.items():
            if parts:
                room = _POOL * max(sum(each.shape[1] for each in parts), self._columns)
                points = torch.cat(parts if lesson.points is None else [*parts, lesson.points], 1)
                lesson.review(points, lesson.failure.margins(points, weights)[1], room)
        return sum(lesson.shortfall for lesson in found)

    def _hard_points(self, watch: _Watch, count: int, weights: Weights) -> list[Tensor]:
        adversary = watch.adversary
        if adversary.problem is None or not adversary.failure.can_change:
            return []
        starts = adversary.starts(count * (_SCREENING if len(adversary.box[0]) <= _FEW_VARIABLES else 1), self._random)
        if starts.shape[1] > count:
            starts = starts[:, adversary.search(starts, 0, weights, self._random)[1].argsort()[:count]]
        earlier = [] if watch.hardest is None else [watch.hardest[:, : count // 4]]
        earlier += [adversary.variables_near(each).expand(-1, count // 8) for each in watch.witnesses[-2:]]
        variables, margins = adversary.search(torch.cat([starts, *earlier], 1), _ATTACK_STEPS, weights, self._random)
        order = margins.argsort()
        order = order[margins[order] < FAR]
        watch.hardest = variables[:, order] if len(order) else watch.hardest
        return [adversary.points(variables[:, order])] if len(order) else []

    def _some(self, count: int, most: int) -> Tensor:
        return torch.randperm(count, generator=self._random)[:most]

    def _loss(self) -> Tensor:
        weights, rows = self._weights(), self._fidelity.draw(min(2 * self._columns, _ROWS))
        loss = self._fidelity.loss(self._outputs_at(self._fidelity.points[:, rows], weights), rows)
        lessons = [each for each in self._lessons.values() if each.is_pressing]
        lessons = [lessons[index] for index in self._some(len(lessons), len(lessons))]
        for lesson in sorted(lessons, key=lambda each: not each.shortfall)[:_LESSONS_PER_STEP]:
            count = lesson.points.shape[1]  # The hardest are drawn most often.
            chosen = (count * torch.rand(min(count, self._columns), generator=self._random) ** 2).long()
            loss = loss + lesson.loss(lesson.failure.margins(lesson.points[:, chosen], weights)[1], lesson.margin)
        watches = [each for each in self._watches.values() if each.slack and each.lesson.points is not None]
        watches = [each for each in watches if each.hardest is not None]
        for index in self._some(len(watches), _SLACKS_PER_STEP):
            loss = loss + self._slack_loss(watches[index], weights)
        return loss

    def _slack_loss(self, watch: _Watch, weights: Weights) -> Tensor:
        """On boxes around the hardest points. They grow as the bound learns to prove them."""
        assert watch.slack is not None
        lower, upper = watch.adversary.box
        count = int(np.clip(2 * _WORK_PER_PASS / max(watch.slack.work, 1), 1, 64))
        radius = watch.share * (upper - lower) / 2
        middles = watch.hardest[:, self._some(watch.hardest.shape[1], count)].clamp(lower + radius, upper - radius)
        least = watch.slack.least(middles - radius, middles + radius, weights)
        watch.share = min(1.0, watch.share * (1.1 if (least > 0).float().mean() >= 0.5 else 0.93))
        return watch.lesson.loss(least, 0.0)
