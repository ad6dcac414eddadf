"""A plane is above a ReLU on a box if it is so at the corners, which are few enough here to try them all."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.dual import Dual
from nesalc.bounds.root import Root
from nesalc.bounds.sweep import Bounds
from nesalc.ir.nodes import Input
from nesalc.outcome import Budget
from tests.support.layered import Layered

X = Input("x", (5,))
NEURONS = 8

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

exact = np.vectorize(Fraction, otypes=[object])


def subject(seed, scale, device="cpu"):
    """A concave network, so that its minimum is at a corner, with its root, its cuts and the corners."""
    random = np.random.default_rng(seed)
    weight = scale * random.normal(size=(NEURONS, X.size)) * (random.random((NEURONS, X.size)) < 0.8)
    prices = -random.random(NEURONS)
    network = Layered([(weight, 0.1 * scale * random.normal(size=NEURONS)), (prices[None], np.zeros(1))])
    box = Bounds(-random.random((X.size, 1)), random.random((X.size, 1)))
    root = Root.of(build_circuit(X, network.node(X))[0], box, device, Budget(np.inf))
    cuts, _ = root.first_layer.cuts_for(prices, np.zeros(NEURONS), np.zeros(X.size))
    return network, root, cuts, np.array(list(product(*np.hstack(box)))).T


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_a_cut_is_above_its_relu_in_exact_arithmetic(scale):
    for seed in range(10):
        network, _, cuts, corners = subject(seed, scale)
        weight, bias = network.layers[0]
        results = np.maximum(exact(weight) @ exact(corners) + exact(bias)[:, None], 0)
        planes = exact(cuts.slopes.weight) @ exact(corners) + exact(cuts.offset)
        assert cuts.present.any()
        assert (planes >= results)[cuts.present[:, 0] == 1].all()


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_cuts_keep_a_bound_sound_and_close_much_of_its_gap(device):
    if device != "cpu":
        pytest.importorskip("torch")
    gaps = np.zeros(2)
    for seed in range(20):
        network, root, cuts, corners = subject(seed, 1, device)
        circuit, least = root.sweep.circuit, float(network.arguments(corners)[-1].min())
        only_second = [(cuts.to(circuit.arrays), np.array([False, True]))]
        dual = Dual(circuit, root.bounds, {}, {2: np.ones((1, 2))}, only_second)
        bounds = circuit.arrays.get(dual.certify(dual.first_setting(), root.sweep))
        assert (bounds <= least).all()
        gaps += least - bounds
    assert gaps[1] < 0.7 * gaps[0]
