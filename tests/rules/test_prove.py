"""`nesalc rules prove`. What it proves is put to the oracle."""

import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from nesalc.backends.registry import make_backend
from nesalc.outcome import Budget, Outcome, Verdict
from nesalc.rules.proof.claim import class_claim
from nesalc.rules.proof.evidence import gather_evidence
from nesalc.rules.proof.prove import Prover
from nesalc.rules.proof.region import Cell, Space
from nesalc.rules.proof.schedule import run_searches
from nesalc.rules.proof.search import Cover, Search
from nesalc.rules.store import read_rules, rule_json
from tests.support.commands import nesalc
from tests.support.models import make_model, write_dense
from tests.support.oracle import ExactOracle, Triple
from tests.support.rule_files import analyzed, every, matching, oracle_rule, random_layers, run_layers, steps

V = "name", "v"
PATIENCE = 120  # No test waits for this: each search ends once the data are covered.


def prove(*flags):
    arguments = "rules.json", "--timeout", PATIENCE, "--jobs", 1, "-o", "proved.nesal", "--format", "json"
    return nesalc("rules", "prove", *arguments, *flags)


def confirmed():
    results = nesalc("check", "proved.nesal", "--format", "json", "--jobs", 1).json["results"]
    return {(result["verdict"], result["vacuous"]) for result in results} == {("holds", False)}


def written(*values):
    """As the program states them: in the shortest decimals."""
    return "numbers", *(Fraction(repr(float(value))) for value in values)


def oracle_for(layers, rule, cell):
    sides = [(written(*cell.lower), V)] if np.isfinite(cell.lower).all() else []
    sides += [(V, written(*cell.upper))] if np.isfinite(cell.upper).all() else []
    sides += [(("sum", ("*", written(*n), V)), written(o)) for n, o in zip(cell.normals, cell.offsets, strict=True)]
    inside, size = every(("<=", *side) for side in sides), {"v": len(cell.lower)}
    if cell.space is Space.LAYER:
        return ExactOracle(Triple({"tail": steps(layers[1:])}, size, inside, (("y", "tail", V),), oracle_rule(rule, V)))
    calls = ("y", "model", V), ("z", "head", V)
    premise = oracle_rule(rule, ("relu", ("name", "z")))
    return ExactOracle(Triple({"model": steps(layers), "head": steps(layers[:1])}, size, inside, calls, premise))


