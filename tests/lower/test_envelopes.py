import numpy as np
import pytest

from nesalc.analysis.evaluate import evaluate
from nesalc.ir.box import split_box
from nesalc.ir.logic import conjoin
from nesalc.ir.nodes import Apply, Input, Op
from nesalc.ops.envelopes import Envelopes

X = Input("x", (6,))


def log_softmax(x, width):
    runs = x.reshape(-1, width, x.shape[1])
    return (runs - np.logaddexp.reduce(runs, axis=1, keepdims=True)).reshape(x.shape)


# The node, its values, and how many errors of one curve can add up in it.
CURVES = {
    "sigmoid": (Apply(Op("sigmoid"), (X,)), lambda x: (1 + np.tanh(x / 2)) / 2, 1),
    "tanh": (Apply(Op("tanh"), (X,)), np.tanh, 2),
    "log of two": (Apply(Op("log_softmax", width=2), (X,)), lambda x: log_softmax(x, 2), 1),
    "log of six": (Apply(Op("log_softmax", width=6), (X,)), lambda x: log_softmax(x, 6), 3),
    "softmax of one": (Apply(Op("softmax", width=1), (X,)), np.ones_like, 1),
    "softmax of three": (Apply(Op("softmax", width=3), (X,)), lambda x: np.exp(log_softmax(x, 3)), 3),
}


@pytest.mark.parametrize("pieces", [4, 16, 64])
@pytest.mark.parametrize("name", CURVES)
def test_the_curve_lies_within_the_errors_of_the_line(name, pieces):
    node, function, depth = CURVES[name]
    envelopes = Envelopes(pieces)
    line = envelopes(node)
    limit = split_box(conjoin(envelopes.facts), tuple(envelopes.errors))[0].upper.max()
    assert limit < 1.2 / pieces**2
    chance = np.random.default_rng(pieces)
    points = chance.normal(size=(6, 3000)) * chance.choice([0.1, 1, 3, 8, 1000], 3000)
    given = {X: points} | {error: np.zeros((error.size, 3000)) for error in envelopes.errors}
    assert abs(evaluate([line], given)[line] - function(points)).max() <= depth * limit
