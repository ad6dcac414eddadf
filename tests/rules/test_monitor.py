"""`nesalc rules monitor` and `coverage`, and the `Monitor` class."""

import numpy as np
import pytest

from nesalc import InputError, Monitor
from tests.support.commands import nesalc
from tests.support.rule_files import analyzed, matching


def verdicts(*flags):
    return nesalc("rules", "monitor", "rules.json", "--inputs", "set.npz:vx", "--format", "json", *flags).json[
        "verdicts"
    ]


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
    assert judgement.verdicts == monitor.judge(tensors).verdicts == verdicts()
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


def test_coverage_counts_the_inputs_of_each_rule(analyze, values):
    rules = analyze("--layer", "hidden_0", "--on-off")["rules"]
    masks = np.array([matching(rule, values[1]) for rule in rules])
    report = nesalc("rules", "coverage", "rules.json", "--inputs", "set.npz:vx", "--format", "json").json
    assert [rule["hits"] for rule in report["rules"]] == masks.sum(axis=1).tolist()
    assert report["coverage"] == masks.any(axis=1).mean() < 1
    assert report["unmatched"] == np.flatnonzero(~masks.any(axis=0)).tolist()
    assert "The missed rules" in nesalc("rules", "coverage", "rules.json", "--inputs", "set.npz:vx").out
