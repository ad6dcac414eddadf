"""What an operator is given: one node's operands and attributes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nesalc import limits
from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.tensor import Tensor
from nesalc.networks.model import Model
from nesalc.networks.schema import proto

Value = Tensor | Exact


@dataclass(frozen=True, eq=False)
class Typed:
    """A tensor of the model: a `Tensor` if it depends on the inputs, else a constant, stored or computed."""

    value: Value | Array
    dtype: np.dtype[Any]


class UnsupportedError(Exception):
    def __init__(self, reason: str, hint: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.hint = reason, hint


@dataclass(frozen=True)
class Operation:
    model: Model
    node: proto.NodeProto
    operands: Sequence[Typed | None]
    attributes: Mapping[str, Any]

    def has(self, index: int) -> bool:
        return index < len(self.operands) and self.operands[index] is not None

    def operand(self, index: int = 0) -> Typed:
        operand = self.operands[index] if self.has(index) else None
        if operand is None:
            raise ValueError(f"operand {index + 1} is missing")
        return operand

    def shape(self, index: int = 0) -> Shape:
        return self.operand(index).value.shape

    def dtype(self, index: int = 0) -> np.dtype[Any]:
        return self.operand(index).dtype

    def value(self, index: int = 0) -> Value:
        operand = self.operand(index)
        return as_value(self.node.input[index], operand)

    def values(self) -> list[Value]:
        return [self.value(index) for index in range(len(self.operands))]

    def tensor(self, index: int = 0) -> Tensor:
        return as_tensor(self.value(index))

    def constant(self, index: int) -> Exact:
        value = self.value(index)
        if isinstance(value, Tensor):
            raise UnsupportedError(f"its operand `{self.node.input[index]}` must be a constant")
        return value

    def array(self, index: int = 0) -> Array:
        """A constant in its own type."""
        operand = self.operand(index)
        if isinstance(operand.value, np.ndarray):
            return operand.value
        exact = self.constant(index)
        return (exact.floats if operand.dtype.kind == "f" else exact.integers()[0]).astype(operand.dtype)

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """A list that older opsets give as an attribute and newer ones as an operand."""
        if name in self.attributes:
            return np.ravel(self.attributes[name]).tolist()
        return self.array(index).ravel().tolist() if self.has(index) else default


# A list gives several results, with None for one that is not supported.
Operator = Callable[[Operation], Value | Typed | Array | list[Any]]


def finite(name: str, weight: Array) -> Exact:
    if not np.isfinite(weight).all():
        what = "NaN" if np.isnan(weight).any() else "infinite"
        raise UnsupportedError(f"the weight `{name}` has {what} values", "the training may have diverged")
    return Exact.of(weight)


def as_value(name: str, operand: Typed) -> Value:
    return finite(name, operand.value) if isinstance(operand.value, np.ndarray) else operand.value


def as_tensor(value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor.constant(value)


def limited(shape: Sequence[int]) -> Shape:
    """The shape of a tensor that is about to be made."""
    if math.prod(map(int, shape)) > limits.TENSOR_ELEMENTS:
        raise UnsupportedError(f"it needs a tensor of more than the limit of {limits.TENSOR_ELEMENTS:,} elements")
    return tuple(map(int, shape))


def per_channel(values: Exact, rank: int) -> Exact:
    """A vector, shaped to broadcast along axis 1."""
    return values.reshape((-1, *[1] * (rank - 2)))
