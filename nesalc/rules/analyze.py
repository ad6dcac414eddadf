"""Inferring rules: one tree for each layer, and one rule for each pure leaf."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from nesalc.diagnostics import InputError, Span
from nesalc.ir.exact import Array, Shape
from nesalc.rules.data import Dataset, Split
from nesalc.rules.familiarity import Familiar
from nesalc.rules.labels import LabelKind, Labelling, balanced_rows, whole_labels
from nesalc.rules.layers import LayerGroup
from nesalc.rules.model import Model, model_digest
from nesalc.rules.rule import Matcher, Rule, Scores, top_rules
from nesalc.rules.ruleset import Caution, Layer, ModelReference, RuleSet
from nesalc.rules.tree import Tree

GIVEN_LAYER = "activations"
_RARE = 0.1  # Below this share of mistakes, one rule for `correct` covers nearly everything.
_FEW = 30


@dataclass(frozen=True)
class AnalyzeOptions:
    labelling: Labelling = field(default_factory=Labelling)
    by_class_if_rare: bool = False  # Turn `correct` into `class-if-correct` if mistakes are rare.
    layers: tuple[str, ...] = ()
    group: LayerGroup | None = None  # Further layers; all of them if none is named either.
    scores: str | None = None
    on_off: bool = False
    top: bool = False
    trees_only: bool = False
    balance: bool = False
    confident: bool = False  # Count a prediction of unusually low confidence as incorrect.
    seed: int = 0
    jobs: int = 1


@dataclass(frozen=True)
class _Labelled:
    """The labels of a split, and its values as [input, ...]: inputs, or else a layer's activations."""

    values: Array
    labels: Array
    mistaken: Array | None = None  # Where the labels judge the predictions.


@dataclass(frozen=True)
class Mistakes:
    """The model's, on the training data."""

    count: int
    inputs: int

    @property
    def are_rare(self) -> bool:
        return self.count < _RARE * self.inputs

    @property
    def are_too_few(self) -> bool:
        """Whether rules that describe mistakes cannot be expected to carry over to new ones."""
        return self.are_rare or self.count < _FEW


@dataclass(frozen=True)
class Analysis:
    rule_set: RuleSet
    mistakes: Mistakes | None = None  # Where the labels judge the predictions.


def analyze(path: Path, training: Split, validation: Split | None, options: AnalyzeOptions) -> Analysis:
    model = Model(path, options.scores, threads=options.jobs)
    names = _chosen_layers(model, options)
    splits, labelling = [training, *filter(None, [validation])], options.labelling
    sets = _label_by_model(model, splits, options)
    mistaken = sets[0].mistaken
    mistakes = None if mistaken is None else Mistakes(int(mistaken.sum()), len(mistaken))
    if options.by_class_if_rare and mistakes and mistakes.are_rare:
        labelling = replace(labelling, kind=LabelKind.CLASS_IF_CORRECT)
        sets = _label_by_model(model, splits, replace(options, labelling=labelling))
    caution = Caution.suited(len(_training_rows(sets[0], options)), len(names))
    shapes = model.tap([*names, model.output]).shapes(sets[0].values)

    def learn(name: str) -> tuple[Layer, list[Rule]]:
        # The model runs again for each layer: that costs less than a tree, and all layers may not fit in memory.
        tap = model.tap([name])
        place = Span(f"{path}, tensor {name}")
        recorded = [replace(each, values=Dataset(tap.run(each.values)[name], place).values) for each in sets]
        tree, familiar, rules = _learn(name, recorded, options, caution)
        return Layer(shapes[name], name == model.input.name or model.layout.is_hidden(name), tree, familiar), rules

    with ThreadPoolExecutor(options.jobs) as pool:  # scikit-learn and the runtime release the interpreter's lock.
        layers, rules = zip(*pool.map(learn, names), strict=True)
    by_name, every_rule = dict(zip(names, layers, strict=True)), tuple(rule for own in rules for rule in own)
    rule_set = RuleSet(_reference(model, shapes), labelling, training, validation, by_name, every_rule, caution)
    return Analysis(rule_set, mistakes)


