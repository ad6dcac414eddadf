"""Seeded random networks with negative inputs, biases, skip connections and several outputs."""

import math
from itertools import pairwise

import numpy as np
import pytest

from nesalc.analysis.evaluate import evaluate, evaluate_exactly
from nesalc.bounds import gradient
from nesalc.bounds.query import node_bounds
from nesalc.ir import build, logic
from nesalc.ir.box import split_box
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input
from nesalc.outcome import Budget
from nesalc.passes.cegar.layers import find_stack
from nesalc.passes.cegar.margin import atoms_of
from nesalc.passes.cegar.merge import Merged, Run
from nesalc.passes.cegar.samples import InputSet, collect
from nesalc.passes.cegar.search import Search
from nesalc.passes.cegar.similarity import Likeness
from nesalc.passes.cegar.split import split

FOREVER = Budget(math.inf)
X = Input("x", (3,))

seeds = pytest.mark.parametrize("seed", range(15))


def constant(values):
    return build.constant(Exact.of(values))


def random_network(random, outputs, spread):
    """Each weight is scaled by up to `spread` orders of magnitude either way."""

    def dense(node, size):
        weight = random.normal(size=(size, node.size)) * 10 ** random.uniform(-spread, spread, (size, node.size))
        return build.add(build.dense(Exact(weight), node), constant(random.normal(size=size)))

    nodes = [X]
    for size in random.integers(2, 7, random.integers(1, 5)):
        skip = [dense(nodes[random.integers(len(nodes))], size)] if random.random() < 0.3 else []
        nodes.append(build.relu(build.add(dense(nodes[-1], size), *skip)))
    return dense(nodes[-1], outputs)


class Trial:
    """The formula `a third of f(x) <= g(x) - offset`, in a box that spans zero."""

    def __init__(self, seed, spread=0, offset=0):
        self.random = random = np.random.default_rng(seed)
        first, second = (random_network(random, 2, spread) for _ in range(2))
        rows = build.subtract(build.scale(first, Exact.ratio(1, 3)), second)
        self.atom = logic.atom(build.add(rows, constant(np.full(2, offset))), strict=False, every=bool(seed % 2))
        sides = [(constant(-random.uniform(0.2, 2, 3)), X), (X, constant(random.uniform(0.2, 2, 3)))]
        self.box, _ = split_box(logic.conjoin(logic.less(*side, False) for side in sides), (X,))
        self.samples = collect(self.atom, (X,), self.box, InputSet.RANDOM, FOREVER)
        self.split = split(find_stack([self.atom], node_bounds(self.atom, (X,), self.box), FOREVER))

    def merged(self, labels, first_depth=1):
        """`labels` gives any group labels for a number of twins."""
        halves = [half for half in self.split.halves if half.layer.depth >= first_depth]
        return Merged(self.split, {h: np.unique(labels(len(h.neurons)), return_inverse=True)[1] for h in halves})

    def randomly_merged(self, first_depth=1):
        return self.merged(lambda count: self.random.integers(0, 3, count), first_depth)

    def rows(self, merged):
        return Run(merged, self.samples).rows[self.atom]


@seeds
def test_the_split_network_equals_the_original(seed):
    trial = Trial(seed)
    np.testing.assert_allclose(trial.rows(trial.merged(np.arange)), trial.samples.rows[trial.atom], atol=1e-8)
    assert trial.merged(np.arange).size <= 2 * trial.split.stack.unstable


@seeds
@pytest.mark.parametrize("spread", [0, 8])
def test_abstract_rows_never_exceed_the_original_in_exact_arithmetic(seed, spread):
    trial = Trial(seed, spread)
    corners = np.where(trial.random.random((3, 3)) < 0.5, trial.box.lower, trial.box.upper)
    # With singletons the two differ only by rounding, which must fall on the safe side.
    for merged in (trial.merged(np.arange), trial.randomly_merged(), trial.randomly_merged(first_depth=2)):
        rows = merged.rows()
        gap = build.subtract(trial.atom.node, rows[trial.atom])
        for point in [*corners, *trial.samples.points.T[:3]]:
            evaluate_exactly([gap], values := {X: Exact(point)})
            assert (values[gap].signs() >= 0).all()


@seeds
def test_the_built_graph_is_the_network_that_the_search_evaluates(seed):
    trial = Trial(seed)
    merged = trial.randomly_merged(first_depth=1 + seed % 2)
    node = merged.rows()[trial.atom]
    np.testing.assert_allclose(
        evaluate([node], {X: trial.samples.points})[node], trial.rows(merged), rtol=1e-3, atol=0.02
    )


@seeds
def test_dividing_a_group_or_keeping_a_layer_only_tightens(seed):
    trial = Trial(seed)
    coarse = trial.merged(np.zeros)
    divided = {
        half: Likeness(half, trial.samples).divided(groups, 0) if len(groups) > 1 else groups
        for half, groups in coarse.groups.items()
    }
    fine = Merged(trial.split, divided)
    chain = [*map(trial.rows, (coarse, fine, fine.trimmed())), trial.samples.rows[trial.atom]]
    assert all((looser <= tighter + 1e-9).all() for looser, tighter in pairwise(chain))


def with_margin(seed):
    """A trial in which no sample comes within 0.1 of a violation."""
    return Trial(seed, offset=0.1 - Trial(seed).samples.margin.min())


@seeds
def test_refinement_ends_with_no_spurious_point(seed):
    trial = with_margin(seed)
    coarse = trial.merged(np.zeros)
    if Run(coarse, trial.samples).margin.min() <= 0:
        coarse = Search(trial.split, trial.samples, FOREVER).refined(
            coarse, trial.samples, 2 * trial.split.stack.unstable
        )
    assert Run(coarse, trial.samples).margin.min() > 0


@seeds
def test_merging_stops_before_the_input_set_misleads(seed):
    trial = with_margin(seed)
    merged = Search(trial.split, trial.samples, FOREVER).coarsest(trial.split.stack.unstable)
    assert merged.size <= trial.split.stack.unstable
    assert Run(merged, trial.samples).margin.min() > 0


@seeds
def test_the_gradient_matches_finite_differences(seed):
    trial = Trial(seed)
    here = trial.samples.at(trial.samples.points[:, :4])
    nudged = [here.at(here.points + 1e-7 * axis[:, None]).margin for axis in np.eye(3)]
    slopes = gradient.Run.at(gradient.margin_circuit(trial.atom, (X,)), here.points).gradient(np.ones((1, 4)))
    np.testing.assert_allclose(slopes, (np.array(nudged) - here.margin) / 1e-7, atol=1e-3)


def test_gradient_ascent_stays_in_the_box_and_gets_nearer_a_violation_than_chance():
    nearer = 0
    for trial in map(Trial, range(10)):
        climbed = collect(trial.atom, (X,), trial.box, InputSet.GRADIENT, FOREVER)
        assert ((trial.box.lower <= climbed.points.T) & (trial.box.upper >= climbed.points.T)).all()
        nearer += climbed.margin.min() < trial.samples.margin.min()
    assert nearer >= 8


def test_the_condition_of_a_select_is_no_atom_of_the_formula():
    condition = logic.atom(X, strict=True)
    outer = logic.atom(build.select(condition, build.relu(X), X), strict=False)
    assert atoms_of(outer) == [outer]
