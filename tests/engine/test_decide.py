"""The engine as a whole, on the shapes of formula that it treats specially."""

import gc
from fractions import Fraction

import numpy as np
import pytest

from nesalc.analysis.simplify import violation
from nesalc.backends.native import Native
from nesalc.bounds.circuit import Stage
from nesalc.engine.substitution import substitution_for
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input
from nesalc.ir.query import Query
from nesalc.outcome import OUT_OF_TIME, Budget, Verdict
from tests.stress.checks import load
from tests.support.layered import Layered, constant


@pytest.fixture
def query(tmp_path):
    def compiled(inputs, precondition, postcondition):
        program = tmp_path / "p.nesal"
        program.write_text(f"property p({inputs}):\n  {{ {precondition} }}\n  {{ {postcondition} }}\n")
        return load(program).query

    return compiled


@pytest.mark.parametrize(
    ("precondition", "variables"),
    [
        ("0 <= x <= 1 and x == z", 3),
        ("0 <= x <= 1 and 0 <= z <= 1 and x[0] == 0.5 and z[1] == x[1]", 4),
        ("0 <= x <= 1 and z == 0 and sum(x) == 1", 2),
    ],
)
def test_equations_remove_variables(query, precondition, variables):
    question = query("x: real[3], z: real[3]", precondition, "x[0] + x[2] + z[2] <= 0.25")
    assert substitution_for(question.inputs, violation(question)).variables.size == variables


def test_a_nearby_input_becomes_a_small_offset(query):
    question = query("x: real[2], z: real[2]", "0 <= x <= 1 and norm_inf(x - z) <= 0.125", "x[0] + z[1] <= 1")
    box = substitution_for(question.inputs, violation(question)).box
    assert (box.upper - box.lower).tolist() == [1, 1, 0.25, 0.25]


@pytest.mark.parametrize(
    ("precondition", "postcondition", "verdict"),
    [
        ("0 <= x and sum(x) <= 1", "x[0] + x[1] <= 1.5", Verdict.HOLDS),
        ("norm_1(x) <= 1", "x[0] - x[1] <= 1.1", Verdict.HOLDS),
        ("norm_1(x) <= 1", "x[0] - x[1] <= 0.9", Verdict.VIOLATED),
        ("-3 <= x <= -2 or 4 <= x <= 5", "abs(x[0] + x[1]) >= 3", Verdict.HOLDS),
        ("-1 <= x <= 1", "(if x[0] < 0 then -x[0] else x[0]) >= -0.1", Verdict.HOLDS),
        ("true", "x[0] - x[1] <= 1000", Verdict.VIOLATED),
        ("true", "abs(x[0]) + abs(x[1]) >= x[0] + x[1] - 1", Verdict.HOLDS),
        ("true", "exp(x[0]) >= x[0]", Verdict.UNKNOWN),
    ],
)
def test_the_engine_alone(query, precondition, postcondition, verdict):
    assert Native().solve(query("x: real[3]", precondition, postcondition), Budget.of(60)).verdict is verdict


def test_a_witness_meets_an_equation_exactly(query):
    outcome = Native().solve(query("x: real[3]", "0 <= x <= 1 and 3 * sum(x) == 1", "x[0] <= 0.3"), Budget.of(60))
    assert sum(outcome.witness["x"].fractions()) == Fraction(1, 3)


def test_a_fitting_hint_is_the_witness_and_another_is_ignored(query):
    question = query("x: real[1]", "0 <= x <= 1", "x[0] <= 0.5")
    hints = ({"x": Exact.of([2])}, {"x": Exact.of([Fraction(5, 7)])})
    assert Native().solve(question, Budget(np.inf, hints=hints)).witness["x"].item() == Fraction(5, 7)


def hard_question():
    x = Input("x", (30,))
    network = Layered.random(np.random.default_rng(0), [30, 80, 80, 80, 1], scale=0.2)
    box = logic.conjoin([logic.less(constant(-np.ones(30)), x, False), logic.less(x, constant(np.ones(30)), False)])
    return Query((x,), box, logic.less(network.node(x), build.constant(Exact.of([20])), strict=False))


def test_a_search_frees_its_memory_without_the_collector():
    """Large arrays count for little in its thresholds, so a long run would pile them up."""

    def alive():
        return sum(type(each) is Stage for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = alive()
        Native().solve(hard_question(), Budget.of(0.5))
        assert alive() <= before
    finally:
        gc.enable()


def test_an_unfinished_search_says_how_far_it_got():
    outcome = Native().solve(hard_question(), Budget.of(2))
    assert (outcome.verdict, outcome.reason) == (Verdict.UNKNOWN, OUT_OF_TIME)
    assert outcome.progress.bound > 0
    assert 0 <= outcome.progress.proved < 1
