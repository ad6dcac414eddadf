"""What a repair is to keep: the original's outputs on the data, or its accuracy, and what it cost of either."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array
from nesalc.rules.data import Dataset
from nesalc.training.maps import Tensor
from nesalc.training.result import Cost

_HELD_OUT = 0.2
_MOST_HELD_OUT = 5000
_NEAR_TIES = 0.05  # The share of the rows whose decision is so close that its lead sets the scale of a change.
_RIVAL_READING = 0.75  # Of the usual lead at one end of the outputs, for the other end to be kept too.
_LEAD_WEIGHT = 2  # Beside the outputs'.
_MIXTURES = 3  # For each row.
_MIXED_SHARE = 0.35  # Of a mixture's elements.
_IN_VIEW = 4  # Times the rows that a cycle draws.
_OUTPUT_WEIGHT = 0.1  # Beside the labels'.


def held_out_rows(count: int) -> tuple[Array, Array]:
    """Rows to train on, and rows to judge by. A single row is trained on."""
    order = np.random.default_rng(0).permutation(count)
    held = min(max(round(_HELD_OUT * count), count > 1), _MOST_HELD_OUT)
    return order[held:], order[:held]


@dataclass(frozen=True)
class Labels:
    """Classes, or else the values that the outputs should have."""

    values: Array  # [rows] or [rows, outputs]
    sign: int = 1  # -1 where the lowest score gives the class.
    threshold: float = 0.0  # A single score above it gives class 1.

    @property
    def are_classes(self) -> bool:
        return self.values.ndim == 1

    @staticmethod
    def of(labels: Dataset, outputs: Array) -> Labels:
        """With the original's outputs [rows, outputs], which tell how to read them."""
        (rows, width), values = outputs.shape, labels.values.reshape(len(labels), -1).astype(float)
        if len(values) != rows:
            raise InputError.at(labels.place, f"there are {len(values):,} labels for {rows:,} inputs")
        are_bits = np.isin(values, (0, 1)).all()
        if width == 1 and values.shape[1] == 1 and are_bits:
            return Labels(values[:, 0].astype(int), threshold=0.5 * _are_shares(outputs))
        if values.shape[1] == width > 1 and are_bits and (values.sum(axis=1) == 1).all():
            values = values.argmax(axis=1)[:, None]
        elif values.shape[1] == width:
            return Labels(values)
        if values.shape[1] != 1 or not np.isin(values, range(width)).all():
            hint = f"give a class from 0 to {width - 1}, or a value for each output"
            raise InputError.at(labels.place, f"the labels do not fit the network's {width} outputs", hint)
        readings = [Labels(values[:, 0].astype(int), sign) for sign in (1, -1)]
        return max(readings, key=lambda each: each.score(outputs, slice(None)))

    def at(self, rows: Array) -> Labels:
        return replace(self, values=self.values[rows])

    def score(self, outputs: Array, rows: Array | slice) -> float:
        """Accuracy, or else the root of the mean squared error."""
        if not self.are_classes:
            return float(np.sqrt(np.mean((outputs - self.values[rows]) ** 2)))
        classes = outputs[:, 0] > self.threshold if outputs.shape[1] == 1 else (self.sign * outputs).argmax(axis=1)
        return float(np.mean(classes == self.values[rows]))


def _are_shares(outputs: Array) -> bool:
    is_bounded = bool(((outputs >= 0) & (outputs <= 1)).all())
    return is_bounded and (outputs.shape[1] == 1 or bool(np.allclose(outputs.sum(axis=1), 1, atol=1e-3)))


