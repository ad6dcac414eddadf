"""The search over cells against enumeration in fractions, at the exact optimum and a hair from it."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from nesalc.backends.smt import Smt
from nesalc.engine.decide import decide
from nesalc.engine.strategy import Options
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import TRUE, Input, Op
from nesalc.ir.query import Query
from nesalc.ir.tensor import Tensor
from nesalc.outcome import Budget, Verdict
from nesalc.replay.confirm import confirm
from tests.support.forests import random_tree, total, tree_sum

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
HAIR = Fraction(1, 10**7)
N, X, Z = Input("n", (2,), whole=True), Input("x", (1,)), Input("z", (1,))
THRESHOLDS = [-1, -0.5, 0, 0.5, 1]
# With the features below, every cell holds one of these.
REALS = [Fraction(k, 4) for k in range(-5, 6)]


def constant(*values):
    return build.constant(Exact.of(values))


def between(low, node, high):
    ends = (constant(*[end] * node.size) for end in (low, high))
    return logic.conjoin([logic.less(next(ends), node, False), logic.less(node, next(ends), False)])


def verdict(query, attack, only="cells", work=3.0):
    outcome = decide(query, Budget(np.inf, most_work=work), Options(attack=attack, only=only))
    assert outcome.witness is None or confirm(query, outcome.witness)
    return outcome.verdict


def assert_maximum(inputs, assumed, node, greatest, only="cells"):
    def at_most(limit, strict=False):
        return Query(inputs, assumed, logic.less(node, constant(limit), strict))

    assert verdict(at_most(greatest + HAIR), attack=False, only=only) is Verdict.HOLDS
    assert verdict(at_most(greatest, strict=True), attack=False, only=only, work=0.06) is not Verdict.HOLDS
    assert verdict(at_most(greatest - HAIR), attack=True, only=only) is Verdict.VIOLATED


def features(real):
    """The last is falling, and reads two inputs."""
    n = Tensor(N, (2,))
    return build.concat([(n[:1] * Exact.of(Fraction(1, 3))).node, real, n[1:].node, (-n[:1] - n[1:]).node])


def feature_values(n, m, real):
    return [Fraction(n, 3), real, m, -n - m]


@pytest.mark.parametrize("seed", range(4))
def test_one_sum_of_trees(seed):
    random = np.random.default_rng(seed)
    forest = [random_tree(random, 4, 6 if seed else 2, THRESHOLDS) for _ in range(12)]
    is_bounded, span = seed % 2, range(-9, 10)
    assumed = logic.conjoin([between(-3, N, 3), logic.less(constant(-0.5), X, True)]) if is_bounded else TRUE
    points = itertools.product(span, span, REALS)
    points = [(n, m, x) for n, m, x in points if not is_bounded or (max(abs(n), abs(m)) <= 3 and x > -0.5)]
    greatest = max(total(forest, feature_values(*point)) for point in points)
    assumed = assumed if is_bounded else between(-9, N, 9)
    assert_maximum((X, N), assumed, tree_sum(forest, features(X)), greatest)


@pytest.mark.parametrize("seed", range(4))
def test_two_calls_on_related_arguments(seed):
    random = np.random.default_rng(seed)
    forest = [random_tree(random, 4, 4, THRESHOLDS) for _ in range(10)]
    assumed = logic.conjoin([between(-2, N, 2), between(-1.25, X, 1.25), between(0, build.subtract(Z, X), 0.5)])
    change = build.subtract(tree_sum(forest, features(Z)), tree_sum(forest, features(X)))
    greatest = max(
        total(forest, feature_values(n, m, x + step)) - total(forest, feature_values(n, m, x))
        for n, m, x, step in itertools.product(range(-2, 3), range(-2, 3), REALS, [0, 0.25, 0.5])
    )
    assert_maximum((X, Z, N), assumed, change, greatest)


def test_trees_that_rise_by_construction_need_no_margin():
    random = np.random.default_rng(0)

    def rising(depth):
        if depth == 0:
            low, high = sorted(random.normal(size=2).tolist())
            return 1, float(random.normal()), bool(random.integers(2)), low, high
        return int(random.choice([0, 2, 3])), float(random.normal()), True, rising(depth - 1), rising(depth - 1)

    forest = [rising(3) for _ in range(40)]
    before, after = (build.apply(Op("sigmoid"), tree_sum(forest, features(each))) for each in (X, Z))
    assumed = logic.less(X, Z, False)
    assert verdict(Query((X, Z, N), assumed, logic.less(before, after, False)), attack=False) is Verdict.HOLDS
    assert verdict(Query((X, Z, N), assumed, logic.less(after, before, False)), attack=True) is Verdict.VIOLATED


@pytest.mark.parametrize("seed", range(4))
def test_a_network_on_whole_numbers_and_trees_after_it(seed):
    random = np.random.default_rng(seed)
    inputs, first, second = Input("n", (4,), True), *(random.integers(-8, 9, shape) / 8 for shape in [(24, 4), (2, 24)])
    node = build.dense(Exact(second), build.relu(build.dense(Exact(first), inputs)))
    points = np.array([p for p in itertools.product(range(-2, 4), repeat=4) if sum(p) == 2]).T
    values = (second @ np.maximum(first @ points, 0)).T
    forest = [random_tree(random, 2, 3, np.arange(-3, 3) + 0.01) for _ in range(5)]
    assumed = logic.conjoin([between(-2.5, inputs, 3.5), logic.equal(Tensor(inputs, (4,)).sum().node, constant(2))])
    if seed % 2:
        assert_maximum((inputs,), assumed, tree_sum(forest, node), max(total(forest, row) for row in values))
    else:
        assert_maximum((inputs,), assumed, build.gather(node, np.array([0])), Fraction(values[:, 0].max()))


def test_a_set_spelt_with_or_is_one_variable():
    x, values = Input("x", (5,)), [Fraction(-1, 10), Fraction(1, 10), Fraction(1, 2)]
    random = np.random.default_rng(0)
    first, second = (random.integers(-8, 9, shape) / 8 for shape in [(20, 5), (1, 20)])
    options = [[logic.equal(build.gather(x, np.array([i])), constant(v)) for v in values] for i in range(5)]
    points = np.array(list(itertools.product([-1, 1, 5], repeat=5))).T
    node = build.dense(Exact(second), build.relu(build.dense(Exact(first), x)))
    greatest = Fraction((second @ np.maximum(first @ points, 0)).max()) / 10
    assert_maximum((x,), logic.conjoin(map(logic.disjoin, options)), node, greatest, only=None)


def test_z3_knows_trees_and_whole_numbers():
    forest = [random_tree(np.random.default_rng(seed), 4, 3, THRESHOLDS) for seed in range(3)]
    points = itertools.product(range(-3, 4), range(-3, 4), REALS)
    greatest = max(total(forest, feature_values(*point)) for point in points)
    for strict, wanted in ((False, Verdict.HOLDS), (True, Verdict.VIOLATED)):
        query = Query((X, N), between(-3, N, 3), logic.less(tree_sum(forest, features(X)), constant(greatest), strict))
        assert Smt("z3").solve(query, Budget.of(60)).verdict is wanted
