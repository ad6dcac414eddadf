"""A monitor's verdicts beside the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nesalc.ir.exact import Array
from nesalc.rules.data import Dataset
from nesalc.rules.labels import CORRECT, LabelKind, Labelling, whole_labels
from nesalc.rules.monitor import Judgement


@dataclass(frozen=True)
class Doubts:
    """Counts of inputs. The monitor doubts one unless it calls it correct."""

    mistakes: int
    caught: int
    others: int
    false_alarms: int

    @classmethod
    def of(cls, judgement: Judgement, labelling: Labelling, truth: Dataset) -> Self:
        if labelling.kind is LabelKind.GIVEN or judgement.outputs is None:
            right = whole_labels(truth) == CORRECT
        else:
            right = replace(labelling, kind=LabelKind.CORRECT).judge(judgement.outputs, truth) == CORRECT
        doubted = np.array(judgement.verdicts) != "correct"
        return cls(*(int(mask.sum()) for mask in (~right, doubted & ~right, right, doubted & right)))


@dataclass(frozen=True)
class Recovery:
    """Counts of inputs, by what became of the model's prediction."""

    mistakes: int
    restored: int
    others: int
    spoiled: int

    @classmethod
    def of(cls, predicted: Array, recovered: Sequence[int], truth: Dataset) -> Self:
        classes = whole_labels(truth)
        before, after = predicted == classes, np.array(recovered) == classes
        return cls(*(int(mask.sum()) for mask in (~before, after & ~before, before, before & ~after)))


def recovered_classes(predicted: Array, verdicts: Sequence[str], guesses: Sequence[int | None]) -> list[int]:
    """The prediction or, where that is judged incorrect, the guess."""
    rows = zip(predicted.tolist(), verdicts, guesses, strict=True)
    return [
        guess if verdict == "incorrect" and guess is not None and guess >= 0 else own for own, verdict, guess in rows
    ]