class Fidelity:
    """The loss that holds a network to what it did. Points and outputs are columns."""

    def __init__(
        self,
        points: Tensor,
        original: Callable[[Tensor], Tensor],
        labels: Labels | None,
        random: torch.Generator,
        drawn: int,
    ) -> None:
        """About so many rows are drawn between two calls of `focus`."""
        self._in_view = _IN_VIEW * drawn
        self._labels, self._random, self._given = labels, random, points.shape[1]
        self.points = points if labels is not None else torch.cat([points, _mixtures(points, self._in_view, random)], 1)
        self._before = original(self.points).nan_to_num(0, 0, 0)
        before = self._before[:, : self._given].numpy().T
        self._are_shares, self._chances = _are_shares(before), torch.ones(self.points.shape[1])
        self.scale = float(before.std(axis=0).mean()) or float(abs(before).mean()) or 1.0
        self._decisions: dict[int, float] = {}
        self._close = self.scale
        if before.shape[1] > 1:
            # Training has set the decision apart from its rivals, which tells whether the highest or the lowest wins.
            ranked = np.sort(before, axis=1)
            leads = {1: ranked[:, -1] - ranked[:, -2], -1: ranked[:, 1] - ranked[:, 0]}
            usual = {sign: float(np.median(each)) for sign, each in leads.items()}
            clearer = max(usual, key=usual.__getitem__)
            self._decisions = {clearer: 1.0}
            if before.shape[1] > 2 and usual[-clearer] > _RIVAL_READING * usual[clearer]:
                self._decisions[-clearer] = 0.5
            self._close = float(np.clip(np.quantile(leads[clearer], _NEAR_TIES), 1e-3 * self.scale, self.scale))

    def draw(self, count: int) -> Tensor:
        return torch.multinomial(self._chances, count, replacement=True, generator=self._random)

    def focus(self, changed: Callable[[Tensor], Tensor]) -> None:
        """From now on, draw half of the rows by what they have lost."""
        if self._labels is None:
            rows = torch.randperm(len(self._chances), generator=self._random)[: self._in_view]
            losses = self._losses(changed(self.points[:, rows]), rows).nan_to_num(0, 0, 0)
            self._chances.zero_()[rows] = 1 + losses.clamp(min=0) / (losses.abs().mean() + 1e-30)

    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """It grows only as the outputs' distance, so that rows which must change can."""
        if self._labels is None:
            return self._losses(outputs, rows).mean()
        kept = _soft_size((outputs - self._before[:, rows]) / self.scale).mean()
        return _OUTPUT_WEIGHT * kept + self._against_labels(outputs, rows)

    def _losses(self, outputs: Tensor, rows: Tensor) -> Tensor:
        before = self._before[:, rows]
        losses = _soft_size((outputs - before) / self.scale)
        for sign, weight in self._decisions.items():
            losses = losses + _LEAD_WEIGHT * weight * self._lost_leads(sign * outputs, sign * before)
        return losses

    def _lost_leads(self, outputs: Tensor, before: Tensor) -> Tensor:
        """How much of its lead over each rival the original's winner has lost, where little is left."""
        winners = before.max(0, keepdim=True).indices
        lead, earlier = outputs.gather(0, winners) - outputs, before.gather(0, winners) - before
        return torch.log1p(torch.relu(earlier.clamp(max=self._close) - lead).sum(0) / self._close)

    def _against_labels(self, outputs: Tensor, rows: Tensor) -> Tensor:
        labels = self._labels
        assert labels is not None
        wanted = torch.tensor(labels.values[rows.numpy()])
        if not labels.are_classes:
            return _soft_size((outputs - wanted.T) / self.scale).mean()
        if len(outputs) == 1:
            outputs = torch.cat([2 * labels.threshold - outputs, outputs])
        logits = outputs.clamp(min=1e-9).log() if self._are_shares else outputs * max(1.0, 1 / self.scale)
        return functional.cross_entropy(labels.sign * logits.T, wanted)


def _soft_size(values: Tensor) -> Tensor:
    return (values.square().mean(0) + 1e-4).sqrt() - 1e-2


def _mixtures(points: Tensor, most: int, random: torch.Generator) -> Tensor:
    """Rows with some elements of other rows. The original labels them, and they keep the rest from being overfitted."""
    count = min(_MIXTURES * points.shape[1], most)
    own, other = points[:, torch.randint(points.shape[1], (2, count), generator=random)].unbind(1)
    return torch.where(torch.rand(own.shape, generator=random) < _MIXED_SHARE, other, own)


def cost(before: Array, after: Array, labels: Labels | None, rows: Array) -> Cost:
    """From the outputs on these rows."""
    change, has_rivals = after - before, before.shape[1] > 1
    highest, lowest = (
        float(np.mean(pick(before, axis=1) == pick(after, axis=1))) if has_rivals else None
        for pick in (np.argmax, np.argmin)
    )
    scores = None if labels is None else (labels.score(before, rows), labels.score(after, rows))
    accuracy, error = (scores, None) if labels is not None and labels.are_classes else (None, scores)
    return Cost(len(rows), highest, lowest, float(abs(change).mean()), float(abs(change).max()), accuracy, error)
