"""`nesalc rules analyze`."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from nesalc.rules import tree
from tests.support.commands import nesalc
from tests.support.models import make_model, write_dense
from tests.support.rule_files import analyzed, matching


def predicted(tensors):
    return tensors["output"].argmax(axis=1)


LABELS = {
    "--label predicted": predicted,
    "--label predicted --smallest-wins": lambda tensors: tensors["output"].argmin(axis=1),
    "--label predicted --on-off": predicted,
    "--label correct": lambda tensors: predicted(tensors) == tensors["labels"],
    "--label class-if-correct": lambda t: np.where(predicted(t) == t["labels"], t["labels"], -1),
    "--label given": lambda tensors: tensors["labels"],
}


def layers_of(document):
    return [layer["name"] for layer in document["layers"]]


@pytest.mark.parametrize("flags", LABELS)
def test_rules_are_pure_and_their_scores_are_right(analyze, values, flags):
    training, validation = values
    rules = analyze("--layer", "hidden_0", *flags.split())["rules"]
    assert len(rules) > 1
    for rule in rules:
        labels = LABELS[flags](training)[matching(rule, training)]
        assert len(labels) == rule["support"] and (labels == rule["label"]).all()
        matched, relevant = matching(rule, validation), LABELS[flags](validation) == rule["label"]
        hits = (matched & relevant).sum()
        assert rule["validation"]["precision"] == pytest.approx(hits / max(matched.sum(), 1))
        assert rule["validation"]["recall"] == pytest.approx(hits / relevant.sum())
        assert rule["validation"]["f1"] == pytest.approx(2 * hits / (matched.sum() + relevant.sum()))
    thresholds = {condition["threshold"] for rule in rules for condition in rule["conditions"]}
    assert (thresholds == {0}) == ("--on-off" in flags)


@pytest.mark.parametrize(
    ("flags", "layers"),
    [
        ("", "input linear_0 hidden_0 linear_1 hidden_1 output"),
        ("--on-off", "linear_0 hidden_0 linear_1 hidden_1 output"),
        ("--layers dense", "linear_0 linear_1 output"),
        ("--layers activations", "hidden_0 hidden_1"),
        ("--layers dense-and-activations", "linear_0 hidden_0 linear_1 hidden_1 output"),
        ("--layer hidden_1 --layer input", "hidden_1 input"),
    ],
)
def test_the_choice_of_layers(analyze, flags, layers):
    assert layers_of(analyze(*flags.split())) == layers.split()


def test_top_keeps_the_rule_of_highest_support_for_each_layer_and_label(analyze):
    every, top = analyze()["rules"], analyze("--top")["rules"]
    assert len(top) == len({(rule["layer"], rule["label"]) for rule in every})
    for rule in top:
        rivals = [other for other in every if (other["layer"], other["label"]) == (rule["layer"], rule["label"])]
        assert rule["support"] == max(other["support"] for other in rivals)


def test_balancing_keeps_every_label_and_follows_the_seed(analyze, values):
    flags = "--layer", "input", "--label", "given", "--balance", "--seed"
    rules = analyze(*flags, 1)["rules"]
    supports = [sum(rule["support"] for rule in rules if rule["label"] == label) for label in range(3)]
    assert supports == [np.bincount(values[0]["labels"]).min()] * 3
    assert rules == analyze(*flags, 1)["rules"] != analyze(*flags, 2)["rules"]


def test_a_doubtful_prediction_counts_as_incorrect_with_the_confidence_filter(folder):
    write_dense(folder / "sign.onnx", [([[-1], [1]], [0, 0])])
    np.savez("sign.npz", x=np.append(np.linspace(5, 6, 20), 0.01), y=np.ones(21))
    arguments = "sign.onnx", "--inputs", "sign.npz:x", "--labels", "sign.npz:y", "--layer", "input", "--confident"
    assert [(rule["label"], rule["support"]) for rule in analyzed(*arguments)["rules"]] == [(0, 1), (1, 20)]


def test_regression_is_correct_within_the_tolerance(folder):
    write_dense(folder / "double.onnx", [([[2]], [0])])
    Path("x.csv").write_text("speed\n1\n2\n3\n4\n")
    Path("y.csv").write_text("2\n4.25\n6.75\n9\n")
    rules = analyzed("double.onnx", "--inputs", "x.csv", "--labels", "y.csv", "--tolerance", 0.5, "--layer", "input")
    assert [(rule["label"], rule["conditions"]) for rule in rules["rules"]] == [
        (0, [{"neuron": 0, "operator": ">", "threshold": 2.5}]),
        (1, [{"neuron": 0, "operator": "<=", "threshold": 2.5}]),
    ]


def test_a_layer_too_wide_for_a_tree_keeps_its_telling_neurons(folder, monkeypatch):
    monkeypatch.setattr(tree, "MOST_NEURONS", 10)
    activations = np.random.default_rng(0).normal(size=(100, 500)) + 1e4
    activations[:, :20] = 0
    np.savez("wide.npz", a=activations, y=activations[:, 321] > 1e4)
    document = analyzed("--activations", "--inputs", "wide.npz:a", "--labels", "wide.npz:y")
    assert document["model"] is None
    assert [[each["neuron"] for each in rule["conditions"]] for rule in document["rules"]] == [[321], [321]]


def test_one_label_gives_a_rule_without_conditions_and_a_warning(folder):
    np.save("ones.npy", np.ones(300))
    run = nesalc("rules", "analyze", "--activations", "--inputs", "set.npz:x", "--labels", "ones.npy", "--format=json")
    assert [rule["conditions"] for rule in run.json["rules"]] == [[]]
    assert "one label" in run.err


@pytest.mark.parametrize("shape", [["batch", 3], [1, 3], [3], [1, 1, 1, 3], ["batch", "width"]])
def test_any_operator_and_any_kind_of_batch_axis_will_do(folder, shape):
    model = make_model([helper.make_node("Sin", ["x"], ["y"])], {"x": shape}, ["y"])
    Path("sine.onnx").write_bytes(model.SerializeToString())
    sines = np.sin(np.load("set.npz")["x"])
    rules = analyzed("sine.onnx", "--inputs", "set.npz:x", "--layer", "y")["rules"]
    assert sum(rule["support"] for rule in rules) == 300
    assert all((sines[matching(rule, {"y": sines})].argmax(axis=1) == rule["label"]).all() for rule in rules)


def test_a_classifier_from_scikit_learn_is_read_by_its_probabilities(folder):
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression

    data = np.load("set.npz")
    classifier = LogisticRegression().fit(data["x"], data["y"])
    Path("linear.onnx").write_bytes(to_onnx(classifier, data["x"][:1]).SerializeToString())
    rules = analyzed("linear.onnx", "--inputs", "set.npz:x")["rules"]
    supports = [sum(r["support"] for r in rules if (r["layer"], r["label"]) == ("X", label)) for label in range(3)]
    assert supports == np.bincount(classifier.predict(data["x"])).tolist()


def test_the_file_names_its_model_by_a_relative_path_and_a_hash(folder):
    model = analyzed("net.onnx", "--inputs", "set.npz:x", "--top", output="out/rules.json")["model"]
    assert model["path"] == "../net.onnx"
    assert model["sha256"] == hashlib.sha256(Path("net.onnx").read_bytes()).hexdigest()


def test_a_program_can_import_the_rules(analyze, values):
    [rule, *_] = analyze("--layer", "hidden_1", "--top", "--label", "predicted", "--nesal", "found.nesal")["rules"]
    mask = matching(rule, values[0])
    Path("p.nesal").write_text(
        f'import "found.nesal"\ndata xs = "set.npz"["x"]\nproperty p(x) for i in [{mask.argmax()}, {mask.argmin()}]:\n'
        "{ x == xs[i] } a <- layer(x) { layer_label_0_rule_1(a) }"
    )
    assert nesalc("check", "p.nesal", "--format", "json", "--jobs", 1).verdicts == ["holds", "violated"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net.onnx --inputs set.npz:x --layer hiden_1", "did you mean `hidden_1`"),
        ("net.onnx --inputs set.npz:y", "each row has 1 values, but the model's input has 3"),
        ("net.onnx --inputs set.npz:z", "no array `z`"),
        ("net.onnx --inputs set.npz:x --labels set.npz:vy", "100 labels for the 300 inputs"),
        ("net.onnx --inputs set.npz:x --labels set.npz:x", "not one-hot"),
        ("net.onnx --inputs set.npz:x --label correct", "needs the labels"),
        ("net.onnx --inputs set.npz:x --tolerance 1", "--tolerance needs"),
        ("set.npz --inputs set.npz:x", "not an ONNX model"),
        ("--inputs set.npz:x", "either a MODEL or --activations"),
    ],
)
def test_a_faulty_call_is_explained_and_writes_nothing(folder, arguments, message):
    run = nesalc("rules", "analyze", *arguments.split(), "-o", "rules.json")
    assert run.status == 2 and message in run.err
    assert not Path("rules.json").exists()
