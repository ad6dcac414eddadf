"""Each search alone, with thresholds just either side of the exact optimum."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from nesalc.analysis.simplify import violation
from nesalc.bounds.root import Root
from nesalc.engine.attack import Attack
from nesalc.engine.boxes import BoxSearch
from nesalc.engine.neurons import NeuronSearch
from nesalc.engine.problem import Problem
from nesalc.engine.simplex import SimplexSearch
from nesalc.engine.steps import Open, Proved, Refuted
from nesalc.engine.tightening import TighteningSearch
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input
from nesalc.ir.query import Query
from nesalc.outcome import Budget
from tests.support.layered import Layered, constant
from tests.support.oracle import ExactOracle, Meaning, Triple

X = Input("x", (2,))
SHIFT = [0.25, -0.125]
SEEDS = range(6)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@cache
def subject(seed):
    """A value on the box from -1 to 1, its meaning and its maximum. Odd seeds compare two calls."""
    twice = seed % 2
    network = Layered.random(np.random.default_rng(seed), [2, 3, 3, 1] if twice else [2, 5, 4, 1]).rounded(1)
    x, y = ("name", "x"), ("name", "y")
    calls = [("y", "f", x), ("w", "f", ("+", x, ("numbers", *SHIFT)))][: 1 + twice]
    triple = Triple({"f": network.steps}, {"x": 2}, ("<=", ("abs", x), ("numbers", 1)), calls)
    scalar, node = y, network.node(X)
    if twice:
        scalar, node = ("-", y, ("name", "w")), build.subtract(node, network.node(build.add(X, constant(SHIFT))))
    return node, lambda point: Meaning(triple, point).of(scalar)[0], ExactOracle(triple).supremum(scalar)


def problem_of(node, threshold):
    box = logic.conjoin([logic.less(constant([-1, -1]), X, False), logic.less(X, constant([1, 1]), False)])
    query = Query((X,), box, logic.less(node, build.constant(Exact.of([threshold])), strict=False))
    return Problem.of(query, violation(query))


def on_neurons(search):
    def make(problem, device, attack):
        root = Root.of(problem.circuit, problem.box, device, Budget(np.inf)).condensed(Budget(np.inf))
        cases, attack = np.arange(len(problem.cases)), Attack(problem, attack)
        if search is SimplexSearch:
            return search(problem, root, cases, attack)
        return search(problem.cases, root, cases, lambda points: attack.try_points(points, problem.box))

    return make


SEARCHES = {
    "boxes": lambda problem, device, attack: BoxSearch(problem, problem.circuit, Attack(problem, attack), device),
    "differences": lambda problem, device, attack: BoxSearch(
        problem, problem.differential or problem.circuit, Attack(problem, attack), device
    ),
    "neurons": on_neurons(NeuronSearch),
    "tightening": on_neurons(TighteningSearch),
    "simplex": on_neurons(SimplexSearch),
}


def end(search, cores=1, most_branches=np.inf):
    step = Open()
    while isinstance(step, Open) and not step.is_close and search.visited <= most_branches:
        step = search.run(Budget(np.inf, lambda: cores), 0.01)
    return step


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_proves_what_is_true(name, device):
    if device != "cpu":
        pytest.importorskip("torch")
    proofs = 0
    for seed in SEEDS:
        node, _, maximum = subject(seed)
        proofs += isinstance(
            end(SEARCHES[name](problem_of(node, maximum + Fraction(1, 10)), device, True), 1 + seed % 3), Proved
        )
    # Gradient steps on multipliers need not converge, so that search may get stuck.
    assert proofs >= len(SEEDS) - (name in ("neurons", "tightening"))


@pytest.mark.parametrize("name", SEARCHES)
def test_bounds_alone_never_prove_what_is_barely_false(name):
    for seed in SEEDS:
        node, _, maximum = subject(seed)
        search = SEARCHES[name](problem_of(node, maximum - Fraction(1, 10**13)), "cpu", False)
        assert isinstance(end(search, most_branches=150 if name == "tightening" else 1500), Open)


@pytest.mark.parametrize("name", ["boxes", "differences", "simplex"])
def test_a_search_finds_a_small_violated_region(name):
    for seed in SEEDS:
        node, value_at, maximum = subject(seed)
        threshold = maximum - Fraction(1, 10**4)
        found = end(SEARCHES[name](problem_of(node, threshold), "cpu", True))
        assert isinstance(found, Refuted)
        assert value_at({"x": found.witness["x"].fractions()}) > threshold
