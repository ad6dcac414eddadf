"""Which rules a test set triggers."""

from dataclasses import dataclass

import numpy as np

from nesalc.rules.data import Dataset
from nesalc.rules.observe import Observer
from nesalc.rules.rule import Rule, RuleIndex
from nesalc.rules.ruleset import RuleSet


@dataclass(frozen=True)
class Coverage:
    hits: tuple[tuple[Rule, int], ...]  # Each rule, with the number of inputs that match it.
    inputs: int
    unmatched: tuple[int, ...]  # The rows that match no rule.

    @property
    def share(self) -> float:
        return sum(count > 0 for _, count in self.hits) / len(self.hits)

    @property
    def missed(self) -> list[Rule]:
        """Highest support first: these are the commonest behaviours that the tests leave out."""
        return sorted((rule for rule, count in self.hits if not count), key=lambda rule: -rule.support)


def measure_coverage(rule_set: RuleSet, data: Dataset, layer: str | None = None, threads: int = 0) -> Coverage:
    rules = rule_set.candidates(None, layer)
    names = [name for name in rule_set.layers if any(rule.layer == name for rule in rules)]
    indices = {name: RuleIndex([rule for rule in rule_set.rules if rule.layer == name]) for name in names}
    counts = {name: np.zeros(len(index.rules), dtype=int) for name, index in indices.items()}
    matched = []
    for batch in Observer(rule_set, names, threads).batches(data):
        masks = {name: index.matches(batch[name]) for name, index in indices.items()}
        for name, mask in masks.items():
            counts[name] += mask.sum(axis=1)
        matched.append(np.concatenate(list(masks.values())).any(axis=0))
    hits = tuple(hit for name in names for hit in zip(indices[name].rules, counts[name].tolist(), strict=True))
    return Coverage(hits, len(data), tuple(np.flatnonzero(~np.concatenate(matched)).tolist()))
