"""The floating-point types in which a runtime computes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nesalc.ir.exact import Exact


@dataclass(frozen=True)
class Format:
    dtype: np.dtype[Any]

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def unit(self) -> float:
        """The most that one rounding changes a normal number by, relative to it."""
        return float(np.finfo(self.dtype).eps) / 2

    @property
    def least(self) -> float:
        """Smaller numbers are subnormal, and may be flushed to zero."""
        return float(np.finfo(self.dtype).smallest_normal)

    @property
    def limit(self) -> float:
        """A result below this does not overflow, with its error."""
        return float(np.finfo(self.dtype).max) / 64 * 63

    def of_sum(self, terms: int) -> float:
        """The error of a sum of so many products in any order, relative to the sum of their sizes."""
        error = terms * self.unit
        return error / (1 - 2 * error) if error < 0.25 else 2.0**100

    def nearest(self, values: Exact) -> Exact:
        """With ties to even. The values must not overflow."""
        if values.is_double:
            return Exact(values.floats.astype(self.dtype).astype(np.float64))
        below, above = values.rounded_down(self.dtype.type), -(-values).rounded_down(self.dtype.type)
        below, above = below.astype(self.dtype), above.astype(self.dtype)
        side = (values + values - Exact.of(below) - Exact.of(above)).signs()
        is_even = below.view(f"u{self.dtype.itemsize}") % 2 == 0
        return Exact.of(np.where((side < 0) | ((side == 0) & is_even), below, above))


FLOAT32, FLOAT64 = Format(np.dtype(np.float32)), Format(np.dtype(np.float64))
