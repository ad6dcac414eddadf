"""Bounds on whole networks contain what the networks compute."""

from fractions import Fraction

import numpy as np
import pytest

from nesalc.analysis.interval import intervals
from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.dual import Pace
from nesalc.bounds.query import node_bounds
from nesalc.bounds.root import Root
from nesalc.bounds.sweep import Bounds, Sweep
from nesalc.bounds.twins import with_differences
from nesalc.diagnostics import InputError
from nesalc.floats.arrays import Arrays, check_device
from nesalc.ir import build, logic
from nesalc.ir.box import split_box
from nesalc.ir.nodes import Apply, Input
from nesalc.outcome import Budget
from tests.support.layered import CURVES, Layered, constant, points_in

FOREVER = Budget(np.inf)
X = Input("x", (4,))

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["cpu", "torch-cpu"])
def device(request):
    if request.param != "cpu":
        pytest.importorskip("torch")
    return request.param


def random_box(random, batch=1, radius=None):
    middle = random.normal(size=(X.size, batch)).astype(np.float32).astype(float)
    radius = random.choice([0, 2.0**-14, 2.0**-4, 1], (1, batch)) if radius is None else radius
    return Bounds(*((middle + side * radius).astype(np.float32).astype(float) for side in (-1, 1)))


def all_rows(sweep):
    arrays = sweep.circuit.arrays
    chosen = np.arange(sweep.circuit.stages[-1].size)[:, None].repeat(sweep.batch, axis=1)
    return [arrays.get(part) for part in sweep.rows(arrays.put_indices(chosen))]


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("function", CURVES)
def test_a_sweep_bounds_every_layer_and_row(function, single, device):
    arrays = Arrays(device, single)
    for seed in range(12):
        random = np.random.default_rng(seed)
        network = Layered.random(random, [4, 9, 8, 7, 3], function, scale=10.0 ** random.choice([-8, -2, 0, 0, 0, 3]))
        box = random_box(random, batch=5)
        sweep = Sweep(build_circuit(X, network.node(X))[0].to(arrays), box, FOREVER)
        slopes, offset, least = all_rows(sweep)
        for index in range(5):
            points = points_in(random, box.lower[:, [index]], box.upper[:, [index]])
            arguments = network.arguments(points)
            for (lower, upper), values in zip(sweep.bounds[1:], arguments, strict=True):
                assert (arrays.get(lower)[:, [index]] <= values).all()
                assert (values <= arrays.get(upper)[:, [index]]).all()
            assert (slopes[:, :, index].T @ points.astype(np.longdouble) + offset[:, [index]] <= arguments[-1]).all()
            assert (least[:, [index]] <= arguments[-1]).all()


@pytest.mark.parametrize("function", CURVES)
def test_each_step_at_the_root_is_sound_and_they_gain(function, device):
    gain = 0
    for seed in range(8):
        random = np.random.default_rng(seed)
        network, box = Layered.random(random, [4, 12, 12, 12, 3], function), random_box(random, radius=0.25)
        least = network.arguments(points_in(random, *box, count=2000))[-1].min(axis=1, keepdims=True)
        first = Root.of(build_circuit(X, network.node(X))[0], box, device, FOREVER)
        last = first.condensed(FOREVER).tightened(Pace(10), FOREVER).condensed(FOREVER)
        assert (first.row_bounds(FOREVER) <= least).all()
        assert (last.row_bounds(FOREVER) <= least).all()
        gain += (last.row_bounds(FOREVER) - first.row_bounds(FOREVER)).sum()
    assert gain > 0


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("function", CURVES)
def test_twins_are_bounded_soundly_and_far_tighter_by_their_difference(function, single):
    for seed in range(8):
        random = np.random.default_rng(seed)
        network, box = Layered.random(random, [4, 10, 10, 2], function), random_box(random, radius=0.5)
        twin, points = network.rounded(3), points_in(random, *box)
        rows = build.subtract(network.node(X), twin.node(X))
        circuits = (build_circuit(X, each)[0].to(Arrays(single=single)) for each in (rows, with_differences(rows)))
        apart, together = (all_rows(Sweep(circuit, box, FOREVER))[2] for circuit in circuits)
        assert (together <= network.arguments(points)[-1] - twin.arguments(points)[-1]).all()
        assert together.sum() > apart.sum() / 3


def test_rounding_cannot_hide_a_small_term_between_large_ones():
    weight = np.array([[1e17, 1.0, -1e17, 0.0]])
    network = Layered([(weight, np.zeros(1)), (np.array([[-1.0]]), np.zeros(1))])
    point = np.ones((4, 1))
    exact = -sum(map(Fraction, weight[0]))
    for single in (False, True):
        circuit = build_circuit(X, network.node(X))[0].to(Arrays(single=single))
        assert all_rows(Sweep(circuit, Bounds(point, point), FOREVER))[2].item() <= exact
    lower, upper = intervals([network.node(X)], {X: (point[:, 0], point[:, 0])})[network.node(X)]
    assert lower.item() <= exact <= upper.item()


def test_node_bounds_are_sound_and_tighter_than_intervals():
    for seed in range(8):
        random = np.random.default_rng(seed)
        network, (lower, upper) = Layered.random(random, [4, 10, 10, 10, 2]), random_box(random, radius=0.125)
        result = network.node(X)
        sides = [logic.less(constant(lower[:, 0]), X, False), logic.less(X, constant(upper[:, 0]), False)]
        formula = logic.conjoin([*sides, logic.atom(result, strict=False)])
        known = node_bounds(formula, (X,), split_box(formula, (X,))[0])
        layers = [
            *(term.operand for term in intervals([result], {X: known[X]}) if isinstance(term, Apply)),
            result,
        ]
        for layer, values in zip(layers, network.arguments(points_in(random, lower, upper)), strict=True):
            assert ((known[layer][0][:, None] <= values) & (values <= known[layer][1][:, None])).all()
        assert (known[result][0] > intervals([result], {X: known[X]})[result][0]).all()


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="unknown device"):
        check_device("tpu")
