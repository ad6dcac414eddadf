"""Kinds of false property that were once proved, or nearly. With the attack off, only a bound could decide them."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from nesalc import ops
from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.simplify import violation
from nesalc.backends.registry import make_backend
from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.dual import Dual
from nesalc.bounds.twins import with_differences
from nesalc.engine.decide import decide
from nesalc.engine.problem import Problem
from nesalc.engine.strategy import SEARCHES, Options
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Op
from nesalc.ir.query import Query
from nesalc.ir.tensor import Tensor
from nesalc.outcome import Budget, Verdict
from tests.ops.references import REFERENCES
from tests.stress.planted.checks import Rationed
from tests.stress.planted.points import exactly, stage_values
from tests.support.layered import Layered
from tests.support.programs import instances_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = Tensor.input("x", (2,))


def at_most(left, right):
    left, right, _ = Tensor.paired(
        *(each if isinstance(each, Tensor) else Tensor.constant(each) for each in (left, right))
    )
    return logic.less(left, right, strict=False)


def on_unit_box(goal, x=X):
    return Query((x.node,), logic.conjoin([at_most(0, x), at_most(x, 1)]), goal)


def query_of(inputs, precondition, postcondition):
    return instances_of(f"property p({inputs}): {{ {precondition} }} {{ {postcondition} }}")[0].query


def without_attack(query, only=None, amount=0.02):
    return decide(query, Rationed(np.inf, most_work=amount), Options(attack=False, only=only))


_NOT_ZERO_AT_ZERO = [Op(name) for name in ("sigmoid", "softplus", "exp", "cos")]


@pytest.mark.parametrize("op", _NOT_ZERO_AT_ZERO, ids=lambda op: op.name)
def test_a_curve_of_a_pool_of_dead_neurons_keeps_its_value(op):
    """Its argument is exactly zero, so it is as stable as a ReLU that passes. But it is no ReLU."""
    dead = (X @ Exact.of([[1, 2], [3, 1]]) - Tensor.constant(9)).apply(build.RELU)
    value = (dead.max([0]).apply(op) + (X[0] - X[1]).apply(build.RELU)).reshape((1,))
    maximum = 1 + Fraction(float(REFERENCES[op]([0])[0]))
    assert (
        without_attack(on_unit_box(at_most(value, maximum - Fraction(1, 10**6))), "neurons").verdict is Verdict.UNKNOWN
    )
    assert without_attack(on_unit_box(at_most(value, maximum + Fraction(1, 10**3))), "neurons").verdict is Verdict.HOLDS


_EXTREMES = [
    ("0 <= x[0] <= 1", "x[0] - 1e-350 * x[1] <= 3"),
    ("0 <= x[0] <= 1", "x[0] + 1e-180 * abs(1e-180 * x[1]) <= 3"),
    ("0 <= x[0] <= 1", "x[0] + 1e-310 * x[1] <= 3"),
    ("0 <= x <= 1e-47", "1e20 * relu(1e30 * x[0] + 1e30 * x[1]) <= 1000"),
    ("0 <= x <= 1e-47", "1e37 * x[0] + 1e37 * x[1] <= 1.9e-10"),
    ("0 <= x <= 1e-340", "1e305 * x[0] + 1e305 * x[1] <= 1.9e-35"),
    ("0 <= x <= 1e360", "1e-355 * x[0] + 1e-355 * x[1] <= 199999"),
    ("0 <= x[0] <= 1e90 and 0 <= x[1] <= 1e-335 * x[0]", "1e245 * x[1] + 1e-90 * x[0] <= 1.9"),
    ("-1e308 <= x <= 1e308", "relu(10 * x[0] + 10 * x[1]) - relu(10 * x[0]) <= 1e308"),
]


@pytest.mark.parametrize(("precondition", "postcondition"), _EXTREMES)
def test_a_number_beyond_floats_keeps_its_effect(precondition, postcondition):
    query = query_of("x: real[2]", precondition, postcondition)
    assert {without_attack(query, only, 0.01).verdict for only in (None, *SEARCHES)} == {Verdict.UNKNOWN}
    assert make_backend("z3").solve(query, Budget.of(60)).verdict is Verdict.VIOLATED


@pytest.mark.parametrize(("slack", "verdict"), [("1e-12", Verdict.VIOLATED), ("0", Verdict.HOLDS)])
def test_auto_trusts_no_tolerance_however_many_the_conditions(slack, verdict, monkeypatch):
    """All seven can exceed a half only in a sliver that is far thinner than any solver's tolerance."""
    monkeypatch.setattr("nesalc.lp.milp.search", lambda *_: pytest.fail("HiGHS was asked for a verdict"))
    count = "sum((if x[i] > 0.5 then 1 else 0) for i in range(7))"
    query = query_of("x: real[7]", f"0 <= x <= 1 and sum(x) <= 3.5 + {slack}", f"{count} <= 6")
    assert make_backend("auto").solve(query, Budget.of(60)).verdict is verdict


