"""Quantised operators. Each is a float operator between tensors on grids."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nesalc.ir.exact import Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks import operators
from nesalc.networks.operators.arithmetic import add
from nesalc.networks.operators.grids import Grid, extent, spread
from nesalc.networks.operators.maps import apply, is_positive
from nesalc.networks.operators.operation import (
    RUNTIME_DOMAIN,
    Constants,
    Operation,
    Operator,
    Typed,
    UnsupportedError,
    Value,
    as_tensor,
)
from nesalc.networks.operators.windows import ATTRIBUTES
from nesalc.networks.schema import element_type

_FLOAT, _WHOLE = np.dtype(np.float32), np.dtype(np.int32)
_LEVELS = 255
_LEAST_SCALE = Fraction(1, 2**149)  # The least positive float32.


def as_float_operator(name: str, operation: Operation, operands: Sequence[Value], version: int = 13) -> Value:
    """What that operator makes of these operands, with this node's attributes."""
    inner = replace(operation, operands=[Typed(each, _FLOAT) for each in operands], version=version)
    result = operators.OPERATORS[name].translate(inner)
    value = result.value if isinstance(result, Typed) else result
    assert isinstance(value, Tensor | Exact)
    return value


def _real(operation: Operation, index: int, axis: int = 1) -> Value:
    """Of an operand that its scale and zero point follow."""
    return Grid.of(operation, index + 1, operation.shape(index), axis).real(operation.value(index))


def output_grid(operation: Operation) -> Grid:
    """Of `QuantizeLinear`."""
    wanted = element_type(operation.attributes.get("output_dtype") or 2)
    return Grid.of(operation, 1, operation.shape(), operation.attributes.get("axis", 1), wanted)


def _dequantise(operation: Operation) -> Typed:
    wanted = operation.attributes.get("output_dtype")
    grid = Grid.of(operation, 1, operation.shape(), operation.attributes.get("axis", 1), operation.dtype())
    return Typed(grid.real(operation.value()), element_type(wanted) if wanted else operation.dtype(1), grid=grid)


@dataclass(frozen=True)
class Requantised:
    """A float operator on the real values of its operands, whose result is put on the grid at the index `output`."""

    name: str
    operands: Callable[[Operation], Sequence[Value]]
    output: int

    def grid(self, operation: Operation) -> Grid:
        return Grid.of(operation, self.output, dtype=operation.dtype(2 if self.name == "Concat" else 0))

    def __call__(self, operation: Operation) -> Typed:
        real = as_float_operator(self.name, operation, self.operands(operation))
        return self.grid(operation).stored(real) if operation.has(self.output) else Typed(real, _FLOAT)


def _one(operation: Operation) -> list[Value]:
    return [_real(operation, 0)]


def _two(operation: Operation) -> list[Value]:
    return [_real(operation, 0, -2), _real(operation, 3, -1)]


def _with_bias(operation: Operation, weight_axis: int, bias: int) -> list[Value]:
    """A bias counts in units of the product of both scales."""
    operands = [_real(operation, 0), _real(operation, 3, weight_axis)]
    if not operation.has(bias):
        return operands
    unit = operation.constant(1).reshape(()) * operation.constant(4).reshape(-1) * operation.number("alpha", 1)
    return [*operands, operation.value(bias) * unit]


def _gemm_operands(operation: Operation) -> list[Value]:
    return _with_bias(operation, 0 if operation.attributes.get("transB") else 1, 6)


def _concat_operands(operation: Operation) -> list[Value]:
    return [_real(operation, index) for index in range(2, len(operation.operands), 3)]


@dataclass(frozen=True)
class Integer:
    """A product of whole numbers, each less its zero point."""

    name: str
    axes: tuple[int, int]  # Along which each operand may have several zero points.

    def centred(self, operation: Operation, index: int) -> Value:
        if not operation.has(index + 2):
            return operation.value(index)
        zero = operation.value(index + 2)
        zero = spread(zero, operation.shape(index), self.axes[index]) if isinstance(zero, Exact) else zero
        return add(operation.value(index), -zero)

    def __call__(self, operation: Operation) -> Typed:
        return Typed(as_float_operator(self.name, operation, [self.centred(operation, i) for i in (0, 1)]), _WHOLE)


