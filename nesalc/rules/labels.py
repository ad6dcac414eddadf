"""What a model's outputs mean, and the label that each input gets for the trees."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array
from nesalc.rules.data import Dataset

CORRECT, INCORRECT = 1, 0
MISCLASSIFIED = -1  # Under `class-if-correct`, where 0 is a class.
BINARY_THRESHOLD = 0.5


class LabelKind(StrEnum):
    PREDICTED = "predicted"
    CORRECT = "correct"
    CLASS_IF_CORRECT = "class-if-correct"
    GIVEN = "given"


@dataclass(frozen=True)
class Labelling:
    kind: LabelKind = LabelKind.PREDICTED
    smallest_wins: bool = False
    tolerance: float | None = None  # For regression: the largest error that counts as correct.

    def predict(self, outputs: Array) -> Array:
        """The class for each row of `outputs` [input, output]."""
        if outputs.shape[1] == 1:
            return np.asarray(outputs[:, 0] > BINARY_THRESHOLD, dtype=int)
        return np.asarray(outputs.argmin(axis=1) if self.smallest_wins else outputs.argmax(axis=1))

    def confidence(self, outputs: Array) -> Array:
        """The winning probability. Outputs that are not probabilities already are read as logits."""
        if outputs.shape[1] == 1:
            return np.asarray(abs(outputs[:, 0] - BINARY_THRESHOLD) + BINARY_THRESHOLD)
        if not self.smallest_wins and (outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=1e-3):
            return np.asarray(outputs.max(axis=1))
        logits = -outputs if self.smallest_wins else outputs
        return np.asarray(1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1))

    def confidence_floor(self, outputs: Array) -> float:
        """Tukey's lower fence, below which a confidence is an outlier."""
        first, third = np.quantile(self.confidence(outputs), [0.25, 0.75])
        return float(first - 1.5 * (third - first))

    def judge(self, outputs: Array, truth: Dataset | None, confidence_floor: float | None = None) -> Array:
        """The labels of every kind but `given`."""
        predicted = self.predict(outputs)
        if self.kind is LabelKind.PREDICTED:
            return predicted
        assert truth is not None
        if self.tolerance is None:
            correct = predicted == _classes(truth, max(outputs.shape[1], 2))
        else:
            correct = (abs(outputs - truth.rows(outputs.shape[1], "the model's output")) <= self.tolerance).all(axis=1)
        if confidence_floor is not None:
            correct &= self.confidence(outputs) >= confidence_floor
        if self.kind is LabelKind.CORRECT:
            return np.where(correct, CORRECT, INCORRECT)
        return np.where(correct, predicted, MISCLASSIFIED)

    def mistaken(self, labels: Array) -> Array | None:
        """Which of these labels mark a mistake, for the kinds that judge predictions."""
        mark = {LabelKind.CORRECT: INCORRECT, LabelKind.CLASS_IF_CORRECT: MISCLASSIFIED}.get(self.kind)
        return None if mark is None else np.asarray(labels == mark)

    def name(self, label: int) -> str:
        if self.kind is LabelKind.CORRECT:
            return "correct" if label == CORRECT else "incorrect"
        return "incorrect" if self.kind is LabelKind.CLASS_IF_CORRECT and label == MISCLASSIFIED else str(label)


def whole_labels(truth: Dataset) -> Array:
    """One integer for each input, from a column of them or from one-hot rows."""
    rows = truth.values.reshape(len(truth), -1)
    if rows.shape[1] > 1:
        if not (np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all()):
            message = f"each label has {rows.shape[1]} values, and they are not one-hot"
            raise InputError.at(truth.place, message, "give one integer for each input, or --tolerance for regression")
        return np.asarray(rows.argmax(axis=1))
    broken = np.flatnonzero(rows[:, 0] != np.round(rows[:, 0].astype(np.float64)))
    if len(broken):
        message = f"label {broken[0]} is {rows[broken[0], 0]:g}, which is not an integer"
        raise InputError.at(truth.place, message, "for regression, use --label correct with --tolerance")
    return rows[:, 0].astype(np.int64)


def _classes(truth: Dataset, count: int) -> Array:
    classes = whole_labels(truth)
    outside = np.flatnonzero((classes < 0) | (classes >= count))
    if len(outside):
        message = f"label {outside[0]} is {classes[outside[0]]}, but the model's classes are 0 to {count - 1}"
        raise InputError.at(truth.place, message, "a class is a position in the output; for regression add --tolerance")
    return classes


def balanced_rows(labels: Array, seed: int) -> Array:
    """A random choice of equally many rows of every label: as many as the rarest has."""
    generator = np.random.default_rng(seed)
    values, counts = np.unique(labels, return_counts=True)
    chosen = [generator.choice(np.flatnonzero(labels == value), counts.min(), replace=False) for value in values]
    return np.sort(np.concatenate(chosen))
