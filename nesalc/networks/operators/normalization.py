"""Normalisation: by stored statistics, by those of the input, and by a norm."""

import decimal
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from nesalc.ir.exact import Exact
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import add, multiply, power
from nesalc.networks.operators.maps import along, apply, from_runs, in_runs, square, unless_zero
from nesalc.networks.operators.operation import (
    Operation,
    Operator,
    Typed,
    UnsupportedError,
    Value,
    as_tensor,
    per_channel,
)
from nesalc.networks.operators.reductions import mean
from nesalc.networks.schema import element_type

_EPSILON = 1e-5


def normalize(tensor: Tensor, axes: Sequence[int], epsilon: Fraction) -> Tensor:
    """Divide by the root of epsilon plus the mean square along the axes."""
    if epsilon <= 0:
        return apply("mul", tensor, _inverse_deviation(tensor, axes, epsilon))
    runs = tensor.rearrange(lambda positions: in_runs(positions, axes))
    return from_runs(apply("normalize", runs, parameters=[epsilon], width=runs.shape[1]), tensor, axes)


def to_unit_norm(tensor: Tensor, axis: int, order: int) -> Tensor:
    """Along the axis, in the L1 or the L2 norm. Zeros stay zeros."""
    total = (abs(tensor) if order == 1 else square(tensor)).sum([axis])
    factor = apply("reciprocal" if order == 1 else "rsqrt", unless_zero(total))
    return apply("mul", tensor, factor.rearrange(lambda positions: np.expand_dims(positions, axis)))


def over_root(scale: Fraction, spread: Fraction) -> float:
    """The double nearest to `scale / sqrt(spread)`, which is irrational in general."""
    squared, context = scale**2 / spread, decimal.Context(prec=60)
    return math.copysign(float(context.sqrt(context.divide(squared.numerator, squared.denominator))), scale)


def _inverse_deviation(tensor: Tensor, axes: Sequence[int], epsilon: Fraction) -> Tensor:
    return apply("rsqrt", mean(square(tensor), axes) + Tensor.constant(epsilon))


def _epsilon(operation: Operation) -> Fraction:
    return operation.number("epsilon", _EPSILON).item()


def _batch(operation: Operation) -> Value:
    if operation.attributes.get("training_mode") or any(operation.node.output[1:]):
        raise UnsupportedError("it is in training mode", "call `model.eval()` before the export")
    scale, bias, centre, variance = (operation.constant(index) for index in range(1, 5))
    spread = variance + operation.number("epsilon", _EPSILON)
    if (spread.signs() <= 0).any():
        raise UnsupportedError("its variance plus epsilon is not positive")
    factor = Exact(np.array(list(map(over_root, scale.fractions(), spread.fractions())))).reshape(scale.shape)
    offset, rank = bias - centre * factor, len(operation.shape())
    if operation.attributes.get("spatial", 1):
        return add(multiply(operation.value(), per_channel(factor, rank)), per_channel(offset, rank))
    return add(multiply(operation.value(), factor), offset)


def _trailing_axes(operation: Operation) -> range:
    rank = len(operation.shape())
    return range(normalize_axis_index(operation.attributes.get("axis", -1), rank), rank)


def _layer(operation: Operation) -> list[Value | Typed | None]:
    tensor, axes, epsilon = operation.tensor(), _trailing_axes(operation), _epsilon(operation)
    centre, stashed = mean(tensor, axes), element_type(operation.attributes.get("stash_type", 1))
    centred = tensor - centre
    scaled = multiply(normalize(centred, axes, epsilon), operation.value(1))
    inverse = Typed(_inverse_deviation(centred, axes, epsilon), stashed) if operation.wants(2) else None
    return [add(scaled, operation.value(2)) if operation.has(2) else scaled, Typed(centre, stashed), inverse]


def _root_mean_square(operation: Operation) -> Typed:
    normalized = normalize(operation.tensor(), _trailing_axes(operation), _epsilon(operation))
    return Typed(multiply(normalized, operation.value(1)), operation.dtype(1))


def _in_groups(operation: Operation) -> Value:
    """Without a number of groups, each channel is one."""
    shape = operation.shape()
    groups = operation.tensor().reshape((shape[0], operation.attributes.get("num_groups", shape[1]), -1))
    normalized = normalize(groups - mean(groups, [2]), [2], _epsilon(operation))
    scale, bias = (per_channel(operation.value(index), 3) for index in (1, 2))
    # The scale and the bias are for each channel, or in version 18 for each group.
    return add(multiply(normalized.reshape((shape[0], scale.size, -1)), scale), bias).reshape(shape)


def _local_response(operation: Operation) -> Value:
    tensor, size = operation.tensor(), operation.attributes["size"]
    channels = np.arange(tensor.shape[1])
    offsets = channels - channels[:, None]
    rows, columns = np.nonzero((-((size - 1) // 2) <= offsets) & (offsets <= size // 2))
    near = Sparse.of(len(channels), len(channels), rows, columns)
    total = along(square(tensor), 1, near) * (operation.number("alpha", 1e-4) / Exact.of(size))
    return multiply(
        tensor, power(total + as_tensor(operation.number("bias", 1)), -operation.number("beta", 0.75).item())
    )


def _lp(operation: Operation) -> Tensor:
    return to_unit_norm(operation.tensor(), operation.attributes.get("axis", -1), operation.attributes.get("p", 2))


_STASH = "stash_type=1|10|11"

OPERATORS = {
    "BatchNormalization": Operator(
        _batch, "7 epsilon momentum spatial?; 9 -spatial; 14 training_mode?; 15", weights=(1, 2, 3, 4)
    ),
    "GroupNormalization": Operator(_in_groups, f"18 epsilon num_groups; 21 {_STASH}", weights=(1, 2)),
    "InstanceNormalization": Operator(_in_groups, "6 epsilon; 22", weights=(1, 2)),
    "LRN": Operator(_local_response, "1 alpha beta bias size; 13"),
    "LayerNormalization": Operator(_layer, f"17 axis epsilon {_STASH}", weights=(1, 2)),
    "LpNormalization": Operator(_lp, "1 axis p=1|2; 22"),
    "RMSNormalization": Operator(_root_mean_square, f"23 axis epsilon {_STASH}", weights=(1,)),
}
