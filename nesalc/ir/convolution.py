"""The geometry of a two-dimensional convolution, and its product with a batch of images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nesalc.ir.exact import Array

Pair = tuple[int, int]
Window = tuple[slice, slice]


@dataclass(frozen=True, slots=True)
class Geometry:
    """Maps `source` to `target`, both (channels, height, width). Pixels outside the source are zero.

    Weights are [target channels, source channels / groups, *kernel], and images are flat columns
    [elements, batch]. The products use only slicing and `@`, so `xp` may be NumPy or PyTorch.
    """

    source: tuple[int, int, int]
    target: tuple[int, int, int]
    kernel: Pair
    strides: Pair = (1, 1)
    padding: Pair = (0, 0)  # Above and to the left; the target's size implies the rest.
    dilations: Pair = (1, 1)
    groups: int = 1

    def apply(self, weight: Any, images: Any, xp: Any = np) -> Array:
        batch = images.shape[1]
        images = images.reshape(*self.source, batch)
        shape = (self.source[0], math.prod(self.kernel), *self.target[1:], batch)
        patches = xp.zeros(shape, dtype=images.dtype, device=images.device)
        for tap, source, target in self._taps():
            patches[:, tap, target[0], target[1]] = images[:, source[0], source[1]]
        filters = weight.reshape(self.groups, self.target[0] // self.groups, -1)
        result: Array = filters @ patches.reshape(self.groups, filters.shape[2], -1)
        return result.reshape(-1, batch)

    def adjoint(self, weight: Any, images: Any, xp: Any = np) -> Array:
        """The product with the transposed matrix, from `target` to `source`."""
        batch = images.shape[1]
        filters = weight.reshape(self.groups, self.target[0] // self.groups, -1)
        patches = filters.mT @ images.reshape(self.groups, filters.shape[1], -1)
        patches = patches.reshape(self.source[0], -1, *self.target[1:], batch)
        result: Array = xp.zeros((*self.source, batch), dtype=images.dtype, device=images.device)
        for tap, source, target in self._taps():
            result[:, source[0], source[1]] += patches[:, tap, target[0], target[1]]
        return result.reshape(-1, batch)

    def entries(self, rows: Array | None = None) -> tuple[Array, Array, Array]:
        """Entries of the matrix, or of some rows: position among the rows, column, index in the flat weight."""
        rows = np.arange(math.prod(self.target)) if rows is None else rows
        channel, top, left = (axis[:, None] for axis in np.unravel_index(rows, self.target))
        depth, down, across = np.indices((self.source[0] // self.groups, *self.kernel)).reshape(3, 1, -1)
        y = top * self.strides[0] - self.padding[0] + down * self.dilations[0]
        x = left * self.strides[1] - self.padding[1] + across * self.dilations[1]
        plane = channel // (self.target[0] // self.groups) * (self.source[0] // self.groups) + depth
        inside = (y >= 0) & (y < self.source[1]) & (x >= 0) & (x < self.source[2])
        row, tap = np.nonzero(inside)
        columns = ((plane * self.source[1] + y) * self.source[2] + x)[inside]
        return row, columns, channel[row, 0] * depth.size + tap

    def _taps(self) -> Iterator[tuple[int, Window, Window]]:
        """Each kernel position, with the source pixels that it reads and the target pixels that they reach."""
        for tap, (down, across) in enumerate(np.ndindex(*self.kernel)):
            vertical, horizontal = self._overlap(0, down), self._overlap(1, across)
            if vertical and horizontal:
                yield tap, (vertical[0], horizontal[0]), (vertical[1], horizontal[1])

    def _overlap(self, axis: int, offset: int) -> Window | None:
        stride, shift = self.strides[axis], offset * self.dilations[axis] - self.padding[axis]
        first = max(0, -(shift // stride))
        last = min(self.target[axis + 1] - 1, (self.source[axis + 1] - 1 - shift) // stride)
        if last < first:
            return None
        return slice(first * stride + shift, last * stride + shift + 1, stride), slice(first, last + 1)