class Dynamic(NamedTuple):
    """What `DynamicQuantizeLinear` makes of a tensor."""

    scale: Tensor
    zero: Tensor
    quotient: Tensor
    residue: Tensor  # The stored values less the zero point and the quotient.

    @staticmethod
    def of(tensor: Tensor) -> "Dynamic":
        below = Tensor.constant(0) if (extent(tensor.node)[0] > -1e-200).all() else apply("relu", (-tensor).max())
        span = (apply("relu", tensor.max()) + below) * Exact.of(Fraction(1, _LEVELS))
        # A tensor of zeros is stored as zeros whatever the scale, so that needs no case of its own.
        scale = apply("relu", span - Tensor.constant(_LEAST_SCALE)) + Tensor.constant(_LEAST_SCALE)
        inverse = apply("reciprocal", scale, parameters=[_LEAST_SCALE])
        quotient, zero = apply("mul", tensor, inverse), apply("round", apply("mul", below, inverse))
        nearest = apply("round", quotient)
        # Only two ties, which both round up, can pass the end of the grid.
        excess = apply("relu", nearest + zero - Tensor.constant(_LEVELS))
        return Dynamic(scale, zero, quotient, apply("residue", nearest - excess - quotient))


def _dynamic(operation: Operation) -> list[Typed]:
    parts, stored = Dynamic.of(operation.tensor()), np.dtype(np.uint8)
    is_zero = Tensor.constant(1) - is_positive(abs(operation.tensor()).max())
    scale = parts.scale + is_zero * Exact.of(1 - _LEAST_SCALE)
    return [Typed(parts.quotient + parts.residue + parts.zero, stored), Typed(scale, _FLOAT), Typed(parts.zero, stored)]


def _softmax_operands(operation: Operation) -> list[Value]:
    shape, axis = operation.shape(), operation.attributes.get("axis", -1)
    if operation.attributes.get("opset", 13) < 13 and math.prod(shape[axis:]) != shape[axis]:
        raise UnsupportedError("before opset 13, it is supported only along the last axis")
    return [as_tensor(_real(operation, 0))]


def _own(translate: Requantised, attributes: str = "", pairs: int | None = None) -> Operator:
    """An operator of ONNX Runtime's own."""
    return Operator(translate, f"1 {attributes}", constants=Constants.NONE, domain=RUNTIME_DOMAIN, pairs=pairs)


def _standard(translate: Callable[[Operation], Typed], signature: str, pairs: int) -> Operator:
    return Operator(translate, signature, constants=Constants.NONE, pairs=pairs)


_WINDOW = f"{ATTRIBUTES} dilations group"

OPERATORS = {
    "ConvInteger": _standard(Integer("Conv", (1, 0)), f"10 {_WINDOW}", 1),
    "DequantizeLinear": Operator(
        _dequantise, "10; 13 axis; 19; 21 block_size; 23 output_dtype; 24; 25; 28", constants=Constants.ANY
    ),
    "DynamicQuantizeLinear": Operator(_dynamic, "11", constants=Constants.NONE),
    "MatMulInteger": _standard(Integer("MatMul", (-2, -1)), "10", 1),
    "QGemm": _own(Requantised("Gemm", _gemm_operands, 7), "alpha transA? transB?", 3),
    "QLinearAdd": _own(Requantised("Add", _two, 6)),
    "QLinearAveragePool": _own(
        Requantised("AveragePool", _one, 3), f"{ATTRIBUTES} ceil_mode? count_include_pad? channels_last=0"
    ),
    "QLinearConcat": _own(Requantised("Concat", _concat_operands, 0), "axis"),
    "QLinearConv": _standard(Requantised("Conv", lambda each: _with_bias(each, 0, 8), 6), f"10 {_WINDOW}", 3),
    "QLinearGlobalAveragePool": _own(Requantised("GlobalAveragePool", _one, 3), "channels_last=0"),
    "QLinearLeakyRelu": _own(Requantised("LeakyRelu", _one, 3), "alpha"),
    "QLinearMatMul": _standard(Requantised("MatMul", _two, 6), "10; 21", 3),
    "QLinearMul": _own(Requantised("Mul", _two, 6)),
    "QLinearSigmoid": _own(Requantised("Sigmoid", _one, 3)),
    "QLinearSoftmax": _own(Requantised("Softmax", _softmax_operands, 3), "axis opset"),
    "QuantizeLinear": Operator(
        lambda operation: output_grid(operation).stored(operation.value()),
        "10; 13 axis; 19 saturate?; 21 block_size output_dtype; 23 precision=0|1; 24; 25; 28",
        constants=Constants.NONE,
    ),
}
