"""Powers, roots, the exponential and the logarithm.

`reciprocal`, `rsqrt` and `log` take a positive parameter where their argument is known to be at least that.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from nesalc.floats.arrays import Library
from nesalc.ir.exact import MOST_BITS, Array, Exact
from nesalc.ir.nodes import Op
from nesalc.ops.curve import CONCAVE, CONVEX, Arc, Curve, curve_traits, inverse_at, no_inverse, rational_at
from nesalc.ops.definition import ANY_NUMBER, Domain, Range

_POSITIVE, _NOT_NEGATIVE = Range(0, np.inf, True), Range(0, np.inf, False)


def _least_argument(op: Op) -> float:
    return float(Exact.of(op.parameters[0]).rounded_down(np.float32)) if op.parameters else -np.inf


def _off_the_pole(xp: Library, z: Array) -> Array:
    """Outside the domain any number will do, but not NaN, which a weight of zero would pass on."""
    return xp.where(z > 0, z, 1)


def _exponential(op: Op) -> Curve:
    return Curve(
        traits=curve_traits(Domain.ALL, _POSITIVE, True, np.inf, "Exp"),
        function=lambda xp, z: xp.exp(z),
        derivative=lambda xp, z: xp.exp(z),
        arcs=(Arc(-np.inf, np.inf, CONVEX, lambda xp, slope: xp.log(slope)),),
        corners=(),
        turns=(),
        noise=0,
        least_argument=-np.inf,
        rational=rational_at({0: 1}),
        inverse=inverse_at({0: 1}),
    )


def _logarithm(op: Op) -> Curve:
    return Curve(
        traits=curve_traits(Domain.POSITIVE, ANY_NUMBER, True, np.inf, "Log"),
        function=lambda xp, z: xp.where(z > 0, xp.log(_off_the_pole(xp, z)), -1e3),
        derivative=lambda xp, z: 1 / _off_the_pole(xp, z),
        arcs=(Arc(0, np.inf, CONCAVE, lambda xp, slope: 1 / slope),),
        corners=(),
        turns=(),
        noise=0,
        least_argument=_least_argument(op),
        rational=rational_at({1: 0}),
        inverse=inverse_at({1: 0}),
    )


def _exact_reciprocal(z: Exact) -> Exact:
    return (z + Exact(z.signs() == 0)).reciprocal()


def _reciprocal(op: Op) -> Curve:
    def with_slope(sign: int) -> Callable[[Library, Array], Array]:
        return lambda xp, slope: sign * abs(slope) ** -0.5

    return Curve(
        traits=curve_traits(Domain.NOT_ZERO, ANY_NUMBER, False, np.inf, "Reciprocal"),
        function=lambda xp, z: 1 / (z + (z == 0)),
        derivative=lambda xp, z: -((z + (z == 0)) ** -2),
        arcs=(Arc(-np.inf, 0, CONCAVE, with_slope(-1)), Arc(0, np.inf, CONVEX, with_slope(1))),
        corners=(),
        turns=(),
        noise=0,
        least_argument=_least_argument(op),
        rational=_exact_reciprocal,
        inverse=no_inverse,
    )


def _exact_root(z: Exact) -> Exact | None:
    numerators, denominator = z.maximum(Exact.zeros(1)).integers()
    squares = [each * denominator for each in numerators.flat]
    roots = [math.isqrt(each) for each in squares]
    is_exact = all(root * root == square for root, square in zip(roots, squares, strict=True))
    return Exact.ratio(roots, denominator) if is_exact else None


def _square_root(op: Op) -> Curve:
    """It is taken as zero below zero."""
    return Curve(
        traits=curve_traits(Domain.NOT_NEGATIVE, _NOT_NEGATIVE, True, np.inf, "Sqrt"),
        function=lambda xp, z: xp.sqrt(z.clip(min=0)),
        derivative=lambda xp, z: (z >= 0) * 0.5 / xp.sqrt(z.clip(min=1e-32)),
        arcs=(Arc(0, np.inf, CONCAVE, lambda xp, slope: 0.25 / slope**2),),
        corners=(0,),
        turns=(),
        noise=1,
        least_argument=-np.inf,
        rational=_exact_root,
        inverse=lambda result: result**2 if result >= 0 else None,
    )


def _reciprocal_root(op: Op) -> Curve:
    return Curve(
        traits=curve_traits(Domain.POSITIVE, _POSITIVE, False, np.inf, None),
        function=lambda xp, z: 1 / xp.sqrt(_off_the_pole(xp, z)),
        derivative=lambda xp, z: -0.5 / xp.sqrt(_off_the_pole(xp, z)) / _off_the_pole(xp, z),
        arcs=(Arc(0, np.inf, CONVEX, lambda xp, slope: (2 * abs(slope)) ** (-2 / 3)),),
        corners=(),
        turns=(),
        noise=0,
        least_argument=_least_argument(op),
        rational=lambda z: None if (root := _exact_root(z)) is None else _exact_reciprocal(root),
        inverse=no_inverse,
    )


def _power(op: Op) -> Curve:
    """The exponent is a whole number from 2 on."""
    n = int(op.parameters[0])
    is_odd = bool(n % 2)

    def root(xp: Library, slope: Array) -> Array:
        return xp.sign(slope) * (abs(slope) / n) ** (1 / (n - 1))

    def exact(z: Exact) -> Exact | None:
        return z**n if z.bits * n <= MOST_BITS else None

    falling = Arc(-np.inf, 0, CONCAVE, lambda xp, slope: -root(xp, slope))
    return Curve(
        traits=curve_traits(Domain.ALL, ANY_NUMBER if is_odd else _NOT_NEGATIVE, is_odd, np.inf, None),
        function=lambda xp, z: z**n,
        derivative=lambda xp, z: n * z ** (n - 1),
        arcs=(falling, Arc(0, np.inf, CONVEX, root)) if is_odd else (Arc(-np.inf, np.inf, CONVEX, root),),
        corners=(),
        turns=() if is_odd else (0,),
        noise=0,
        least_argument=-np.inf,
        rational=exact,
        inverse=inverse_at({each: Fraction(each) for each in (-1, 0, 1)}) if is_odd else no_inverse,
    )


OPERATORS = {
    "exp": _exponential,
    "log": _logarithm,
    "reciprocal": _reciprocal,
    "sqrt": _square_root,
    "rsqrt": _reciprocal_root,
    "power": _power,
}
