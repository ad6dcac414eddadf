import time
from dataclasses import replace
from fractions import Fraction
from importlib.util import find_spec

import numpy as np
import pytest
from onnx import helper

from nesalc.backends.registry import make_backend
from nesalc.diagnostics import InputError
from nesalc.ir.exact import Exact
from nesalc.outcome import OUT_OF_TIME, Budget, Verdict
from tests.stress.trial import run_trial
from tests.support.models import make_model, write_dense
from tests.support.programs import GAP, instances_of, write_gap_network

TOLERANT = ["milp", *(["marabou"] if find_spec("maraboupy") else [])]
SOLVERS = [*TOLERANT, "z3", "cvc5"]


def query_of(precondition, goal, folder):
    text = f'network f = "f.onnx" property p(x): {{ {precondition} }} y <- f(x) {{ {goal} }}'
    return instances_of(text, folder)[0].query


def solve(backend, query):
    return make_backend(backend).solve(query, Budget.of(60))


@pytest.mark.parametrize("backend", SOLVERS)
def test_random_queries_agree_with_the_oracle(backend):
    first = 6000 + 100 * SOLVERS.index(backend)
    findings = [each for seed in range(first, first + 8) for each in run_trial(seed, [backend], 1)]
    assert [each for each in findings if each.disagreement] == []
    assert any(not each.unknown and not each.unjudged for each in findings)


@pytest.mark.parametrize("backend", TOLERANT)
@pytest.mark.parametrize(
    ("inner", "outer", "top", "goal"),
    [(1e-6, 1e6, "1", "y < 0.5"), (1e5, 1, "9e-6", "y < 0.75"), (1, 1, "1e-9", "y + y < 1e-9")],
    ids=["tiny weight", "narrow range", "a variable twice"],
)
def test_scaling_avoids_a_wrong_unsat(tmp_path, backend, inner, outer, top, goal):
    write_dense(tmp_path / "f.onnx", [([[inner]], [0]), ([[outer]], [0])])
    outcome = solve(backend, query_of(f"-{top} <= x <= {top}", goal, tmp_path))
    assert outcome.verdict is Verdict.VIOLATED


@pytest.mark.parametrize(("limit", "verdict"), [(1.5, Verdict.HOLDS), (0.5, Verdict.VIOLATED)])
def test_milp_decides_a_clear_case_alone(tmp_path, limit, verdict):
    write_gap_network(tmp_path / "f.onnx")
    outcome = solve("milp", query_of("0 <= x <= 1 and sum(x) <= 1.25", f"y + x[0] / 4 <= {limit}", tmp_path))
    assert (outcome.verdict, outcome.backend, outcome.notes) == (verdict, "milp", ())


@pytest.mark.parametrize("backend", TOLERANT)
@pytest.mark.parametrize(
    ("precondition", "goal", "verdict"),
    [("0 <= x <= 1", "y <= 1", Verdict.HOLDS), ("x >= 0", "y <= 1e9", Verdict.VIOLATED)],
    ids=["a tie", "unbounded"],
)
def test_what_tolerances_cannot_decide_goes_to_z3(tmp_path, backend, precondition, goal, verdict):
    write_gap_network(tmp_path / "f.onnx")
    outcome = solve(backend, query_of(precondition, goal, tmp_path))
    assert (outcome.verdict, outcome.backend) == (verdict, "z3")
    assert outcome.notes[0].startswith("handed to z3")


def test_a_large_tie_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr("nesalc.backends.tolerant._MOST_EXACT_ENTRIES", 1)
    write_gap_network(tmp_path / "f.onnx")
    outcome = solve("milp", query_of("0 <= x <= 1", "y <= 1", tmp_path))
    assert outcome.verdict is Verdict.UNKNOWN and "too close to call" in outcome.reason


