"""The rule file: versioned JSON, whose paths are relative to the file."""

import json
import math
import os
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from nesalc.data import files
from nesalc.diagnostics import InputError, Span
from nesalc.ir.exact import Array
from nesalc.rules.data import DataSource, Split
from nesalc.rules.familiarity import Familiar
from nesalc.rules.labels import LabelKind, Labelling
from nesalc.rules.rule import Condition, Rule, Scores
from nesalc.rules.ruleset import Caution, Layer, ModelReference, RuleSet
from nesalc.rules.tree import LEAF, Tree

VERSION = 1
T = TypeVar("T")


def relative(path: Path, file: Path) -> str:
    """How `file` refers to `path`."""
    return Path(os.path.relpath(path.parent.resolve() / path.name, file.resolve().parent)).as_posix()


def write_rules(path: Path, rule_set: RuleSet) -> None:
    model = rule_set.model
    head = {
        "version": VERSION,
        "model": model and asdict(model) | {"path": relative(model.path, path)},
        "labelling": asdict(rule_set.labelling),
        "training": _split_json(rule_set.training, path),
        "validation": rule_set.validation and _split_json(rule_set.validation, path),
        "monitor": asdict(rule_set.caution),
    }
    lists = {
        "rules": map(rule_json, rule_set.rules),
        "layers": (_layer_json(name, layer) for name, layer in rule_set.layers.items()),
    }
    # One line for each rule keeps the file short, and its differences readable.
    members = [f' "{key}": {json.dumps(value)}' for key, value in head.items()]
    members += [f' "{key}": [' + ",".join(f"\n  {json.dumps(v)}" for v in each) + "\n ]" for key, each in lists.items()]
    files.write_atomically(path, "{\n" + ",\n".join(members) + "\n}\n")


def rule_json(rule: Rule) -> dict[str, Any]:
    conditions = [{"neuron": c.neuron, "operator": c.operator, "threshold": c.threshold} for c in rule.conditions]
    return asdict(replace(rule, conditions=())) | {"conditions": conditions}


def _split_json(split: Split, file: Path) -> dict[str, Any]:
    sources = {"inputs": split.inputs, "labels": split.labels}
    return {role: s and {"path": relative(s.path, file), "key": s.key} for role, s in sources.items()}


def _layer_json(name: str, layer: Layer) -> dict[str, Any]:
    tree = {field.name: getattr(layer.tree, field.name).tolist() for field in fields(Tree)}
    familiar = layer.familiar and {key: np.asarray(value).tolist() for key, value in asdict(layer.familiar).items()}
    return {"name": name, "shape": layer.shape, "hidden": layer.hidden, "tree": tree, "familiar": familiar}


def read_rules(path: Path, model: Path | None = None) -> RuleSet:
    """The file's content. `model` says where the model is now, if it has moved."""
    place, hint = Span(str(path)), "`nesalc rules analyze` writes rule files"
    try:
        document = json.loads(files.read_text(path))
        if document["version"] != VERSION:
            message = f"the rule file has version {document['version']!r}, and this nesalc reads version {VERSION}"
            raise InputError.at(place, message, "upgrade nesalc, or run `nesalc rules analyze` again")
        rule_set = _rule_set(document, path.resolve().parent if path.is_symlink() else path.parent, place)
    except json.JSONDecodeError as error:
        raise InputError.at(Span(str(path), error.lineno, error.colno), f"not JSON: {error.msg}", hint) from None
    except KeyError as error:
        raise InputError.at(place, f"not a valid rule file: {error} is missing", hint) from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError.at(place, f"not a valid rule file: {error}", hint) from None
    return rule_set if model is None else replace(rule_set, model=replace(rule_set.needed_model(), path=model))


def _rule_set(document: Any, folder: Path, place: Span) -> RuleSet:
    layers = {_typed(str, each["name"]): _layer(each) for each in document["layers"]}
    _require(layers, "it has no layers")
    labelling = document["labelling"]
    tolerance = None if labelling["tolerance"] is None else _real(labelling["tolerance"])
    return RuleSet(
        model=None if document["model"] is None else _model(document["model"], folder),
        labelling=Labelling(LabelKind(labelling["kind"]), _typed(bool, labelling["smallest_wins"]), tolerance),
        training=_split(document["training"], folder),
        validation=None if document["validation"] is None else _split(document["validation"], folder),
        layers=layers,
        rules=tuple(_rule(each, layers) for each in document["rules"]),
        caution=_caution(document["monitor"]) if "monitor" in document else Caution(),
        place=place,
    )


