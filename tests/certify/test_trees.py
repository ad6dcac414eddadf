"""Certificates about trees and whole numbers, against enumeration in fractions: a hair above the optimum, and at it."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from nesalc.audit.whole import is_whole, whole_variables
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input, Op
from tests.support.certificates import constant, find_proof, objection, records_of, within
from tests.support.forests import random_tree, total, tree_sum

HAIR = Fraction(1, 10**7)
N, X, Z = Input("n", (2,), whole=True), Input("x", (1,)), Input("z", (1,))
THRESHOLDS = [-1, -0.5, 0, 0.5, 1]
REALS = [Fraction(k, 4) for k in range(-5, 6)]  # Every cell holds one of these.
MIXING = [[Fraction(1, 3), 0], [0, 1], [-1, -1]]


def features(real):
    rows = [
        build.add(*(build.scale(build.gather(N, np.array([j])), Exact.of(c)) for j, c in enumerate(r))) for r in MIXING
    ]
    return build.concat([real, *rows])


def values(n, m, real):
    return [real, *(a * n + b * m for a, b in MIXING)]


def assert_maximum(assumed, node, greatest, step="trees"):
    true, false = (
        logic.conjoin([assumed, logic.less(constant([limit]), node, False)]) for limit in (greatest + HAIR, greatest)
    )
    proof = find_proof(true, steps=3000)
    assert objection(true, proof) is None
    assert step in {record["step"] for record in records_of(proof, true)}
    assert objection(false, proof) is not None
    assert find_proof(false, steps=20) is None


@pytest.mark.parametrize("seed", range(6))
def test_one_sum(seed):
    """The real input has a strict limit at a threshold, or no limit."""
    random = np.random.default_rng(seed)
    forest = [random_tree(random, 4, 5, THRESHOLDS) for _ in range(12)]
    assumed = logic.conjoin([within(N, -3, 3), *[logic.less(constant([-0.5]), X, True)] * (seed % 2)])
    points = itertools.product(range(-3, 4), range(-3, 4), [x for x in REALS if x > -0.5 or not seed % 2])
    assert_maximum(assumed, tree_sum(forest, features(X)), max(total(forest, values(*each)) for each in points))


@pytest.mark.parametrize("seed", range(6))
def test_two_sums_on_related_arguments(seed):
    random = np.random.default_rng(seed)
    forest = [random_tree(random, 4, 4, THRESHOLDS) for _ in range(10)]
    steps = [0, 0.25, 0.5] if seed % 2 else [-0.5, -0.25, 0]
    assumed = logic.conjoin(
        [within(N, -2, 2), within(X, -1.25, 1.25), within(build.subtract(Z, X), steps[0], steps[-1])]
    )
    greatest = max(
        total(forest, values(n, m, x + step)) - total(forest, values(n, m, x))
        for n, m, x, step in itertools.product(range(-2, 3), range(-2, 3), REALS, steps)
    )
    assert_maximum(assumed, build.subtract(*(tree_sum(forest, features(each)) for each in (Z, X))), greatest)


def test_a_tie_on_a_small_tree_is_settled_in_rationals():
    tree = tree_sum([(0, 0.5, True, 1.0, (0, 1.0, False, 2.0, 3.0))], X)
    true, false = (
        logic.conjoin([logic.less(X, constant([1]), s), logic.less(constant([2]), tree, True)]) for s in (True, False)
    )
    assert objection(true, proof := find_proof(true)) is None
    assert objection(false, proof) is not None


@pytest.mark.parametrize("seed", (1, 2))
def test_a_network_on_whole_numbers(seed):
    random = np.random.default_rng(seed)
    inputs, first, second = (
        Input("n", (4,), True),
        *(random.integers(-8, 9, shape) / 8 for shape in [(110, 4), (1, 110)]),
    )
    node = build.dense(Exact(second), build.relu(build.dense(Exact(first), inputs)))
    points = np.array(list(itertools.product(range(-2, 3), repeat=4))).T
    assert_maximum(within(inputs, -2.5, 2.9), node, Fraction((second @ (first @ points).clip(min=0)).max()), "split")


def test_which_variables_are_whole():
    v = Input("", (5,))
    rows = Exact.of([[1, 0, 0, 0, 0], [3, -1, 0, 0, 0], [0, 0, 2, 0, 0], [0.5, 0, 0, 1, 0], [0, 0, 0, 0, 1]])
    parts = [
        build.add(*(build.scale(build.gather(v, np.full(5, j)), rows[:, j]) for j in range(5))),
        constant([0, 1, 0, 0, 0.5]),
    ]
    assert whole_variables(is_whole(build.add(*parts)), v).tolist() == [True, True, False, False, False]
    assert not whole_variables(logic.atom(build.subtract(build.apply(Op("floor"), v), v), False), v).any()
