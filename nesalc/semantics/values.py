"""What expressions evaluate to."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache

from nesalc import limits
from nesalc.ir.exact import Exact, Shape
from nesalc.ir.nodes import Formula
from nesalc.ir.records import RecordType
from nesalc.ir.tensor import Tensor
from nesalc.semantics.faults import Fault
from nesalc.semantics.scope import Phrase

# A real has one of three forms, the cheapest that can hold it: indices and thresholds never touch NumPy,
# a data set is never hashed, and only what depends on an input or is irrational is a graph.
Scalar = int | Fraction
Constant = Scalar | Exact
Real = Constant | Tensor

NUMBER_BITS = int(limits.NUMBER_DIGITS * math.log2(10))
TOO_MANY_DIGITS = f"the exact value of this is longer than the limit of {limits.NUMBER_DIGITS:,} digits"


@dataclass(frozen=True, eq=False)
class Truth:
    """A formula with the structure that the user gave it, which reports and vacuity follow."""

    formula: Formula
    phrase: Phrase
    compared: Mapping[Phrase, Real] = field(default_factory=dict)
    conjuncts: tuple[Truth, ...] = ()  # For a conjunction: its parts, none of them a conjunction.
    sides: tuple[Truth, Truth] | None = None  # For an implication.
    depth: int = 0  # Of the formula.
    bit: Real | None = None  # The same as 1 or 0, if it comes from a field.


@dataclass(frozen=True, eq=False)
class Position:
    """`argmax(scores)`; for `argmin` the scores are negated."""

    scores: Tensor
    compared: Mapping[Phrase, Real]


@dataclass(frozen=True, eq=False)
class Category:
    names: tuple[str, ...]
    indicators: Real  # One-hot.
    is_spelt: bool = False  # It comes from strings, and fits any field that has them.

    @property
    def text(self) -> str | None:
        """None unless it is a constant."""
        return self.names[int(self.indicators.floats.argmax())] if isinstance(self.indicators, Exact) else None


@dataclass(frozen=True, eq=False)
class Categories:
    """A list of strings, or of fields that hold one."""

    members: tuple[Category, ...]

    def __len__(self) -> int:
        return len(self.members)


@dataclass(frozen=True, eq=False)
class Record:
    type: RecordType
    values: tuple[Real, ...]  # As a model takes each field.


@dataclass(frozen=True, eq=False)
class Rows:
    type: RecordType
    columns: Sequence[Sequence[Scalar]]  # A category is its position.

    def __len__(self) -> int:
        return len(self.columns[0])


Value = Real | Truth | Position | Category | Categories | Record | Rows

_INSTEAD_OF_A_NUMBER = {
    Category: "compare it by `==` or `!=`",
    Categories: 'loop over it, as in `any(a.purpose == s for s in ["car", "home"])`',
    Record: "take a field of a record, as in `a.age`",
    Rows: "take a field of a row, as in `rows[0].age`",
}


def shape_of(real: Real) -> Shape:
    return real.shape if isinstance(real, Exact | Tensor) else ()


def size_of(real: Real) -> int:
    return real.size if isinstance(real, Exact | Tensor) else 1


def as_exact(constant: Constant) -> Exact:
    return constant if isinstance(constant, Exact) else _exact_scalar(constant)


@lru_cache(maxsize=256)
def _exact_scalar(scalar: Scalar) -> Exact:
    return Exact.ratio(scalar.numerator, scalar.denominator)


def as_tensor(real: Real) -> Tensor:
    return real if isinstance(real, Tensor) else Tensor.constant(as_exact(real))


def cheapest(real: Real) -> Real:
    if isinstance(real, Tensor):
        value = real.value
        return real if value is None else cheapest(value)
    if isinstance(real, Exact):
        return real if real.shape else cheapest(real.item())
    return real.numerator if real.denominator == 1 else real


def elements(constant: Exact) -> list[Real]:
    """Along the first axis."""
    if len(constant.shape) > 1:
        return [constant[i] for i in range(constant.shape[0])]
    numerators, denominator = constant.integers()
    tops: list[Real] = numerators.tolist()
    return tops if denominator == 1 else [cheapest(Fraction(top, denominator)) for top in numerators]


def as_real(value: Value, may_be_empty: bool = False) -> Real:
    if isinstance(value, Truth):
        raise Fault("expected a number, found a truth value", "write `(if c then 1 else 0)` to convert it")
    if isinstance(value, Position):
        hint = "compare it by `==` or `!=` with an integer, or with another `argmax` or `argmin`"
        raise Fault("a position that depends on the inputs cannot be used as a number", hint)
    if isinstance(value, Category | Categories | Record | Rows):
        raise Fault(f"expected a number, found {describe(value)}", _INSTEAD_OF_A_NUMBER[type(value)])
    if not may_be_empty and not size_of(value):
        raise Fault("this tensor is empty")
    return value


def as_truth(value: Value) -> Truth:
    if not isinstance(value, Truth):
        raise Fault(f"expected a truth value, found {describe(value)}", "compare it with something, as in `t >= 0`")
    return value


def as_constant(value: Value, role: str, may_be_empty: bool = False) -> Constant:
    real = as_real(value, may_be_empty)
    if isinstance(real, Tensor) and not real.node.varies:
        raise Fault(f"{role} must be rational, but this constant may not be", "round it with `floor` or `round`")
    if isinstance(real, Tensor):
        raise Fault(f"{role} must be a constant, but this depends on an input or a network")
    return real


def as_scalar(value: Value, role: str) -> Scalar:
    """A tensor of one element will do, such as a row of a table with one column."""
    constant = as_constant(value, role)
    if size_of(constant) != 1:
        raise Fault(f"{role} must be one number, but this is {describe(constant)}")
    return constant.item() if isinstance(constant, Exact) else constant


def as_integer(value: Value, role: str) -> int:
    scalar = as_scalar(value, role)
    if scalar.denominator != 1:
        raise Fault(f"{role} must be an integer, but this is {show_number(scalar)}")
    return scalar.numerator


def check_size(size: int, limit: int = limits.TENSOR_ELEMENTS) -> None:
    if size > limit:
        raise Fault(f"this needs {show_number(size)} elements, above the limit of {limit:,}")


def check_digits(real: Real) -> Real:
    """Repeated squaring would otherwise fill the memory with one number."""
    if isinstance(real, Tensor) or (isinstance(real, Exact) and real.is_double):
        return real
    if isinstance(real, Exact):
        numerators, bottom = real.integers()
        top = max(numerators.max(), -numerators.min())
    else:
        top, bottom = real.as_integer_ratio()
    if max(top.bit_length(), bottom.bit_length()) > NUMBER_BITS:
        raise Fault(TOO_MANY_DIGITS)
    return real


def describe(value: Value) -> str:
    if isinstance(value, Record | Rows):
        return f"a {'record' if isinstance(value, Record) else 'table'} of type `{value.type.name}`"
    if isinstance(value, Category):
        return "a string" if value.is_spelt else "a category"
    if isinstance(value, Categories):
        return "a list of strings"
    if isinstance(value, Truth | Position):
        return "a truth value" if isinstance(value, Truth) else "a position"
    return f"a tensor of shape {list(shape_of(value))}" if shape_of(value) else "a number"


def show_number(scalar: Scalar) -> str:
    small_integer = scalar.denominator == 1 and abs(scalar.numerator) < 10**15
    return f"{scalar.numerator:,}" if small_integer else f"{float(as_exact(scalar).floats):.10g}"
