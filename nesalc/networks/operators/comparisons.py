"""Comparisons and choices. A truth value that depends on the input is a tensor of ones and zeros."""

import math
from collections.abc import Callable

import numpy as np

from nesalc.ir import build, logic, reads
from nesalc.ir.exact import Array
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import add, check_broadcast, multiply
from nesalc.networks.operators.layout import combined
from nesalc.networks.operators.maps import is_positive
from nesalc.networks.operators.operation import Constants, Operation, Operator, Typed, UnsupportedError, limited

_MOST_CHOICES = 256


def _negation(truth: Tensor) -> Tensor:
    return Tensor.constant(1) - truth


def _test(function: Callable[..., Tensor], signature: str) -> Operator:
    def translate(operation: Operation) -> Typed:
        operands = [operation.tensor(index) for index in range(len(operation.operands))]
        check_broadcast(operands[0], operands[-1])
        return Typed(function(*operands), np.dtype(bool))

    return Operator(translate, signature, constants=Constants.NONE)


def require_defined(operation: Operation, index: int) -> None:
    """For an operator that would make a number of what is undefined."""
    value = operation.operand(index).value
    if isinstance(value, Tensor) and value.node.partial:
        name = operation.node.input[index]
        raise UnsupportedError(f"it is not supported on `{name}`, which may be undefined, as a quotient or a root is")


def _where(operation: Operation) -> Typed:
    limited(np.broadcast_shapes(*map(operation.shape, range(3))))
    if operation.operand(0).known is not None:
        return combined([operation.operand(1), operation.operand(2)], lambda pair: np.where(operation.array(0), *pair))
    truth, then, otherwise = operation.values()
    if any(isinstance(each, Tensor) and each.node.partial for each in (then, otherwise)):
        return Typed(_selected(*map(operation.tensor, range(3))), operation.dtype(1))
    return Typed(add(otherwise, multiply(truth, add(then, -otherwise))), operation.dtype(1))


def _selected(*operands: Tensor) -> Tensor:
    """An `if` for each element. Unlike a product with the condition, it does not read the branch that is not taken."""
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    if math.prod(shape) > _MOST_CHOICES:
        raise UnsupportedError(f"a choice among values that may be undefined is limited to {_MOST_CHOICES} elements")
    truth, then, otherwise = (each.broadcast_to(shape) for each in operands)
    above_half = Tensor.constant(0.5) - truth
    parts = [
        reads.select(logic.atom(above_half[index].node, strict=True), then[index].node, otherwise[index].node)
        for index in np.ndindex(shape)
    ]
    return Tensor(build.concat(parts), shape)


def _is_nan(operation: Operation) -> Array:
    require_defined(operation, 0)
    return np.zeros(operation.shape(), bool)


OPERATORS = {
    "And": _test(Tensor.minimum, "7"),
    "Equal": _test(lambda x, y: _negation(is_positive(abs(x - y))), "7; 11; 13; 19"),
    "Greater": _test(lambda x, y: is_positive(x - y), "7; 9; 13"),
    "GreaterOrEqual": _test(lambda x, y: _negation(is_positive(y - x)), "12; 16"),
    "IsNaN": Operator(_is_nan, "9; 13; 20", constants=Constants.NONE),
    "Less": _test(lambda x, y: is_positive(y - x), "7; 9; 13"),
    "LessOrEqual": _test(lambda x, y: _negation(is_positive(x - y)), "12; 16"),
    "Not": _test(_negation, "1"),
    "Or": _test(Tensor.maximum, "7"),
    "Where": Operator(_where, "9; 16", weights=(1, 2), constants=Constants.ANY),
    "Xor": _test(lambda x, y: abs(x - y), "7"),
}
