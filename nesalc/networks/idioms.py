"""Operators that exporters spell as several nodes, such as GELU, and that are bounded far better as one.

The nodes before a product are multiplied out to a polynomial in one tensor, so their order does not matter.
The model's own constants become exact factors or parameters: nothing is rounded.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nesalc.ir.exact import Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.maps import apply
from nesalc.networks.operators.normalization import normalize
from nesalc.networks.operators.operation import Typed
from nesalc.networks.schema import attributes, domain_of, proto
from nesalc.ops.gates import TANH_CONSTANTS

_MOST_NODES, _HIGHEST_POWER = 16, 3


class _Atom(NamedTuple):
    """A function of a polynomial, or the tensor itself."""

    function: str
    argument: frozenset[tuple["_Monomial", Fraction]] = frozenset()
    axes: tuple[int, ...] = ()


_Monomial = frozenset[tuple[_Atom, int]]
_Polynomial = dict[_Monomial, Fraction]


def _power_of(atom: _Atom, exponent: int = 1) -> _Monomial:
    return frozenset({(atom, exponent)} if exponent else ())


_BASE = _Atom("")
_ONE, _X, _X2, _X3 = (_power_of(_BASE, exponent) for exponent in range(4))


@dataclass(frozen=True)
class Idiom:
    nodes: list[proto.NodeProto]
    operands: dict[str, Typed]
    result: Typed


class _NoIdiomError(Exception):
    pass


def recognize(
    node: proto.NodeProto, producers: Mapping[str, proto.NodeProto], values: Callable[[str], Typed]
) -> Idiom | None:
    """The operator that ends with this product or quotient of computed tensors."""
    for base in (each for name in node.input for each in _unscaled(name, producers, values)):
        tensor = base.value
        if isinstance(tensor, Tensor) and base.is_finite and base.dtype.kind == "f":
            expansion = _Expansion(tensor, producers, values)
            try:
                result = _match(_times(expansion.of_node(node), {_power_of(_BASE, -1): Fraction(1)}), tensor)
            except _NoIdiomError:
                continue
            return Idiom(expansion.nodes, expansion.operands, Typed(result, values(node.input[0]).dtype))
    return None


def _unscaled(name: str, producers: Mapping[str, proto.NodeProto], values: Callable[[str], Typed]) -> Iterator[Typed]:
    """The tensor, and those of which it is a multiple."""
    for _ in range(_MOST_NODES):
        yield values(name)
        node = producers.get(name)
        if node is None or node.op_type not in ("Mul", "Div", "Cast", "Identity"):
            return
        varying = [each for each in node.input if values(each).varies]
        if len(varying) != 1:
            return
        name = varying[0]


class _Expansion:
    """Tensors as polynomials in the base, with the nodes and operands that this took."""

    def __init__(self, base: Tensor, producers: Mapping[str, proto.NodeProto], values: Callable[[str], Typed]) -> None:
        self._base, self._producers, self._values = base, producers, values
        self._expanded: dict[str, _Polynomial] = {}
        self._opened = 0
        self.nodes: list[proto.NodeProto] = []
        self.operands: dict[str, Typed] = {}

    def of_node(self, node: proto.NodeProto) -> _Polynomial:
        self._opened += 1
        if self._opened > _MOST_NODES or domain_of(node):
            raise _NoIdiomError
        if node.op_type == "ReduceMean":
            result = self._mean(node)
        elif node.op_type in _RULES and all(node.input):
            result = _RULES[node.op_type](attributes(node), *map(self._of_tensor, node.input))
        else:
            raise _NoIdiomError
        self.nodes.append(node)
        return result

    def _of_tensor(self, name: str) -> _Polynomial:
        if name not in self._expanded:
            self._expanded[name] = self._expand(name)
        return self._expanded[name]

    def _expand(self, name: str) -> _Polynomial:
        typed, base = self._values(name), self._base
        value = typed.value
        if not typed.is_finite or len(typed.shape) > len(base.shape):
            raise _NoIdiomError
        if not isinstance(value, Tensor) and value.size == 1:
            self.operands[name] = typed
            return _constant(Exact.of(value).item())
        if isinstance(value, Tensor) and (value.node, value.shape) == (base.node, base.shape):
            self.operands[name] = typed
            return {_X: Fraction(1)}
        if not typed.varies or typed.dtype.kind != "f" or name not in self._producers:
            raise _NoIdiomError
        return self.of_node(self._producers[name])

    def _mean(self, node: proto.NodeProto) -> _Polynomial:
        settings, rank = attributes(node), len(self._base.shape)
        axes = settings.get("axes", [])
        for name in filter(None, node.input[1:]):
            self.operands[name] = self._values(name)
            axes = self._values(name).array().ravel().tolist()
        if not axes or not settings.get("keepdims", 1):
            raise _NoIdiomError
        return _function("mean", self._of_tensor(node.input[0]), tuple(sorted({axis % rank for axis in axes})))


def _constant(value: Any) -> _Polynomial:
    return {_ONE: Fraction(value)} if value else {}


def _value(polynomial: _Polynomial) -> Fraction:
    if set(polynomial) - {_ONE}:
        raise _NoIdiomError
    return polynomial.get(_ONE, Fraction(0))


def _function(name: str, argument: _Polynomial, axes: tuple[int, ...] = ()) -> _Polynomial:
    return {_power_of(_Atom(name, frozenset(argument.items()), axes)): Fraction(1)}


def _plus(left: _Polynomial, right: _Polynomial) -> _Polynomial:
    """Terms that cancel stay, with a factor of zero: they may be undefined."""
    total = {monomial: left.get(monomial, 0) + right.get(monomial, Fraction(0)) for monomial in left | right}
    return {monomial: factor for monomial, factor in total.items() if factor or monomial != _ONE}


def _times(left: _Polynomial, right: _Polynomial) -> _Polynomial:
    if not 0 < len(left) * len(right) <= _MOST_NODES:
        raise _NoIdiomError
    return reduce(_plus, ({_joined(m, n): a * b} for m, a in left.items() for n, b in right.items()))


def _joined(left: _Monomial, right: _Monomial) -> _Monomial:
    ours, theirs = dict(left), dict(right)
    powers = {atom: ours.get(atom, 0) + theirs.get(atom, 0) for atom in ours | theirs}
    return frozenset((atom, power) for atom, power in powers.items() if power or atom != _BASE)


def _inverse(polynomial: _Polynomial) -> _Polynomial:
    """Only of a number or a root, so that no factor that may be zero cancels."""
    monomial, factor = _only(polynomial.items())
    if not factor or any(atom.function != "Sqrt" for atom, _ in monomial):
        raise _NoIdiomError
    return {frozenset((atom, -power) for atom, power in monomial): 1 / factor}


def _power(base: _Polynomial, exponent: Fraction) -> _Polynomial:
    if exponent < 0:
        return _inverse(_power(base, -exponent))
    if exponent == Fraction(1, 2):
        return _function("Sqrt", base)
    if exponent not in range(1, _HIGHEST_POWER + 1):
        raise _NoIdiomError
    return reduce(_times, [base] * int(exponent))


def _clip(argument: _Polynomial, low: float | Fraction, high: float | Fraction) -> _Polynomial:
    """In terms of the clip to [0, 1]."""
    if low != 0 or not 0 < high < np.inf:
        raise _NoIdiomError
    return _times(_constant(high), _function("Clip", _times(argument, _constant(1 / Fraction(high)))))


def _hard_sigmoid(settings: Mapping[str, Any], argument: _Polynomial) -> _Polynomial:
    slope, offset = settings.get("alpha", float(np.float32(0.2))), settings.get("beta", 0.5)
    return _clip(_plus(_times(argument, _constant(slope)), _constant(offset)), 0, 1)


def _curve(name: str) -> Callable[..., _Polynomial]:
    return lambda _, argument: _function(name, argument)


_RULES: dict[str, Callable[..., _Polynomial]] = {
    **{name: _curve(name) for name in ("Erf", "Sigmoid", "Softplus", "Sqrt", "Tanh")},
    "Add": lambda _, left, right: _plus(left, right),
    "Cast": lambda _, operand: operand,
    "Clip": lambda settings, operand, *ends: _clip(
        operand, *(map(_value, ends) if len(ends) == 2 else (settings.get("min", -1), settings.get("max", 0)))
    ),
    "Div": lambda _, left, right: _times(left, _inverse(right)),
    "HardSigmoid": _hard_sigmoid,
    "Identity": lambda _, operand: operand,
    "Mul": lambda _, left, right: _times(left, right),
    "Pow": lambda _, base, exponent: _power(base, _value(exponent)),
    "Reciprocal": lambda _, operand: _inverse(operand),
}


def _only(items: Any) -> Any:
    if len(items) != 1:
        raise _NoIdiomError
    return next(iter(items))


def _are_near(constants: Sequence[Fraction], usual: Sequence[float]) -> bool:
    """As near as float16 has them. The operators' shapes are only known for such constants."""
    return all(abs(ours - Fraction(theirs)) <= 2e-3 * theirs for ours, theirs in zip(constants, usual, strict=True))


