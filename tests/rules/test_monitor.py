"""`nesalc rules monitor` and `coverage`, and the `Monitor` class."""

import json
from pathlib import Path

import numpy as np
import pytest

from nesalc import InputError, Monitor
from tests.support.commands import ROOT, nesalc
from tests.support.rule_files import analyzed, matching, random_layers, run_layers

DIGITS, PATCHED = ROOT / "examples/data/digits.npz", ROOT / "examples/rules/data.npz"
PLAIN_MAJORITY = "--anywhere", "--least-lead", 1, "--least-support", 1


def monitored(*flags):
    return nesalc("rules", "monitor", "rules.json", "--inputs", "set.npz:vx", "--format", "json", *flags).json


def verdicts(*flags):
    return monitored(*PLAIN_MAJORITY, *flags)["verdicts"]


def by_majority(rules, tensors, expected=1):
    votes = sum(matching(rule, tensors) * np.where(rule["label"] == expected, 1, -1) for rule in rules)
    return np.select([votes > 0, votes < 0], ["correct", "incorrect"], "uncertain").tolist()


@pytest.mark.parametrize("flags", [[], ["--on-off"], ["--top"]])
def test_the_layers_vote_by_their_rules(analyze, values, flags):
    rules = analyze("--layers", "activations", *flags)["rules"]
    assert verdicts() == by_majority(rules, values[1])
    assert set(verdicts()) == {"correct", "incorrect", "uncertain"}


def test_rules_for_classes_vote_on_the_prediction(analyze, values):
    rules = analyze("--label", "class-if-correct")["rules"]
    assert verdicts() == by_majority(rules, values[1], expected=values[1]["output"].argmax(axis=1))


def test_weak_rules_can_be_left_out(analyze, values):
    rules = analyze()["rules"]
    strong = [rule for rule in rules if rule["training"]["f1"] + rule["validation"]["f1"] >= 2 * 0.4]
    assert verdicts("--least-f1", 0.4) == by_majority(strong, values[1]) != verdicts()
    assert set(verdicts("--least-f1", 1, "--inputs", "set.npz:x")) <= {"correct", "incorrect"}


def test_no_votes_is_uncertain(analyze):
    analyze("--layer", "hidden_1")
    assert set(verdicts("--least-f1", 1)) == {"uncertain"}


def test_the_pure_leaves_of_the_trees_are_the_rules(analyze):
    analyze("--on-off", "--layer", "hidden_1")
    by_rules = verdicts()
    assert analyze("--on-off", "--layer", "hidden_1", "--trees-only")["rules"] == []
    assert verdicts("--pure-only") == by_rules
    assert verdicts().count("uncertain") == 0 < by_rules.count("uncertain")


def test_the_class_runs_the_model_or_takes_its_activations(analyze, values):
    analyze()
    monitor, tensors = Monitor("rules.json"), values[1]
    judgement = monitor.run(tensors["input"])
    assert judgement.verdicts == monitor.judge(tensors).verdicts == monitored()["verdicts"]
    assert judgement.outputs == pytest.approx(tensors["output"], abs=1e-5)
    assert np.mean((np.array(judgement.verdicts) == "incorrect") == (tensors["input"][:, 0] > 0.6)) > 0.9


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_gets_no_verdict(analyze, value):
    analyze("--layer", "input")
    monitor = Monitor("rules.json")
    with pytest.raises(InputError, match="not finite"):
        monitor.run([[0, value, 0]])
    assert monitor.judge({"input": [[0, value, 0], [0, 0, 0]]}).verdicts == ["uncertain", "correct"]


def test_given_activations_are_monitored_without_a_model(folder):
    data = np.load("set.npz")
    np.save("fine.npy", data["x"][:, 1] > 0)
    rules = analyzed("--activations", "--inputs", "set.npz:x", "--labels", "fine.npy")["rules"]
    assert verdicts() == by_majority(rules, {"activations": data["vx"]})


def test_a_file_without_the_newer_fields_votes_by_plain_majority(analyze, values):
    document = analyze()
    far = run_layers(random_layers(1, [3, 8, 6, 3]), 100 * values[1]["input"])
    assert set(Monitor("rules.json").judge(far).verdicts) == {"uncertain"}
    del document["monitor"]
    for layer in document["layers"]:
        del layer["familiar"]
    Path("rules.json").write_text(json.dumps(document))
    assert monitored()["verdicts"] == by_majority(document["rules"], values[1])
    assert Monitor("rules.json").judge(far).verdicts == by_majority(document["rules"], far)


