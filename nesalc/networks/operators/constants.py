"""Constants, shapes and casts."""

import math
from typing import Any

import numpy as np

from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.maps import apply, is_positive, truncated
from nesalc.networks.operators.operation import (
    Constants,
    Operation,
    Operator,
    Translator,
    Typed,
    UnsupportedError,
    limited,
)
from nesalc.networks.schema import element_type

_CONSTANT_TYPES = {
    "sparse_value": None,
    "value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


def _constant(operation: Operation) -> Array:
    for name, dtype in _CONSTANT_TYPES.items():
        if name in operation.attributes:
            return np.asarray(operation.attributes[name], dtype)
    raise UnsupportedError("only numeric constants are supported")


def _constant_of_shape(operation: Operation) -> Array:
    value = operation.attributes.get("value", np.zeros(1, np.float32))
    return np.full(limited(operation.array().tolist()), value.item(), value.dtype)


def _shape(operation: Operation) -> Array:
    return np.array(operation.shape()[operation.attributes.get("start") : operation.attributes.get("end")], np.int64)


def _range(operation: Operation) -> Array:
    start, stop, step = (operation.array(index).item() for index in range(3))
    [length] = limited([max(math.ceil((stop - start) / step), 0)])
    return np.asarray(start + step * np.arange(length), operation.dtype())


def _cast(operation: Operation, target: np.dtype[Any]) -> Typed | Array:
    """A constant is rounded to its new type. A computed value is a real number in any floating-point type."""
    operand = operation.operand()
    widens = target.kind == "f" and np.can_cast(operand.dtype, target) and isinstance(operand.value, Exact)
    if target == operand.dtype or widens or (operand.varies and target.kind == "f"):
        return Typed(operand.value, target, operand.infinite)
    if operand.known is None:
        return Typed(_as_whole(operation.tensor(), operand.dtype, target), target)
    with np.errstate(all="ignore"):
        return operand.array().astype(target)


def _as_whole(tensor: Tensor, source: np.dtype[Any], target: np.dtype[Any]) -> Tensor:
    """A float loses its fraction, and a whole number wraps around. ONNX leaves a float that does not fit undefined."""
    if np.can_cast(source, target):
        return tensor
    if target.kind == "b":
        return is_positive(abs(tensor))
    if source.kind == "f":
        tensor = truncated(tensor)
        if target.kind == "i" and target.itemsize >= 4:
            return tensor
    least, period = Tensor.constant(int(np.iinfo(target).min)), Exact.of(2 ** (8 * target.itemsize))
    return tensor - apply("floor", (tensor - least) * period.reciprocal()) * period


def _reciprocal(operation: Operation) -> Exact:
    if not operation.constant(0).signs().all():
        raise UnsupportedError("it divides by zero")
    return operation.constant(0).reciprocal()


def _any_type(translate: Translator, signature: str, weights: tuple[int, ...] = ()) -> Operator:
    return Operator(translate, signature, weights, Constants.ANY)


_FLOAT8 = "19 saturate?; 21; 23; 24 round_mode=up|down|nearest; 25"  # Their attributes concern only those types.
_LATER = "21; 23; 24; 25"

OPERATORS = {
    "Cast": _any_type(
        lambda operation: _cast(operation, element_type(operation.attributes["to"])), f"6 to; 9; 13; {_FLOAT8}; 28"
    ),
    "CastLike": _any_type(lambda operation: _cast(operation, operation.dtype(1)), f"15; {_FLOAT8}", (1,)),
    "Constant": _any_type(
        _constant,
        "1 value; 9; 11 sparse_value;"
        f"12 value_float value_floats value_int value_ints value_string value_strings; 13; 19; {_LATER}",
    ),
    "ConstantOfShape": _any_type(_constant_of_shape, f"9 value; 20; {_LATER}"),
    "Shape": _any_type(_shape, f"1; 13; 15 end start; 19; {_LATER}", (0,)),
    "Size": _any_type(lambda operation: np.array(math.prod(operation.shape()), np.int64), f"1; 13; 19; {_LATER}", (0,)),
}

FOLDED = {
    "Range": _any_type(_range, "11; 27 stash_type"),
    "Reciprocal": Operator(_reciprocal, "6; 13"),
}
