"""The bound against exact arithmetic: whatever the steps and hints, a solution with no margin at all is never lost."""

from fractions import Fraction

import numpy as np
import pytest

from nesalc.audit.bound import Hints
from nesalc.audit.model import Model
from nesalc.audit.operators import Relu
from nesalc.audit.tree import Tree, add_cuts
from nesalc.certify.twins import twins_of
from nesalc.ir import build, logic
from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input
from tests.support.certificates import constant, exactly, within

X = Input("x", (4,))


def numbers(rng, shape, digits):
    """Rationals that no float holds, of very different sizes."""
    values = rng.integers(-999, 1000, shape).ravel().tolist()
    scaled = [Fraction(each, 700) * Fraction(10) ** int(rng.integers(-digits, digits + 1)) for each in values]
    return Exact.of(scaled).reshape(shape)


def random_graph(rng, kinds, digits):
    node = X
    for kind in kinds:
        if kind == "conv":
            node = build.conv(numbers(rng, (1, 1, 2, 2), digits), Geometry((1, 2, 2), (1, 2, 2), (2, 2)), node)
        size = {"max": 12, "mul": 8}.get(kind, 4)
        node = build.add(build.dense(numbers(rng, (size, 4), digits), node), build.constant(numbers(rng, size, digits)))
        if kind == "mul":
            node = build.multiply(build.gather(node, np.arange(4)), build.gather(node, 4 + np.arange(4)))
        else:
            node = build.largest(node, 3) if kind == "max" else build.relu(node)
    return build.dense(numbers(rng, (2, 4), digits), node)


def random_hints(rng, model, columns):
    turns, pushes = {}, {}
    for place, stage in enumerate(model.stages):
        if stage.operator is not None and rng.random() < 0.4:
            chosen = np.flatnonzero(rng.random(stage.results) < 0.5)
            turns[place] = chosen, rng.normal(size=(stage.size // stage.results, len(chosen), columns, 1))
        if rng.random() < 0.3 or place >= model.rows:
            pushes[place] = np.arange(stage.size), rng.normal(0.5, size=(stage.size, columns, 1))
    return Hints(turns, pushes)


def loses_the_solution(seed):
    rng = np.random.default_rng(seed)
    digits, has_twins = int(rng.choice([0, 0, 4, 12])), seed % 3 == 0
    kinds = ["relu", *rng.choice(["relu"] if has_twins else ["relu", "conv", "max", "mul"], rng.integers(3))]
    value = random_graph(rng, kinds, digits)
    value = build.subtract(value, random_graph(rng, kinds, digits)) if has_twins else value
    point, reach = numbers(rng, 4, 0), Exact.of(Fraction(rng.choice(["0", "0", "1e-14", "1e-3", "1"])))
    # The point is a corner of the box, and every row is exactly zero there.
    box = within(X, point.fractions(), (point + reach).fractions())
    tree = Tree(logic.conjoin([box, logic.less(value, constant(exactly(value, X, point)), False)]))
    model = tree.model
    for pair in twins_of(model):
        (model.subtract_twin if seed % 2 else model.relate_twins)(*pair)
    if isinstance(model.stages[1].operator, Relu):
        add_cuts(model, 1, np.arange(4), rng.normal(size=(4, 4)))
    visit = tree.visit(np.array([0]))
    for _ in range(2):
        for place, stage in enumerate(model.stages[1:], 1):
            visit.propagate(place)
            goals = np.arange(2 * stage.size)[:, None]
            visit.narrow(place, goals, Hints())
            if all(each.twin is None for each in model.stages):
                visit.narrow_in_window(place, goals[rng.random(len(goals)) < 0.3 + (goals[:, 0] == 0)])
            visit.narrow(place, goals, random_hints(rng, model, len(goals)))
        visit.refute(random_hints(rng, model, 1))
        visit.clip(np.arange(2))
    pairs = zip(visit.lower[0][:, 0], point.fractions(), visit.upper[0][:, 0], strict=True)
    return not (visit.open_cases().all() and all(lower <= each <= upper for lower, each, upper in pairs))


@pytest.fixture(autouse=True)
def _quietly():
    with np.errstate(all="ignore"):
        yield


def test_no_step_loses_a_solution():
    assert [seed for seed in range(30) if loses_the_solution(seed)] == []


def test_without_the_allowance_for_rounding_it_would(monkeypatch):
    monkeypatch.setattr(Model, "rounding", 0.0)
    assert any(map(loses_the_solution, range(30)))


@pytest.mark.parametrize("weight", ["1e-400", "1e-200", "1e200", "1e400"])
def test_weights_beyond_the_range_of_floats_prove_nothing_false(weight):
    x, weight = Input("x", (1,)), Exact.of([[Fraction(weight)]])
    value = build.dense(weight.reciprocal(), build.relu(build.dense(weight, x)))
    visit = Tree(logic.conjoin([within(x, 0, 1), logic.less(constant([1]), value, False)])).visit(np.array([0]))
    for place in range(1, len(visit.model.stages)):
        visit.propagate(place)
    visit.clip(np.array([0]))
    assert visit.open_cases().all() and visit.upper[0] >= 1
