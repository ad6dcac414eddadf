"""Undefined values, against an interpreter that works on NaN and on Kleene's three values."""

import random
from itertools import product

import numpy as np
import pytest
from onnx import helper

from nesalc import ops
from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.undefined import blanked
from nesalc.driver.counterexample import explain
from nesalc.ir import graph, reads
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Op
from nesalc.ir.query import Network
from nesalc.ir.tensor import Tensor
from nesalc.ops.definition import Domain
from tests.support.models import make_model
from tests.support.programs import compiled, instances_of, is_true

# Axes are [element, point]. Every function keeps these values exact in doubles, or far from any tie.
POINTS = np.array(list(product([-4, -1, 0, 1, 4], repeat=2)), float).T


def real(rng, depth):
    """The text of a vector of two, and its values."""
    if depth == 0:
        return rng.choice([("x", POINTS), ("x[::-1]", POINTS[::-1]), ("sqrt(x)", np.sqrt(POINTS))])
    (a, p), (b, q) = real(rng, depth - 1), real(rng, rng.randrange(depth))
    if rng.random() < 0.25:
        c, truth = formula(rng, depth - 1)
        return f"(if {c} then {a} else {b})", np.where(truth == 1, p, np.where(truth == 0, q, np.nan))
    return rng.choice(
        [
            (f"({a} - {b})", p - q),
            (f"({a} - {a} + x)", p - p + POINTS),
            (f"({a} * {b})", p * q),
            (f"({a} * [0, 1] + x)", p * [[0], [1]] + POINTS),
            (f"({a} ** 0 * x)", 0 * p + POINTS),
            (f"(sign(1 / ({a} + 0 * sqrt(x * x))) + x)", np.where(p == 0, np.nan, np.sign(p)) + POINTS),
            (
                f"sign(log(abs({a}) * 64 + x * x))",
                np.sign(np.log(abs(p) * 64 + POINTS**2 + 0) * np.where(abs(p) + abs(POINTS) > 0, 1, np.nan)),
            ),
            (f"[{a}[0], {b}[1]]", np.array([p[0], q[1]])),
            (f"max({a}, {b})", np.maximum(p, q)),
            (f"({a} @ [[0, 1], [0, 2]] + x)", np.array([0 * p.sum(0), p[0] + 2 * p[1]]) + POINTS),
            (f"(sum([{a}[0], -{a}[0]]) + {b})", 0 * p[0] + q),
        ]
    )


def formula(rng, depth):
    """Its text, and its truth: 0, 0.5 for undefined, or 1."""
    if depth == 0 or rng.random() < 0.4:
        (a, p), (b, q) = real(rng, depth), real(rng, rng.randrange(depth + 1))
        below, equal = (np.where(np.isnan(p + q), 0.5, each).min(axis=0) for each in (p < q, p == q))
        same = np.where(np.isnan(p + q).any(axis=0), 0.5, p.argmax(axis=0) == q.argmax(axis=0))
        first = np.where(np.isnan(p[0]), 0.5, p[0] >= 0)
        return rng.choice(
            [
                (f"{a} < {b}", below),
                (f"{a} != {b}", 1 - equal),
                (f"argmax({a}) == argmax({b})", same),
                (f"{a}[0] >= 0", first),
            ]
        )
    (a, p), (b, q), (c, r) = (formula(rng, depth - 1) for _ in range(3))
    return rng.choice(
        [
            (f"({a} and {b})", np.minimum(p, q)),
            (f"({a} or {b})", np.maximum(p, q)),
            (f"({a} -> {b})", np.maximum(1 - p, q)),
            (f"({a} <-> {b})", np.minimum(np.maximum(1 - p, q), np.maximum(1 - q, p))),
            (f"(not {a})", 1 - p),
            (f"(if {c} then {a} else {b})", np.where(r == 1, p, np.where(r == 0, q, 0.5))),
        ]
    )


def truths(term, query):
    return evaluate([term], {query.inputs[0]: POINTS})[term]


@pytest.mark.parametrize("seed", range(25))
def test_random_properties(seed):
    rng = random.Random(seed)
    with np.errstate(all="ignore"):
        (before, counts), (after, holds) = formula(rng, 1), formula(rng, 2)
    low = rng.choice([-4, 0])
    query = instances_of(f"property p(x: real[2]): {{ x >= {low} and {before} }} {{ {after} }}")[0].query
    inside = (low <= POINTS).all(axis=0) & (counts == 1)
    assert (truths(query.precondition, query) == inside).all()
    assert (truths(query.negation, query) == (inside & (holds != 1))).all()
    assert not any(map(reads.is_reminder, graph.walk([query.negation])))