@pytest.mark.skipif("marabou" not in SOLVERS, reason="Marabou is not installed")
@pytest.mark.parametrize(("works", "backend"), [(True, "z3"), (False, "marabou")], ids=["stalled", "kept waiting"])
def test_marabou_hands_over_after_so_much_work_and_not_after_so_much_time(tmp_path, monkeypatch, works, backend):
    from maraboupy import MarabouCore

    def delayed(*arguments, real=MarabouCore.solve):
        while works:
            pass
        time.sleep(0.6)
        return real(*arguments)

    monkeypatch.setattr(MarabouCore, "solve", delayed)
    monkeypatch.setattr("nesalc.backends.marabou._FIRST_WORK", 0.3)
    write_gap_network(tmp_path / "f.onnx")
    outcome = solve("marabou", query_of("0 <= x <= 1", "y <= 0.5", tmp_path))
    assert (outcome.verdict, outcome.backend) == (Verdict.VIOLATED, backend)


@pytest.mark.parametrize("backend", ["z3", "cvc5"])
def test_a_witness_may_be_a_fraction(tmp_path, backend):
    write_gap_network(tmp_path / "f.onnx")
    outcome = solve(backend, query_of("0 <= x[0] <= 1 and x[1] == 0", "3 * y != 1", tmp_path))
    assert outcome.witness["x"].fractions() == [Fraction(1, 3), 0]


@pytest.mark.parametrize(
    ("backend", "operator", "value", "low", "high"),
    [
        ("milp", "Sigmoid", "y[0] - y[1]", 0.23, 0.26),  # sigmoid(0.5) - sigmoid(-0.5) = 0.245
        ("milp", "Tanh", "y[0] - y[1]", 0.9, 0.95),  # 0.924
        ("milp", "Softmax", "y[0]", 0.72, 0.745),  # sigmoid(1) = 0.731
        ("milp", "LogSoftmax", "y[0]", -0.33, -0.3),  # -0.313
        ("z3", "Sigmoid", "y[0]", 0.87, 0.89),  # sigmoid(2) = 0.881
    ],
)
def test_curves_are_refined_until_they_decide(tmp_path, backend, operator, value, low, high):
    model = make_model([helper.make_node(operator, ["x"], ["y"])], {"x": [1, 2]}, ["y"])
    (tmp_path / "f.onnx").write_bytes(model.SerializeToString())
    queries = [query_of("-2 <= x <= 2 and x[0] <= x[1] + 1", f"{value} <= {top}", tmp_path) for top in (low, high)]
    assert [solve(backend, query).verdict for query in queries] == [Verdict.VIOLATED, Verdict.HOLDS]


def test_a_hint_is_used_only_if_it_is_a_counterexample(tmp_path):
    write_gap_network(tmp_path / "f.onnx")
    wrong, right = ({"x": Exact.of(values)} for values in ([2, 0], [0.875, 0.125]))
    budget = replace(Budget.of(60), hints=(wrong, right))
    outcome = make_backend("milp").solve(query_of("0 <= x <= 1", "y <= 0.5", tmp_path), budget)
    assert np.array_equal(outcome.witness["x"].floats, [0.875, 0.125])


@pytest.mark.parametrize("backend", SOLVERS)
def test_lowering_counts_against_the_time_limit(tmp_path, monkeypatch, backend):
    monkeypatch.setattr("nesalc.backends.outside.lower", lambda _: time.sleep(600))
    write_gap_network(tmp_path / "f.onnx")
    outcome = make_backend(backend).solve(instances_of(GAP, tmp_path)[0].query, Budget.of(0.1))
    assert (outcome.verdict, outcome.reason) == (Verdict.UNKNOWN, OUT_OF_TIME)


def test_a_missing_solver_says_what_to_install(monkeypatch):
    monkeypatch.setattr("nesalc.backends.registry.find_spec", lambda _: None)
    with pytest.raises(InputError, match="pip install cvc5"):
        make_backend("cvc5")


def test_a_misspelt_backend():
    with pytest.raises(InputError, match="did you mean `marabou`"):
        make_backend("marabu")
