"""Judging at run time whether a model's predictions can be trusted."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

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


@dataclass(frozen=True, eq=False)
class Judgement:
    layers: tuple[str, ...]
    votes: Array  # [input, layer]: 1 for correct, -1 for incorrect and 0 for no vote.
    outputs: Array | None  # The model's scores as [input, output], if they are known.

    @property
    def verdicts(self) -> list[str]:
        """For each input `correct` or `incorrect` by the majority of the votes, or `uncertain` on a tie."""
        return [_VERDICT_BY_SIGN[sign] for sign in np.sign(self.votes.sum(axis=1)).tolist()]


class Monitor:
    """Each layer of a rule file votes on whether the model is right about an input.

    A layer votes by its rules with an F1 of at least `least_f1` or, with `trees`, by its whole tree, where
    `pure_only` makes mixed leaves abstain. `model` says where the model is now, if it has moved.
    """

    def __init__(
        self,
        rules: str | os.PathLike[str],
        *,
        model: str | os.PathLike[str] | None = None,
        trees: bool = False,
        least_f1: float = 0.0,
        pure_only: bool = False,
        threads: int = 0,
    ) -> None:
        rule_set = self._rule_set = read_rules(Path(rules), None if model is None else Path(model))
        self.layers = tuple(rule_set.layers)
        self._pure_only = pure_only
        self._scores = rule_set.model.scores if rule_set.model else None
        self._names_classes = rule_set.labelling.kind in (LabelKind.PREDICTED, LabelKind.CLASS_IF_CORRECT)
        labels = {label for layer in rule_set.layers.values() for label in layer.tree.label.tolist()}
        if not self._names_classes and not labels <= {CORRECT, INCORRECT}:
            message = "given labels make a monitor only if they are 1 for correct and 0 for incorrect"
            raise InputError.at(rule_set.place, message, "run `analyze` with --label correct")
        self._indices: dict[str, RuleIndex] | None = None
        if rule_set.rules and not trees:
            trusted = [rule for rule in rule_set.rules if rule.f1 >= least_f1]
            self._indices = {name: RuleIndex([r for r in trusted if r.layer == name]) for name in self.layers}
        self._observer = Observer(rule_set, list(self.layers), threads)

    def run(self, inputs: ArrayLike | Dataset) -> Judgement:
        """Run the model on a batch of inputs and judge it. The result has the model's outputs, too."""
        data = inputs if isinstance(inputs, Dataset) else Dataset(np.asarray(inputs))
        parts = [self.judge(batch, batch.get(self._scores or "")) for batch in self._observer.batches(data)]
        outputs = [part.outputs for part in parts if part.outputs is not None]
        votes = np.concatenate([part.votes for part in parts])
        return Judgement(self.layers, votes, np.concatenate(outputs) if outputs else None)

    def judge(self, activations: Mapping[str, ArrayLike], outputs: ArrayLike | None = None) -> Judgement:
        """Judge a batch that has been run elsewhere, from each of `layers`. Rules for classes need `outputs`."""
        scores = None if outputs is None else _rows(outputs)
        if self._names_classes and scores is None:
            raise InputError.at(None, "rules for classes are compared with the prediction", "pass `outputs`")
        expected = self._rule_set.labelling.predict(scores) if self._names_classes and scores is not None else CORRECT
        votes = []
        for name in self.layers:
            values, size = _rows(activations[name]) if name in activations else None, self._rule_set.layers[name].size
            if values is None or values.shape[1] != size:
                raise InputError.at(None, f"the monitor needs {size} activations of `{name}` for each input")
            labels, voting = self._ask(name, values)
            voting &= np.isfinite(values).all(axis=1)
            votes.append(np.where(labels == expected, 1, -1) * voting)
        return Judgement(self.layers, np.stack(votes, axis=1), scores)

    def _ask(self, layer: str, activations: Array) -> tuple[Array, Array]:
        """The label that the layer gives each input, and whether it gives one."""
        if self._indices is not None:
            return self._indices[layer].first_labels(activations)
        tree = self._rule_set.layers[layer].tree
        leaves = tree.leaves_of(activations)
        return tree.label[leaves], tree.pure[leaves] | (not self._pure_only)


def _rows(values: ArrayLike) -> Array:
    array = np.asarray(values)
    return array.reshape(len(array), -1)