def test_rules_of_little_support_do_not_vote(analyze, values):
    rules = [rule for rule in analyze("--label", "predicted")["rules"] if rule["support"] >= 60]
    expected = by_majority(rules, values[1], expected=values[1]["output"].argmax(axis=1))
    assert verdicts("--least-support", 60) == expected != verdicts()


@pytest.mark.parametrize("network", ["classifier", "backdoored"])
def test_with_rare_mistakes_the_defaults_doubt_most_of_them_and_noise_but_few_others(folder, network):
    model, training = ROOT / f"examples/networks/{network}.onnx", f"{DIGITS}:x_train"
    run = nesalc("rules", "analyze", model, "--inputs", training, "--labels", f"{DIGITS}:y_train", "-o", "rules.json")
    assert "too few mistakes" in run.err
    data = np.load(DIGITS)
    report = monitored("--inputs", f"{DIGITS}:x_val", "--labels", f"{DIGITS}:y_val")
    wrong = Monitor("rules.json").run(data["x_val"]).outputs.argmax(axis=1) != data["y_val"]
    doubted = np.array(report["verdicts"]) != "correct"
    assert doubted[wrong].mean() >= 0.5 and doubted[~wrong].mean() < 0.15
    counts = wrong.sum(), doubted[wrong].sum(), (~wrong).sum(), doubted[~wrong].sum()
    assert tuple(report["doubts"].values()) == counts
    noise = Monitor("rules.json").run(np.random.default_rng(0).random((200, 8, 8)))
    assert set(noise.verdicts) == {"uncertain"} and not noise.familiar.any()


def test_each_input_has_its_rules_and_their_commonest_label(analyze, values):
    rules = analyze("--label", "given", "--layers", "activations", "--layer", "input")["rules"]
    assert "--matches" in nesalc("rules", "monitor", "rules.json", "--inputs", "set.npz:vx").err
    report = monitored("--matches", "--labels", "set.npz:vy")
    masks = np.array([matching(rule, values[1]) for rule in rules]).T
    for mask, matches, label in zip(masks, report["matches"], report["labels"], strict=True):
        assert [match["rule"] for match in matches] == np.flatnonzero(mask).tolist()
        counts = np.bincount([rules[at]["label"] for at in np.flatnonzero(mask)])
        assert counts[label] == counts.max()
    assert report["right_labels"] == (report["labels"] == values[1]["labels"]).sum() and "verdicts" not in report


def test_triggered_inputs_get_their_labels_back(folder):
    data = ROOT / "examples/networks/backdoored.onnx", "--inputs", f"{PATCHED}:mixed_train", "--label", "given"
    analyzed(*data, "--labels", f"{PATCHED}:clean_train")
    analyzed(*data, "--labels", f"{DIGITS}:y_train", output="digits.json")
    report = monitored("--inputs", f"{PATCHED}:mixed_val", "--recover", "digits.json", "--labels", f"{DIGITS}:y_val")
    classes, truth, clean = np.array(report["classes"]), np.load(DIGITS)["y_val"], np.load(PATCHED)["clean_val"] == 1
    predicted = Monitor("rules.json").run(np.load(PATCHED)["mixed_val"]).outputs.argmax(axis=1)
    assert (classes == truth)[~clean].mean() >= 0.8
    assert (classes == truth)[clean & (predicted == truth)].all()
    assert report["recovery"]["restored"] == ((classes == truth) & (predicted != truth)).sum()


def test_coverage_counts_the_inputs_of_each_rule(analyze, values):
    rules = analyze("--layer", "hidden_0", "--on-off")["rules"]
    masks = np.array([matching(rule, values[1]) for rule in rules])
    report = nesalc("rules", "coverage", "rules.json", "--inputs", "set.npz:vx", "--format", "json").json
    assert [rule["hits"] for rule in report["rules"]] == masks.sum(axis=1).tolist()
    assert report["coverage"] == masks.any(axis=1).mean() < 1
    assert report["unmatched"] == np.flatnonzero(~masks.any(axis=0)).tolist()
    assert "The missed rules" in nesalc("rules", "coverage", "rules.json", "--inputs", "set.npz:vx").out
