"""Kernels that add pairs of products in 16 bits, against a loop that does so."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from nesalc.analysis.evaluate import evaluate
from nesalc.networks import load_network
from tests.support.commands import nesalc
from tests.support.models import make_model

ZERO = 7


def fused(operator, shape, weights, activations=np.uint8, **attributes):
    """A float operator between `DequantizeLinear` nodes. Its input is stored as `x + ZERO`, if that is unsigned."""
    nodes = [
        make_node("QuantizeLinear", ["x", "one", "zero"], ["q"]),
        make_node("DequantizeLinear", ["q", "one", "zero"], ["a"]),
        make_node("DequantizeLinear", ["w", "half"], ["b"]),
        make_node(operator, ["a", "b"], ["y"], **attributes),
    ]
    zero = activations(ZERO + np.iinfo(activations).min)
    constants = {"one": np.float32(1), "half": np.float32(0.5), "zero": zero, "w": weights}
    return make_model(nodes, {"x": shape}, ["y"], constants, 19)


def lost(stored, weights):
    terms = [int(a) * int(b) for a, b in zip(stored.ravel(), weights.ravel(), strict=True)]
    sums = [sum(terms[start : start + 2]) for start in range(0, len(terms), 2)]
    return sum(each - min(max(each, -(2**15)), 2**15 - 1) for each in sums)


def loss_at(model, stored):
    network = load_network(model.SerializeToString())
    (kernel,) = network.kernels
    exact, most = kernel.loss(signed=True), kernel.loss()
    values = evaluate([exact, most], {network.inputs[0]: stored.reshape(-1, 1) - float(ZERO)})
    assert (abs(values[exact]) <= values[most]).all()
    assert kernel.may_saturate(np.append(stored, ZERO)) == values[most].any()
    return 2 * values[exact][:, 0]


@pytest.mark.parametrize("activations", [np.uint8, np.int8])
def test_the_loss_of_a_product_with_a_matrix(activations):
    random = np.random.default_rng(0)
    weights, stored = random.integers(-128, 128, (9, 20), np.int8), random.integers(150, 256, (3, 9))
    expected = [lost(row, column) for row in stored for column in weights.T]
    assert min(expected) < 0 < max(expected)
    assert loss_at(fused("MatMul", [3, 9], weights, activations), stored).tolist() == expected
    assert loss_at(fused("Gemm", [9, 3], weights.T, activations, transA=1, transB=1), stored.T).tolist() == expected


def test_the_loss_of_a_convolution_pairs_channels_and_reads_the_padding():
    random = np.random.default_rng(0)
    weights, stored = random.integers(-128, 128, (4, 3, 3, 3), np.int8), random.integers(150, 256, (6, 5, 5))
    padded = np.pad(stored, [(0, 0), (1, 1), (1, 1)], constant_values=ZERO).reshape(2, 3, 7, 7)
    expected = [
        lost(padded[channel // 2, :, y : y + 3, x : x + 3].transpose(1, 2, 0), weights[channel].transpose(1, 2, 0))
        for channel in range(4)
        for y in (0, 2, 4)
        for x in (0, 2, 4)
    ]
    model = fused("Conv", [1, 6, 5, 5], weights, group=2, pads=[1] * 4, strides=[2, 2])
    assert loss_at(model, stored).tolist() == expected


@pytest.mark.parametrize(
    ("weights", "highest", "warns"),
    [
        (np.int8([127, 127]), 255, True),
        (np.int8([127, 127]), 130, True),
        (np.int8([127, 127]), 129, False),  # 2 × 127 × 129 = 32,766
        (np.int8([-128, -128]), 128, False),
        (np.int8([127, -127]), 255, False),
        (np.int8([64, 64]), 255, False),
        (np.uint8([255, 255]), 255, False),
    ],
)
def test_a_warning_where_the_precondition_lets_a_pair_saturate(tmp_path, weights, highest, warns):
    onnx.save(fused("MatMul", [1, 2], weights[:, None]), tmp_path / "q.onnx")
    (program := tmp_path / "p.nesal").write_text(
        f'network q = "q.onnx"\nproperty p(x): {{ 0 <= x <= {highest - ZERO} }} y <- q(x) {{ y < 1e6 }}\n'
    )
    report = nesalc("check", program, "--format", "json", "--jobs", "1").json
    assert [each["verdict"] for each in report["results"]] == ["holds"]
    assert ["without VNNI" in each["message"] for each in report["warnings"]] == [True] * warns
