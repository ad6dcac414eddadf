"""Constants, casts, and the arithmetic that exporters do on shapes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.operation import Operation, Operator, Typed, UnsupportedError, limited
from nesalc.networks.schema import element_type

_CONSTANT_TYPES = {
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
    raise UnsupportedError("only dense numeric constants are supported")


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
    operand = operation.operand()
    widens = target.kind == "f" and np.can_cast(operand.dtype, target)
    if target == operand.dtype or (widens and not isinstance(operand.value, np.ndarray)):
        return Typed(operand.value, target)
    if not isinstance(operand.value, Tensor):
        with np.errstate(all="ignore"):
            return operation.array().astype(target)
    if target.kind == "f" and _enters_working_type(operation, target):
        return Typed(operand.value, target)
    raise UnsupportedError(
        f"a cast from {operand.dtype} to {target} changes values, which is not supported",
        "export the model in one floating-point type",
    )


def _enters_working_type(operation: Operation, target: np.dtype[Any]) -> bool:
    """A float16 model with float32 inputs starts so. That is the rounding which every input undergoes."""
    model, result = operation.model, operation.node.output[0]
    computes = any(result in node.input and node.op_type != "Cast" for node in model.message.graph.node)
    return operation.node.input[0] in model.inputs and computes


def _dequantize(operation: Operation) -> Typed:
    if operation.attributes.get("block_size"):
        raise UnsupportedError("quantisation in blocks is not supported")
    stored = operation.constant(0)

    def along_axis(values: Exact) -> Exact:
        if values.size == 1:
            return values.reshape(())
        shape = [1] * len(stored.shape)
        shape[operation.attributes.get("axis", 1)] = -1
        return values.reshape(tuple(shape))

    centred = stored - along_axis(operation.constant(2)) if operation.has(2) else stored
    return Typed(centred * along_axis(operation.constant(1)), operation.dtype(1))


def _folded(function: Callable[..., Any]) -> Operator:
    """An operator that NumPy computes in the operands' own type, as the runtime does."""

    def operator(operation: Operation) -> Array:
        arrays = [operation.array(index) for index in range(len(operation.operands))]
        limited(np.broadcast_shapes(*(array.shape for array in arrays)))
        with np.errstate(all="ignore"):
            return np.asarray(function(*arrays))

    return operator


OPERATORS: dict[str, Operator] = {
    "Cast": lambda operation: _cast(operation, element_type(operation.attributes["to"])),
    "CastLike": lambda operation: _cast(operation, operation.dtype(1)),
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Shape": _shape,
    "Size": lambda operation: np.array(math.prod(operation.shape()), np.int64),
}

FOLDED: dict[str, Operator] = {
    "And": _folded(np.logical_and),
    "Ceil": _folded(np.ceil),
    "DequantizeLinear": _dequantize,
    "Equal": _folded(np.equal),
    "Floor": _folded(np.floor),
    "Greater": _folded(np.greater),
    "GreaterOrEqual": _folded(np.greater_equal),
    "Less": _folded(np.less),
    "LessOrEqual": _folded(np.less_equal),
    "Mod": lambda operation: _folded(np.fmod if operation.attributes.get("fmod") else np.mod)(operation),
    "Not": _folded(np.logical_not),
    "Or": _folded(np.logical_or),
    "Pow": _folded(lambda base, exponent: np.power(base, exponent).astype(base.dtype)),
    "Range": _range,
    "Reciprocal": lambda operation: operation.constant(0).reciprocal(),
    "ReduceProd": lambda operation: np.asarray(
        operation.array().prod(
            tuple(operation.setting("axes", 1, ())) or None, keepdims=bool(operation.attributes.get("keepdims", 1))
        )
    ),
    "Sqrt": _folded(np.sqrt),
    "Where": _folded(np.where),
}
