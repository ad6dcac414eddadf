"""Convolutions against their matrices, and bounds over receptive fields against bounds over the whole image."""

import math

import numpy as np
import pytest

from nesalc.analysis.evaluate import evaluate
from nesalc.bounds import windows
from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.root import Root
from nesalc.floats.rounding import Bounds
from nesalc.ir import build
from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input
from nesalc.outcome import Budget
from tests.support.layered import points_in

FOREVER = Budget(np.inf)
X = Input("x", (2 * 16 * 14,))

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_both_products_of_any_convolution_are_those_of_its_matrix():
    random = np.random.default_rng(0)
    for _ in range(150):
        groups = int(random.integers(1, 3))
        source, target = ((groups * int(random.integers(1, 4)), *random.integers(1, 7, 2).tolist()) for _ in range(2))
        pairs = (tuple(random.integers(*ends, 2).tolist()) for ends in ((1, 4), (1, 3), (-2, 5), (1, 3)))
        geometry = Geometry(source, target, *pairs, groups)
        weight = random.normal(size=(target[0], source[0] // groups, *geometry.kernel))
        matrix, (rows, columns, taps) = np.zeros((math.prod(target), math.prod(source))), geometry.entries()
        matrix[rows, columns] = weight.ravel()[taps]
        assert np.allclose(geometry.apply(weight, np.eye(matrix.shape[1])), matrix)
        assert np.allclose(geometry.adjoint(weight, np.eye(len(matrix))), matrix.T)


def residual_network(random):
    """With a skip, a stride, pooling and upsampling."""

    def conv(node, source, target, kernel=3, stride=1, transposed=False):
        geometry = Geometry(source, target, (kernel,) * 2, (stride,) * 2, (kernel // 2,) * 2)
        weight = random.normal(size=(target[0], source[0], kernel, kernel)) / kernel / 2
        return build.conv(Exact(weight), geometry, node, transposed)

    large, small = (3, 16, 14), (3, 8, 7)
    first = build.relu(conv(X, (2, 16, 14), large))
    second = build.relu(build.add(first, conv(first, large, large)))
    pooled = build.gather(second, np.arange(second.size).reshape(large)[:, ::2, 1::2].ravel())
    third = build.relu(build.add(pooled, conv(second, large, small, stride=2)))
    return conv(build.relu(conv(third, large, small, stride=2, transposed=True)), large, large, kernel=1)


@pytest.mark.parametrize("seed", range(3))
def test_patches_give_the_bounds_of_the_whole_image(seed, monkeypatch):
    random = np.random.default_rng(seed)
    rows, middle = residual_network(random), random.normal(size=(X.size, 1))
    box, (circuit, _) = Bounds(middle - 0.1, middle + 0.1), build_circuit(X, rows)
    found = []
    monkeypatch.setattr(windows, "_TILE_NEURONS", 12)
    for least_cost in (np.inf, 0):
        monkeypatch.setattr(windows, "_LEAST_COST", least_cost)
        root = Root.of(circuit, box, "cpu", FOREVER)
        monkeypatch.setattr("nesalc.bounds.root._DEAREST_CONDENSED", np.inf)
        found.append([*root.bounds, root.condensed(FOREVER).row_bounds(FOREVER)])
    assert len(windows.tiles(circuit, 2, np.arange(circuit.stages[2].size))) > 20
    for whole, tiled in zip(*found, strict=True):
        assert np.allclose(whole, tiled)
    assert (found[1][-1] <= evaluate([rows], {X: points_in(random, *box).astype(float)})[rows]).all()


def test_what_no_row_reads_is_left_out():
    random = np.random.default_rng(0)
    rows, middle = build.gather(residual_network(random), np.array([0, 15])), random.normal(size=(X.size, 1))
    box, (circuit, _) = Bounds(middle - 0.1, middle + 0.1), build_circuit(X, rows)
    smaller = windows.without_unread(circuit).circuit
    assert smaller.cost < circuit.cost / 4
    assert np.allclose(*(Root.of(each, box, "cpu", FOREVER).row_bounds(FOREVER) for each in (circuit, smaller)))
