"""Every line encloses its function, by values in extended precision."""

import numpy as np
import pytest

from nesalc.bounds.arrays import Arrays
from nesalc.bounds.relaxations import relax
from nesalc.ir.nodes import Function
from tests.support.layered import CURVES, points_in

FUNCTIONS = {**CURVES, "exp": np.exp, "log": np.log, "reciprocal": lambda z: 1 / z}
PRECISIONS = pytest.mark.parametrize("arrays", [Arrays(), Arrays(single=True)], ids=["double", "single"])


def intervals(random, arrays, count=3000):
    """Of all widths, points among them."""
    lower = random.normal(size=(count, 1)) * 10.0 ** random.integers(-6, 2, (count, 1))
    width = 10.0 ** random.uniform(-7, 1.3, (count, 1)) * (random.random((count, 1)) > 0.1)
    return arrays.put(lower), arrays.put(lower + width)


def samples(random, lower, upper):
    inside = points_in(random, lower.astype(float), upper.astype(float), 40)
    return np.hstack([inside, np.clip(0, lower, upper)]).astype(np.longdouble)


def assert_encloses(relaxation, z, values, slack=0):
    low_slope, low_offset, high_slope, high_offset = relaxation.lines()
    least, greatest = relaxation.image()
    assert (low_slope * z + low_offset <= values + slack).all()
    assert (high_slope * z + high_offset >= values - slack).all()
    assert ((least <= values + slack) & (values - slack <= greatest)).all()


@PRECISIONS
@pytest.mark.parametrize("name", FUNCTIONS)
def test_lines_enclose_each_function_at_any_knob(name, arrays):
    random = np.random.default_rng(0)
    relaxation = relax(Function(name), arrays, *intervals(random, arrays))
    z = samples(random, relaxation.lower, relaxation.upper)
    values = FUNCTIONS[name](z)
    assert_encloses(relaxation, z, values)
    knobs = arrays.put(random.uniform(-0.2, 1.2, relaxation.lower.shape).clip(0, 1))
    below, above = (relaxation.line(knobs, arrays.zeros(1, 1) + side) for side in (1, 0))
    assert (below.slope * z + below.offset <= values).all()
    assert (above.slope * z + above.offset >= values).all()


@PRECISIONS
@pytest.mark.parametrize("name", CURVES)
def test_lines_enclose_the_difference_to_a_twin(name, arrays):
    random = np.random.default_rng(1)
    twin = relax(Function(name), arrays, *intervals(random, arrays))
    difference = relax(Function(name), arrays, *intervals(random, arrays), twin)
    a, z = samples(random, twin.lower, twin.upper), samples(random, difference.lower, difference.upper)
    own_rounding = 4 * np.finfo(np.longdouble).eps * (abs(a) + abs(z) + 1)
    assert_encloses(difference, z, CURVES[name](a + z) - CURVES[name](a), own_rounding)
