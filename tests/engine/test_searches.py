"""Each search alone, with thresholds just either side of the exact optimum."""

from fractions import Fraction
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

from nesalc.bounds.root import Root
from nesalc.engine.attack import Attack
from nesalc.engine.boxes import BoxSearch
from nesalc.engine.chart import chart_of
from nesalc.engine.neurons import NeuronSearch
from nesalc.engine.problem import Found, Problem
from nesalc.engine.simplex import SimplexSearch
from nesalc.engine.tightening import TighteningSearch
from nesalc.ir import build, logic
from nesalc.ir.box import split_box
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
    return Problem.of(query, split_box(box, (X,))[0], chart_of((X,), query.violation))


def on_neurons(search):
    def make(problem, device):
        root = Root.of(problem.circuit, problem.box, device, Budget(np.inf)).condensed(Budget(np.inf))
        return search(problem, root, np.arange(len(problem.cases)), Attack(problem))

    return make


SEARCHES = {
    "boxes": lambda problem, device: BoxSearch(problem, problem.circuit, Attack(problem), device),
    "differences": lambda problem, device: BoxSearch(
        problem, problem.differential or problem.circuit, Attack(problem), device
    ),
    "neurons": on_neurons(NeuronSearch),
    "tightening": on_neurons(TighteningSearch),
    "simplex": on_neurons(SimplexSearch),
}


def is_proved(search, cores=1, most_branches=np.inf):
    while not (search.is_exhausted or search.stuck or search.visited > most_branches):
        search.run(Budget(np.inf, lambda: cores), 0.01)
    return search.is_exhausted and not search.stuck


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_proves_what_is_true(name, device):
    if device != "cpu":
        pytest.importorskip("torch")
    proofs = 0
    for seed in SEEDS:
        node, _, maximum = subject(seed)
        proofs += is_proved(SEARCHES[name](problem_of(node, maximum + Fraction(1, 10)), device), cores=1 + seed % 3)
    # Gradient steps on multipliers need not converge, so that search may get stuck.
    assert proofs >= len(SEEDS) - (name in ("neurons", "tightening"))


@pytest.mark.parametrize("name", SEARCHES)
def test_bounds_alone_never_prove_what_is_barely_false(name):
    with patch.object(Problem, "offer"):
        for seed in SEEDS:
            node, _, maximum = subject(seed)
            search = SEARCHES[name](problem_of(node, maximum - Fraction(1, 10**13)), "cpu")
            assert not is_proved(search, most_branches=150 if name == "tightening" else 1500)


@pytest.mark.parametrize("name", ["boxes", "differences", "simplex"])
def test_a_search_finds_a_small_violated_region(name):
    for seed in SEEDS:
        node, value_at, maximum = subject(seed)
        threshold = maximum - Fraction(1, 10**4)
        with pytest.raises(Found) as found:
            is_proved(SEARCHES[name](problem_of(node, threshold), "cpu"))
        assert value_at({"x": found.value.witness["x"].fractions()}) > threshold
