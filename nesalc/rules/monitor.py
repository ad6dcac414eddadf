"""Judging at run time whether a model's predictions can be trusted, and which rules its inputs match."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array
from nesalc.rules.data import Dataset
from nesalc.rules.labels import CORRECT, INCORRECT, LabelKind
from nesalc.rules.observe import Observer
from nesalc.rules.rule import RuleIndex
from nesalc.rules.store import read_rules

_VERDICT_BY_SIGN = ("uncertain", "correct", "incorrect")
_NO_RULE = -1


class Match(NamedTuple):
    layer: str
    rule: int | None  # A position among the file's `rules`; None where a tree was asked.
    label: int
    support: int


@dataclass(frozen=True, eq=False)
class Judgement:
    layers: tuple[str, ...]
    votes: Array  # [input, layer]: 1 for correct, -1 for incorrect and 0 for no vote.
    outputs: Array | None  # The model's scores as [input, output], if they are known.
    familiar: Array  # Whether each input is near the training data on every layer.
    _leaves: Array  # [input, layer, 3]: a match's rule, label and support. The support is 0 without one.
    _least_lead: int

    @property
    def verdicts(self) -> list[str]:
        """For each input `correct` or `incorrect` if it is familiar and that side leads enough, else `uncertain`."""
        lead = self.votes.sum(axis=1)
        signs = np.sign(lead) * (self.familiar & (abs(lead) >= self._least_lead))
        return [_VERDICT_BY_SIGN[sign] for sign in signs.tolist()]

    @property
    def matches(self) -> list[list[Match]]:
        """For each input, what it matches on each layer where it matches anything."""
        return [
            [
                Match(layer, None if rule == _NO_RULE else rule, label, support)
                for layer, (rule, label, support) in zip(self.layers, row, strict=True)
                if support
            ]
            for row in self._leaves.tolist()
        ]

    @property
    def labels(self) -> list[int | None]:
        """For each input the label that most of its matches have. Their support breaks a tie."""
        return list(map(_commonest, self.matches))


class Monitor:
    """Each layer of a rule file votes on whether the model is right about an input.

    A layer votes by its rules with an F1 of at least `least_f1` or, with `trees`, by its whole tree, where
    `pure_only` makes mixed leaves abstain. `least_support` and `least_lead` override the file's, and `anywhere`
    judges unfamiliar inputs too. `model` says where the model is now, if it has moved.
    """

    def __init__(
        self,
        rules: str | os.PathLike[str],
        *,
        model: str | os.PathLike[str] | None = None,
        trees: bool = False,
        least_f1: float = 0.0,
        pure_only: bool = False,
        least_support: int | None = None,
        least_lead: int | None = None,
        anywhere: bool = False,
        threads: int = 0,
    ) -> None:
        rule_set = self._rule_set = read_rules(Path(rules), None if model is None else Path(model))
        self.layers = tuple(rule_set.layers)
        self.labelling = rule_set.labelling
        self._pure_only, self._anywhere = pure_only, anywhere
        self._least_support = rule_set.caution.least_support if least_support is None else least_support
        self._least_lead = rule_set.caution.least_lead if least_lead is None else least_lead
        self._scores = rule_set.model.scores if rule_set.model else None
        self._names_classes = rule_set.labelling.kind in (LabelKind.PREDICTED, LabelKind.CLASS_IF_CORRECT)
        labels = {label for layer in rule_set.layers.values() for label in layer.tree.label.tolist()}
        # Other given labels say nothing about the prediction, so they are matched but never vote.
        self.can_judge = self._names_classes or labels <= {CORRECT, INCORRECT}
        self._indices: dict[str, tuple[RuleIndex, Array]] = {}
        for name in self.layers if rule_set.rules and not trees else ():
            own = {at: rule for at, rule in enumerate(rule_set.rules) if rule.layer == name and rule.f1 >= least_f1}
            leaves = [*((at, rule.label, rule.support) for at, rule in own.items()), (_NO_RULE, 0, 0)]
            self._indices[name] = RuleIndex(list(own.values())), np.array(leaves)
        self._observer = Observer(rule_set, list(self.layers), threads)

    def run(self, inputs: ArrayLike | Dataset) -> Judgement:
        """Run the model on a batch of inputs and judge it. The result has the model's outputs, too."""
        data = inputs if isinstance(inputs, Dataset) else Dataset(np.asarray(inputs))
        parts = [self.judge(batch, batch.get(self._scores or "")) for batch in self._observer.batches(data)]
        outputs = [part.outputs for part in parts if part.outputs is not None]
        columns = zip(*((part.votes, part.familiar, part._leaves) for part in parts), strict=True)
        votes, familiar, leaves = map(np.concatenate, columns)
        scores = np.concatenate(outputs) if outputs else None
        return Judgement(self.layers, votes, scores, familiar, leaves, self._least_lead)

    def judge(self, activations: Mapping[str, ArrayLike], outputs: ArrayLike | None = None) -> Judgement:
        """Judge a batch that has been run elsewhere, from each of `layers`. Rules for classes need `outputs`."""
        values = {name: self._layer_values(name, activations) for name in self.layers}
        if outputs is None and self._scores is not None and self._scores in activations:
            outputs = activations[self._scores]
        scores = None if outputs is None else _rows(outputs)
        if self._names_classes and scores is None:
            raise InputError.at(None, "rules for classes are compared with the prediction", "pass `outputs`")
        expected = self.labelling.predict(scores)[:, None] if self._names_classes and scores is not None else CORRECT
        leaves = np.stack([self._ask(name, each) for name, each in values.items()], axis=1)
        voting = self.can_judge & (leaves[..., 2] >= max(self._least_support, 1))
        familiar = np.ones(len(leaves), dtype=bool)
        for name, layer in self._rule_set.layers.items():
            if layer.familiar and not self._anywhere:
                familiar &= layer.familiar.contains(values[name])
        votes = np.where(leaves[..., 1] == expected, 1, -1) * voting
        return Judgement(self.layers, votes, scores, familiar, leaves, self._least_lead)

    def _layer_values(self, name: str, activations: Mapping[str, ArrayLike]) -> Array:
        values, size = _rows(activations[name]) if name in activations else None, self._rule_set.layers[name].size
        if values is None or values.shape[1] != size:
            raise InputError.at(None, f"the monitor needs {size} activations of `{name}` for each input")
        return values

    def _ask(self, layer: str, activations: Array) -> Array:
        """[input, 3]: the rule, label and support of what each input matches."""
        if self._indices:
            index, table = self._indices[layer]
            leaves = table[index.first_matches(activations)]
        else:
            tree = self._rule_set.layers[layer].tree
            at = tree.leaves_of(activations)
            support = tree.support[at] * (tree.pure[at] | (not self._pure_only))
            leaves = np.stack([np.full(len(at), _NO_RULE), tree.label[at], support], axis=1)
        leaves[~np.isfinite(activations).all(axis=1), 2] = 0
        return np.asarray(leaves)


def _commonest(matches: Sequence[Match]) -> int | None:
    supports = defaultdict(list)
    for match in matches:
        supports[match.label].append(match.support)
    return max(supports, key=lambda label: (len(supports[label]), sum(supports[label])), default=None)


def _rows(values: ArrayLike) -> Array:
    array = np.asarray(values)
    return array.reshape(len(array), -1)
