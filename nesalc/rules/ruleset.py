"""Everything that `analyze` learns, and where it came from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nesalc.diagnostics import InputError, Span, did_you_mean
from nesalc.ir.exact import Shape
from nesalc.rules.data import Split
from nesalc.rules.familiarity import Familiar
from nesalc.rules.labels import Labelling
from nesalc.rules.model import Model, model_digest
from nesalc.rules.rule import Rule
from nesalc.rules.tree import Tree


@dataclass(frozen=True)
class ModelReference:
    path: Path
    sha256: str
    input: str
    input_shape: Shape
    input_sizes: Mapping[str, int]  # Of each of several inputs, in their order in a row. Empty if there is one.
    scores: str  # The tensor that predictions are read from.
    scores_size: int

    def checked_path(self) -> Path:
        if model_digest(self.path) != self.sha256:
            message = "this is not the model that the rules were inferred from: its SHA-256 differs"
            raise InputError.at(Span(str(self.path)), message, "run `nesalc rules analyze` again")
        return self.path

    def open(self, threads: int = 0) -> Model:
        return Model(self.checked_path(), self.scores, threads)


@dataclass(frozen=True)
class Layer:
    shape: Shape
    hidden: bool  # Whether a layer with weights follows.
    tree: Tree
    familiar: Familiar | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Caution:
    """What a monitor asks of its votes. The defaults ask nothing, for rule files that do not say."""

    least_support: int = 1  # Of a rule that votes.
    least_lead: int = 1  # Of one side over the other.

    @staticmethod
    def suited(inputs: int, layers: int) -> "Caution":
        """The small leaves of a tree lie along its borders, which is where the model errs."""
        return Caution(math.ceil(inputs / 400), math.ceil(layers / 5))


@dataclass(frozen=True)
class RuleSet:
    model: ModelReference | None  # None if the activations were given.
    labelling: Labelling
    training: Split
    validation: Split | None
    layers: Mapping[str, Layer]
    rules: tuple[Rule, ...]
    caution: Caution = Caution()
    place: Span | None = None

    def needed_model(self) -> ModelReference:
        if self.model is None:
            message = "these rules come from given activations, so they name no model"
            raise InputError.at(self.place, message, "run `nesalc rules analyze` on a model")
        return self.model

    def candidates(self, label: int | None, layer: str | None) -> list[Rule]:
        """The rules that fit, best first: by support, with hidden layers before the output's."""
        if layer is not None and layer not in self.layers:
            hint = did_you_mean(layer, self.layers) or f"the layers are {', '.join(self.layers)}"
            raise InputError.at(self.place, f"the file has no layer `{layer}`", hint)
        rules = [rule for rule in self.rules if layer in (None, rule.layer)]
        if not rules:
            raise InputError.at(self.place, "the file holds no rules", "run `analyze` without --trees-only")
        fitting = [rule for rule in rules if label in (None, rule.label)]
        if not fitting:
            known = ", ".join(map(self.labelling.name, sorted({rule.label for rule in rules})))
            raise InputError.at(self.place, f"no rule has the label {label}", f"the labels are {known}")
        return sorted(fitting, key=lambda rule: (not self.layers[rule.layer].hidden, -rule.support))
