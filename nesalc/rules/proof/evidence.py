"""The data that a rule was learned from, run through the model again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array
from nesalc.rules.data import DataSource
from nesalc.rules.proof.region import Cell, Space
from nesalc.rules.rule import Rule
from nesalc.rules.ruleset import ModelReference, RuleSet


@dataclass(frozen=True)
class Covered:
    """Counts of inputs: in the proved region, matching the rule, and in all."""

    inside: int
    matches: int
    total: int

    @property
    def share(self) -> float:
        """Of the matches."""
        return self.inside / max(self.matches, 1)


@dataclass(frozen=True, eq=False)
class Samples:
    points: Mapping[Space, Array]  # Each [input, coordinate].
    outputs: Array
    matched: Array  # Which inputs match the rule.

    @cached_property
    def matches(self) -> "Samples":
        rows = self.matched
        return Samples({space: each[rows] for space, each in self.points.items()}, self.outputs[rows], rows[rows])

    def covered(self, cells: Sequence[Cell]) -> Covered:
        inside = np.zeros(len(self.matches.outputs), dtype=bool)
        for cell in cells:
            inside |= cell.contains(self.matches.points[cell.space])
        return Covered(int(inside.sum()), len(inside), len(self.outputs))


@dataclass(frozen=True)
class Evidence:
    model: ModelReference
    rule: Rule
    training: Samples
    validation: Samples | None
    layer_range: Cell  # The box that the layer stays in for every input.
    rectified: Rule | None = None  # What the rule implies after a ReLU that follows its layer.


def gather_evidence(rule_set: RuleSet, rule: Rule, threads: int = 0) -> Evidence:
    reference = rule_set.needed_model()
    model = reference.open(threads)
    tap, later = model.tap([rule.layer, reference.scores]), model.layout.rectified(rule.layer)

    def samples(source: DataSource) -> Samples:
        values = tap.run(model.input.shaped(source.load()))
        points = {Space.INPUT: values[reference.input], Space.LAYER: values[rule.layer]}
        points |= {Space.RECTIFIED: values[rule.layer].clip(min=0)} if later else {}
        return Samples(points, values[reference.scores], rule.matches(values[rule.layer]))

    training = samples(rule_set.training.inputs)
    if not training.matched.any():
        message = f"no input of {rule_set.training.inputs} matches the rule"
        raise InputError.at(rule_set.place, message, "if the data have changed, run `nesalc rules analyze` again")
    validation = samples(rule_set.validation.inputs) if rule_set.validation else None
    sides = (np.full(rule_set.layers[rule.layer].size, side) for side in model.layout.range_of(rule.layer))
    rectified = rule.rectified(later) if later else None
    return Evidence(reference, rule, training, validation, Cell.box(Space.LAYER, *sides), rectified)
