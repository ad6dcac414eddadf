import numpy as np
import pytest

from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.maxima import bounds_through_maxima
from nesalc.bounds.root import Root
from nesalc.bounds.sweep import Bounds
from nesalc.ir import build, graph
from nesalc.ir.nodes import Input
from nesalc.ops import expand
from nesalc.outcome import Budget
from tests.support.layered import Layered, points_in

X = Input("x", (40,))
FOREVER = Budget(np.inf)


@pytest.mark.parametrize("width", [5, 16])
@pytest.mark.parametrize("relu_first", [False, True])
def test_pooled_neurons_are_bounded_soundly_and_tighter(width, relu_first):
    gain = 0
    for seed in range(5):
        random = np.random.default_rng(seed)
        front, back = Layered.random(random, [X.size, 3 * width]), Layered.random(random, [3, 6, 2])
        features = build.relu(front.node(X)) if relu_first else front.node(X)
        rows = back.node(build.largest(features, width))
        box = Bounds(np.full((X.size, 1), -0.25), np.full((X.size, 1), 0.25))
        circuit, places = build_circuit(X, graph.rewrite([rows], expand)[0])
        known = bounds_through_maxima(X, rows, box, circuit, places)

        values = front.arguments(points_in(random, *box, count=2000))[-1]
        pooled = (values.clip(min=0) if relu_first else values).reshape(3, width, -1).max(axis=1)
        hidden, outputs = back.arguments(pooled)
        assert ((known[-2].lower <= hidden) & (hidden <= known[-2].upper)).all()
        plain, informed = (Root.of(circuit, box, "cpu", FOREVER, each).row_bounds(FOREVER) for each in (None, known))
        assert (informed <= outputs).all()
        gain += (informed - plain).sum()
    assert gain > 0
