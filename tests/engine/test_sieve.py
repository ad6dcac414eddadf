"""Many boxes in one query, with the attack off."""

from fractions import Fraction

import numpy as np
import pytest

from nesalc.engine.sieve import sifted_regions
from nesalc.ir import logic
from nesalc.ir.nodes import Input
from nesalc.outcome import Budget
from tests.support.certificates import constant, exactly, layers_of, network, within


@pytest.mark.parametrize("width", [3, 60])
@pytest.mark.parametrize("seed", range(3))
def test_exactly_the_options_that_have_a_solution_are_left(seed, width):
    """Each box has one free input. Its limit lies far above the network, or a hair below its value at one point."""
    random, x = np.random.default_rng(seed), Input("x", (width,))
    value, options, solvable = network(layers_of(random, width, 40, 30, 1), x), [], []
    for place in range(40):
        lower = [Fraction(int(each), 10) for each in random.integers(-9, 9, width)]
        upper = [each + Fraction(1, 5) * (at == place % width) for at, each in enumerate(lower)]
        height = exactly(value, x, [(2 * a + b) / 3 for a, b in zip(lower, upper, strict=True)]).item()
        limit = height - Fraction(1, 10**9) if place % 7 == 3 else height + Fraction(1, 2)
        options.append(logic.conjoin([within(x, lower, upper), logic.less(constant([limit]), value, False)]))
        solvable += options[-1:] * (place % 7 == 3)
    with np.errstate(all="ignore"):
        assert set(sifted_regions(logic.disjoin(options), (x,), "cpu", Budget(np.inf))) == set(solvable)
