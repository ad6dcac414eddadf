from fractions import Fraction

import pytest

from nesalc.ir import graph
from nesalc.ir.nodes import Affine
from tests.support.models import write_dense
from tests.support.programs import errors, instances_of, is_true, value_at

NETWORK = 'network f = "net.onnx" def g(x) = f(x)[:2] - [1, 0] '
PUSHED = "def pushed(s, w, gain) = gain * s + w"


@pytest.mark.parametrize(
    "formula",
    [
        "iterate(pushed, s, 2, 1, 0.5) == [[2, 4], [2, 3], [2, 2.5]]",
        "iterate(pushed, s, 0, 1, 0.5) == [s]",
        "scan(pushed, s, [[1, 0], [0, 1]], -1) == [[2, 4], [-1, -4], [1, 5]]",
        "scan(pushed, 0, s, 2) == [0, 2, 8]",
        "[10, 20, 30][iterate(pushed, 0, 2, 1, 1)[-1]] == 30",
        "iterate(pushed, s, 300, 1, 1)[-1] == s + 300",
    ],
)
def test_loops_stack_their_states(formula):
    assert is_true(formula, PUSHED, s=[2, 4])


def test_a_loop_grows_by_one_step_at_a_time():
    def entries(steps):
        text = f"def step(s) = s - relu(s) / 10 property p(s: real): {{ true }} {{ iterate(step, s, {steps})[-1] < 1 }}"
        terms = graph.walk([instances_of(text)[0].query.goal])
        return sum(len(term.terms) for term in terms if isinstance(term, Affine))

    assert entries(120) - entries(80) == entries(80) - entries(40)


def test_networks_are_called_in_any_expression(folder):
    text = NETWORK + "property p(x) for k in [1, 2]: { f(x) >= 0 } let t = iterate(g, x, 3) { t[-1] <= k }"
    for instance in instances_of(text, folder):
        query = instance.query
        assert [call.name for call in query.calls] == ["f"] * 3
        (loop,) = instance.trajectories
        assert value_at(loop.stacked.node, query, x=[2.5, -1]).floats.tolist() == [2.5, -1, 1.5, 0, 0.5, 0, -0.5, 0]
        assert value_at(query.goal, query, x=[Fraction(9, 2), 0]) == (instance.parameters["k"].item() == 2)


def test_a_network_on_constants_is_a_constant(folder):
    text = NETWORK + "const c = argmax(f([1, 2])) property p(y: real[3]): { true } { y[c] > 0 }"
    (instance,) = instances_of(text, folder)
    assert instance.query.calls == ()
    assert value_at(instance.query.goal, instance.query, y=[0, 0, 1])


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("iterate(g(x), x, 1)", "must name a `def` or a network"),
        ("iterate(abs, x, 1)", "must name a `def` or a network"),
        ("iterate(g, x)", "at least 3 arguments"),
        ("iterate(g, x, 1, 2)", "`g` takes 1 argument, not 2"),
        ("scan(f, x, x)", "`f` takes 1 input, not 2"),
        ("iterate(f, x, 1)", "shape [3], but the state has the shape [2]"),
        ("iterate(g, x, -1)", "must be from 0"),
        ("iterate(g, x, 1e9)", "limit"),
        ("iterate(g, x, x[0])", "must be a constant"),
        ("scan(pushed, x, 3, 1)", "one number"),
        ("f([1, 2, 3])", "but `f` takes [2]"),
    ],
)
def test_misuse(folder, expression, message):
    (error,) = errors(f"{NETWORK} {PUSHED} property p(x: real[2]): {{ true }} {{ {expression} > 0 }}", folder)
    assert message in error.message


def test_a_network_as_step_gives_a_bare_input_its_shape(tmp_path):
    write_dense(tmp_path / "f.onnx", [([[0, 1], [1, 0]], [0, 0])])
    (instance,) = instances_of('network f = "f.onnx" property p(s): { true } { iterate(f, s, 2) > 0 }', tmp_path)
    assert instance.query.inputs[0].shape == (2,)