def _match(gate: _Polynomial, x: Tensor) -> Tensor:
    """`x` times the gate, as one operator."""
    level = gate.get(_ONE, Fraction(0))
    monomial, factor = _only([term for term in gate.items() if term[0] != _ONE])
    atom, power = _only(monomial)
    argument = dict(atom.argument)
    slope, terms = argument.get(_X, Fraction(0)), set(argument)

    def scaled(name: str, inner: Fraction) -> Tensor:
        if not inner:
            raise _NoIdiomError
        return apply(name, x * Exact.of(inner)) * Exact.of(factor / inner)

    match atom.function, power, level / factor if factor else None:
        case "Sigmoid", 1, 0 if terms == {_X}:
            return scaled("silu", slope)
        case "Erf", 1, 1 if terms == {_X}:
            if _are_near([slope], [math.sqrt(0.5)]):
                return apply("gelu", x, parameters=[slope]) * Exact.of(2 * factor)
        case "Tanh", 1, 1 if terms == {_X, _X3}:
            constants = slope, argument[_X3]
            if _are_near(constants, TANH_CONSTANTS):
                return apply("gelu_tanh", x, parameters=constants) * Exact.of(2 * factor)
        case "Tanh", 1, 0 if argument == _function("Softplus", {_X: Fraction(1)}):
            return scaled("mish", Fraction(1))
        case "Clip", 1, 0 if terms == {_ONE, _X} and argument[_ONE] == Fraction(1, 2):
            return scaled("hardswish", 6 * slope)
        case "Sqrt", -1, 0 if argument.get(_ONE, 0) > 0:
            epsilon = argument.pop(_ONE)
            axes = _only(_only(argument))[0].axes
            if argument == _function("mean", {_X2: Fraction(1)}, axes):
                return normalize(x, axes, epsilon) * Exact.of(factor)
    raise _NoIdiomError
