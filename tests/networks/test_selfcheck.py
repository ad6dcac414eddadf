"""The comparison with ONNX Runtime finds a wrong import wherever it hides, and lets rounding pass."""

from dataclasses import replace

import numpy as np
import pytest
from onnx.helper import make_node

from nesalc.diagnostics import InputError
from nesalc.networks import load_network, runtime
from nesalc.networks.operators import OPERATORS, arithmetic, tables
from tests.support.models import dense_model, make_model, results_at

LAYERS = [([[1, -1], [2, 0.5], [0, 1]], [0, -1, 0.5]), ([[1, 1, -2]], [0.25])]


def load(nodes, shape, constants, **options):
    return load_network(make_model(nodes, {"x": shape}, ["y"], constants, **options).SerializeToString())


def mistranslate(monkeypatch, name, translate):
    table = next(each for each in tables() if name in each)
    monkeypatch.setitem(table, name, replace(OPERATORS[name], translate=translate))


@pytest.mark.parametrize("cover", ["dead neuron", "large neighbour"])
def test_a_wrong_import_that_the_outputs_hide(monkeypatch, cover):
    mistranslate(monkeypatch, "Transpose", lambda operation: operation.tensor())
    nodes = [
        make_node("Sub", ["x", "level"], ["lowered"]),
        make_node("Relu", ["lowered"], ["active"]),
        make_node("Transpose", ["active"], ["turned"]),
        make_node("Mul", ["turned", "gain"], ["y"]),
    ]
    level, gain = (100, 1) if cover == "dead neuron" else (-1, [[1e9, 1], [1, 1]])
    with pytest.raises(InputError, match="Transpose node `turned` disagrees"):
        load(nodes, [2, 2], {"level": np.float32(level), "gain": np.float32(gain)})


def test_a_wrong_import_that_zero_weights_hide(monkeypatch):
    right = OPERATORS["Gemm"].translate
    mistranslate(monkeypatch, "Gemm", lambda operation: right(replace(operation, operands=operation.operands[:2])))
    with pytest.raises(InputError, match="Gemm node"):
        load_network(dense_model([([[1, 2]], [0])]).SerializeToString())


def test_a_wrong_import_of_constants(monkeypatch):
    mistranslate(monkeypatch, "Tile", lambda operation: operation.array().repeat(2))
    nodes = [make_node("Tile", ["pair", "twice"], ["four"]), make_node("Gather", ["x", "four"], ["y"])]
    with pytest.raises(InputError, match="Tile node `four` disagrees"):
        load(nodes, [2], {"pair": [0, 1], "twice": [2]})


def test_a_wrong_import_that_depends_on_the_nodes_before(monkeypatch):
    monkeypatch.setattr(arithmetic, "is_total_of", lambda total, tensor: True)
    nodes = [make_node("Sigmoid", ["x"], ["p"]), make_node("Exp", ["x"], ["q"]), make_node("Div", ["p", "q"], ["y"])]
    with pytest.raises(InputError, match="Div node `y` disagrees"):
        load(nodes, [3], {})


def test_like_nodes_are_checked_once(monkeypatch):
    def model(seed):
        random = np.random.default_rng(seed)
        return dense_model(
            [(random.normal(size=(13, 13)), random.normal(size=13)) for _ in range(6)]
        ).SerializeToString()

    opened, open_session = [], runtime.open_session
    monkeypatch.setattr(runtime, "open_session", lambda content: opened.append(content) or open_session(content))
    for seed in range(3):
        load_network(model(seed))
    assert [len(runtime.proto.ModelProto.FromString(content).graph.node) for content in opened] == [2]


def test_a_value_that_cancels_over_the_reals():
    nodes = [
        make_node("Add", ["x", "large"], ["raised"]),
        make_node("Sub", ["raised", "large"], ["lowered"]),
        make_node("Sub", ["lowered", "x"], ["nothing"]),
        make_node("Relu", ["nothing"], ["y"]),
    ]
    assert results_at(load(nodes, [1], {"large": np.float32(1e8)}), [5]) == [0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_clip_at_the_largest_float_stays(dtype):
    largest = np.finfo(dtype).max
    network = load(
        [make_node("Clip", ["x", "low", "high"], ["y"])], [3], {"low": -largest, "high": largest}, dtype=dtype
    )
    far = 2 * float(largest)
    assert results_at(network, [-far, 0.1, far])[0].tolist() == [-largest, 0.1, largest]


def test_a_rounded_constant_is_the_runtimes():
    nodes = [
        make_node("Div", ["one", "three"], ["third"]),
        make_node("Sub", ["third", "tiny"], ["less"]),
        make_node("Mul", ["less", "three"], ["whole"]),
        make_node("Floor", ["whole"], ["count"]),
        make_node("Add", ["x", "count"], ["y"]),
    ]
    network = load(nodes, [1], {"one": np.float32(1), "three": np.float32(3), "tiny": np.float32(1.4e-8)})
    assert results_at(network, [0]) == [1]


def test_a_wrong_import_is_an_error(monkeypatch):
    mistranslate(monkeypatch, "Tanh", OPERATORS["Sigmoid"].translate)
    with pytest.raises(InputError, match="Tanh node `hidden_0` disagrees with ONNX Runtime"):
        load_network(dense_model(LAYERS, "Tanh").SerializeToString())


def test_rounding_that_layers_amplify_is_not_a_wrong_import():
    layers = [([[1.0]], [1e6]), ([[1.0]], [-1e6])]
    assert results_at(load_network(dense_model(layers).SerializeToString()), [0.01]) == [pytest.approx(0.01)]


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float16, 1), (np.float16, 1e-3), (np.float32, 1e-8), (np.float32, 1e8), (np.float64, 1e8)]
)
@pytest.mark.parametrize("activation", ["Relu", "Sigmoid", "Softmax"])
def test_the_check_accepts_deep_networks_of_any_scale(dtype, scale, activation):
    generator = np.random.default_rng(0)
    layers = [(generator.normal(size=(20, 20)) * scale, generator.normal(size=20) * scale) for _ in range(8)]
    network = load_network(dense_model(layers, activation, dtype).SerializeToString())
    assert network.outputs["output"].shape == (20,)
