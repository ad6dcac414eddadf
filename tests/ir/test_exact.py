"""Exact arrays against Python's fractions."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nesalc.ir.exact import Exact

NUMBERS = st.floats(-1e30, 1e30).map(Fraction) | st.fractions(-1000, 1000, max_denominator=1000)
VECTORS = st.lists(NUMBERS, min_size=3, max_size=3)
SEEDED = settings(derandomize=True, deadline=None, max_examples=60)


def exact(values):
    """In doubles where they suffice, so that both representations are tested."""
    return Exact(np.array(values, dtype=float)) if all(float(v) == v for v in values) else Exact.of(values)


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul])
@SEEDED
@given(VECTORS, VECTORS)
def test_arithmetic_never_rounds(operation, left, right):
    assert operation(exact(left), exact(right)).fractions() == list(map(operation, left, right))


@SEEDED
@given(VECTORS, VECTORS)
def test_products_and_order(left, right):
    assert (exact(left).reshape((1, 3)) @ exact(right)).fractions() == [sum(map(operator.mul, left, right))]
    assert exact(left).maximum(exact(right)).fractions() == list(map(max, left, right))
    assert exact(left)[exact(left).argsort()].fractions() == sorted(left)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@SEEDED
@given(VECTORS)
def test_rounding_is_outward_and_tight(dtype, values):
    below, above = exact(values).rounded_down(dtype), exact(values).rounded_up(dtype)
    for low, value, high in zip(below.tolist(), values, above.tolist(), strict=True):
        assert Fraction(low) <= value <= Fraction(high)
    assert (np.nextafter(below, dtype(np.inf)) >= above).all()
