"""A constraint system, run at a point in fractions, against the oracle's meaning of the program."""

import random
from fractions import Fraction

import numpy as np
import pytest

from nesalc.analysis.region import coarsen
from nesalc.ir import graph
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Select
from nesalc.lower.lowering import lower
from nesalc.lower.scaling import REACH, UnscalableError, scale
from nesalc.lower.solver_query import SolverQuery
from nesalc.lower.system import ReluLayer
from tests.support.programs import instances_of, write_network
from tests.support.random_queries import random_case


def problem_of(text, folder):
    write_network(folder)
    return SolverQuery.of(instances_of('network f = "net.onnx"\n' + text, folder)[0].query)


def row_values(rows, values):
    return [sum(factor * values[each] for each, factor in terms) + offset for terms, offset in rows.fractions()]


def run(system, inputs):
    """The values of the variables, and then of the tests."""
    values = [*inputs, *[None] * (len(system.names) - len(inputs))]
    for layer in system.layers:
        relu = isinstance(layer, ReluLayer)
        results = [max(values[each], 0) for each in layer.sources] if relu else row_values(layer.rows, values)
        for target, result in zip(layer.targets, results, strict=True):
            values[target] = result
    return values + row_values(system.tests.rows, values)


def passes(value, strict):
    return value < 0 if strict else value <= 0


def is_solution(system, inputs):
    values = run(system, inputs)
    tests = list(map(passes, values[len(system.names) :], system.tests.strict))

    def truth(condition):
        members = [*(tests[each] for each in condition.tests), *map(truth, condition.parts)]
        return all(members) if condition.every else any(members)

    in_box = all(
        passes(sign * value - limit, strict)
        for sign, side in ((-1, system.box.below), (1, system.box.above))
        for value, limit, strict, present in zip(
            inputs, side.values.fractions(), side.strict, side.present, strict=True
        )
        if present
    )
    bounds = zip(system.lower.tolist(), values, system.upper.tolist(), strict=False)
    return in_box and all(low <= value <= high for low, value, high in bounds) and truth(system.condition)


def points_near(problem, seed):
    """At the corners of the enclosing box, inside it, and a little outside."""
    chance = random.Random(seed)
    box = problem.enclosure
    ends = [Exact(np.nan_to_num(side, posinf=9, neginf=-9)).fractions() for side in (box.lower, box.upper)]
    for spill in [0] * 5 + [2]:
        shares = [chance.choice([0, 1, Fraction(chance.randint(-spill, 16 + spill), 16)]) for _ in ends[0]]
        yield [low + share * (high - low) for low, high, share in zip(*ends, shares, strict=True)]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Problems that need no inputs of their own, with points and the oracle's word on each."""
    found = []
    for seed in range(5000, 5040):
        case, folder = random_case(seed), tmp_path_factory.mktemp("case")
        problem = SolverQuery.of(instances_of(case.write(folder).read_text(), folder)[0].query)
        if not problem.curves and not any(isinstance(term, Select) for term in graph.walk([problem.formula])):
            cuts = np.cumsum([each.size for each in problem.inputs])[:-1]
            named = [each.name for each in problem.inputs]
            truths = [
                (point, case.violated_at(dict(zip(named, map(list, np.split(np.array(point), cuts)), strict=True))))
                for point in points_near(problem, seed)
            ]
            found.append((seed, problem, truths))
    assert {truth for _, _, truths in found for _, truth in truths} == {True, False}
    return found


@pytest.mark.parametrize("bounded", [False, True])
def test_the_solutions_of_a_circuit_are_the_counterexamples(samples, bounded):
    for seed, problem, truths in samples:
        system = lower(problem, bounded)
        assert [is_solution(system, point) for point, _ in truths] == [truth for _, truth in truths], seed


def test_scaling_keeps_every_solution_and_tames_every_number(samples):
    checked = 0
    for seed, problem, truths in samples:
        system = lower(problem)
        if system.condition.is_false or not np.isfinite([system.lower, system.upper]).all():
            continue
        scaled = scale(system)
        assert np.abs([scaled.lower, scaled.upper]).max() <= REACH + 1, seed
        for point in (point for point, truth in truths if truth):
            values, drift = run_scaled(scaled, point)
            assert (scaled.lower - drift <= values).all() and (values <= scaled.upper + drift).all(), seed
            exact = np.array(run(system, point)[len(system.names) :], float)
            clear = abs(values[scaled.tests]) > drift[scaled.tests]
            assert (np.sign(values[scaled.tests]) == np.sign(exact))[clear].all(), seed
            checked += 1
    assert checked > 5


def run_scaled(scaled, point):
    """The variables' values, and how far the admitted errors can move each."""
    values, drift = np.zeros(len(scaled.lower)), np.full(len(scaled.lower), 1e-9)
    values[: len(point)] = (Exact.of(point) - Exact(scaled.centres)).floats / scaled.units
    for layer in scaled.layers:
        if isinstance(layer, ReluLayer):
            values[layer.targets], drift[layer.targets] = np.maximum(values[layer.sources], 0), drift[layer.sources]
            continue
        assert (abs(layer.values) <= 1).all()
        rows, height = np.repeat(np.arange(len(layer.targets)), np.diff(layer.starts)), len(layer.targets)
        values[layer.targets] = np.bincount(rows, layer.values * values[layer.columns], height) + layer.offsets
        drift[layer.targets] += np.bincount(rows, drift[layer.columns], height) + layer.errors
    return values, drift


def relu_names(system):
    return [system.names[each] for layer in system.layers if isinstance(layer, ReluLayer) for each in layer.targets]


@pytest.mark.parametrize(
    ("precondition", "goal", "relus"),
    [
        ("-1 <= x <= 1", "y[2] <= 1", ["y.relu1[0]", "y.relu1[1]"]),
        ("-1 <= x <= 1", "y[1] <= 0.5", ["y.relu1[1]"]),
        ("[0.5, -1] <= x <= 1", "y[2] <= 1", ["y.relu1[1]"]),
        ("-1 <= x <= [1, -0.5]", "y[2] <= 0.5", ["y.relu1[0]"]),
    ],
)
def test_only_unstable_neurons_that_matter_are_kept(tmp_path, precondition, goal, relus):
    problem = problem_of(f"property p(x): {{ {precondition} }} y <- f(x) {{ {goal} }}", tmp_path)
    assert relu_names(lower(problem)) == relus


def test_relations_bound_an_input_that_has_no_box(tmp_path):
    text = "property p(x: real[2], z): { 0 <= x <= 1 and norm_inf(x - z) <= 0.25 } y <- f(z) { y <= 1 }"
    box = problem_of(text, tmp_path).enclosure
    assert (box.lower[2:] <= -0.25).all() and (box.upper[2:] >= 1.25).all()
    assert (box.lower[2:] > -0.26).all() and (box.upper[2:] < 1.26).all()


def test_scaling_names_an_unbounded_input(tmp_path):
    problem = problem_of("property p(x): { 0 <= x and x[0] <= 1 } y <- f(x) { y[2] <= 1 }", tmp_path)
    with pytest.raises(UnscalableError, match=r"`x\[1\]` is unbounded"):
        scale(lower(problem))


def test_coarse_bounds_are_wider_and_keep_their_signs():
    chance = np.random.default_rng(0)
    lower, upper = np.sort(chance.normal(size=(2, 4000)) * 10.0 ** chance.integers(-300, 300, (2, 4000)), axis=0)
    low, high = coarsen(lower, upper)
    assert (low <= lower).all() and (high >= upper).all()
    assert (low[lower >= 0] >= 0).all() and (high[upper <= 0] <= 0).all()
