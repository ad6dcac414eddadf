"""Sums, products, reductions and normalisation."""

import decimal
import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from nesalc.ir import build
from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.operation import (
    Operation,
    Operator,
    UnsupportedError,
    Value,
    as_tensor,
    limited,
    per_channel,
)
from nesalc.networks.operators.probabilities import is_total_of, shares

_NOT_LINEAR = "a product of two tensors that both depend on the input is not supported"


def check_broadcast(left: Value, right: Value) -> None:
    shape = np.broadcast_shapes(left.shape, right.shape)
    if math.prod(shape) > max(left.size, right.size):
        limited(shape)


def add(left: Value, right: Value) -> Value:
    check_broadcast(left, right)
    if isinstance(left, Exact) and isinstance(right, Exact):
        return left + right
    return as_tensor(left) + as_tensor(right)


def multiply(left: Value, right: Value) -> Value:
    check_broadcast(left, right)
    if isinstance(right, Exact):
        return left * right
    if isinstance(left, Exact):
        return right * left
    raise UnsupportedError(_NOT_LINEAR)


def matmul(left: Value, right: Value) -> Value:
    if isinstance(left, Exact) and isinstance(right, Exact):
        return left @ right
    if isinstance(left, Tensor) and isinstance(right, Exact):
        if len(right.shape) == 2 and left.shape[-1:] == right.shape[:1] == (left.size,):
            weight = right.rearrange(lambda values: np.ascontiguousarray(values.T))
            return Tensor(build.dense(weight, left.node), (*left.shape[:-1], weight.shape[0]))
        _check_product(left.shape, right.shape)
        return left @ right
    if isinstance(left, Exact) and isinstance(right, Tensor):
        if len(left.shape) == 2 and right.shape in ((left.shape[1],), (left.shape[1], 1)):
            weight = left.rearrange(np.ascontiguousarray)
            return Tensor(build.dense(weight, right.node), (left.shape[0], *right.shape[1:]))
        _check_product(left.shape, right.shape)
        return right.premultiply(left)
    raise UnsupportedError(_NOT_LINEAR)


def _check_product(left: Shape, right: Shape) -> None:
    """A weight that is applied to several rows is stored once for each."""
    limited((*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:], *right[1:][-1:]))


def _divide(operation: Operation) -> Value | Array:
    if isinstance(operation.operand(1).value, Tensor) and is_total_of(operation.tensor(1), operation.tensor(0)):
        return shares(operation.tensor(0))
    divisor = operation.constant(1)
    if not divisor.signs().all():
        raise UnsupportedError("it divides by zero")
    if operation.dtype().kind != "f":
        top, bottom = operation.array(0), operation.array(1)
        return np.asarray((top - np.fmod(top, bottom)) // bottom)  # Rounded towards zero.
    return multiply(operation.value(0), divisor.reciprocal())


def _gemm(operation: Operation) -> Value:
    def factor(index: int, flag: str) -> Value:
        value = operation.value(index)
        return value.rearrange(np.transpose) if operation.attributes.get(flag) else value

    def scaled(value: Value, name: str) -> Value:
        scale = operation.attributes.get(name, 1)
        return value if scale == 1 else value * Exact.of(scale)

    product = scaled(matmul(factor(0, "transA"), factor(1, "transB")), "alpha")
    return add(product, scaled(operation.value(2), "beta")) if operation.has(2) else product


def _sum(operation: Operation) -> Value:
    return functools.reduce(add, operation.values())


def _mean(tensor: Tensor, axes: list[int]) -> Tensor:
    total = tensor.sum(axes)
    return total * Exact.of(Fraction(total.size, tensor.size))


def _reduction(reduce: Callable[[Tensor, list[int]], Tensor]) -> Operator:
    def operator(operation: Operation) -> Tensor:
        tensor, axes = operation.tensor(), operation.setting("axes", 1)
        if not axes and not operation.attributes.get("noop_with_empty_axes"):
            axes = list(range(len(tensor.shape)))
        return _reduce(reduce, tensor, axes or [], operation.attributes.get("keepdims", 1))

    return operator


def _global_pool(reduce: Callable[[Tensor, list[int]], Tensor]) -> Operator:
    return lambda operation: _reduce(reduce, operation.tensor(), list(range(2, len(operation.shape()))), True)


def _reduce(reduce: Callable[[Tensor, list[int]], Tensor], tensor: Tensor, axes: list[int], keep: bool) -> Tensor:
    result = reduce(tensor, axes)
    return result.reshape(np.expand_dims(result.positions(), axes).shape) if keep else result


def _batch_normalization(operation: Operation) -> Value:
    if operation.attributes.get("training_mode") or len(operation.node.output) > 1:
        raise UnsupportedError("it is in training mode", "call `model.eval()` before the export")
    scale, bias, mean, variance = (operation.constant(index) for index in range(1, 5))
    spread = variance + Exact.of(operation.attributes.get("epsilon", np.float32(1e-5)))
    if (spread.signs() <= 0).any():
        raise UnsupportedError("its variance plus epsilon is not positive")
    factor = Exact.of(list(map(_over_root, scale.fractions(), spread.fractions())))
    rank = len(operation.shape())
    return add(multiply(operation.value(), per_channel(factor, rank)), per_channel(bias - mean * factor, rank))


def _over_root(scale: Fraction, spread: Fraction) -> float:
    """The double nearest to `scale / sqrt(spread)`, which is irrational in general."""
    square, context = scale**2 / spread, decimal.Context(prec=60)
    return math.copysign(float(context.sqrt(context.divide(square.numerator, square.denominator))), scale)


OPERATORS: dict[str, Operator] = {
    "Add": _sum,
    "BatchNormalization": _batch_normalization,
    "Div": _divide,
    "Gemm": _gemm,
    "GlobalAveragePool": _global_pool(_mean),
    "GlobalMaxPool": _global_pool(Tensor.max),
    "MatMul": lambda operation: matmul(operation.value(0), operation.value(1)),
    "Mean": lambda operation: _sum(operation) * Exact.of(Fraction(1, len(operation.operands))),
    "Mul": lambda operation: multiply(operation.value(0), operation.value(1)),
    "Neg": lambda operation: -operation.value(),
    "ReduceL1": _reduction(lambda tensor, axes: abs(tensor).sum(axes)),
    "ReduceMax": _reduction(Tensor.max),
    "ReduceMean": _reduction(_mean),
    "ReduceMin": _reduction(lambda tensor, axes: -(-tensor).max(axes)),
    "ReduceSum": _reduction(Tensor.sum),
    "Sub": lambda operation: add(operation.value(0), -operation.value(1)),
    "Sum": _sum,
}
