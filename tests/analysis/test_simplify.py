"""Rewrites of comparisons keep their truth, and decide what no rounded bound could."""

import itertools

import numpy as np
import pytest

from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.simplify import simplify
from nesalc.ir import build, logic
from nesalc.ir.nodes import FALSE, TRUE, Apply, Input, Op
from tests.support.layered import constant

X = Input("x", (3,))
VALUES = {
    "relu": build.relu(X),
    "sigmoid": build.apply(Op("sigmoid"), X),
    "tanh": build.apply(Op("tanh"), X),
    "softmax": Apply(Op("softmax", width=3), (X,)),
    "log_softmax": Apply(Op("log_softmax", width=3), (X,)),
    "lone_softmax": Apply(Op("softmax"), (X,)),
    "max": build.largest(X, 3),
}


@pytest.mark.parametrize("name", VALUES)
def test_truth_is_kept_on_a_grid_with_ties(name):
    points = np.array(list(itertools.product([-1.0, 0.0, 0.5, 1.0], repeat=3))).T
    node = VALUES[name]
    others = [constant(np.full(node.size, value)) for value in (-1, 0, 0.5, 1)]
    for other in [*others, build.gather(node, np.roll(np.arange(node.size), 1))]:
        for gap in (build.subtract(node, other), build.subtract(other, node)):
            for strict, every in itertools.product([False, True], repeat=2):
                atom = logic.atom(gap, strict, every)
                truths = evaluate([atom, simplify(atom)], {X: points})
                assert (truths[atom] == truths[simplify(atom)]).all()


@pytest.mark.parametrize("name", ["sigmoid", "softmax"])
def test_a_probability_lies_strictly_between_zero_and_one(name):
    zero, one = constant(np.zeros(3)), constant(np.ones(3))
    assert simplify(logic.conjoin([logic.less(zero, VALUES[name], True), logic.less(VALUES[name], one, True)])) == TRUE
    assert simplify(logic.less(one, VALUES[name], False)) == FALSE
