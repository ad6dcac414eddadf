"""The geometry of a two-dimensional convolution, and its product with a batch of images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from nesalc.ir.exact import Array

Pair = tuple[int, int]
Window = tuple[slice, slice]

_PATCH_BYTES = 2**19  # What is laid out for one product should stay in the cache.


@dataclass(frozen=True, slots=True)
class Geometry:
    """Maps `source` to `target`, both (channels, height, width). Pixels outside the source are zero.

    Weights are [target channels, source channels / groups, *kernel], and images are flat columns
    [elements, batch]. `xp` may be NumPy or PyTorch.
    """

    source: tuple[int, int, int]
    target: tuple[int, int, int]
    kernel: Pair
    strides: Pair = (1, 1)
    padding: Pair = (0, 0)  # Above and to the left; the target's size implies the rest.
    dilations: Pair = (1, 1)
    groups: int = 1

    def apply(self, weight: Any, images: Any, xp: Any = np) -> Array:
        if isinstance(images, np.ndarray):
            return self._apply_by_strips(weight, images)
        batch = images.shape[1]
        images = images.reshape(*self.source, batch)
        shape = (self.source[0], math.prod(self.kernel), *self.target[1:], batch)
        patches = xp.zeros(shape, dtype=images.dtype, device=images.device)
        for tap, source, target in self._taps():
            patches[:, tap, target[0], target[1]] = images[:, source[0], source[1]]
        filters = weight.reshape(self.groups, self.target[0] // self.groups, -1)
        result: Array = filters @ patches.reshape(self.groups, filters.shape[2], -1)
        return result.reshape(-1, batch)

    def _apply_by_strips(self, weight: Array, images: Array) -> Array:
        """The patches are a view of the padded image, of which a few rows at a time are copied."""
        batch, (_, height, width) = images.shape[1], self.target
        axes = zip((height, width), self.strides, self.kernel, self.dilations, strict=True)
        extent = [(length - 1) * stride + (kernel - 1) * dilation + 1 for length, stride, kernel, dilation in axes]
        padded = images = images.reshape(*self.source, batch)
        if any(self.padding) or extent[0] > self.source[1] or extent[1] > self.source[2]:
            padded = np.zeros((self.source[0], *extent, batch), images.dtype)
            inside = [
                slice(*np.clip([p, p + n], 0, e)) for p, n, e in zip(self.padding, self.source[1:], extent, strict=True)
            ]
            rows, columns = (slice(part.start - p, part.stop - p) for part, p in zip(inside, self.padding, strict=True))
            if all(part.stop > part.start for part in inside):
                padded[:, inside[0], inside[1]] = images[:, rows, columns]
        channel, down, across, column = padded.strides
        steps = down * self.dilations[0], across * self.dilations[1], down * self.strides[0], across * self.strides[1]
        patches = as_strided(padded, (self.source[0], *self.kernel, height, width, batch), (channel, *steps, column))
        filters = weight.reshape(self.groups, self.target[0] // self.groups, -1)
        result = np.empty((*filters.shape[:2], height * width * batch), np.result_type(weight, images))
        strip = max(1, _PATCH_BYTES * height // max(patches.size * patches.itemsize, 1))
        for top in range(0, height, strip):
            part = patches[:, :, :, top : top + strip].reshape(self.groups, filters.shape[2], -1)
            np.matmul(filters, part, out=result[:, :, top * width * batch : (top + strip) * width * batch])
        return result.reshape(-1, batch)

    def adjoint(self, weight: Any, images: Any, xp: Any = np) -> Array:
        """The product with the transposed matrix, from `target` to `source`."""
        if self.strides == (1, 1) and self.target[0] <= 2 * self.source[0]:
            # Gathering patches is faster than adding them back, so it becomes a convolution with the mirrored kernel.
            down, across = ((k - 1) * d - p for k, d, p in zip(self.kernel, self.dilations, self.padding, strict=True))
            mirrored = xp.flip(weight, (2, 3)).reshape(self.groups, -1, *weight.shape[1:]).swapaxes(1, 2)
            reverse = replace(self, source=self.target, target=self.source, padding=(down, across))
            return reverse.apply(mirrored, images, xp)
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
