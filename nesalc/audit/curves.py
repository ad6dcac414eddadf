"""Enclosures of curves, and the table of all elementwise operators."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np

from nesalc.audit.operators import (
    ANYTHING,
    RANGES,
    Noise,
    Operator,
    Product,
    Range,
    Relu,
    ReluDifference,
    Residue,
    Staircase,
    chord,
    smallest,
)
from nesalc.audit.records import Rejected, require
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Op

_LIBRARY = 2.0**-42  # The error allowed to a formula of library functions: 2,048 units in the last place.
_BISECTIONS = 16


@dataclass(frozen=True)
class Curve(Operator):
    """Continuous, and convex or concave between neighbouring `breaks`.

    The *gap* is sign · (f(z) - slope · z). On a piece it is least at an end, unless it falls and then rises.
    """

    value: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    breaks: tuple[float, ...] = ()
    is_defined: Callable[[Array, Array], Array] | None = None  # On all of an interval.
    period: float = 0.0  # The distance at which the one break repeats, for a curve between -1 and 1.
    span: Range = ANYTHING

    def least(self, sign: int, slopes: Array, lower: Array, upper: Array) -> Array:
        slope, low, high = np.broadcast_arrays(slopes[0], lower[0], upper[0])
        breaks: list[Array | float] = list(self.breaks)
        if self.period:
            breaks = [breaks[0] + (np.ceil((low - breaks[0]) / self.period) + n) * self.period for n in range(3)]
        edges = [low, *(np.clip(each, low, high) for each in breaks), high]
        least: Array = reduce(np.minimum, (self._gap(sign, slope, z) for z in edges))
        for start, end in itertools.pairwise(edges):
            # One float inside the piece, since its ends may be kinks.
            falls = ~self._rises(sign, slope, np.nextafter(start, end))
            if (dips := falls & self._rises(sign, slope, np.nextafter(end, start))).any():
                least[dips] = np.minimum(least[dips], self._dip(sign, slope[dips], start[dips], end[dips]))
        # Where rounding gives the derivative a wrong sign, the gap is this nearly level.
        least -= _LIBRARY * (abs(slope) + bool(self.breaks)) * (high - low)
        if self.period:
            is_short = (high - low < 2 * self.period) & (abs(low) < 2**20)
            least = np.where(is_short, least, smallest(sign, slope, [(low, -sign), (high, -sign)]))
        return least if self.is_defined is None else np.where(self.is_defined(low, high), least, np.nan)

    def _gap(self, sign: int, slope: Array, z: Array) -> Array:
        value, line = self.value(z), slope * z
        return np.asarray(sign * (value - line) - _LIBRARY * (abs(value) + abs(line) + 1))

    def _rises(self, sign: int, slope: Array, z: Array) -> Array:
        return np.asarray(sign * (self.derivative(z) - slope) > 0)

    def _dip(self, sign: int, slope: Array, start: Array, end: Array) -> Array:
        """Bracket the least point of a convex piece, and bound the gap in the bracket by a tangent."""
        for _ in range(_BISECTIONS):
            middle = (start + end) / 2
            rises = self._rises(sign, slope, middle)
            start, end = np.where(rises, start, middle), np.where(rises, middle, end)
        middle = (start + end) / 2
        return np.asarray(self._gap(sign, slope, middle) - abs(self.derivative(middle) - slope) * (end - start))

    def slopes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        secant = chord(lower, upper, self.value(lower), self.value(upper))
        slope = np.where(upper - lower > 1e-6 * (1 + abs(upper)), secant, self.derivative((lower + upper) / 2))
        slope = np.nan_to_num(slope, posinf=0, neginf=0)
        return slope, slope


@dataclass(frozen=True)
class SquashDifference(Operator):
    """f(a + z) - f(a), which is z times a slope in between, for an f whose slope falls with the distance from zero.

    The interval of `a` follows that of z.
    """

    curve: Curve

    def _extremes(self, z: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        start, end = lower[1] + np.minimum(lower[0], 0), upper[1] + np.maximum(upper[0], 0)
        flattest, steepest = map(self.curve.derivative, (np.maximum(-start, end), np.clip(0, start, end)))
        ends = z * (flattest - _LIBRARY).clip(min=0), z * (steepest + _LIBRARY)
        return np.minimum(*ends), np.maximum(*ends)

    def least(self, sign: int, slopes: Array, lower: Array, upper: Array) -> Array:
        points = (lower[0], np.clip(0, lower[0], upper[0]), upper[0])
        return smallest(sign, slopes[0], [(z, self._extremes(z, lower, upper)[sign < 0]) for z in points])

    def slopes(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        pairs = zip(self._extremes(lower[0], lower, upper), self._extremes(upper[0], lower, upper), strict=True)
        below, above = (np.nan_to_num(chord(lower[:1], upper[:1], *pair)).clip(0, 2) for pair in pairs)
        return below, above

    def image(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """It rises with z. For one z its size falls with the distance of `a` from -z / 2, since the slope is even."""
        f, ends = self.curve.value, []
        for z in (lower[0], upper[0]):
            ends.append([f(a + z) - f(a) for a in (lower[1], upper[1], np.clip(-z / 2, lower[1], upper[1]))])
        least, most = super().image(lower, upper)
        error = 4 * _LIBRARY * (1 + np.maximum(-lower, upper).sum(0))
        return np.fmax(least, np.min(ends[0], 0) - error), np.fmin(most, np.max(ends[1], 0) + error)


def _sigmoid(z: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-z)))


def _bell(z: Array) -> Array:
    """The derivative of the sigmoid."""
    decay = np.exp(-abs(z))
    return np.asarray(decay / (1 + decay) ** 2)


def _erfc(z: Array) -> Array:
    from scipy.special import erfc

    return np.asarray(erfc(z))


def _softplus(z: Array) -> Array:
    return np.asarray(np.logaddexp(0, z))


def _gated(gate: Callable[[Array], Array], gate_slope: Callable[[Array], Array], breaks: tuple[float, float]) -> Curve:
    return Curve(lambda z: z * gate(z), lambda z: gate(z) + z * gate_slope(z), breaks)


def _gelu(c: float = math.sqrt(0.5)) -> Curve:
    """z (1 + erf(c z)) / 2."""
    require(0.5 <= c <= 2, "the auditor does not know this form of `gelu`")
    return _gated(
        lambda z: _erfc(-c * z) / 2, lambda z: c / math.sqrt(math.pi) * np.exp(-((c * z) ** 2)), (-1 / c, 1 / c)
    )


def _gelu_tanh(a: float = math.sqrt(2 / math.pi), b: float = 0.044715 * math.sqrt(2 / math.pi)) -> Curve:
    """z (1 + tanh(t)) / 2, where t = a z + b z³. It is convex where 2 t' + z t'' > 2 z t'² tanh(t)."""
    require(0.7 <= a <= 0.9 and 0.03 <= b <= 0.04, "the auditor does not know this form of `gelu_tanh`")
    low, high = 1.0, 2.0
    while low < (z := (low + high) / 2) < high:
        is_convex = a + 6 * b * z**2 > z * (a + 3 * b * z**2) ** 2 * math.tanh(a * z + b * z**3)
        low, high = (z, high) if is_convex else (low, z)
    return _gated(
        lambda z: _sigmoid(2 * z * (a + b * z * z)),
        lambda z: 2 * (a + 3 * b * z * z) * _bell(2 * z * (a + b * z * z)),
        (-low, low),
    )


def _is_positive(lower: Array, _: Array) -> Array:
    return lower > 0


# Outside its domain an operator may have any value, so the square root is taken to be zero there.
_CURVES = {
    "sigmoid": Curve(_sigmoid, _bell, (0,)),
    "tanh": Curve(np.tanh, lambda z: 4 * _bell(2 * z), (0,)),
    "softsign": Curve(lambda z: z / (1 + abs(z)), lambda z: (1 + abs(z)) ** -2, (0,)),
    "softplus": Curve(_softplus, _sigmoid),
    "erf": Curve(lambda z: 1 - _erfc(z), lambda z: 2 / math.sqrt(math.pi) * np.exp(-z * z), (0,)),
    "exp": Curve(np.exp, np.exp),
    "log": Curve(np.log, np.reciprocal, is_defined=_is_positive),
    "sqrt": Curve(lambda z: np.sqrt(np.maximum(z, 0)), lambda z: np.where(z > 0, 0.5 / np.sqrt(z), 0), (0,)),
    "reciprocal": Curve(np.reciprocal, lambda z: -(z**-2), is_defined=lambda low, high: (low > 0) | (high < 0)),
    "rsqrt": Curve(lambda z: z**-0.5, lambda z: -0.5 * z**-1.5, is_defined=_is_positive),
    "sin": Curve(np.sin, np.cos, (0,), period=math.pi),
    "cos": Curve(np.cos, lambda z: -np.sin(z), (math.pi / 2,), period=math.pi),
    "gelu": _gelu(),
    "gelu_tanh": _gelu_tanh(),
    "silu": _gated(_sigmoid, _bell, (-2.3993572805154675, 2.3993572805154675)),
    "mish": _gated(
        lambda z: np.tanh(_softplus(z)),
        lambda z: 4 * _bell(2 * _softplus(z)) * _sigmoid(z),
        (-2.256376396360793, 1.4905711794854284),
    ),
    "elu": Curve(lambda z: np.where(z > 0, z, np.expm1(z)), lambda z: np.exp(np.minimum(z, 0))),
    "hardswish": Curve(
        lambda z: z * np.clip(z + 3, 0, 6) / 6, lambda z: np.where(abs(z) < 3, z / 3 + 0.5, z > 0), (-3, 3)
    ),
}

OPERATORS: dict[str, Operator] = {
    **{name: replace(curve, span=RANGES.get(name, ANYTHING)) for name, curve in _CURVES.items()},
    "relu": Relu(),
    "mul": Product(),
    "residue": Residue(),
    "floor": Staircase(0, np.floor),
    "round": Staircase(0.5, np.round),
    "sign": Staircase(0, np.sign, is_sign=True),
}

# f(a + z) - f(a)
DIFFERENCES: dict[Op | None, Operator] = {
    Op("relu"): ReluDifference(),
    **{Op(name): SquashDifference(_CURVES[name]) for name in ("sigmoid", "tanh", "softsign", "erf")},
}


@cache
def power(exponent: int) -> Curve:
    breaks, span = ((0,), ANYTHING) if exponent % 2 else ((), RANGES["relu"])
    return Curve(lambda z: z**exponent, lambda z: exponent * z ** (exponent - 1), breaks, span=span)


def operator_for(op: Op) -> Operator:
    if op.name == "power" and op.parameters[0] in range(2, 257):
        return power(int(op.parameters[0]))
    if op.name in ("gelu", "gelu_tanh") and op.parameters:
        return (_gelu if op.name == "gelu" else _gelu_tanh)(*map(float, op.parameters))
    if op.name in ("noise", "rounding"):
        return Noise(*map(float, op.parameters[:2]))
    # Their parameter is a promise about the argument, which the auditor does not take on trust.
    is_plain = not op.parameters or op.name in ("log", "reciprocal", "rsqrt")
    if op.name not in OPERATORS or not is_plain or op.width != 1:
        raise Rejected(f"the auditor does not know the operator `{op.name}`")
    return OPERATORS[op.name]
