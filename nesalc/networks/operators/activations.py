"""Piecewise linear activations, all built from ReLU and max."""

import functools

import numpy as np

from nesalc.ir import build
from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import add, check_broadcast, multiply
from nesalc.networks.operators.maps import apply, is_positive, join
from nesalc.networks.operators.operation import Operation, Operator, Typed, Value, as_extended, as_tensor

_Extended = tuple[Value, Array]

_ZERO, _ONE = Exact.of(0), Exact.of(1)
# A level below minus this is not added and subtracted again, which would absorb the value in floats.
_FAR = 2.0**14


def _above(tensor: Tensor, level: Exact) -> Tensor:
    """How far each element is above the level."""
    return apply("relu", tensor - as_tensor(level))


def _at_least(tensor: Tensor, level: Exact) -> Tensor:
    far = level.floats < -_FAR
    if not far.any():
        return _above(tensor, level) + as_tensor(level)
    excess = apply("relu", (tensor - as_tensor(level)) * Exact(np.where(far, -1, 1)))
    return excess + tensor * Exact(far) + as_tensor(level * Exact(~far))


def _maximum(left: Value, right: Value) -> Value:
    check_broadcast(left, right)
    if isinstance(right, Exact):
        return left.maximum(right) if isinstance(left, Exact) else _at_least(left, right)
    return _maximum(right, left) if isinstance(left, Exact) else left.maximum(right)


def _extended_maximum(left: _Extended, right: _Extended) -> _Extended:
    """What is minus infinity gives way to the other side."""
    infinite = np.maximum(left[1], right[1])
    if (right[1] < 0).all() and left[0].shape == infinite.shape:
        return left
    pair = [left[0], right[0]]
    if left[1].any() or right[1].any():
        check_broadcast(*pair)
        pair = [
            join(pair, lambda sides: np.where(left[1] < 0, sides[1], sides[0])),
            join(pair, lambda sides: np.where(right[1] < 0, sides[0], sides[1])),
        ]
    return _maximum(*pair), infinite


def _negated(operand: _Extended) -> _Extended:
    return -operand[0], -operand[1]


def _extended_minimum(left: _Extended, right: _Extended) -> _Extended:
    return _negated(_extended_maximum(_negated(left), _negated(right)))


def _typed(operation: Operation, result: _Extended) -> Typed:
    return Typed.extended(result[0], operation.dtype(), result[1])


def _extreme(operation: Operation, largest: bool) -> Typed:
    operands = map(operation.extended, range(len(operation.operands)))
    return _typed(operation, functools.reduce(_extended_maximum if largest else _extended_minimum, operands))


def between(tensor: Tensor, low: Exact, high: Exact) -> Tensor:
    return _at_least(tensor, low.minimum(high)) - _above(tensor, high)


def _clip(operation: Operation) -> Typed | Tensor:
    def bound(name: str, index: int, default: float) -> _Extended:
        level = np.asarray(operation.attributes.get(name, default))
        value, infinite = (
            operation.extended(index) if operation.has(index) else as_extended(name, Typed(level, level.dtype))
        )
        return value.reshape(()), infinite.reshape(())

    operand, low, high = operation.extended(), bound("min", 1, -np.inf), bound("max", 2, np.inf)
    if isinstance(low[0], Exact) and isinstance(high[0], Exact) and not (operand[1].any() or low[1] or high[1]):
        return between(as_tensor(operand[0]), low[0], high[0])
    return _typed(operation, _extended_minimum(_extended_maximum(operand, low), high))


def _relu(operation: Operation) -> Typed | Tensor:
    if operation.operand().is_finite:
        return Tensor(build.relu(operation.tensor().node), operation.shape())
    return _typed(operation, _extended_maximum(operation.extended(), (_ZERO, np.zeros((), np.int8))))


def leaky(tensor: Tensor, slope: Value) -> Value:
    if isinstance(slope, Exact):
        return tensor * slope + apply("relu", tensor) * (_ONE - slope)
    return add(apply("relu", tensor), multiply(tensor - apply("relu", tensor), slope))


def hard_sigmoid(tensor: Tensor, slope: Exact, offset: Exact) -> Tensor:
    return between(tensor * slope + as_tensor(offset), _ZERO, _ONE)


def thresholded(tensor: Tensor, level: Exact) -> Tensor:
    return _above(tensor, level) + is_positive(tensor - as_tensor(level)) * level


OPERATORS = {
    "Abs": Operator(lambda operation: abs(operation.tensor()), "6; 13"),
    "Clip": Operator(_clip, "6 min max; 11 -min -max; 12; 13"),
    "HardSigmoid": Operator(
        lambda operation: hard_sigmoid(
            operation.tensor(), operation.number("alpha", 0.2), operation.number("beta", 0.5)
        ),
        "6 alpha beta; 22",
    ),
    "LeakyRelu": Operator(lambda operation: leaky(operation.tensor(), operation.number("alpha", 0.01)), "6 alpha; 16"),
    "Max": Operator(functools.partial(_extreme, largest=True), "6; 8; 12; 13"),
    "Min": Operator(functools.partial(_extreme, largest=False), "6; 8; 12; 13"),
    "PRelu": Operator(lambda operation: leaky(operation.tensor(), operation.value(1)), "7; 9; 16", weights=(1,)),
    "Relu": Operator(_relu, "6; 13; 14"),
    "ThresholdedRelu": Operator(
        lambda operation: thresholded(operation.tensor(), operation.number("alpha", 1)), "10 alpha; 22"
    ),
}
