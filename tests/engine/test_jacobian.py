"""Claims on the Jacobian, against Jacobians that NumPy works out at sampled points."""

import numpy as np
import pytest

from nesalc.engine.jacobian.route import jacobian_steps
from nesalc.engine.steps import Open, Proved, Refuted
from nesalc.outcome import Budget
from tests.support.models import write_dense
from tests.support.programs import instances_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NORMS = {"norm_1": 1, "norm_2": 2, "norm_inf": np.inf}
SLOPES = {"Relu": lambda z: 1.0 * (z > 0), "Tanh": lambda z: 1 - np.tanh(z) ** 2}


def network(folder, seed, activation, outputs):
    """Its layers, and its Jacobians [points, outputs, 3] on the unit box."""
    random = np.random.default_rng(seed)
    shapes = [(24, 3), (16, 24), (outputs, 16)]
    layers = [
        (np.float32(random.normal(size=s) / s[1] ** 0.5), np.float32(random.normal(size=s[0]) / 2)) for s in shapes
    ]
    values = random.uniform(-0.1, 1.1, (4000, 3)).clip(0, 1)
    jacobians = np.eye(3)[None]
    for weight, bias in layers[:-1]:
        arguments = values @ weight.T + bias
        values = arguments.clip(min=0) if activation == "Relu" else np.tanh(arguments)
        jacobians = SLOPES[activation](arguments)[..., None] * (weight @ jacobians)
    write_dense(folder / "f.onnx", layers, activation)
    return layers[-1][0] @ jacobians


def answer(folder, text):
    (instance,) = instances_of(f'network f = "f.onnx" property p{text}', folder)
    steps = jacobian_steps(instance.query, Budget(np.inf))
    return next(step for step in steps if not isinstance(step, Open) or step.failure is not None)


@pytest.mark.parametrize("activation", SLOPES)
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("outputs", [1, 3])
def test_lipschitz_bounds(tmp_path, outputs, norm, activation):
    seen = np.linalg.norm(network(tmp_path, outputs, activation, outputs), NORMS[norm], axis=(1, 2)).max()
    text = f"(x: real[3], z: real[3]): {{ 0 <= x <= 1 and 0 <= z <= 1 }} {{ {norm}(f(x) - f(z)) <= K * {norm}(x - z) }}"
    assert not isinstance(answer(tmp_path, text.replace("K", f"{0.999 * seen:.6f}")), Proved)
    assert isinstance(answer(tmp_path, text.replace("K", f"{(1.6 if activation == 'Tanh' else 4) * seen:.6f}")), Proved)
    assert outputs > 1 or isinstance(answer(tmp_path, text.replace("K", f"{0.9 * seen:.6f}")), Refuted)


def with_trend(folder, seed, trend):
    """|x[0] - 1| has the slope -1 only up to 1, and a random part in the other inputs does not matter."""
    others = np.random.default_rng(seed).normal(size=(20, 3)) * [0, 1, 1]
    first = np.vstack([[1, 0, 0], [-1, 0, 0], [1, 0, 0], others]), [-1, 1, 9, *[0] * 20]
    write_dense(folder / "f.onnx", [first, ([[1, 1, trend, *others[:, 1]]], [0])])


@pytest.mark.parametrize(
    ("trend", "assumed", "goal", "kind"),
    [
        (1.001, "0 <= x <= 2 and 0 <= d <= 1", ">=", Proved),
        (0.999, "0 <= x <= 2 and 0 <= d <= 1", ">=", Refuted),
        (0, "1.01 <= x <= 2 and 0 <= d <= 1", ">=", Proved),
        (0, "1.01 <= x <= 2 and -1 <= d <= 0", "<=", Refuted),
        (0, "1.01 <= x <= 2 and -1 <= d <= 0 and x[0] + d >= 1.01", "<=", Proved),
        (0, "0 <= x <= 0.9 and 0 <= d and x[0] + d <= 0.99", "<=", Proved),
        (0, "0 <= x <= 0.9 and 0 <= d and x[0] + d <= 1.01", "<=", Refuted),
        (2, "0 <= x <= 2 and -1 <= d <= 1", ">=", Refuted),
    ],
)
def test_monotonicity_covers_the_way_between_the_arguments(tmp_path, trend, assumed, goal, kind):
    with_trend(tmp_path, 0, trend)
    step = answer(tmp_path, f"(x: real[3], d: real): {{ {assumed} }} {{ f(x + d * [1, 0, 0]) {goal} f(x) }}")
    assert isinstance(step, Proved) == (kind is Proved)
    assert not isinstance(step, Refuted) or kind is Refuted


@pytest.mark.parametrize("goal", ["2 * f(z) >= f(x)", "f(z) > f(x)", "f(z) >= f(x) + 0.1", "f(z) >= f(x) + x[1]"])
def test_other_goals_are_left_alone(tmp_path, goal):
    with_trend(tmp_path, 0, 2)
    assumed = "0 <= x <= 1 and 0 <= z <= 1 and x[0] <= z[0] and x[1:] == z[1:]"
    assert isinstance(answer(tmp_path, f"(x: real[3], z: real[3]): {{ {assumed} }} {{ {goal} }}"), Open)
    assert isinstance(answer(tmp_path, f"(x: real[3], z: real[3]): {{ {assumed} }} {{ f(z) >= f(x) }}"), Proved)
