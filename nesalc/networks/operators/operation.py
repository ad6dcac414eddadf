"""An operator's row in a table, and what it is given: one node's operands and attributes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nesalc import limits
from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.tensor import Tensor
from nesalc.networks.schema import proto

if TYPE_CHECKING:
    from nesalc.networks.operators.grids import Grid

Value = Tensor | Exact
ML_DOMAIN = "ai.onnx.ml"
RUNTIME_DOMAIN = "com.microsoft"


@dataclass(frozen=True, eq=False)
class Typed:
    """A tensor of the model: a `Tensor` if it depends on the inputs, else a constant, stored or computed."""

    value: Value | Array
    dtype: np.dtype[Any]
    # Of a padded or masked `Tensor`: -1 or 1 where the element is infinite, whatever `value` has there, and else 0.
    infinite: Array | None = None
    # Of a constant that was computed over the reals: what the runtime has, which decides a shape or a rounding.
    as_run: Callable[[], Array] | None = None
    # Of a sequence: the shapes of its tensors, whose elements `value` holds in one row.
    pieces: tuple[Shape, ...] | None = None
    grid: Grid | None = None  # Of a result of `DequantizeLinear`.

    @staticmethod
    def extended(value: Value, dtype: np.dtype[Any], infinite: Array) -> Typed:
        if not infinite.any():
            return Typed(value, dtype)
        return Typed(as_tensor(value), dtype, np.broadcast_to(infinite, value.shape))

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def varies(self) -> bool:
        return isinstance(self.value, Tensor)

    @property
    def known(self) -> Exact | Array | None:
        """The value of a constant, or of a tensor whose inputs cancel."""
        return self.value.value if isinstance(self.value, Tensor) else self.value

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value).all()) if isinstance(self.value, np.ndarray) else self.infinite is None

    def with_infinities(self, values: Array) -> Array:
        if self.infinite is None:
            return values
        return np.where(self.infinite, np.copysign(np.inf, self.infinite), values)

    def split(self, row: Array) -> list[Array]:
        """A row of values as the tensors of this sequence."""
        shapes = self.pieces or ()
        parts = np.split(row, np.cumsum([math.prod(shape) for shape in shapes], dtype=int))
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]

    def array(self) -> Array:
        """A constant in its own type."""
        known = self.as_run() if self.as_run else self.known
        if isinstance(known, Exact):
            with np.errstate(over="ignore"):
                values = self.with_infinities(known.floats) if self.dtype.kind == "f" else known.integers()[0]
                return values.astype(self.dtype)
        assert known is not None
        return known


class UnsupportedError(Exception):
    def __init__(self, reason: str, hint: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.hint = reason, hint


@dataclass(frozen=True)
class Operation:
    node: proto.NodeProto
    version: int  # The operator's own, which is at most the model's opset.
    operands: Sequence[Typed | None]
    attributes: Mapping[str, Any]
    run_graph: Callable[[proto.GraphProto, Sequence[Typed]], list[Typed]]  # Translates a subgraph.

    def has(self, index: int) -> bool:
        return index < len(self.operands) and self.operands[index] is not None

    def wants(self, index: int) -> bool:
        """Whether the node names this one of its results."""
        return index < len(self.node.output) and bool(self.node.output[index])

    def operand(self, index: int = 0) -> Typed:
        operand = self.operands[index] if self.has(index) else None
        if operand is None:
            raise ValueError(f"operand {index + 1} is missing")
        return operand

    def shape(self, index: int = 0) -> Shape:
        return self.operand(index).shape

    def dtype(self, index: int = 0) -> np.dtype[Any]:
        return self.operand(index).dtype

    def value(self, index: int = 0) -> Value:
        operand = self.operand(index)
        return as_value(self.node.input[index], operand)

    def values(self) -> list[Value]:
        return [self.value(index) for index in range(len(self.operands))]

    def is_finite(self) -> bool:
        return all(each.is_finite for each in self.operands if each is not None)

    def tensor(self, index: int = 0) -> Tensor:
        return as_tensor(self.value(index))

    def extended(self, index: int = 0) -> tuple[Value, Array]:
        """An operand that may have infinite elements: see `as_extended`."""
        operand = self.operand(index)
        return as_extended(self.node.input[index], operand)

    def constant(self, index: int) -> Exact:
        value = self.value(index)
        known = value.value if isinstance(value, Tensor) else value
        if known is None:
            raise self._not_constant(index)
        return known

    def array(self, index: int = 0) -> Array:
        """A constant in its own type."""
        if self.operand(index).known is None:
            raise self._not_constant(index)
        return self.operand(index).array()

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """A list that older opsets give as an attribute and newer ones as an operand."""
        if name in self.attributes:
            return np.ravel(self.attributes[name]).tolist()
        return self.array(index).ravel().tolist() if self.has(index) else default

    def number(self, name: str, default: float) -> Exact:
        """An attribute that is a float32, as its default is."""
        return finite(name, np.asarray(self.attributes.get(name, default), np.float32))

    def _not_constant(self, index: int) -> UnsupportedError:
        return UnsupportedError(f"its operand `{self.node.input[index]}` must be a constant")


# A list gives several results, with None for one that is not supported.
Translator = Callable[[Operation], Value | Typed | Array | list[Any]]


class Constants(Enum):
    """Which nodes on constants alone an operator translates. ONNX Runtime computes the others."""

    ANY = auto()  # It does no arithmetic.
    REAL = auto()  # Those on finite floats, over the reals.
    NONE = auto()  # Its result jumps or may not be a number, so the runtime's rounding decides.


@dataclass(frozen=True, eq=False)
class Operator:
    translate: Translator
    signature: str  # See `signature.py`.
    weights: Sequence[int] = ()  # The operands that may have any values: the self-check draws its own for them.
    constants: Constants = Constants.REAL
    domain: str = ""
    slack: float = 0  # How much of its largest result the runtime may be off by, beyond the rounding of its terms.
    # The operand whose products some processors add in pairs, in 16 bits and with saturation, if it is int8.
    pairs: int | None = None


def finite(name: str, weight: Array) -> Exact:
    if not np.isfinite(weight).all():
        what = "NaN" if np.isnan(weight).any() else "infinite"
        raise UnsupportedError(f"the weight `{name}` has {what} values", "the training may have diverged")
    return Exact.of(weight)


def as_value(name: str, operand: Typed) -> Value:
    if operand.infinite is not None:
        raise UnsupportedError(
            f"the tensor `{name}` has infinite values", "a maximum, a minimum or a softmax must take them away first"
        )
    if isinstance(operand.value, np.ndarray):
        return Exact.of(operand.value) if operand.is_finite else finite(name, operand.value)
    return operand.value


def as_extended(name: str, operand: Typed) -> tuple[Value, Array]:
    """The finite elements, and -1 or 1 for each infinite one."""
    if isinstance(operand.value, np.ndarray) and np.isinf(operand.value).any():
        infinite = np.where(np.isinf(operand.value), np.sign(operand.value), 0).astype(np.int8)
        return finite(name, np.where(infinite, 0, operand.value)), infinite
    value = finite(name, operand.value) if isinstance(operand.value, np.ndarray) else operand.value
    return value, np.broadcast_to(np.int8(0), value.shape) if operand.infinite is None else operand.infinite


def as_tensor(value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor.constant(value)


def limited(shape: Sequence[int]) -> Shape:
    """The shape of a tensor that is about to be made."""
    if math.prod(map(int, shape)) > limits.TENSOR_ELEMENTS:
        raise UnsupportedError(f"it needs a tensor of more than the limit of {limits.TENSOR_ELEMENTS:,} elements")
    return tuple(map(int, shape))


def per_channel(values: Value, rank: int) -> Value:
    """A vector, shaped to broadcast along axis 1."""
    return values.reshape((-1, *[1] * (rank - 2)))
