"""Ensembles of trees, node by node, against ONNX Runtime and at their thresholds exactly."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnxruntime import InferenceSession

from nesalc import limits
from nesalc.analysis.evaluate import evaluate, evaluate_exactly
from nesalc.diagnostics import InputError
from nesalc.ir.exact import Exact
from nesalc.networks import load_network
from tests.support.tabular import ensemble, stump

MODES = {
    "BRANCH_LEQ": lambda x, t: x <= t,
    "BRANCH_LT": lambda x, t: x < t,
    "BRANCH_GTE": lambda x, t: x >= t,
    "BRANCH_GT": lambda x, t: x > t,
    "BRANCH_EQ": lambda x, t: x == t,
    "BRANCH_NEQ": lambda x, t: x != t,
}
THRESHOLDS = np.float32([-1, 0, 0.1, 1, 2])
# Each threshold, and the floats on either side of it, in both features.
NEAR = np.concatenate([THRESHOLDS, *(np.nextafter(THRESHOLDS, np.float32(side)) for side in (-9, 9))])
POINTS = np.float32(list(product(NEAR, NEAR)))


def assert_agrees(model, points=POINTS):
    network = load_network(model.SerializeToString())
    ((name, scores),) = network.outputs.items()
    (theirs,) = InferenceSession(model.SerializeToString()).run([name], {"x": points})
    ours = evaluate([scores.node], {network.inputs[0]: points.T.astype(float)})[scores.node]
    np.testing.assert_allclose(ours.T, theirs, atol=1e-5)


def random_nodes(random, trees=3):
    """Full trees of depth 2, whose nodes have any modes."""
    columns = {name: [] for name in ("treeids", "nodeids", "featureids", "values", "modes", "truenodeids")}
    columns["falsenodeids"], leaves = [], []
    for tree, at in product(range(trees), range(7)):
        mode, sides = (random.choice(list(MODES)), (2 * at + 1, 2 * at + 2)) if at < 3 else ("LEAF", (0, 0))
        row = tree, at, int(random.integers(2)), float(random.choice(THRESHOLDS)), str(mode), *sides
        for column, value in zip(columns.values(), row, strict=True):
            column.append(value)
        leaves += [(tree, at)] * (at >= 3)
    return {f"nodes_{name}": column for name, column in columns.items()}, leaves


def votes(prefix, leaves, owners, weights):
    trees, nodes, ids = zip(*((*leaf, owner) for leaf in leaves for owner in owners), strict=True)
    columns = {"treeids": trees, "nodeids": nodes, "ids": ids, "weights": weights(len(ids)).tolist()}
    return {f"{prefix}_{name}": column for name, column in columns.items()}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_threshold_keeps_its_type_and_strictness(mode, dtype):
    threshold = Fraction(float(dtype(0.1)))
    model = stump(mode, nodes_values_as_tensor=numpy_helper.from_array(np.array([0.1, 0, 0], np.float64)), dtype=dtype)
    network = load_network((model if dtype is np.float64 else stump(mode)).SerializeToString())
    for x in (threshold, threshold - Fraction(1, 10**40), threshold + Fraction(1, 10**40), Fraction(1, 10)):
        values = {network.inputs[0]: Exact.of([x, 0])}
        evaluate_exactly([network.outputs["y"].node], values)
        assert values[network.outputs["y"].node].item() == (1 if MODES[mode](x, threshold) else 2)


@pytest.mark.parametrize(("mode", "threshold"), list(product(MODES, (np.inf, -np.inf, np.nan))))
def test_a_threshold_that_is_no_real_number(mode, threshold):
    assert_agrees(stump(mode, nodes_values=[threshold, 0.0, 0.0]))


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize(("targets", "aggregate"), [(1, "SUM"), (1, "AVERAGE"), (3, "AVERAGE")])
def test_regressors(transform, targets, aggregate):
    random = np.random.default_rng(targets)
    nodes, leaves = random_nodes(random)
    weights = votes("target", leaves, range(targets), lambda n: random.normal(size=n))
    settings = {"n_targets": targets, "aggregate_function": aggregate, "base_values": random.random(targets).tolist()}
    assert_agrees(ensemble("TreeEnsembleRegressor", post_transform=transform, **nodes, **weights, **settings))


def classifier(classes, owners, bases, transform, least=-0.3):
    random = np.random.default_rng(0)
    nodes, leaves = random_nodes(random)
    settings = nodes | votes("class", leaves, owners, lambda n: random.uniform(least, 0.3, n))
    settings |= {"base_values": random.normal(size=bases).tolist()} if bases else {}
    return ensemble("TreeEnsembleClassifier", classlabels_int64s=range(classes), post_transform=transform, **settings)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("form", [(2, [1], 0), (2, [0, 1], 0), (3, [0, 1, 2], 3), (3, [2], 0)], ids=str)
@pytest.mark.parametrize("least", [0, -0.3])
def test_classifiers(transform, form, least):
    assert_agrees(classifier(*form, transform, least))


@pytest.mark.parametrize(("bases", "transform", "least"), list(product([0, 1], ["NONE", "LOGISTIC"], [0, -0.3])))
def test_weights_under_the_first_of_two_classes_are_the_score_of_the_second(bases, transform, least):
    assert_agrees(classifier(2, [0], bases, transform, least))


@pytest.mark.parametrize("form", [([0], 0, "SOFTMAX"), ([0], 2, "NONE"), ([1], 1, "NONE"), ([0, 1], 2, "NONE")])
def test_two_classes_in_a_form_of_no_certain_meaning(form):
    with pytest.raises(InputError, match="different meanings"):
        load_network(classifier(2, *form).SerializeToString())


@pytest.mark.parametrize("mode", range(7))
def test_the_operator_of_opset_5(mode):
    def tensor(values, dtype=np.float32):
        return numpy_helper.from_array(np.array(values, dtype))

    members = {"membership_values": tensor([1, 0.1, np.nan, -1, 2, 0, np.nan])} if mode == 6 else {}
    model = ensemble(
        "TreeEnsemble",
        n_targets=2,
        aggregate_function=mode % 2,
        tree_roots=[0, 2],
        nodes_modes=tensor([mode, 1, mode], np.uint8),
        nodes_featureids=[0, 1, 1],
        nodes_splits=tensor([0.1, 1, 0]),
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 1, 0, 1, 0],
        leaf_weights=tensor([0.5, -1, 2, 3, -0.25]),
        **members,
    )
    assert_agrees(model, np.column_stack([POINTS[:, 0], POINTS[:, 1].round()]) if members else POINTS)


@pytest.mark.parametrize(
    ("cause", "settings"),
    [
        ("has a cycle", {"nodes_truenodeids": [0, 0, 0]}),
        ("a node that its tree does not have", {"nodes_truenodeids": [7, 0, 0]}),
        ("two nodes of a tree have one number", {"nodes_nodeids": [0, 1, 1]}),
        ("not among the 2 of its input", {"nodes_featureids": [2, 0, 0]}),
        ("belongs to no leaf", {"target_nodeids": [0, 2]}),
        ("NaN", {"target_weights": [np.nan, 1.0]}),
        ("`MAX` is not supported", {"aggregate_function": "MAX"}),
        ("`PROBIT` is not supported", {"post_transform": "PROBIT"}),
        ("is not valid", {"nodes_values": [0.5, 0.5]}),
    ],
)
def test_a_faulty_ensemble_gets_its_cause(cause, settings):
    with pytest.raises(InputError, match=cause):
        load_network(stump(**settings).SerializeToString())


def test_a_tree_beyond_the_limit_of_depth(monkeypatch):
    monkeypatch.setattr(limits, "TREE_DEPTH", 1)
    with pytest.raises(InputError, match="deeper than the limit of 1 "):
        load_network(stump(target_weights=[5.0, 6.0]).SerializeToString())


def test_a_feature_that_may_be_undefined_is_refused():
    model = stump()
    model.graph.node[0].input[0] = "root"
    model.graph.node.insert(0, helper.make_node("Sqrt", ["x"], ["root"]))
    with pytest.raises(InputError, match="`root`, which may be undefined"):
        load_network(model.SerializeToString())
