import pytest

from nesalc.syntax.standard import module_names
from tests.support.programs import is_true

IMPORTS = " ".join(f"import {name}" for name in module_names())
POINT = {"x": [0, 1, 2], "z": [0, 3, 2], "a": [1, 5, 3], "b": [1, 4, 4]}


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("conf(a, 1) == (3 * 5 - 4) / 3", "conf(a, 0) >= 0"),
        ("margin(a, 1) == 2 and margin(a, -2) == 2 and margin(a, 0) == -4", "margin(b, 1) > 0"),
        ("predicts(b, 1)", "predicts(b, 2)"),
        ("in_top(a, 2, 2)", "in_top(a, 0, 2)"),
        ("in_ball(x, z, 2)", "in_ball(x, z, 1.9)"),
        ("in_ball_1(a, b, 2)", "in_ball_1(a, b, 1)"),
        ("in_ball_2(x, z, 2)", "in_ball_2(x, z, 1.9)"),
        ("lipschitz_2(x, z, x, z, 1)", "lipschitz_2(x, z, x, z, 0.9)"),
        ("invariant(x, z, 0, 3) and invariant(z, a, 0, 2)", "invariant(x, z, 0, 2)"),
        ("stays_in([x, z], 0, [0, 3, 2])", "stays_in([x, z], 0, 2)"),
        ("avoids([x, z], 1, 3)", "avoids([x, z], [0, 2, 0], 3)"),
        ("reaches([x, z, a], 1, 5)", "reaches([x, z, a], 1, 4)"),
        ("settles([x, a, b], 1, 1, 5)", "settles([x, a, b], 0, 1, 5)"),
        ("reach_avoid([x, a, z], 1, 5, z, z)", "reach_avoid([x, z, a], 1, 5, z, z) or reach_avoid([a], 1, 5, a, a)"),
        ("quadratic(x[1:], [[2, 1], [1, 3]]) == 18", "quadratic(x[1:], [[2, 0], [0, 3]]) == 18"),
        ("decreases(a[1], b[1], 0.2)", "decreases(a[1], b[1], 0.21)"),
        ("decreases_between(a[1], b[1], 0.5, 1, 4)", "decreases_between(a[1], b[1], 0.5, 1, 5)"),
        ("robust(a, 1)", "robust(b, 1)"),
        ("robust_when_confident(a, -b, 2)", "robust_when_confident(a, -b, 1)"),
        ("lipschitz(x, z, a, b, 0.5)", "lipschitz(x, z, a, b, 0.4)"),
        ("close(a, b, 1)", "close(a, b, 0.9)"),
        ("same_class(a, b)", "same_class(a, x)"),
        ("nearly_same_class(a, x, 1)", "nearly_same_class(a, x, 0.9)"),
        ("differ_only_in(x, z, 1) and differ_only_in(x, z, [0, -2])", "differ_only_in(x, z, [0, 2])"),
        ("similar_apart_from(x, z, 0, 2)", "similar_apart_from(x, z, 0, 1)"),
        ("treated_alike(a, b, 1) and same_decision(a, b)", "treated_alike(a, b, 0) or same_decision(a, x)"),
        ("raised(x, z, 1)", "raised(z, x, 1) or raised(x, z, 0)"),
        ("non_decreasing(x, z, 0)", "non_decreasing(z, x, 1)"),
        ("non_increasing(z, x, 0)", "non_increasing(x, z, 1)"),
    ],
)
def test_definitions(true, false):
    assert is_true(true, IMPORTS, **POINT)
    assert not is_true(false, IMPORTS, **POINT)
