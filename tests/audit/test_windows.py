"""A window gives the bounds of the whole model, and many boxes in one model lose no solution."""

from fractions import Fraction

import numpy as np
import pytest

from nesalc.audit.bound import Hints
from nesalc.audit.tree import Tree
from nesalc.certify import windows
from nesalc.ir import build, logic
from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input
from tests.support.certificates import (
    constant,
    exactly,
    find_proof,
    layers_of,
    network,
    objection,
    records_of,
    within,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def random_images(rng):
    """With strides, padding, dilation, groups, adjoints, residual edges and pooling."""
    node = x = Input("x", shape := (2, 9, 8))
    for _ in range(3):
        stride, dilation, groups, padding = (int(each) for each in rng.integers([1, 1, 1, 0], 3))
        is_adjoint, is_residual = rng.random(2) < 0.3
        stride, padding = (1, dilation) if is_residual else (stride, padding)
        if is_adjoint and not is_residual:
            source, target = (2, *(min(stride * each, 10) for each in shape[1:])), shape
        else:
            source, target = (
                shape,
                (2, *(max((n + 2 * padding - 2 * dilation - 1) // stride + 1, 1) for n in shape[1:])),
            )
        geometry = Geometry(source, target, (3, 3), (stride, stride), (padding, padding), (dilation, dilation), groups)
        layer = build.conv(Exact.of(np.float32(rng.normal(size=(2, 2 // groups, 3, 3)))), geometry, node, is_adjoint)
        node, shape = build.relu(build.add(layer, node) if is_residual else layer), source if is_adjoint else target
    return x, build.largest(node, 2) if rng.random() < 0.5 else node


@pytest.mark.parametrize("seed", range(8))
def test_a_window_changes_no_bound_and_keeps_an_exact_solution(seed):
    rng = np.random.default_rng(seed)
    x, value = random_images(rng)
    point = Exact.of([Fraction(int(each), 7) for each in rng.integers(-9, 9, x.size)])
    box = within(x, point.fractions(), (point + Exact.of(0.1 * (seed % 3))).fractions())
    tree = Tree(logic.conjoin([box, logic.less(value, constant(exactly(value, x, point)), False)]))
    whole, windowed = tree.visit(np.array([0])), tree.visit(np.array([0]))
    for place, stage in enumerate(tree.model.stages[1:], 1):
        for visit in (whole, windowed):
            visit.propagate(place)
        for start in rng.integers(2 * stage.size, size=6):
            goals = np.arange(start, min(start + 3, 2 * stage.size))[:, None]
            whole.narrow(place, goals, Hints())
            windowed.narrow_in_window(place, goals)
    assert windowed.open_cases().all()
    np.testing.assert_allclose(windowed.branch(0).ends, whole.branch(0).ends, atol=1e-7)


def test_a_wide_convolution_is_certified_through_windows(monkeypatch):
    for name, value in {"_WIDE": 0, "_TILE_VALUES": 4, "_LARGEST_SHARE": 1}.items():
        monkeypatch.setattr(windows, name, value)
    rng, geometry = np.random.default_rng(0), Geometry((1, 8, 8), (1, 8, 8), (3, 3), padding=(1, 1))
    node = x = Input("x", geometry.source)
    for _ in range(2):
        node = build.relu(build.conv(Exact.of(np.float32(rng.normal(size=(1, 1, 3, 3)))), geometry, node))
    value = build.dense(Exact(np.ones((1, x.size))), node)
    true, false = (logic.conjoin([within(x, -1, 1), logic.less(constant([top]), value, True)]) for top in (2000, 1))
    proof = find_proof(true, "neurons")
    assert "window" in {record["step"] for record in records_of(proof, true)}
    assert objection(true, proof) is None
    assert objection(false, proof) is not None


@pytest.mark.parametrize("culprit", [0, 5, 11])
def test_many_boxes_are_one_model_and_each_counts(culprit):
    x, layers = Input("x", (1,)), layers_of(np.random.default_rng(1), 1, 8, 1)
    value, edges = network(layers, x), [Fraction(each - 6, 7) for each in range(13)]

    def formula(room):
        """Each box has a limit of its own. Only the culprit's has so little room above a value at its edge."""
        options = []
        for place in range(12):
            top = max(exactly(value, x, [edge]).item() for edge in edges[place : place + 2])
            limit = constant([top + (room if place == culprit else Fraction(1, 10))])
            options.append(logic.conjoin([within(x, *edges[place : place + 2]), logic.less(limit, value, False)]))
        return logic.disjoin(options)

    proof = find_proof(true := formula(Fraction(1, 10)), "boxes")
    assert any("boxes" in record for record in records_of(proof, true))
    assert objection(true, proof) is None
    assert objection(formula(0), proof) is not None
