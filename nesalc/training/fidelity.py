"""What a repair is to keep: the original's outputs on the data, or its accuracy, and what it cost of either."""

from __future__ import annotations

from dataclasses import dataclass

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
    def __init__(self, before: Array, labels: Labels | None) -> None:
        """`before` is the original's outputs [rows, outputs]."""
        self._before, self._labels, self._are_shares = torch.tensor(before.T), labels, _are_shares(before)
        self.scale = float(before.std(axis=0).mean()) or float(abs(before).mean()) or 1.0
        self._close = self.scale
        if before.shape[1] > 1:
            ranked = np.sort(before, axis=1)
            leads = np.concatenate([ranked[:, 1] - ranked[:, 0], ranked[:, -1] - ranked[:, -2]])
            self._close = float(np.clip(np.quantile(leads, _NEAR_TIES), 1e-3 * self.scale, self.scale))

    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """Of outputs [outputs, rows]. It grows only as their distance, so that rows which must change can."""
        change = outputs - self._before[:, rows]
        kept = _soft_size(change / self.scale)
        if self._labels is not None:
            return _OUTPUT_WEIGHT * kept + self._against_labels(outputs, rows)
        if len(outputs) == 1:
            return kept
        return kept + sum(self._lost_leads(sign * outputs, sign * self._before[:, rows]) for sign in (1, -1))

    def _lost_leads(self, outputs: Tensor, before: Tensor) -> Tensor:
        """How much of its lead over each rival the original's winner has lost, where little is left."""
        winners = before.argmax(0, keepdim=True)
        lead, earlier = outputs.gather(0, winners) - outputs, before.gather(0, winners) - before
        lost = torch.relu(earlier.clamp(max=self._close) - lead).sum(0) / self._close
        return torch.log1p(lost).mean()

    def _against_labels(self, outputs: Tensor, rows: Tensor) -> Tensor:
        labels = self._labels
        assert labels is not None
        wanted = torch.tensor(labels.values[rows.numpy()])
        if not labels.are_classes:
            return _soft_size((outputs - wanted.T) / self.scale)
        if len(outputs) == 1:
            outputs = torch.cat([2 * labels.threshold - outputs, outputs])
        logits = outputs.clamp(min=1e-9).log() if self._are_shares else outputs * max(1.0, 1 / self.scale)
        return functional.cross_entropy(labels.sign * logits.T, wanted)


def _soft_size(values: Tensor) -> Tensor:
    return (values.square().mean(0) + 1e-4).sqrt().mean()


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