def analyze_activations(training: Split, validation: Split | None, options: AnalyzeOptions) -> Analysis:
    """The same where the data already are one layer's activations, and the labels are given."""
    loaded = [split.load() for split in (training, validation) if split]
    shape = loaded[0][0].values.shape[1:] or (1,)
    size = math.prod(shape)
    sets = [_Labelled(rows.rows(size, "a training row"), whole_labels(_needed(truth))) for rows, truth in loaded]
    name = options.layers[0] if options.layers else GIVEN_LAYER
    caution = Caution.suited(len(_training_rows(sets[0], options)), 1)
    tree, familiar, rules = _learn(name, sets, options, caution)
    layers = {name: Layer(shape, True, tree, familiar)}
    return Analysis(RuleSet(None, options.labelling, training, validation, layers, tuple(rules), caution))


def _reference(model: Model, shapes: Mapping[str, Shape]) -> ModelReference:
    ports = model.input.ports
    return ModelReference(
        path=model.path,
        sha256=model_digest(model.path),
        input=model.input.name,
        input_shape=shapes[model.input.name],
        input_sizes={port.name: port.size for port in ports} if len(ports) > 1 else {},
        scores=model.output,
        scores_size=math.prod(shapes[model.output]),
    )


def _chosen_layers(model: Model, options: AnalyzeOptions) -> list[str]:
    group = options.group or (None if options.layers else LayerGroup.ALL)
    names = list(map(model.checked, options.layers))
    if group is LayerGroup.ALL and not options.on_off:
        names.append(model.input.name)
    names += model.layout.group(group) if group else []
    if not names:
        raise InputError.at(Span(str(model.path)), "the model has no such layers", "name a tensor with --layer")
    return list(dict.fromkeys(names))


def _label_by_model(model: Model, splits: Sequence[Split], options: AnalyzeOptions) -> list[_Labelled]:
    labelling, tap = options.labelling, model.tap([model.output])
    sets: list[_Labelled] = []
    floor = None
    for data, truth in (split.load() for split in splits):
        inputs = model.input.shaped(data)
        if labelling.kind is LabelKind.GIVEN:
            labels = whole_labels(_needed(truth))
        else:
            outputs = tap.run(inputs)[model.output]
            if options.confident and not sets:  # The training data set the floor for both.
                floor = labelling.confidence_floor(outputs)
            labels = labelling.judge(outputs, None if labelling.kind is LabelKind.PREDICTED else _needed(truth), floor)
        sets.append(_Labelled(inputs, labels, labelling.mistaken(labels)))
    return sets


def _needed(truth: Dataset | None) -> Dataset:
    if truth is None:
        hint = "give --labels with --inputs and --val-labels with --val-inputs, or use --label predicted"
        raise InputError.at(None, "this kind of label needs the labels of the data", hint)
    return truth


def _training_rows(training: _Labelled, options: AnalyzeOptions) -> Array:
    return balanced_rows(training.labels, options.seed) if options.balance else np.arange(len(training.labels))


def _learn(
    name: str, sets: Sequence[_Labelled], options: AnalyzeOptions, caution: Caution
) -> tuple[Tree, Familiar, list[Rule]]:
    training = sets[0]
    rows = _training_rows(training, options) if options.balance else slice(None)  # A slice copies nothing.
    tree = Tree.fit(training.values[rows], training.labels[rows], options.on_off, options.seed)
    paths = [] if options.trees_only else list(tree.pure_paths())
    matcher = Matcher([conditions for _, conditions in paths])
    masks = [matcher.matches(each.values) for each in sets]
    rules = []
    for (leaf, conditions), *matched in zip(paths, *masks, strict=True):
        label = int(tree.label[leaf])
        scores = [Scores.of(mask, each.labels == label) for mask, each in zip(matched, sets, strict=True)]
        validation = scores[1] if len(scores) > 1 else None
        rules.append(Rule(name, label, conditions, int(tree.support[leaf]), scores[0], validation))
    rules.sort(key=lambda rule: (rule.label, -rule.support))
    familiar = Familiar.fit(training.values, tree.leaves_of(training.values), caution.least_support, options.seed)
    return tree, familiar, top_rules(rules) if options.top else rules