def prover_for(folder, seed, widths, backend):
    layers = random_layers(seed, widths)
    write_dense(folder / "net.onnx", layers)
    np.save("x.npy", np.random.default_rng(seed).uniform(-1, 1, (60, widths[0])).astype(np.float32))
    analyzed("net.onnx", "--inputs", "x.npy", "--layer", "hidden_0", "--top")
    rule_set = read_rules(Path("rules.json"))
    rule = rule_set.candidates(None, None)[0]
    claim = class_claim(rule.label, widths[-1], smallest_wins=False)
    return layers, rule, Prover(gather_evidence(rule_set, rule), claim, backend, Path("proved.nesal"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("widths", [[2, 4, 3], [5, 4, 3], [4, 3, 3, 3]], ids=str)
def test_the_oracle_agrees_with_every_cell_and_every_attempt(folder, seed, widths):
    layers, rule, prover = prover_for(folder, seed, widths, make_backend("auto"))
    proof, y = prover.prove(Budget.of(PATIENCE)), ("name", "y")
    assert proof.complete and proof.vacuous is False
    assert proof.training.inside >= proof.training.matches / 2
    for cell in proof.cells:
        oracle = oracle_for(layers, rule_json(rule), cell)
        assert oracle.holds(("==", ("argmax", y), ("numbers", rule.label))) is True
        assert oracle.vacuous() is False and (cell.lower < cell.upper).any()
    for attempt in proof.attempts:
        oracle = oracle_for(layers, rule_json(rule), attempt.cell)
        for name, verdict in attempt.verdicts.items():
            rival = int(name.removeprefix("class "))
            beaten = ">" if rival < rule.label else ">=", ("index", y, rule.label), ("index", y, rival)
            assert verdict is Verdict.UNKNOWN or oracle.holds(beaten) is (verdict is Verdict.HOLDS)


def test_a_rule_before_a_relu_is_proved_after_it(folder):
    layers, y = random_layers(1, [6, 4, 3]), ("name", "y")
    write_dense(folder / "net.onnx", layers)
    np.save("x.npy", np.random.default_rng(0).uniform(-1, 1, (80, 6)).astype(np.float32))
    analyzed("net.onnx", "--inputs", "x.npy", "--layer", "linear_0", "--top")
    rule_set = read_rules(Path("rules.json"))
    activations = np.random.default_rng(1).normal(size=(5000, 4)) * 3
    for rule in rule_set.rules:
        evidence = gather_evidence(rule_set, rule)
        assert evidence.rectified.matches(activations.clip(min=0))[rule.matches(activations)].all()
        prover = Prover(evidence, class_claim(rule.label, 3, False), make_backend("auto"), Path("proved.nesal"))
        proof = prover.prove(Budget.of(PATIENCE))
        assert proof.cells[0].space is Space.RECTIFIED and proof.training.share > 0.5
        oracle = oracle_for(layers, rule_json(evidence.rectified), replace(proof.cells[0], space=Space.LAYER))
        assert oracle.holds(("==", ("argmax", y), ("numbers", rule.label))) is True
    assert prove("--label", rule.label).status == 0 and confirmed()


def test_counterexamples_are_kept_as_inputs_that_match_the_rule_and_break_the_claim(folder):
    np.save("few.npy", np.load("set.npz")["vx"][:20])
    rules = analyzed("net.onnx", "--inputs", "few.npy", "--val-inputs", "set.npz:x", "--layer", "hidden_1", "--top")
    result, rule = prove("--label", 1, "--counterexamples", "found.npz").json, rules["rules"][1]
    inputs = [each for each in result["counterexamples"] if each["space"] == "input"]
    assert {each["origin"] for each in inputs} == {"validation", "solver"}
    assert np.load("found.npz")["inputs"].tolist() == [each["values"] for each in inputs]
    tensors = run_layers(random_layers(1, [3, 8, 6, 3]), np.load("found.npz")["inputs"])
    assert matching(rule, tensors).all()
    for each, scores in zip(inputs, tensors["output"], strict=True):
        assert scores[int(each["breaks"].removeprefix("class "))] >= scores[1]
    headline = nesalc("rules", "prove", "rules.json", "--label", 1, "--jobs", 1).out
    assert f"Proved for {result['share']:.1%} of the rule's training inputs" in headline


def test_a_cell_that_needs_longer_gets_the_time_that_small_cells_do_not_use_well(folder, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    points = np.linspace(0, 1, 400)[:, None]

    def solve(cell, budget):
        """A cell takes longer than a slice, unless it is tiny."""
        needed = 0.9 if cell.contains(points).sum() < 20 else 3
        verdict = Verdict.HOLDS if needed <= budget.remaining else Verdict.UNKNOWN
        clock[0] += min(needed, budget.remaining)
        return Outcome(verdict, "scripted")

    cover = Cover(np.ones(400))
    search = Search(None, Cell.box(Space.INPUT, np.zeros(1), np.ones(1)), points, cover, solve, None, slice=1.2)
    run_searches([search], cover, Budget.of(24))
    assert not cover.uncovered.any()


class Scripted:
    """Proves the queries with these numbers, and decides no other."""

    def __init__(self, *proved):
        self.proved, self.asked = proved, 0

    def solve(self, query, budget):
        self.asked += 1
        return Outcome(Verdict.HOLDS if self.asked in self.proved else Verdict.UNKNOWN, "scripted")


@pytest.mark.parametrize(("proved", "excluded"), [((), 0), ((1,), 1)])
def test_without_a_region_the_proof_is_partial_or_empty_and_never_a_point(folder, proved, excluded):
    _, _, prover = prover_for(folder, 0, [2, 4, 3], Scripted(*proved))
    proof = prover.prove(Budget.of(1))
    assert not proof.complete
    assert len(proof.claim.parts) == len(proof.cells) == excluded


@pytest.mark.parametrize("backend", ["auto", "milp", "z3"])
def test_a_true_rule_is_proved_whole_by_any_backend(folder, backend):
    write_dense(folder / "net.onnx", [([[1], [-1]], [0, 0]), ([[0, 0], [1, -1]], [0, 0])])
    np.save("x.npy", [-3.0, -2, 2, 3])
    analyzed("net.onnx", "--inputs", "x.npy", "--layer", "hidden_0")
    result = prove("--label", 1, "--backend", backend).json
    assert (result["result"], result["whole_rule"], result["vacuous"]) == ("proved", True, False)
    assert result["training"] == {"inside": 2, "matches": 2, "total": 4}
    assert confirmed()


def test_a_tie_with_an_earlier_class_is_a_counterexample(folder):
    write_dense(folder / "net.onnx", [([[1]], [0]), ([[0], [-1]], [0, 2])])
    np.save("x.npy", [0.0, 1, 3, 4])  # The rule for class 1 is `a <= 2`, and at 2 the scores tie.
    analyzed("net.onnx", "--inputs", "x.npy", "--layer", "hidden_0")
    assert prove("--label", 1).json["attempts"][0]["possible"] == ["class 0"]
    assert prove("--label", 0).json["attempts"][0]["excluded"] == ["class 1"]


@pytest.mark.parametrize("layer", ["input", "hidden_1", "output"])
def test_check_confirms_the_written_program(values, layer):
    np.save("few.npy", values[0]["input"][:40])
    data = "--inputs", "few.npy", "--val-inputs", "set.npz:vx"
    rules = analyzed("net.onnx", *data, "--smallest-wins", "--layer", layer, "--top")["rules"]
    run = prove("--label", 2)
    assert run.status == 0 and run.json["claim"] == "argmin(y) == 2"
    assert run.json["validation"]["matches"] == matching(rules[2], values[1]).sum()
    assert confirmed()
    assert nesalc("fmt", "--check", "proved.nesal").status == 0


def test_regression_bounds_are_each_proved_on_their_own(folder):
    layers = random_layers(0, [2, 4, 1])
    write_dense(folder / "net.onnx", layers)
    inputs = np.random.default_rng(0).uniform(-1, 1, (40, 2)).astype(np.float32)
    tensors = run_layers(layers, inputs)
    np.savez("r.npz", x=inputs, y=tensors["output"] + (inputs[:, :1] > 0.5))
    analyzed("net.onnx", "--inputs", "r.npz:x", "--labels", "r.npz:y", "--tolerance", 0.1, "--layer", "hidden_0")
    result = prove("--label", "correct").json
    outputs = tensors["output"][matching(result["rule"], tensors)]
    lower, upper = (float(part.split()[-1]) for part in result["claim"].split(" and "))
    assert (lower, upper) == pytest.approx((outputs.min() - 0.1, outputs.max() + 0.1), abs=0.01)
    assert result["attempts"][0]["possible"] and confirmed()
    assert prove("--label", "correct", "--side", "upper", "--of-labels").json["claim"].count("y[0]") == 1


def test_a_model_with_two_inputs_and_a_residual_edge(folder):
    nodes = [helper.make_node("Relu", ["a"], ["h"]), helper.make_node("Add", ["h", "b"], ["y"])]
    model = make_model(nodes, {"b": ["batch", 1], "a": ["batch", 2]}, ["y"])
    Path("net.onnx").write_bytes(model.SerializeToString())
    analyzed("net.onnx", "--inputs", "set.npz:x", "--layer", "h")
    result = prove("--label", 1).json
    assert result["result"] == "proved" and "cannot be cut" in result["notes"][0]
    assert "head(x[1:3])" in Path("proved.nesal").read_text() and confirmed()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label 7", "the labels are incorrect, correct"),
        ("--label correct", "name a class with --class"),
        ("--label correct --class 3", "no class 3"),
        ("--label correct --layer output", "no layer `output`"),
    ],
)
def test_a_faulty_request_is_explained(analyze, flags, message):
    analyze("--layer", "hidden_1", "--top")
    run = prove(*flags.split())
    assert run.status == 2 and message in run.err