@pytest.mark.parametrize("seed", range(5))
def test_undefined_elements_are_blanked(seed):
    with np.errstate(all="ignore"):
        text, expected = real(random.Random(seed), 2)
    (instance,) = instances_of(f"property p(x: real[2]): {{ true }} let r = {text} {{ r < 0 }}")
    node = instance.clauses[0].values["r"].node
    for point, values in zip(POINTS.T[::3], expected.T[::3], strict=True):
        found = blanked(np.zeros(2), node, instance.query.inputs, {"x": Exact(point)})
        assert (np.isnan(found) == np.isnan(values)).all()


@pytest.mark.parametrize(
    ("precondition", "warns"),
    [
        ("norm_2(x - [1, 2]) <= 1", False),
        ("sqrt(abs(x)) / (1 + exp(x) + relu(x)) <= 1", False),
        ("x > 0.1 and log(x - 0.1) + 1 / x < 1", False),
        ("x <= 1 and sqrt(1 - x) < 1", False),
        ("x[0] <= 0 or log(x[0]) < 1", False),
        ("x >= 0 and log(x) < 1", True),
        ("1 / norm_2(x) < 1", True),
        ("sqrt(x[0] * x[1]) < 1", True),
    ],
)
def test_a_precondition_that_may_be_undefined_gets_a_warning(precondition, warns):
    assert len(compiled(f"property p(x: real[2]): {{ {precondition} }} {{ true }}").warnings) == warns


def test_guards_of_a_long_loop_stay_shallow():
    step = "def step(s) = [s[0] + 1, if s[0] > 20 then 1 / (s[1] - 1) else s[1] - 1]"
    assert not is_true("iterate(step, s, 30)[-1, 1] < 99", step, s=[0, 22])
    assert is_true("iterate(step, s, 30)[-1, 1] < 99", step, s=[0, 20])


def test_a_call_keeps_what_its_arguments_cancel():
    a, b, x = (Tensor.input(name, (1,)) for name in "abx")
    logarithm = x.apply(Op("log"))
    for output, second in [(a - b, logarithm), (a.apply(Op("mul"), b), Tensor.constant([0]))]:
        call = Network("f", (a.node, b.node), {"y": output}, b"").call("f", [logarithm.node, second.node])
        assert np.isnan(blanked(np.zeros(1), call.results[0], (x.node,), {"x": Exact.of([-1])})).all()


@pytest.mark.parametrize(
    ("first", "argument", "second", "defined"),
    [
        ("Log", "x", ("Mul", [0, 1]), [False, True]),
        ("Log", "x", ("MatMul", [[0, 0], [1, 1]]), [False, False]),
        ("Identity", "log(x)", ("Mul", [0, 1]), [False, True]),
        ("Relu", "log(x)", ("Add", [0, 1]), [False, True]),
    ],
)
def test_undefined_values_pass_through_a_network(first, argument, second, defined):
    nodes = [helper.make_node(first, ["x"], ["t"]), helper.make_node(second[0], ["t", "c"], ["y"])]
    model = make_model(nodes, {"x": [1, 2]}, ["y"], {"c": np.float32(second[1])}).SerializeToString()
    text = (
        f'network f = "f.onnx" property p(x: real[2]) for i in range(2): {{ true }} y <- f({argument}) {{ y[i] < 1e9 }}'
    )
    for instance, is_defined in zip(compiled(text, models={"f": model}).instances, defined, strict=True):
        query = instance.query
        assert evaluate([query.goal], {query.inputs[0]: np.array([[-1.0], [2]])})[query.goal][0] == is_defined
        example = explain(instance, {"x": Exact.of([-1, 2])}, False)
        assert np.isfinite(example.outputs["y"]).tolist() == defined
        assert example.replayed != is_defined


def test_the_constructors_know_every_operator_with_a_domain():
    needs_a_parameter = {"power", "normalize", "trees", "noise", "rounding"}
    for name in ops.catalogue().keys() - needs_a_parameter:
        assert Op(name).is_partial == (ops.of(Op(name)).traits.domain is not Domain.ALL)
