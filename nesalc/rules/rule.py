"""A rule says that inputs whose activations meet some thresholds have a label. It is a guess until proved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nesalc.ir.exact import Array


@dataclass(frozen=True, order=True)
class Condition:
    neuron: int  # A position in the flattened layer.
    above: bool  # `> threshold`, or else `<= threshold`.
    threshold: float

    @property
    def operator(self) -> str:
        return ">" if self.above else "<="


@dataclass(frozen=True)
class Scores:
    """Shares from 0 to 1. A share of nothing is 0."""

    coverage: float
    precision: float
    recall: float
    f1: float

    @classmethod
    def of(cls, matched: Array, labelled: Array) -> Self:
        """From two masks over the same inputs: those that match the rule, and those that have its label."""
        matches, relevant, hits = (int(np.count_nonzero(mask)) for mask in (matched, labelled, matched & labelled))
        return cls(
            coverage=matches / len(matched),
            precision=hits / max(matches, 1),
            recall=hits / max(relevant, 1),
            f1=2 * hits / max(matches + relevant, 1),
        )


@dataclass(frozen=True)
class Rule:
    layer: str
    label: int
    conditions: tuple[Condition, ...]
    support: int  # The inputs in the rule's leaf of the tree.
    training: Scores
    validation: Scores | None

    @property
    def f1(self) -> float:
        return self.training.f1 if self.validation is None else (self.training.f1 + self.validation.f1) / 2

    def matches(self, activations: Array) -> Array:
        """A mask over the rows of `activations` [input, neuron]."""
        return np.asarray(Matcher([self.conditions]).matches(activations)[0])

    def rectified(self, layer: str) -> Self:
        """What the rule implies about `layer`, which is the ReLU of its own."""
        kept = (c for c in self.conditions if c.threshold >= 0 or not c.above)
        return replace(self, layer=layer, conditions=tuple(replace(c, threshold=max(c.threshold, 0.0)) for c in kept))


class Matcher:
    """Many conjunctions of conditions, tested together. Those of one tree share their tests, so each is made once."""

    def __init__(self, conjunctions: Sequence[Sequence[Condition]]) -> None:
        tests = list(dict.fromkeys((c.neuron, c.threshold) for conditions in conjunctions for c in conditions))
        row_of = {test: row for row, test in enumerate(tests)}
        self._neurons = np.array([neuron for neuron, _ in tests], dtype=int)
        self._thresholds = np.array([threshold for _, threshold in tests], dtype=np.float64)
        # Rows of the table in `matches`. Each run ends in the row that is always true, so that none is empty.
        runs = [[*(row_of[c.neuron, c.threshold] + c.above * len(tests) for c in each), -1] for each in conjunctions]
        self._rows = np.array([row for run in runs for row in run], dtype=int)
        self._starts = np.cumsum([0, *map(len, runs)])[:-1]

    def matches(self, activations: Array) -> Array:
        """A mask [conjunction, input] for `activations` [input, neuron]."""
        above = np.packbits(activations[:, self._neurons] > self._thresholds, axis=0).T
        table = np.concatenate([~above, above, np.full((1, above.shape[1]), 255, np.uint8)])
        packed = np.bitwise_and.reduceat(table[self._rows], self._starts, axis=0)
        return np.unpackbits(packed, axis=1, count=len(activations)).view(bool)


class RuleIndex(Matcher):
    """The rules of one layer."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        super().__init__([rule.conditions for rule in rules])
        self.rules = rules

    def first_matches(self, activations: Array) -> Array:
        """For each input the position of the first rule that it matches, or else the number of rules."""
        matches = np.concatenate([self.matches(activations), np.ones((1, len(activations)), bool)])
        return np.asarray(matches.argmax(axis=0))


def tightest(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """The same conjunction with at most one threshold on each side of a neuron."""
    weakest_first = sorted(conditions, key=lambda c: c.threshold if c.above else -c.threshold)
    return tuple(sorted({(c.neuron, c.above): c for c in weakest_first}.values()))


def top_rules(rules: Iterable[Rule]) -> list[Rule]:
    """The rule of highest support for each layer and label."""
    best: dict[tuple[str, int], Rule] = {}
    for rule in rules:
        if rule.support > best.setdefault((rule.layer, rule.label), rule).support:
            best[rule.layer, rule.label] = rule
    return list(best.values())
