"""Balls and loops, with thresholds just either side of a known optimum."""

import numpy as np
import pytest

from nesalc import work
from nesalc.bounds.backward import Linear
from nesalc.bounds.circuit import Ball, Circuit, Stage
from nesalc.bounds.inputs import Inputs
from nesalc.engine.decide import decide
from nesalc.engine.strategy import Options
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.outcome import Budget
from tests.support.programs import instances_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def verdict(program, folder, attack=True):
    (instance,) = instances_of(program, folder)
    return decide(instance.query, Budget(np.inf, most_work=0.5), Options(attack=attack)).verdict


def least_by_bisection(slopes, ball, box):
    def point(t):
        return (ball.centre - t * slopes / ball.weights).clip(*box)

    low, high = np.zeros(slopes.shape[1]), np.full(slopes.shape[1], 1e6)
    for _ in range(100):
        inside = (ball.weights * (point(middle := (low + high) / 2) - ball.centre) ** 2).sum(axis=0) <= 1
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    return (slopes * point(low)).sum(axis=0)


@pytest.mark.parametrize("single", [False, True])
def test_a_linear_function_is_bounded_tightly_where_a_ball_meets_a_box(single):
    arrays, random = Arrays(single=single), np.random.default_rng(0)
    for radius in (0.01, 1, 3, 100):
        centre, weights, slopes = (
            random.random(shape, np.float32).astype(float) for shape in ((60, 1), (60, 1), (60, 9))
        )
        ball, box = Ball(centre.round(), (0.5 + weights) / radius**2), Bounds(np.zeros((60, 1)), np.ones((60, 1)))
        inputs = Inputs(Circuit((Stage((), box.lower),), arrays, ball), arrays.put_bounds(box))
        least = inputs.least(Linear(arrays.put(slopes - 0.5), arrays.zeros(9), arrays.zeros(9)))
        wanted = least_by_bisection(slopes - 0.5, ball, box)
        assert (least <= wanted).all() and (least > wanted - 0.02).all()


@pytest.mark.parametrize("ball", ["norm_2(x - 0.1) <= 2", "sum((x - 0.1) ** 2) / 4 <= 1", "norm_2(10 * x - 1) < 20"])
def test_a_ball_is_neither_its_box_nor_smaller(ball, tmp_path):
    # The sum is at most 3.6 + 2 * 6.
    program = f"property p(x: real[36]): {{ {ball} }} {{ sum(x) <= TOP }}"
    assert verdict(program.replace("TOP", "15.601"), tmp_path) == "holds"
    assert verdict(program.replace("TOP", "15.59"), tmp_path) == "violated"
    assert verdict(program.replace("TOP", "15.5999999"), tmp_path, attack=False) == "unknown"


def test_fixed_values_take_their_share_of_a_ball(tmp_path):
    program = "property p(x: real[17]): {{ norm_2(x) <= 5 and x[0] == 3 }} {{ sum(x[1:]) <= {} }}"
    assert [verdict(program.format(top), tmp_path) for top in (16.01, 15.9)] == ["holds", "violated"]


TURNING = """
def step(s) = [0.6 * s[0] - 0.8 * s[1], 0.8 * s[0] + 0.6 * s[1] + 0.001 * sin(s[0])]
property p(s: real[2]): {{ 0.99 <= s <= 1 }} {{ iterate(step, s, {steps})[-1][0] <= {top} }}
"""


def last_position(steps):
    x, y = np.random.default_rng(0).integers(2, size=(2, 64)) / 100 + 0.99
    for _ in range(steps):
        x, y = 0.6 * x - 0.8 * y, 0.8 * x + 0.6 * y + 0.001 * np.sin(x)
    return x.max()


def test_a_long_rotation_is_decided_though_intervals_grow_at_every_step(tmp_path):
    top = last_position(100)
    assert verdict(TURNING.format(steps=100, top=top + 1e-4), tmp_path) == "holds"
    assert verdict(TURNING.format(steps=100, top=top - 1e-4), tmp_path) == "violated"
    assert verdict(TURNING.format(steps=100, top=top - 1e-9), tmp_path, attack=False) == "unknown"


def test_work_grows_linearly_with_the_steps(tmp_path):
    spent = [work.spent()]
    for steps in (100, 200):
        assert verdict(TURNING.format(steps=steps, top=2), tmp_path, attack=False) == "holds"
        spent.append(work.spent())
    shorter, longer = np.diff(spent)
    assert longer < 2.4 * shorter


def test_a_logarithm_is_bounded_above_next_to_its_pole(tmp_path):
    program = "property p(x: real): {{ -1 <= x <= 1 }} {{ x > 0 -> log(x) <= x - {} }}"
    assert [verdict(program.format(gap), tmp_path) for gap in (0.99, 1.01)] == ["holds", "violated"]
