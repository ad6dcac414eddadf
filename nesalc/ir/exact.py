"""Arrays of rational numbers."""

from __future__ import annotations

import hashlib
import marshal
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

_DOUBLE_INTEGERS = 2**53
# Of a product or a power. A loop multiplies the length in each step, and reducing a fraction takes its square.
MOST_BITS = 2**17


class Exact:
    """An immutable array of rationals, with NumPy's broadcasting.

    Values that are doubles stay in a float array. Others are Python integers over one common denominator,
    which is many times faster than an array of `Fraction`.
    """

    def __init__(self, values: Array, denominator: int | None = None) -> None:
        """Wrap finite doubles, or integer objects with their denominator. `of` converts anything else."""
        self._values = np.asarray(values, dtype=np.float64 if denominator is None else object)
        self._denominator = denominator

    @staticmethod
    def of(values: Any) -> Exact:
        """From finite numbers of any type, `Fraction` included, alone, in nested lists or in an array."""
        if isinstance(values, Exact):
            return values
        array = np.asarray(values) if isinstance(values, np.ndarray | np.generic) else np.array(values, object)
        kind = array.dtype.kind
        if kind == "b" or (kind == "f" and array.itemsize <= 8):
            return Exact(array)
        if kind in "iu":
            small = array.size == 0 or max(-int(array.min()), int(array.max())) <= _DOUBLE_INTEGERS
            return Exact(array) if small else Exact(array.astype(object), 1)
        numbers: list[Any] = array.ravel().tolist()
        ratios = [(int(v), 1) if isinstance(v, np.integer) else v.as_integer_ratio() for v in numbers]
        denominator = math.lcm(*{bottom for _, bottom in ratios})
        numerators = np.array([top * (denominator // bottom) for top, bottom in ratios], dtype=object)
        return Exact.ratio(numerators.reshape(array.shape), denominator)

    @staticmethod
    def ratio(numerators: Any, denominator: int) -> Exact:
        """Integers over a positive denominator, in lowest terms."""
        numerators = np.asarray(numerators, dtype=object)
        flat = numerators.ravel().tolist()
        common = math.gcd(denominator, *flat)
        if common > 1:
            numerators, denominator = np.asarray(numerators // common, dtype=object), denominator // common
        binary = denominator.bit_count() == 1 and denominator.bit_length() < 1000
        if binary and max(map(abs, flat), default=0) // common <= _DOUBLE_INTEGERS:
            return Exact(numerators.astype(np.float64) / float(denominator))
        return Exact(numerators, denominator)

    @staticmethod
    def zeros(shape: int | Shape) -> Exact:
        return Exact(np.zeros(shape))

    @staticmethod
    def join(parts: Sequence[Exact], how: Callable[[list[Array]], Array] = np.concatenate) -> Exact:
        """Combine arrays by a function that only picks among their elements."""
        if all(part.is_double for part in parts):
            return Exact(how([part._values for part in parts]))
        numerators, denominator = _on_common_denominator(parts)
        return Exact.ratio(how(numerators), denominator)

    @property
    def shape(self) -> Shape:
        return self._values.shape

    @property
    def size(self) -> int:
        return self._values.size

    @property
    def is_double(self) -> bool:
        """True when `floats` is known to be exact."""
        return self._denominator is None

    @property
    def is_whole(self) -> bool:
        return not (self._values % (self._denominator or 1)).any()

    @property
    def bits(self) -> int:
        """The length of the longest numerator, or of the denominator."""
        numerators, denominator = self.integers()
        return max([denominator, *map(abs, numerators.flat)]).bit_length()

    @cached_property
    def floats(self) -> Array:
        """The nearest doubles; infinite beyond their range."""
        if self._denominator is None:
            return self._values
        try:
            return np.asarray(self._values / self._denominator, dtype=np.float64)
        except OverflowError:
            quotients = [_divide(value, self._denominator) for value in self._values.flat]
            return np.array(quotients).reshape(self.shape)

    @cached_property
    def signed_floats(self) -> Array:
        """Like `floats`, but zero only where the value is. What is smaller than 2^-1000 becomes that."""
        if self._denominator is None or self._denominator.bit_length() < 1000:
            return self.floats
        return np.asarray(self.signs() * np.maximum(abs(self.floats), 2.0**-1000))

    def rounded_down(self, dtype: type[np.floating[Any]] = np.float64) -> Array:
        """The largest floats of this type that are at most these values."""
        with np.errstate(over="ignore"):
            largest = float(np.finfo(dtype).max)
            nearest = np.clip(self.floats, -largest, largest).astype(dtype)
            above = nearest > self.floats if self.is_double else (Exact(nearest) - self).signs() > 0
            return np.where(above, np.nextafter(nearest, dtype(-np.inf)), nearest)

    def rounded_up(self, dtype: type[np.floating[Any]] = np.float64) -> Array:
        return np.asarray(-(-self).rounded_down(dtype))

    def integers(self) -> tuple[Array, int]:
        """Numerators as Python integers, and their common denominator."""
        if self._denominator is not None:
            return self._values, self._denominator
        mantissas, exponents = np.frexp(self._values.ravel())
        whole = (mantissas * _DOUBLE_INTEGERS).astype(np.int64)
        trailing = np.maximum(np.frexp((whole & -whole).astype(np.float64))[1] - 1, 0)
        exponents = np.where(whole == 0, 0, exponents - 53 + trailing)
        lowest = min(int(exponents.min(initial=0)), 0)
        numerators = (whole >> trailing).astype(object) << (exponents - lowest).astype(object)
        return numerators.reshape(self.shape), 1 << -lowest

    def fractions(self) -> list[Fraction]:
        """The elements in row-major order."""
        numerators, denominator = self.integers()
        return [Fraction(value, denominator) for value in numerators.flat]

    def item(self) -> Fraction:
        return Fraction(self._values.item()) / (self._denominator or 1)

    def signs(self) -> Array:
        return np.asarray(self._values > 0, dtype=np.int8) - np.asarray(self._values < 0, dtype=np.int8)

    @cached_property
    def key(self) -> bytes:
        """A digest of the content: equal keys mean equal arrays."""
        digest = hashlib.sha256(repr((self.shape, self.is_double)).encode())
        if self.is_double:
            digest.update(np.ascontiguousarray(self._values + 0.0).reshape(-1).data)  # The sum turns -0 into 0.
        else:
            digest.update(marshal.dumps((self._values.ravel().tolist(), self._denominator), 2))
        return digest.digest()

    def rearrange(self, how: Callable[[Array], Any]) -> Exact:
        """Apply a function that only moves, repeats or drops elements."""
        moved = how(self._values)
        return Exact(moved) if self._denominator is None else Exact.ratio(moved, self._denominator)

    def __getitem__(self, index: Any) -> Exact:
        return self.rearrange(lambda values: values[index])

    def reshape(self, shape: int | Shape) -> Exact:
        return Exact(self._values.reshape(shape), self._denominator)

    def __neg__(self) -> Exact:
        return Exact(-self._values, self._denominator)

    def __add__(self, other: Exact) -> Exact:
        if self.is_double and other.is_double:
            left, right = self._values, other._values
            with np.errstate(over="ignore", invalid="ignore"):
                total = left + right
                # Subtracting the larger operand from a rounded sum is exact, so this detects any rounding.
                if ((total - left == right) & (total - right == left)).all():
                    return Exact(total)
        (left, right), denominator = _on_common_denominator([self, other])
        return Exact.ratio(left + right, denominator)

    def __sub__(self, other: Exact) -> Exact:
        return self + -other

    def __mul__(self, other: Exact) -> Exact:
        if self.is_double and other.is_double:
            factors = self._values, other._values
            if any(map(_are_signs, factors)) or all(map(_are_singles, factors)):
                return Exact(self._values * other._values)
        return self.bilinear(other, np.multiply)

    def __truediv__(self, other: Exact) -> Exact:
        return self * other.reciprocal()

    def __pow__(self, exponent: int) -> Exact:
        """For an exponent that is not negative."""
        numerators, denominator = self.integers()
        return Exact.ratio(numerators**exponent, denominator**exponent)

    def __matmul__(self, other: Exact) -> Exact:
        return self.bilinear(other, np.matmul)

    def reciprocal(self) -> Exact:
        distinct, positions = np.unique(self._values, return_inverse=True)
        inverses = Exact.of([(self._denominator or 1) / Fraction(value) for value in distinct])
        return inverses[positions].reshape(self.shape)

    def bilinear(self, other: Exact, product: Callable[[Array, Array], Any]) -> Exact:
        """Apply a function that is linear in each argument and works on arrays of Python integers."""
        (left, left_denominator), (right, right_denominator) = self.integers(), other.integers()
        return Exact.ratio(product(left, right), left_denominator * right_denominator)

    def sum_into(self, groups: Array, count: int) -> Exact:
        """Add each element of a vector to the slot that `groups` names for it."""
        if self.is_double and (_are_signs(self._values) or (groups[1:] > groups[:-1]).all()):
            return Exact(np.bincount(groups, self._values, count))
        numerators, denominator = self.integers()
        totals = np.zeros(count, dtype=object)
        np.add.at(totals, groups, numerators)
        return Exact.ratio(totals, denominator)

    def maximum(self, other: Exact) -> Exact:
        return Exact.join([self, other], lambda pair: np.maximum(*pair, dtype=pair[0].dtype))

    def minimum(self, other: Exact) -> Exact:
        return -(-self).maximum(-other)

    def max(self, axis: int | None = None) -> Exact:
        return self.rearrange(lambda values: values.max(axis=axis))

    def ranks(self) -> Array:
        """Whole numbers that compare as the elements do."""
        return np.unique(self._values, return_inverse=True)[1]

    def argsort(self) -> Array:
        return np.argsort(self._values, axis=None, kind="stable")

    def __repr__(self) -> str:
        return f"Exact({self.floats!r})"


def _on_common_denominator(parts: Sequence[Exact]) -> tuple[list[Array], int]:
    ratios = [part.integers() for part in parts]
    common = math.lcm(*{bottom for _, bottom in ratios})
    scaled = [top if bottom == common else np.asarray(top * (common // bottom), object) for top, bottom in ratios]
    return scaled, common


def _are_signs(values: Array) -> bool:
    return bool((np.sign(values) == values).all())


def _are_singles(values: Array) -> bool:
    with np.errstate(over="ignore"):
        return bool((values.astype(np.float32) == values).all())


def _divide(numerator: int, denominator: int) -> float:
    try:
        return numerator / denominator
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf
