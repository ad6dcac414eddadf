import numpy as np
import pytest
from onnx import helper

from nesalc import ops
from nesalc.analysis.evaluate import evaluate
from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.root import Root
from nesalc.bounds.twins import with_differences
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph
from nesalc.ir.nodes import Apply, Input
from nesalc.networks import load_network
from nesalc.networks.runtime import run_network
from nesalc.outcome import Budget
from tests.support.models import make_model, results_at
from tests.support.quantising import FORMS, SATURATING, perceptron, residual, write_copies


def loaded(nodes, size, constants=None, opset=21):
    return load_network(make_model(nodes, {"x": [size]}, ["y"], constants, opset).SerializeToString())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", [perceptron, residual])
def test_every_form_agrees_with_the_runtime(tmp_path, model, form):
    network = load_network(write_copies(tmp_path, model(0), form)[1])
    points = np.random.default_rng(1).uniform(-1.5, 1.5, (30, network.inputs[0].size)).astype(np.float32)
    gaps = [abs(results_at(network, x)[0] - run_network(network, [x])[0]).max() for x in points]
    # Next to a tie, the runtime's rounding may choose the other step.
    assert np.quantile(gaps, 0.7) < 1e-5
    assert max(gaps) < 0.05


@pytest.mark.parametrize("form", SATURATING)
def test_kernels_that_saturate_are_no_fault_in_the_import(tmp_path, form):
    original, copy = map(load_network, write_copies(tmp_path, perceptron(0), form))
    x = np.linspace(-0.5, 0.5, 6)
    assert results_at(copy, x)[0] == pytest.approx(results_at(original, x)[0], abs=0.05)


def test_ties_go_to_even_before_the_zero_point_is_added():
    nodes = [helper.make_node(f"{op}uantizeLinear", [a, "s", "z"], [b]) for op, a, b in ("Qxq", ("Deq", "q", "y"))]
    network = loaded(nodes, 6, {"s": np.float32(0.5), "z": np.int8(3)})
    assert results_at(network, [0.25, 0.75, -0.25, 1.25, 100, -100])[0].tolist() == [0, 1, 0, 1, 62, -65.5]


def test_a_tensor_that_is_on_the_grid_is_not_rounded_again():
    ends = [("Q", "x", "a"), ("Deq", "a", "b"), ("Q", "b", "c"), ("Deq", "c", "y")]
    nodes = [helper.make_node(f"{op}uantizeLinear", [a, "s", "z"], [b]) for op, a, b in ends]
    (output,) = loaded(nodes, 2, {"s": np.float32(0.1), "z": np.uint8(7)}).outputs.values()
    assert [term.op.name for term in graph.walk([output.node]) if isinstance(term, Apply)] == ["round", "relu", "relu"]


@pytest.mark.parametrize("x", [[0, 0, 0], [-1.5, 253.5, 7], [1, 2, 255], [-255, -3, -1]])
def test_dynamic_quantisation_at_its_edges(x):
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "s", "z"]),
        helper.make_node("Cast", ["q"], ["stored"], to=1),
        helper.make_node("Add", ["stored", "s"], ["y"]),
    ]
    network = loaded(nodes, 3)
    assert results_at(network, x)[0] == pytest.approx(run_network(network, [np.array(x)])[0])


@pytest.mark.parametrize("types", [[6], [7], [9], [6, 2], [7, 3], [6, 9]])
def test_casts_to_whole_numbers(types):
    names = ["x", *map(str, range(len(types))), "y"]
    nodes = [helper.make_node("Cast", [a], [b], to=to) for a, b, to in zip(names, names[1:], [*types, 1], strict=False)]
    network, x = loaded(nodes, 7), np.array([-300.5, -1.75, -0.5, 0, 0.5, 2, 130.25])
    assert results_at(network, x)[0].tolist() == run_network(network, [x])[0].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_a_copy_is_bounded_as_a_twin_of_its_original(tmp_path, form):
    x = Input("x", (6,))
    paths = write_copies(tmp_path, perceptron(2), form)
    gap = build.subtract(*(load_network(path).call("f", [x]).results[0] for path in paths))
    (rows,) = graph.rewrite([build.concat([gap, build.negate(gap)])], ops.expand)
    box, budget = Bounds(np.full((6, 1), -0.5), np.full((6, 1), 0.5)), Budget(np.inf)
    with np.errstate(all="ignore"):
        alone, paired = (
            Root.of(build_circuit(x, each)[0], box, "cpu", budget).row_bounds(budget)[:, 0]
            for each in (rows, with_differences(rows))
        )
    seen = evaluate([rows], {x: np.random.default_rng(0).uniform(-0.6, 0.6, (6, 5000)).clip(-0.5, 0.5)})[rows]
    assert (np.maximum(alone, paired) <= seen.min(axis=1)).all()
    assert np.median(paired / alone) < 0.4
