"""A network's result is undefined just where ONNX Runtime's is not a number."""

import numpy as np
import pytest

from nesalc.analysis.undefined import blanked
from nesalc.ir.exact import Exact
from nesalc.networks import load_network
from nesalc.networks.runtime import run_network
from tests.support.models import parsed_model, results_at

CONSTANTS = {"zero": np.float32(0), "third": np.float32(1 / 3), "last": [-1], "gate": np.float32([0, 1, 1])}
CONSTANTS |= {"bias": np.float32([-np.inf, 0, 0]), "weight": np.eye(3, dtype=np.float32)}
POINTS = [[-1, 4, 1, 4, 1, 9], [0, 0, 0, 1, 0, 4], [1, 2, 3, 4, 5, -6]]


@pytest.mark.parametrize(
    "body",
    [
        "r = Sqrt(x) y = Mul(r, gate)",
        "r = Sqrt(x) y = Sub(r, r)",
        "r = Sqrt(x) y = MatMul(r, weight)",
        "r = Sqrt(x) y = CumSum(r, last)",
        "r = Sqrt(x) m = Add(r, bias) y = Softmax(m)",
        "r = Sqrt(x) c = Greater(x, zero) y = Where(c, r, x)",
        "r = Sqrt(x) c = Less(x, third) y = Where(c, r, x)",
        "y = Pow(x, third)",
        "y = LpNormalization(x)",
        "s = ReduceSum(x, last) y = Div(x, s)",
    ],
)
def test_undefined_elements(body):
    network = load_network(parsed_model(body, constants=CONSTANTS).SerializeToString())
    for point in POINTS:
        [ours], [theirs] = results_at(network, point), run_network(network, [np.array(point)])
        ours = blanked(ours, network.outputs["y"].node, network.inputs, {"x": Exact.of(point)})
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