@pytest.mark.parametrize(
    "precondition",
    [
        "0 <= x <= 1 and any(x[0] == k / 8 for k in range(9))",
        "0 <= x <= 1 and x[0] + x[1] >= 1.99",
        "0 <= x <= 0.1 or 0.9 <= x <= 1",
    ],
)
def test_progress_is_left_out_unless_it_is_true_of_the_whole_instance(precondition):
    """A share of a box says nothing of the inputs if they are a sliver of it, or lie in other boxes too."""
    outcome = without_attack(query_of("x: real[2]", precondition, "abs(x[0]) + abs(x[1]) <= 1.96"), amount=0.04)
    assert (outcome.verdict, outcome.progress) == (Verdict.UNKNOWN, None)


@pytest.mark.parametrize("only", ["boxes", "neurons", "tightening"])
def test_progress_never_claims_less_than_the_worst_input_does(only, monkeypatch):
    """It fails on a tenth of the box, and by 0.2 at worst. Beside ten million, singles cannot see that."""
    monkeypatch.setattr("nesalc.engine.neurons._BATCHES_TO_FIRST_SURVEY", 0)
    query = query_of("x: real[2]", "[-1, 0] <= x <= 1", "1e7 * sign(x[0]) + x[1] <= 1e7 + 0.8")
    progress = without_attack(query, only, 0.03).progress
    assert progress.bound >= 0.2 and progress.proved <= 0.9


def twins_of(function, shift=(0.125, -0.25)):
    return (function(X) - function(X + Tensor.constant(list(shift)))).node


def test_a_difference_of_twins_is_never_relaxed_as_the_operator_itself():
    network = Layered.random(np.random.default_rng(0), [2, 4, 1])
    circuit, _ = build_circuit(X.node, with_differences(twins_of(lambda x: Tensor(network.node(x.node), (1,)))))
    bounds = [Bounds(-np.ones((stage.size, 1)), np.ones((stage.size, 1))) for stage in circuit.stages]
    with pytest.raises(TypeError, match="relaxed alone"):
        Dual(circuit, bounds, {}, {len(bounds) - 1: np.ones((1, 1))})


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_layer_is_not_taken_for_the_twin_of_its_mean(seed):
    random = np.random.default_rng(seed)
    first, last, points = (
        Exact(random.normal(size=(2, 128))),
        Exact(random.normal(size=(128, 1))),
        random.random((2, 3)),
    )

    def centred(x):
        hidden = (x @ first).apply(build.RELU)
        return (hidden - hidden.sum() * Exact.of(Fraction(1, 128))).apply(build.RELU) @ last

    rows = twins_of(centred)
    arguments, _ = stage_values(build_circuit(X.node, with_differences(rows))[0], exactly(points))
    assert np.allclose(arguments[-1].middle, evaluate([rows], {X.node: points})[rows])


@pytest.mark.parametrize(("single", "distance"), [(True, 1e8), (False, 1e17)])
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_twin_waves_far_from_zero_may_differ_by_their_whole_slope(name, single, distance):
    wave, arrays, starts = ops.of(Op(name)), Arrays(single=single), distance * np.linspace(1, 2, 50)[None]
    twin, change = wave.relax(arrays, arrays.put_bounds(Bounds(starts, starts + 1000))), np.full((1, 50), 0.01)
    lower, upper = wave.relax_difference(twin, arrays.put_bounds(Bounds(change, change))).image()
    assert (lower <= -0.0099).all() and (upper >= 0.0099).all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("only", SEARCHES)
def test_a_product_that_is_no_number_closes_nothing(only, value, monkeypatch):
    network = Layered.random(np.random.default_rng(1), [2, 6, 6, 1])
    rows = Tensor(twins_of(lambda x: Tensor(network.node(x.node), (1,))), (1,))
    query = on_unit_box(at_most(rows, evaluate([rows.node], {X.node: np.full((2, 1), 0.5)})[rows.node].item() - 1e-9))
    monkeypatch.setattr("nesalc.bounds.maps.Matrix.pull", lambda self, columns: self.weight.T @ columns + value)
    assert without_attack(query, only).verdict is Verdict.UNKNOWN


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_a_wide_softmax_takes_memory_in_proportion_to_its_width(name):
    width = 4000  # A double for each pair would take 128 MB.
    shares = (X @ Exact(np.random.default_rng(0).normal(size=(2, width)))).apply(Op(name, width=width))
    query = on_unit_box(at_most(shares[:1], 0.5 if name == "softmax" else -1))
    tracemalloc.start()
    try:
        verdict = make_backend("native").solve(query, Budget.of(60)).verdict
        assert Problem.of(query, violation(query)).circuit.cost < 1000 * width
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert verdict is Verdict.HOLDS and peak < 64e6
