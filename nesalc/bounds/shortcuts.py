"""A loop's state as a linear function of the variables, so that later passes need not go back through every step."""

from dataclasses import dataclass
from typing import NamedTuple

from nesalc.bounds.backward import Band
from nesalc.bounds.inputs import Inputs
from nesalc.floats.arrays import Arrays
from nesalc.ir.exact import Array


@dataclass(frozen=True, eq=False)
class _PerBox:
    """A matrix for each box of a batch, as [variables, size, batch]."""

    slopes: Array
    arrays: Arrays

    def pull(self, columns: Array) -> Array:
        variables, size, batch = self.slopes.shape
        if batch == 1:
            return self.slopes[:, :, 0] @ columns
        pulled = self.arrays.xp.einsum("vnb,nkb->vkb", self.slopes, columns.reshape(size, -1, batch))
        return pulled.reshape(variables, -1)


class Shortcut(NamedTuple):
    links: tuple[tuple[int, _PerBox], ...]
    band: Band

    @classmethod
    def of(cls, slopes: Array, offset: Array, inputs: Inputs, rounding: float, underflow: Array) -> "Shortcut":
        """From lower bounds on the state and then on its negation. The mean of both slopes serves for either."""
        half, arrays = len(offset) // 2, inputs.arrays
        mean = (slopes[:, :half] - slopes[:, half:]) / 2
        rest = slopes - arrays.xp.concatenate([mean, -mean], 1)
        least = offset + inputs.least_of(rest)
        size = inputs.size_of(abs(slopes[:, :half]) + abs(slopes[:, half:])) + abs(least[:half]) + abs(least[half:])
        spread = abs(least[:half] + least[half:]) / 2 + 2 * rounding * size + underflow
        return cls(((0, _PerBox(mean, arrays)),), Band(None, (least[:half] - least[half:]) / 2, None, spread))
