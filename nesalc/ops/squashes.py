"""Curves that rise from one level to another, convex up to zero and concave after it."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import cast

import numpy as np

from nesalc.floats.arrays import NUMPY, Library
from nesalc.ir.exact import Array, Exact
from nesalc.ops.curve import CONCAVE, CONVEX, Arc, Curve, Formula, curve_traits, inverse_at, rational_at
from nesalc.ops.definition import Domain, Range


def squash(
    onnx: str,
    least: int,
    steepest: float,
    function: Formula,
    derivative: Formula,
    with_slope: Formula,
    rational: Callable[[Exact], Exact | None] | None,
) -> Curve:
    """It rises from `least` to 1. `with_slope` gives the positive argument; without `rational`, only f(0) is."""
    middle = {0: Fraction(least + 1, 2)}

    def positive(xp: Library, slope: Array) -> Array:
        return with_slope(xp, slope.clip(1e-37, steepest))

    return Curve(
        traits=curve_traits(Domain.ALL, Range(least, 1, True), True, steepest, onnx),
        function=function,
        derivative=derivative,
        arcs=(Arc(-np.inf, 0, CONVEX, lambda xp, slope: -positive(xp, slope)), Arc(0, np.inf, CONCAVE, positive)),
        corners=(),
        turns=(),
        noise=0,
        least_argument=-np.inf,
        rational=rational or rational_at(middle),
        inverse=inverse_at(middle),
    )


def sigmoid(xp: Library, z: Array) -> Array:
    return cast(Array, 1 / (1 + xp.exp(-z)))


def sigmoid_slope(xp: Library, z: Array) -> Array:
    decay = xp.exp(-abs(z))
    return cast(Array, decay / (1 + decay) ** 2)


def _sigmoid_with_slope(xp: Library, slope: Array) -> Array:
    value = 2 * slope / (1 + xp.sqrt((1 - 4 * slope).clip(min=0)))
    return xp.log((1 - value) / value)


def special(xp: Library) -> Library:
    if xp is not NUMPY:
        return cast(Library, xp.special)
    from scipy import special

    return cast(Library, special)


_ERF_SLOPE = 2 / math.sqrt(math.pi)

OPERATORS = {
    "sigmoid": lambda op: squash("Sigmoid", 0, 0.25, sigmoid, sigmoid_slope, _sigmoid_with_slope, None),
    "tanh": lambda op: squash(
        "Tanh",
        -1,
        1,
        lambda xp, z: xp.tanh(z),
        lambda xp, z: 4 * sigmoid_slope(xp, 2 * z),
        lambda xp, slope: _sigmoid_with_slope(xp, slope / 4) / 2,
        None,
    ),
    "erf": lambda op: squash(
        "Erf",
        -1,
        1.129,
        lambda xp, z: special(xp).erf(z),
        lambda xp, z: _ERF_SLOPE * xp.exp(-z * z),
        lambda xp, slope: xp.sqrt((-xp.log(slope / _ERF_SLOPE)).clip(min=0)),
        None,
    ),
}
