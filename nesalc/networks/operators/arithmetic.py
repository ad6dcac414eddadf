"""Arithmetic element by element."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from nesalc import limits
from nesalc.ir import build
from nesalc.ir.exact import Array, Exact
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.maps import apply, is_positive
from nesalc.networks.operators.operation import (
    Constants,
    Operation,
    Operator,
    Typed,
    UnsupportedError,
    Value,
    as_tensor,
    limited,
)
from nesalc.networks.operators.probabilities import is_total_of, shares

_HIGHEST_POWER = 64  # Of a whole exponent.
_MOST_EXPONENTS = 64  # Different ones, in one node.


def check_broadcast(left: Value, right: Value) -> None:
    if left.size * right.size > limits.TENSOR_ELEMENTS:
        shape = np.broadcast_shapes(left.shape, right.shape)
        if math.prod(shape) > max(left.size, right.size):
            limited(shape)


def add(left: Value, right: Value) -> Value:
    check_broadcast(left, right)
    if isinstance(left, Exact):
        return left + right if isinstance(right, Exact) else add(right, left)
    if isinstance(right, Tensor):
        return left + right
    is_alike = left.shape[len(left.shape) - len(right.shape) :] == right.shape
    shape = left.shape if is_alike else np.broadcast_shapes(left.shape, right.shape)
    node = left.broadcast_to(shape).node
    offset = right if right.size == node.size else right.rearrange(lambda values: np.broadcast_to(values, shape))
    return Tensor(build.affine([(Sparse.identity(node.size), node)], offset.reshape(-1)), shape)


def multiply(left: Value, right: Value) -> Value:
    check_broadcast(left, right)
    if isinstance(right, Exact):
        return left * right
    return right * left if isinstance(left, Exact) else apply("mul", left, right)


def power(base: Tensor, exponent: Fraction) -> Tensor:
    if exponent.denominator == 1:
        if abs(exponent) > _HIGHEST_POWER:
            raise UnsupportedError(f"whole exponents beyond {_HIGHEST_POWER} are not supported")
        if exponent == 0:
            return base * Exact.of(0) + Tensor.constant(1)
        raised = base if abs(exponent) == 1 else apply("power", base, parameters=[abs(exponent)])
        return raised if exponent > 0 else apply("reciprocal", raised)
    if exponent.denominator in (2, 4) and abs(exponent.numerator) <= _HIGHEST_POWER:
        return power(apply("sqrt" if exponent > 0 else "rsqrt", base), 2 * abs(exponent))
    if exponent < 0:
        return apply("exp", apply("log", base) * Exact.of(exponent))
    # Zero has no logarithm, but it has this power.
    nonzero = is_positive(abs(base))
    logarithm = apply("log", base + Tensor.constant(1) - nonzero)
    return apply("exp", logarithm * Exact.of(exponent)) + nonzero - Tensor.constant(1)


def _on_floats(
    translate: Callable[[Operation], Value | Typed], or_int64: bool = False
) -> Callable[[Operation], Value | Typed]:
    """Narrower whole numbers may well wrap around. Those of 64 bits count as unbounded, as floats do."""

    def checked(operation: Operation) -> Value | Typed:
        if operation.dtype().kind != "f" and not (or_int64 and operation.dtype() == np.int64):
            raise UnsupportedError(f"it is not supported on computed values of type {operation.dtype()}")
        return translate(operation)

    return checked


def _total(operation: Operation, negate_last: bool = False) -> Value | Typed:
    if operation.is_finite():
        *others, last = operation.values()
        return functools.reduce(add, [*others, -last if negate_last else last])
    terms = [operation.extended(index) for index in range(len(operation.operands))]
    if negate_last:
        terms[-1] = -terms[-1][0], -terms[-1][1]
    total = functools.reduce(add, (value for value, _ in terms))
    masks = [infinite for _, infinite in terms if infinite.any()] or [np.zeros((), np.int8)]
    lowest, highest = functools.reduce(np.minimum, masks), functools.reduce(np.maximum, masks)
    if (lowest * highest < 0).any():
        raise UnsupportedError("it subtracts infinity from infinity")
    return Typed.extended(total, operation.dtype(), np.sign(lowest + highest))


def _product(operation: Operation, left: tuple[Value, Array], right: tuple[Value, Array]) -> Value | Typed:
    for (value, infinite), (factor, other) in ((left, right), (right, left)):
        if infinite.any() and isinstance(factor, Exact) and factor.signs().all() and not other.any():
            return Typed.extended(multiply(value, factor), operation.dtype(), infinite * factor.signs())
    if left[1].any() or right[1].any():
        operation.values()  # Refuses the infinite operand.
    return multiply(left[0], right[0])


def _reciprocal(divisor: Value) -> Value:
    if isinstance(divisor, Tensor):
        return apply("reciprocal", divisor)
    if not divisor.signs().all():
        raise UnsupportedError("it divides by zero")
    return divisor.reciprocal()


def _divide(operation: Operation) -> Value | Typed:
    divisor = operation.value(1)
    if isinstance(divisor, Exact):
        return _product(operation, operation.extended(0), (_reciprocal(divisor), np.zeros((), np.int8)))
    dividend = operation.value(0)
    if isinstance(dividend, Tensor) and is_total_of(divisor, dividend) and (result := shares(dividend)) is not None:
        return result
    return multiply(dividend, _reciprocal(divisor))


def _pow(operation: Operation) -> Value:
    base, exponent = operation.value(0), operation.value(1)
    check_broadcast(base, exponent)
    if isinstance(exponent, Tensor):
        if isinstance(base, Tensor) or (base.signs() <= 0).any():
            raise UnsupportedError("either its exponent must be a constant, or its base a positive constant")
        return apply("exp", apply("mul", exponent, apply("log", as_tensor(base))))
    bases = as_tensor(base).broadcast_to(np.broadcast_shapes(base.shape, exponent.shape))
    distinct, first, groups = np.unique(exponent.floats, return_index=True, return_inverse=True)
    if len(distinct) > _MOST_EXPONENTS:
        raise UnsupportedError(f"more than {_MOST_EXPONENTS} different exponents are not supported")
    groups = np.broadcast_to(groups.reshape(exponent.shape), bases.shape)
    parts = [power(bases[groups == group], exponent.reshape(-1)[at].item()) for group, at in enumerate(first)]
    places = np.argsort(np.argsort(groups, axis=None, kind="stable")).reshape(bases.shape)
    return Tensor.join(parts, lambda positions: np.concatenate(positions)[places])


def _remainder(operation: Operation) -> Value:
    """It has the divisor's sign or, with `fmod`, the dividend's."""
    quotient = as_tensor(multiply(operation.value(0), _reciprocal(operation.value(1))))
    if operation.attributes.get("fmod"):
        whole = apply("floor", apply("relu", quotient)) - apply("floor", apply("relu", -quotient))
    else:
        whole = apply("floor", quotient)
    return add(operation.value(0), -multiply(whole, operation.value(1)))


def _negate(operation: Operation) -> Typed:
    value, infinite = operation.extended()
    return Typed.extended(-value, operation.dtype(), -infinite)


def _mean(operation: Operation) -> Value:
    return functools.reduce(add, operation.values()) * Exact.of(Fraction(1, len(operation.operands)))


def _multiply(operation: Operation) -> Value | Typed:
    return _product(operation, operation.extended(0), operation.extended(1))


OPERATORS = {
    "Add": Operator(_on_floats(_total, True), "7; 13; 14", weights=(0, 1)),
    "Div": Operator(_on_floats(_divide), "7; 13; 14", weights=(0, 1)),
    "Mean": Operator(_mean, "6; 8; 13"),
    "Mod": Operator(_on_floats(_remainder), "10 fmod?; 13; 28", constants=Constants.NONE),
    "Mul": Operator(_on_floats(_multiply, True), "7; 13; 14", weights=(0, 1)),
    "Neg": Operator(_on_floats(_negate, True), "6; 13"),
    "Pow": Operator(_on_floats(_pow), "7; 12; 13; 15", constants=Constants.NONE),
    "Sub": Operator(_on_floats(functools.partial(_total, negate_last=True), True), "7; 13; 14", weights=(0, 1)),
    "Sum": Operator(_total, "6; 8; 13"),
}
