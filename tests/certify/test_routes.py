"""Each route gives a certificate that the auditor accepts for its formula, and rejects for one that is barely false."""

from fractions import Fraction

import pytest

from nesalc.ir.nodes import Op
from tests.support.certificates import ROUTES, excess_for, find_proof, objection, records_of
from tests.support.programs import instances_of

STEPS = {
    "rationals": {"define", "choose", "sum"},
    "boxes": {"clip", "split"},
    "twins": {"clip", "split"},
    "linear programs": {"relate", "refute"},
    "neurons": {"cut", "split", "refute", "separate"},
    "tightening": {"cut", "narrow"},
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_proves_what_is_true_and_nothing_else(route):
    excess = excess_for(route, seed=1)
    true, false = excess.beyond("0.02" if route in ROUTES[:3] else "0.1"), excess.beyond("-1e-9")
    proof = find_proof(true, route)
    assert {record["step"] for record in records_of(proof, true)} >= STEPS[route]
    assert objection(true, proof) is None
    assert "rejected at step" in objection(false, proof)
    assert "for another formula" in objection(false, proof.as_certificate(true))
    assert find_proof(false, route, steps=12) is None


@pytest.mark.parametrize(
    ("route", "op"),
    [
        ("boxes", Op("gelu_tanh")),
        ("boxes", Op("softmax", width=3)),
        ("boxes", Op("normalize", (Fraction(1, 2),), 4)),
        ("neurons", Op("tanh")),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_curves_are_certified(route, op):
    excess = excess_for(route, op=op)
    proof = find_proof(true := excess.beyond("0.5" if route == "neurons" else "0.15"), route, steps=200)
    assert objection(true, proof) is None
    assert objection(excess.beyond("-1e-9"), proof) is not None


@pytest.mark.parametrize(
    ("inputs", "precondition", "postcondition", "step"),
    [
        ("x: real[3]", "true", "abs(x[0] + x[1]) <= abs(x[0]) + abs(x[1])", "choose"),
        ("x: real", "0 < x", "relu(x) > 0", "sum"),
        ("x: real", "1.5 <= x <= 2.5", "round(x) == 2", "whole"),
        ("x: real", "true", "(if x < 0 then -x else x) == abs(x)", "define"),
        ("x: real[3]", "true", "softmax(x)[0] + softmax(x)[1] < 1", "sum"),
        ("x: real", "0 <= x", "2 * tanh(x) + relu(x) >= 0", "choose"),
        ("x: real[2]", "x[0] <= x[1]", "tanh(x[0]) + sigmoid(2 * x[0]) <= tanh(x[1]) + sigmoid(2 * x[1])", "compare"),
        ("x: real, y: real", "-1 <= x <= 2 and -3 <= y <= 1", "x * y >= -6", "multiply"),
        ("x: real", "0 <= x <= 1", "x * x <= x", "multiply"),
    ],
)
def test_ties_and_unbounded_inputs_are_certified(inputs, precondition, postcondition, step):
    (instance,) = instances_of(f"property p({inputs}): {{ {precondition} }} {{ {postcondition} }}")
    proof = find_proof(formula := instance.query.negation, "rationals")
    assert objection(formula, proof) is None
    assert step in {record["step"] for record in records_of(proof, formula)}


@pytest.mark.parametrize(
    ("inputs", "precondition", "postcondition", "step"),
    [
        ("x: real[2], z: real[2]", "0 <= x <= 1 and norm_inf(x - z) <= 0.1", "sum(sin(x) - sin(z)) <= 0.21", "shear"),
        ("x: real[3]", "0 <= x and sum(x) == 1", "sum(exp(x)) <= 4.72", "fix"),
        ("x: real", "-3 <= x <= -2 or 4 <= x <= 5", "x * x >= 3.9", "cases"),
        ("x: real", "-1 <= x <= 1", "(if x > 0.5 then 1 / x else 0) <= 2.01", "condition"),
        ("x: real[2]", "norm_1(x) <= 1", "sum(tanh(x)) <= 0.93", "rewrite"),
        ("x: real[40]", "norm_2(x - 1) <= 1", "sum(x) <= 46.33", "narrow"),
    ],
)
def test_steps_on_formulas_lead_to_bounds(inputs, precondition, postcondition, step):
    (instance,) = instances_of(f"property p({inputs}): {{ {precondition} }} {{ {postcondition} }}")
    proof = find_proof(formula := instance.query.negation, "boxes" if step != "narrow" else "neurons")
    assert objection(formula, proof) is None
    assert {step, "bounds"} <= {record["step"] for record in records_of(proof, formula)}


def test_a_loop_is_certified_with_shortcuts():
    text = """
        def step(s) = s + 0.1 * [s[1], -sin(s[0]) - s[1] * s[0]]
        property p(s: real[2]) for top in [0.62, 0.55]: { 0.4 <= s <= 0.5 } { iterate(step, s, 4)[-1, 0] <= top + 0.05 }
    """
    true, false = (each.query.negation for each in instances_of(text))
    proof = find_proof(true, "boxes")
    assert any("horizon" in record for record in records_of(proof, true))
    assert objection(true, proof) is None
    assert objection(false, proof) is not None