def _caution(caution: Any) -> Caution:
    return Caution(*(_typed(int, caution[field.name]) for field in fields(Caution)))


def _model(model: Any, folder: Path) -> ModelReference:
    path, digest, input_name, scores = (_typed(str, model[key]) for key in ("path", "sha256", "input", "scores"))
    shape = _shape(model["input_shape"])
    sizes = {name: _typed(int, size) for name, size in _typed(dict, model["input_sizes"]).items()}
    return ModelReference(folder / path, digest, input_name, shape, sizes, scores, _typed(int, model["scores_size"]))


def _split(split: Any, folder: Path) -> Split:
    def source(data: Any) -> DataSource:
        return DataSource(folder / _typed(str, data["path"]), None if data["key"] is None else _typed(str, data["key"]))

    return Split(source(split["inputs"]), None if split["labels"] is None else source(split["labels"]))


def _layer(layer: Any) -> Layer:
    dtypes = {"threshold": np.float64, "pure": np.bool_}
    arrays: dict[str, Array] = {
        f.name: np.array(layer["tree"][f.name], dtypes.get(f.name, np.int64)) for f in fields(Tree)
    }
    result = Layer(_shape(layer["shape"]), _typed(bool, layer["hidden"]), Tree(**arrays))
    tree, count = result.tree, result.tree.neuron.size
    _require(count > 0 and all(array.shape == (count,) for array in arrays.values()), "a tree's arrays differ in size")
    inner = np.flatnonzero(tree.neuron != LEAF)
    children = np.stack([tree.below[inner], tree.above[inner]])
    _require(((children > inner) & (children < count)).all(), "a tree's children must come after their parent")
    _require(((tree.neuron >= LEAF) & (tree.neuron < result.size)).all(), "a tree tests a neuron outside its layer")
    return result if layer.get("familiar") is None else replace(result, familiar=_familiar(layer["familiar"], result))


def _familiar(familiar: Any, layer: Layer) -> Familiar:
    neurons = np.array(familiar["neurons"], np.int64)
    units, centres = (np.array(familiar[key], np.float64) for key in ("units", "centres"))
    _require(centres.ndim == 2 and neurons.shape == units.shape == centres.shape[1:], "`familiar` has uneven arrays")
    _require(((neurons >= 0) & (neurons < layer.size)).all(), "`familiar` names a neuron outside its layer")
    _require((units > 0).all() and np.isfinite(centres).all(), "`familiar` needs positive units and finite centres")
    return Familiar(neurons, units, centres, _real(familiar["radius"]))


def _rule(rule: Any, layers: dict[str, Layer]) -> Rule:
    layer = _typed(str, rule["layer"])
    _require(layer in layers, f"a rule is on `{layer}`, which is not among the layers")
    conditions = tuple(_condition(each, layers[layer].size) for each in rule["conditions"])
    label, support = _typed(int, rule["label"]), _typed(int, rule["support"])
    validation = None if rule["validation"] is None else _scores(rule["validation"])
    return Rule(layer, label, conditions, support, _scores(rule["training"]), validation)


def _condition(condition: Any, size: int) -> Condition:
    neuron, operator = _typed(int, condition["neuron"]), condition["operator"]
    _require(0 <= neuron < size, f"a rule tests neuron {neuron} of a layer of {size}")
    _require(operator in ("<=", ">"), f"a condition's operator is {operator!r}, where `<=` or `>` belongs")
    return Condition(neuron, operator == ">", _real(condition["threshold"]))


def _scores(scores: Any) -> Scores:
    return Scores(*(_real(scores[field.name]) for field in fields(Scores)))


def _shape(lengths: Any) -> tuple[int, ...]:
    _require(all(_typed(int, length) > 0 for length in lengths), "a shape's lengths must be positive")
    return tuple(lengths)


def _real(value: Any) -> float:
    _require(type(value) in (int, float) and math.isfinite(value), f"{value!r} stands where a finite number belongs")
    return float(value)


def _typed(kind: type[T], value: Any) -> T:
    if type(value) is not kind:
        raise TypeError(f"{value!r} stands where a value of type {kind.__name__} belongs")
    return value


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)
