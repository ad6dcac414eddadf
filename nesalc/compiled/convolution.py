"""A convolution, or its transpose, that passes over zeros.

Most of a backward pass is zeros: the neurons that are off, and all that lies outside a receptive field.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nesalc.compiled.tracing import Code, Kernel, Memory, Value, lanes_of, vectors
from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Array

_HEIGHT = 4  # Channels of the result that are summed at once.


class Filters(NamedTuple):
    weights: Array  # [blocks of channels made, kernel rows, kernel columns, channels read, _HEIGHT]
    # For each row of the result: the first row that it reads, their end, and what to add for the kernel's row.
    rows: Array
    columns: Array  # The same.
    read: tuple[int, int, int]
    made: tuple[int, int, int]

    @staticmethod
    def of(weight: Array, geometry: Geometry, is_adjoint: bool) -> Filters:
        """For one group and no dilation."""
        read, made = (geometry.source, geometry.target)[:: -1 if is_adjoint else 1]
        axis_of = _adjoint_axis if is_adjoint else _axis
        sizes = zip(made[1:], read[1:], geometry.kernel, geometry.strides, geometry.padding, strict=True)
        (rows, down), (columns, across) = (axis_of(*each) for each in sizes)
        weight = (weight.swapaxes(0, 1) if is_adjoint else weight)[:, :, down[:, None], across]
        padded = np.concatenate([weight, np.zeros((-made[0] % _HEIGHT, *weight.shape[1:]), weight.dtype)])
        weights = padded.reshape(-1, _HEIGHT, *weight.shape[1:]).transpose(0, 3, 4, 2, 1).copy()
        return Filters(weights, rows, columns, read, made)

    def times(self, images: Array) -> Array:
        """For at least one vector of columns."""
        dtype, count, (blocks, height, width) = self.weights.dtype, images.shape[1], self.weights.shape[:3]
        pixels, made = self.read[1] * self.read[2], self.made[1] * self.made[2]
        result, tile = np.empty((blocks * _HEIGHT * made, count), dtype), vectors(len(images) + 1, dtype=dtype)
        keys, starts = np.empty(len(images) + 1, np.int32), np.zeros(pixels + 1, np.int32)
        sizes = np.array([*self.read, blocks, *self.made[1:], height, width, -(-count // lanes_of(dtype))], np.int32)
        images = np.ascontiguousarray(images, dtype).reshape(self.read[0] * pixels, count)
        _convolve.bind(self.weights, self.rows, self.columns, sizes, images, count, tile, keys, starts, result)()
        return result[: self.made[0] * made]


def _axis(made: int, read: int, kernel: int, stride: int, padding: int) -> tuple[Array, Array]:
    """The table of `Filters.rows`, and the order of the kernel that it refers to."""
    first = np.arange(made) * stride - padding
    return _table(first, first + kernel, -first, read), np.arange(kernel)


def _adjoint_axis(made: int, read: int, kernel: int, stride: int, padding: int) -> tuple[Array, Array]:
    """A place meets every stride-th weight, from the last to the first."""
    last, phase = np.divmod(np.arange(made) + padding, stride)
    phases = [np.arange(each, kernel, stride)[::-1] for each in range(stride)]
    lengths = np.array([len(each) for each in phases])
    return _table(last + 1 - lengths[phase], last + 1, lengths.cumsum()[phase] - 1 - last, read), np.concatenate(phases)


def _table(first: Array, end: Array, shift: Array, read: int) -> Array:
    return np.column_stack([first.clip(0, read), end.clip(0, read), shift]).astype(np.int32)


@Kernel
def _convolve(
    code: Code,
    weights: Memory,
    rows: Memory,
    columns: Memory,
    sizes: Memory,
    images: Memory,
    count: Value,
    tile: Memory,
    keys: Memory,
    starts: Memory,
    result: Memory,
) -> None:
    channels, height, width, blocks, made_height, made_width, kernel_height, kernel_width, tiles = (
        sizes[index] for index in range(9)
    )

    def gather(images: Memory) -> None:
        """The vectors that are not zero, pixel by pixel, so that those under a row of the kernel are one run."""
        with code.loop(0, height) as y, code.loop(0, width) as x:
            pixel = y * width + x
            starts[pixel + 1] = starts[pixel]
            with code.loop(0, channels) as channel:
                entry, values = starts[pixel + 1], (images + (channel * height * width + pixel) * count)[0]
                tile[entry], keys[entry] = values, (x * channels + channel) * _HEIGHT
                starts[pixel + 1] = entry + values.is_not_zero()

    def sums_at(down: Memory, across: Memory, block: Value) -> Memory:
        sums = code.zeros(_HEIGHT)
        with code.loop(down[0], down[1]) as y:
            line = weights + ((block * kernel_height + y + down[2]) * kernel_width + across[2]) * channels * _HEIGHT
            with code.loop(starts[y * width + across[0]], starts[y * width + across[1]]) as entry:
                own, values = line + keys[entry], tile[entry]
                for row in range(_HEIGHT):
                    sums[row] += own.spread(row) * values
        return sums

    with code.loop(0, tiles) as number:
        first = (number * code.lanes).at_most(count - code.lanes)  # The last tile overlaps the one before.
        gather(images + first)
        with code.loop(0, made_height) as y, code.loop(0, made_width) as x, code.loop(0, blocks) as block:
            sums = sums_at(rows + y * 3, columns + x * 3, block)
            for row in range(_HEIGHT):
                element = ((block * _HEIGHT + row) * made_height + y) * made_width + x
                (result + first + element * count)[0] = sums[row]
