"""Each search, under ceilings that fall while it runs, against a mixed-integer program written here."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from nesalc.engine.strategy import Options
from nesalc.ir import build, logic
from nesalc.ir.nodes import FALSE, Input
from nesalc.ir.query import Query
from nesalc.outcome import Budget
from nesalc.ranges.descent import Descent
from nesalc.ranges.minimum import Minimum, Objective
from nesalc.ranges.search import Settings, minimise
from tests.support.layered import Layered, constant

TOLERANCE = 0.02


def true_minimum(network, limit):
    """Of the first output over [-1, 1]^n, where the second is at most the limit."""
    size = network.layers[0][0].shape[1]
    width = size + 2 * sum(len(bias) for _, bias in network.layers[:-1])
    unit, is_switch = np.eye(width), np.zeros(width)
    lower, upper, rows = np.where(np.arange(width) < size, -1.0, 0), np.ones(width), []
    values, reach, start = unit[:size], np.ones(size), size
    for weight, bias in network.layers[:-1]:
        sums, reach, count = weight @ values, abs(weight) @ reach + abs(bias), len(bias)
        values, switches = unit[start : start + count], unit[start + count : start + 2 * count] * reach[:, None]
        upper[start : start + count], is_switch[start + count : start + 2 * count] = reach, 1
        rows += [LinearConstraint(values - sums, bias), LinearConstraint(values - switches, ub=0)]
        rows.append(LinearConstraint(values - sums + switches, ub=bias + reach))
        start += 2 * count
    (first, second), bias = network.layers[-1][0] @ values, network.layers[-1][1]
    rows.append(LinearConstraint(second, ub=limit - bias[1]))
    exactly = {"mip_rel_gap": 0}
    return (
        milp(first, constraints=rows, bounds=Bounds(lower, upper), integrality=is_switch, options=exactly).fun + bias[0]
    )


def planted(seed, sizes):
    network = Layered.random(np.random.default_rng(seed), sizes, scale=0.5)
    x, ones = Input("x", (sizes[0],)), np.ones(sizes[0])
    first, second = (build.gather(network.node(x), np.array([index])) for index in (0, 1))
    limit = float(network.arguments(0 * ones[:, None])[-1][1, 0]) + 0.1
    limits = [(constant(-ones), x), (x, constant(ones)), (second, constant([limit]))]
    region = Query((x,), logic.conjoin(logic.less(*pair, strict=False) for pair in limits), FALSE)
    return network, limit, Objective(region, first)


@pytest.mark.parametrize("search", ["boxes", "neurons", "tightening", "linear programs"])
def test_a_search_follows_the_level_and_proves_nothing_above_the_minimum(search):
    network, limit, objective = planted(1, [3, 8, 8, 2])
    least = true_minimum(network, limit)
    for last, is_provable in ((least + 1e-3, False), (least - 0.05, True)):
        minimum = Minimum(objective, lambda standing: None)
        steps = Descent(minimum, TOLERANCE, 1e3, Options(attack=False, only=search), Budget.of(600)).steps()
        with np.errstate(all="ignore"):
            for level, count in ((least + 1, 2), (least + 0.2, 1), (last, 200 if is_provable else 2)):
                minimum.standing = replace(minimum.standing, attained=level + TOLERANCE, point={})
                if any(step.failure for step in islice(steps, count)):
                    steps = Descent(minimum, TOLERANCE, 1e3, Options(attack=False, only=search), Budget.of(600)).steps()
        assert minimum.standing.proved == (pytest.approx(last, abs=1e-3) if is_provable else -np.inf)


@pytest.mark.parametrize(("seed", "sizes"), [(3, [4, 10, 10, 2]), (4, [30, 10, 6, 2]), (5, [12, 16, 2])])
def test_the_minimum_is_bracketed(seed, sizes):
    network, limit, objective = planted(seed, sizes)
    least, announced = true_minimum(network, limit), []
    standing = minimise(objective, Settings(TOLERANCE), Budget.of(600), announced.append)
    assert standing.is_within(TOLERANCE)
    assert all(each.proved - 1e-6 <= least <= each.attained + 1e-6 for each in [*announced, standing])
    value, constrained = network.arguments(standing.point["x"].floats[:, None])[-1][:, 0]
    assert value == pytest.approx(standing.attained) and constrained <= limit
