"""What a report says of a loop, and of undefined values."""

import re

import pytest

from nesalc.driver.counterexample import explain
from nesalc.ir.exact import Exact
from nesalc.report import wording
from nesalc.report.course import plots
from nesalc.report.json import counterexample_fields
from tests.support.programs import instances_of

LOOP = (
    "import control def step(s) = s + [1, -2] property p(s: real[2]): {{ true }} let t = iterate(step, s, 6) {{ {} }}"
)


def at_zero(goal):
    return explain(instances_of(LOOP.format(goal))[0], {"s": Exact.zeros(2)}, False)


@pytest.mark.parametrize(
    ("goal", "step"),
    [
        ("stays_in(t, -5, 5)", 3),
        ("t[:, 0] < 2", 2),
        ("t > 0", 0),
        ("t[-1] <= 1 and norm_inf(t) <= 7", 4),
        ("all(norm_2(t[k]) <= 5 for k in range(7))", 3),
        ("avoids(t, [3.5, -9], [9, 0])", 4),
        ("reaches(t, 1, 2)", 6),
    ],
)
def test_the_first_step_that_fails(goal, step):
    example = at_zero(goal)
    assert example.trajectory.failing_step == step
    assert f"first at step {step} of iterate(step, s, 6), in the state [{step}, {-2 * step}]" in wording.failure(
        example
    )


def test_states_are_shown_against_their_bounds():
    example = at_zero("t[1:, 1] >= -5 and settles(t, 5, -20, [9, 0])")
    fields = counterexample_fields(example)["trajectory"]
    assert fields["states"] == [[k, -2 * k] for k in range(7)]
    assert fields["lower"] == [[None, None], *[[None, -5]] * 4, *[[-20, -5]] * 2]
    assert fields["upper"] == [*[[None, None]] * 5, *[[9, 0]] * 2]
    figures = dict(plots(example.trajectory))
    assert list(figures) == ["state[0] at each step", "state[1] at each step"]
    assert [len(re.findall(r"h\d", figure)) for figure in figures.values()] == [4, 8]


def test_an_undefined_element_is_null():
    (instance,) = instances_of("property p(x: real[2]): { true } let r = 0 / x { r <= 1 }")
    example = explain(instance, {"x": Exact.of([0, 2])}, False)
    assert counterexample_fields(example)["clause"]["values"] == {"r": [None, 0]}
    assert "  r = [undefined, 0]" in wording.failure(example)
