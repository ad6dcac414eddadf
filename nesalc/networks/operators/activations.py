"""Activations. All the piecewise linear ones are built from ReLU and max."""

import functools
import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from nesalc.ir.build import RELU
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Op
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import check_broadcast
from nesalc.networks.operators.operation import Operation, Operator, Value, as_tensor
from nesalc.networks.operators.probabilities import log_sigmoid, softmax

_ZERO, _ONE = Exact.of(0), Exact.of(1)


def _above(tensor: Tensor, level: Exact) -> Tensor:
    """How far each element is above the level."""
    return (tensor - as_tensor(level)).apply(RELU)


def _maximum(left: Value, right: Value) -> Value:
    check_broadcast(left, right)
    if isinstance(right, Exact):
        return left.maximum(right) if isinstance(left, Exact) else _above(left, right) + as_tensor(right)
    return _maximum(right, left) if isinstance(left, Exact) else left.maximum(right)


def _minimum(left: Value, right: Value) -> Value:
    return -_maximum(-left, -right)


def _leaky(tensor: Tensor, slope: Exact) -> Tensor:
    return tensor * slope + tensor.apply(RELU) * (_ONE - slope)


def _between(tensor: Tensor, low: Exact, high: Exact) -> Tensor:
    low = low.minimum(high)
    return as_tensor(low) + _above(tensor, low) - _above(tensor, high)


def _clip(operation: Operation) -> Value:
    def bound(name: str, index: int, sign: int) -> Exact | None:
        [level] = operation.setting(name, index, [sign * math.inf])
        # Exporters write the type's largest value where there is no bound.
        largest = float(np.finfo(operation.dtype()).max) if operation.dtype().kind == "f" else math.inf
        if sign * level >= largest:
            return None
        return operation.constant(index) if operation.has(index) else Exact.of(level)

    value, low, high = operation.value(), bound("min", 1, -1), bound("max", 2, 1)
    if low is not None and high is not None:
        return _between(as_tensor(value), low, high)
    if high is not None:
        return _minimum(value, high)
    return value if low is None else _maximum(value, low)


def _float_attribute(operation: Operation, name: str, default: float) -> Exact:
    return Exact.of(np.float32(operation.attributes.get(name, default)))


def _hard_sigmoid(operation: Operation) -> Tensor:
    slope, offset = _float_attribute(operation, "alpha", 0.2), _float_attribute(operation, "beta", 0.5)
    return _between(operation.tensor() * slope + as_tensor(offset), _ZERO, _ONE)


def _softmax(operation: Operation, log: bool) -> Tensor:
    tensor, modern = operation.tensor(), operation.model.opset >= 13
    axis = normalize_axis_index(operation.attributes.get("axis", -1 if modern else 1), len(tensor.shape))
    if not modern:  # All the axes from this one on count as one.
        return softmax(tensor.reshape((*tensor.shape[:axis], -1)), log).reshape(tensor.shape)
    result = softmax(tensor.rearrange(lambda positions: np.moveaxis(positions, axis, -1)), log)
    return result.rearrange(lambda positions: np.moveaxis(positions, -1, axis))


OPERATORS: dict[str, Operator] = {
    "Abs": lambda operation: abs(operation.tensor()),
    "Clip": _clip,
    "HardSigmoid": _hard_sigmoid,
    "LeakyRelu": lambda operation: _leaky(operation.tensor(), _float_attribute(operation, "alpha", 0.01)),
    "LogSoftmax": functools.partial(_softmax, log=True),
    "Max": lambda operation: functools.reduce(_maximum, operation.values()),
    "Min": lambda operation: functools.reduce(_minimum, operation.values()),
    "PRelu": lambda operation: _leaky(operation.tensor(), operation.constant(1)),
    "Relu": lambda operation: operation.tensor().apply(RELU),
    "Sigmoid": lambda operation: operation.tensor().apply(Op("sigmoid")),
    "Softmax": functools.partial(_softmax, log=False),
    "Softplus": lambda operation: -log_sigmoid(-operation.tensor()),
    "Tanh": lambda operation: operation.tensor().apply(Op("tanh")),
}
