from fractions import Fraction

import numpy as np
import pytest

from nesalc.analysis.evaluate import evaluate_what_is_rational
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input, Op
from nesalc.ir.query import Query
from nesalc.ir.tensor import Tensor
from nesalc.networks import load_network
from nesalc.replay.runtime import replay
from tests.support.models import dense_model

X = Input("x", (1,))


def replay_twice(weight, bias, limit, at):
    """The claim `f(f(x)) <= limit` for `x <= at`, replayed at that edge."""
    network = load_network(dense_model([([[weight]], [bias])]).SerializeToString())
    inner = network.call("f", [X])
    outer = network.call("f", inner.results)
    precondition = logic.less(X, Tensor.constant([at]).node, strict=False)
    goal = logic.less(outer.results[0], Tensor.constant([limit]).node, strict=False)
    query = Query((X,), precondition, goal, calls=(inner, outer), outputs={"y": Tensor(outer.results[0], (1,))})
    result = replay(query, {"x": Exact.of([at])})
    return result.replayed, result.outputs["y"].item()


def test_each_call_takes_the_results_of_the_runtime():
    assert replay_twice(2, 0, 0, Fraction(1, 10)) == (True, 4 * float(np.float32(0.1)))


def test_a_fault_that_rounding_hides_is_not_replayed():
    assert replay_twice(1, 2**-40, 1, 1) == (False, 1 + 2**-39)


def test_an_overflow_in_the_runtime_is_not_replayed():
    assert replay_twice(2**100, 0, 0, 1) == (False, 2.0**200)


@pytest.mark.parametrize("start", [3, Fraction(4, 3)])
def test_fractions_follow_a_loop_of_products_only_while_they_are_short(start):
    states = [X]
    for _ in range(20):
        states.append(build.apply(Op("mul"), states[-1], build.negate(states[-1])))
    values = {X: Exact.of([start])}
    evaluate_what_is_rational(states[-1], values)
    assert values[states[10]].item() == -(start**1024)
    assert max(value.bits for value in values.values()) <= 2**17
    query = Query((X,), logic.less(X, X, strict=False), logic.less(X, states[-1], strict=False))
    assert replay(query, {"x": Exact.of([start])}).replayed
