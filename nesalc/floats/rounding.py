"""Every allowance for rounding comes from here, and rests on this argument.

Let u be the unit roundoff. A sum of n products, in any order and with or without fused multiply-add, is off by at
most nu / (1 - nu) times the sum of their magnitudes: `Precision.of_sum`. A few terms more cover the rounding of
each weight to the working type. A short formula, with library functions that are within a few units in the last
place, is off by at most 32u times the magnitudes in it: `Precision.pad`.

Neither covers a number that is too small for its type. Such a number is off by far less than `tiny`, so each
allowance adds `tiny` times whatever that number may be multiplied by. A number that is too large becomes infinite
or NaN, and then `as_lower_bound` gives no bound. Signs and zeros are never read from rounded numbers: they come from
`Exact.signs`, or from `Exact.signed_floats`, which keeps them.
"""

from typing import NamedTuple, cast

import numpy as np

from nesalc.ir.exact import Array


class Bounds(NamedTuple):
    lower: Array
    upper: Array

    @property
    def width(self) -> Array:
        width: Array = self.upper - self.lower
        return width

    @property
    def middle(self) -> Array:
        return cast(Array, (self.lower + self.upper) / 2)


class Precision(NamedTuple):
    unit: float
    tiny: float  # Far above the error of one underflow, even where a device flushes subnormal numbers to zero.

    def of_sum(self, terms: int) -> float:
        """The error of a sum of so many products, relative to the sum of their magnitudes."""
        error = (terms + 16) * self.unit
        return error / (1 - 2 * error) if error < 0.25 else np.inf

    def pad(self, magnitude: Array) -> Array:
        return 32 * self.unit * magnitude + self.tiny

    def raised(self, values: Array) -> Array:
        """Above the true values, which are not negative and took at most four roundings. Zero stays zero."""
        return values * (1 + 8 * self.unit)

    def widened(self, lower: Array, upper: Array) -> Bounds:
        """Around the results of a short formula in which nothing cancels."""
        return Bounds(lower - self.pad(abs(lower)), upper + self.pad(abs(upper)))


SINGLE = Precision(2.0**-24, 2.0**-80)
DOUBLE = Precision(2.0**-53, 2.0**-500)


def as_lower_bound(values: Array) -> Array:
    """With minus infinity, in place, wherever an overflow has left no number."""
    if not (usable := values < np.inf).all():
        values[~usable] = -np.inf
    return values


def as_bounds(lower: Array, upper: Array) -> Bounds:
    return Bounds(as_lower_bound(lower), -as_lower_bound(-upper))


def singles_below(values: Array) -> Array:
    singles = values.astype(np.float32)
    if values.dtype == np.float32:
        return singles
    # The next float down has the next bit pattern: towards zero if positive. `nextafter` is many times slower.
    bits = singles.view(np.int32)
    return np.asarray(bits - (singles > values) * ((bits >> 31) | 1)).view(np.float32)


def in_singles(bounds: Bounds) -> Bounds:
    """Rounded outward."""
    return Bounds(singles_below(bounds.lower), -singles_below(-bounds.upper))
