"""Noise in place of neurons, against NumPy and with no attack: the abstraction must admit every true value."""

import math
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest

from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.simplify import violation
from nesalc.backends.registry import make_backend
from nesalc.engine.decide import decide
from nesalc.engine.strategy import Options
from nesalc.outcome import Budget, Verdict
from nesalc.passes.cegar import Cegar, InputSet, abstract_query
from nesalc.passes.cegar.abstractor import Abstractor, NoAbstraction
from nesalc.passes.cegar.noise import Reduced
from tests.support.models import write_dense
from tests.support.programs import instances_of

CURVES = {
    "Relu": lambda z: z.clip(min=0),
    "Sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "Tanh": np.tanh,
    "Softplus": lambda z: np.logaddexp(0, z),
    "Sin": np.sin,
}
INPUTS = 16


class Trial:
    """A network of three hidden layers, in a box where `value` is at most `top` as far as a search can tell."""

    def __init__(self, folder, seed, activation, radius=0.1, value="y[0] - y[1]"):
        self.random = random = np.random.default_rng(seed)
        widths = [INPUTS, 40, 40, 40, 2]
        self.layers = [
            (
                (random.normal(size=(m, n)) * (2 / n) ** 0.5).astype(np.float32),
                random.normal(size=m).astype(np.float32) / 4,
            )
            for n, m in pairwise(widths)
        ]
        write_dense(folder / "f.onnx", self.layers, activation)
        self.folder, self.curve, self.value = folder, CURVES[activation], value
        self.centre, self.radius = random.integers(-8, 9, INPUTS) / 8, radius
        shares = np.hstack([random.uniform(-1, 1, (INPUTS, 500)), random.choice([-1, 1], (INPUTS, 1500))])
        for _ in range(3 * INPUTS):  # Climb from corner to corner.
            best = shares[:, [self.values(shares).argmax()]]
            shares = np.hstack([shares[:, :2000], best, best * (1 - 2 * np.eye(INPUTS))])
        self.points = self.centre[:, None] + radius * shares * (1 - 1e-12)
        self.top, self.spread = self.values(shares).max(), np.ptp(self.values(shares))

    def arguments(self, points):
        found = []
        for weight, bias in self.layers:
            found.append(weight.astype(float) @ (self.curve(found[-1]) if found else points) + bias[:, None])
        return found

    def values(self, shares):
        return eval(self.value, {"y": self.arguments(self.centre[:, None] + self.radius * shares)[-1]})

    def query(self, limit):
        box = f"norm_inf(x - {self.centre.tolist()}) <= {self.radius}"
        text = f'network f = "f.onnx" property p(x): {{ {box} }} y <- f(x) {{ {self.value} <= {limit:.17f} }}'
        return instances_of(text, self.folder)[0].query


@pytest.mark.parametrize(
    ("activation", "seed", "value"),
    [
        *((name, 0, "y[0] - y[1]") for name in CURVES),
        ("Relu", 1, "y[0] * y[1]"),
        ("Relu", 2, "y[0]"),
        ("Tanh", 2, "y[0]"),
    ],
)
def test_each_counterexample_is_one_of_any_abstraction(tmp_path, activation, seed, value):
    trial = Trial(tmp_path, seed, activation, radius=[0.05, 0.2, 1][seed], value=value)
    query = trial.query(trial.top - 0.3 * trial.spread)
    is_broken = eval(value, {"y": trial.arguments(trial.points)[-1]}) > trial.top - 0.3 * trial.spread + 1e-9
    with np.errstate(all="ignore"):
        abstractor = Abstractor.of(query, InputSet.RANDOM, Budget(math.inf))
        bands = abstractor.restorer.bands
        true = {
            band: trial.curve(z) - band.slope[:, None] * z
            for band, z in zip(bands, trial.arguments(trial.points), strict=False)
        }
        for band in bands:
            assert (band.lower[:, None] - 1e-12 <= true[band]).all() and (
                true[band] <= band.upper[:, None] + 1e-12
            ).all()
        for share in (0, 0.3, 1):
            kept = {band: trial.random.random(40) < share for band in bands}
            reduced = Reduced.of(abstractor.restorer.formula, query.inputs, kept)
            given = {
                n.variable: true[n.band][n.neurons].clip(n.band.lower[n.neurons, None], n.band.upper[n.neurons, None])
                for n in reduced.noises
            }
            formula = violation(abstractor.query_of(reduced))
            admitted = evaluate([formula], given | {query.inputs[0]: trial.points})[formula]
            assert is_broken.any() and admitted[is_broken].all()
            assert admitted.mean() < is_broken.mean() + 0.01


class Blind:
    """The engine without its attack, for a little work."""

    def solve(self, query, budget):
        return decide(query, Budget(math.inf, most_work=0.02), Options(attack=False))


@pytest.mark.parametrize(("activation", "seed"), [("Relu", 4), ("Relu", 5), ("Sigmoid", 6)])
def test_a_barely_false_property_is_not_proved_on_an_abstraction(tmp_path, activation, seed):
    trial = Trial(tmp_path, seed, activation, radius=0.03)
    with np.errstate(all="ignore"):
        abstractor = Abstractor.of(trial.query(trial.top - 1e-7), InputSet.RANDOM, Budget(math.inf))
        abstractor.samples = abstractor.samples.at(trial.centre[:, None])
        bare = Reduced.of(
            abstractor.restorer.formula,
            abstractor.query.inputs,
            {b: np.zeros(40, bool) for b in abstractor.restorer.bands},
        )
        queries = [abstractor.query_of(bare)]
        with suppress(NoAbstraction):
            queries.append(abstractor.next_query())
    assert all(Blind().solve(query, None).verdict is not Verdict.HOLDS for query in queries)


def test_a_true_property_that_bounds_cannot_prove_needs_under_half_of_the_unstable_neurons(tmp_path):
    trial = Trial(tmp_path, 1, "Relu", radius=0.1)
    with np.errstate(all="ignore"):
        abstractor = Abstractor.of(trial.query(trial.top), InputSet.RANDOM, Budget(math.inf))
        gap = -abstractor.known.bounds[abstractor.samples.formula.node][0][0]
    query = trial.query(trial.top + 0.8 * gap)
    engine = make_backend("native")
    outcome = Cegar(engine).solve(query, Budget.of(600))
    method, _, kept, _, unstable, *_ = outcome.notes[0].split()
    assert (outcome.verdict, method) == (Verdict.HOLDS, "noise") and 0 < int(kept) <= int(unstable) / 2
    assert "noise1" in [each.name for each in abstract_query(query)[0].inputs]
