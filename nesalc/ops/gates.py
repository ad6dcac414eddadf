"""Smooth relatives of the ReLU.

`gelu` is z (1 + erf(c z)) / 2, and `gelu_tanh` is z (1 + tanh(a z + b z³)) / 2. They take the constants as parameters
where a model has rounded them.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import cast

import numpy as np

from nesalc.floats.arrays import NUMPY, Library
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Op
from nesalc.ops.curve import CONCAVE, CONVEX, Arc, Curve, Formula, curve_traits, no_inverse, rational_at
from nesalc.ops.definition import Domain, Range
from nesalc.ops.squashes import sigmoid, sigmoid_slope, special

_TABLE_POINTS, _TABLE_REACH = 2048, 32.0
TANH_CONSTANTS = math.sqrt(2 / math.pi), 0.044715 * math.sqrt(2 / math.pi)


def _lowest(formula: Formula, sign: int, start: float, end: float) -> float:
    """Where `sign` times a formula has its one minimum in this interval."""
    for _ in range(8):
        points = np.linspace(start, end, 65)
        best = int((sign * formula(NUMPY, points)).argmin())
        start, end = points[max(best - 1, 0)], points[min(best + 1, 64)]
    return float(start + end) / 2


def _tabulated(derivative: Formula, start: float, end: float, bend: int) -> Arc:
    points = np.linspace(max(start, -_TABLE_REACH), min(end, _TABLE_REACH), _TABLE_POINTS)
    with np.errstate(over="ignore"):
        slopes = np.maximum.accumulate(bend * derivative(NUMPY, points))

    def with_slope(xp: Library, slope: Array) -> Array:
        known = np.asarray(slope if xp is NUMPY else xp.asarray(slope, device="cpu"))
        found = np.interp(bend * known, slopes, points, max(start, -1e30), min(end, 1e30))
        return xp.asarray(found, dtype=slope.dtype, device=slope.device)

    return Arc(start, end, bend, with_slope)


def _dipping(function: Formula, derivative: Formula) -> Curve:
    """It dips once below zero, and is convex between its least slope and its greatest, and concave outside."""
    joints = -np.inf, _lowest(derivative, 1, -4, 0), _lowest(derivative, -1, 0, 4), np.inf
    bends = zip(pairwise(joints), (CONCAVE, CONVEX, CONCAVE), strict=True)
    return Curve(
        traits=curve_traits(Domain.ALL, Range(-0.3125, np.inf, False), False, 1.13, None),
        function=function,
        derivative=derivative,
        arcs=tuple(_tabulated(derivative, *ends, bend) for ends, bend in bends),
        corners=(),
        turns=(_lowest(function, 1, -3, 0),),
        noise=1,
        least_argument=-np.inf,
        rational=rational_at({0: 0}),
        inverse=no_inverse,
    )


def _gated(gate: Formula, gate_slope: Formula) -> Curve:
    return _dipping(lambda xp, z: z * gate(xp, z), lambda xp, z: gate(xp, z) + z * gate_slope(xp, z))


def _erf_gate(scale: float) -> Curve:
    assert 0.7 <= scale <= 1, "its shape is only known near the usual constant"
    return _gated(
        lambda xp, z: special(xp).erfc(-scale * z) / 2,
        lambda xp, z: scale / math.sqrt(math.pi) * xp.exp(-((scale * z) ** 2)),
    )


def _gelu_tanh(op: Op) -> Curve:
    a, b = map(float, op.parameters or TANH_CONSTANTS)
    assert np.allclose((a, b), TANH_CONSTANTS, rtol=0.01), "its shape is only known near the usual constants"

    def slope(xp: Library, z: Array) -> Array:
        z = z.clip(-_TABLE_REACH, _TABLE_REACH)  # It is zero there, in any type.
        return 2 * (a + 3 * b * z * z) * sigmoid_slope(xp, 2 * z * (a + b * z * z))

    return _gated(lambda xp, z: sigmoid(xp, 2 * z * (a + b * z * z)), slope)


def _softplus(xp: Library, z: Array) -> Array:
    return cast(Array, z.clip(min=0) + xp.log1p(xp.exp(-abs(z))))


def _bent(
    traits: tuple[Range, bool, float, str | None],
    function: Formula,
    derivative: Formula,
    arc: tuple[float, float, Formula],
    turns: tuple[float, ...],
    rational: Callable[[Exact], Exact | None],
) -> Curve:
    """It has one convex arc, and is straight elsewhere."""
    return Curve(
        traits=curve_traits(Domain.ALL, *traits),
        function=function,
        derivative=derivative,
        arcs=(Arc(arc[0], arc[1], CONVEX, arc[2]),),
        corners=tuple(end for end in arc[:2] if np.isfinite(end)),
        turns=turns,
        noise=1,
        least_argument=-np.inf,
        rational=rational,
        inverse=no_inverse,
    )


OPERATORS = {
    "gelu": lambda op: _erf_gate(float(op.parameters[0]) if op.parameters else math.sqrt(0.5)),
    "gelu_tanh": _gelu_tanh,
    "silu": lambda op: _gated(sigmoid, sigmoid_slope),
    "mish": lambda op: _gated(
        lambda xp, z: xp.tanh(_softplus(xp, z)),
        lambda xp, z: 4 * sigmoid_slope(xp, 2 * _softplus(xp, z)) * sigmoid(xp, z),
    ),
    "softplus": lambda op: _bent(
        (Range(0, np.inf, True), True, 1, "Softplus"),
        _softplus,
        sigmoid,
        (-np.inf, np.inf, lambda xp, slope: xp.log(slope.clip(min=0) / (1 - slope).clip(min=0))),
        (),
        lambda z: None,
    ),
    "elu": lambda op: _bent(
        (Range(-1, np.inf, True), True, 1, "Elu"),
        lambda xp, z: z.clip(min=0) + xp.expm1(z.clip(max=0)),
        lambda xp, z: xp.exp(z.clip(max=0)),
        (-np.inf, 0, lambda xp, slope: xp.log(slope)),
        (),
        lambda z: z if (z.signs() >= 0).all() else None,
    ),
    "hardswish": lambda op: _bent(
        (Range(-0.375, np.inf, False), False, 1.5, None),
        lambda xp, z: z * (z + 3).clip(0, 6) / 6,
        lambda xp, z: xp.where(abs(z) <= 3, z / 3 + 0.5, (xp.sign(z) + 1) / 2),
        (-3, 3, lambda xp, slope: 3 * slope - 1.5),
        (-1.5,),
        lambda z: z * (z + Exact.of(3)).maximum(Exact.of(0)).minimum(Exact.of(6)) / Exact.of(6),
    ),
}
