"""Products with a sparse matrix whose rows come in groups that read the same columns, as a pixel's channels do.

A block of such rows loads each column once and keeps its sums in registers, so it runs as fast as a dense product.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nesalc.compiled.tracing import Code, Kernel, Memory, Value, lanes_of, vectors
from nesalc.ir.exact import Array

HEIGHT = 4


class Blocks(NamedTuple):
    heads: Array  # For each block: its first entry, the end of its entries, and its rows.
    columns: Array  # Of each entry, rising within a block.
    weights: Array  # [entries, HEIGHT]

    @staticmethod
    def of(matrix: Any, dtype: Any, places: Array | None = None, spare: int | None = None) -> Blocks:
        """From SciPy's rows, which go to these places. Short blocks are filled up with the row `spare`."""
        height = matrix.shape[0]
        order = _grouped(matrix)
        rows = np.append(np.arange(height) if places is None else places, height if spare is None else spare)[order]
        starts = np.append(matrix.indptr, matrix.indptr[-1])
        padded = csr_array((matrix.data.astype(dtype), matrix.indices, starts), (height + 1, matrix.shape[1]))
        blocked = padded[order].tobsr((HEIGHT, 1))
        blocked.sort_indices()
        heads = np.column_stack([blocked.indptr[:-1], blocked.indptr[1:], rows.reshape(-1, HEIGHT)])
        return Blocks(heads.astype(np.int32), blocked.indices.astype(np.int32), blocked.data.reshape(-1, HEIGHT))

    @staticmethod
    def joined(parts: Sequence[Blocks]) -> Blocks:
        heads, columns, weights = map(np.concatenate, zip(*parts, strict=True))
        firsts = np.cumsum([0, *(len(part.columns) for part in parts[:-1])], dtype=np.int32)
        heads[:, :2] += firsts.repeat([len(part.heads) for part in parts])[:, None]
        return Blocks(heads, columns, weights)

    def before(self, column: int) -> Blocks:
        """Without the entries from this column on."""
        heads, counts = self.heads.copy(), np.append(0, np.cumsum(self.columns < column))
        heads[:, 1] = heads[:, 0] + counts[heads[:, 1]] - counts[heads[:, 0]]
        return self._replace(heads=heads)

    def multiplications(self, first: int = 0, end: int | None = None) -> int:
        """Of these blocks, for one column."""
        return HEIGHT * int(np.diff(self.heads[first:end, :2]).sum())

    def times(self, columns: Array, height: int) -> Array:
        """For the blocks of one whole matrix of this height."""
        dtype, count = self.weights.dtype, columns.shape[1]
        if (lacking := lanes_of(dtype) - count) > 0:
            return self.times(np.pad(columns, ((0, 0), (0, lacking))), height)[:, :count].copy()
        result, tile = np.empty((height + 1, count), dtype), vectors(len(columns), dtype=dtype)
        columns, tiles = np.ascontiguousarray(columns, dtype), -(-count // lanes_of(dtype))
        _product.bind(*self, len(self.heads), columns, len(columns), count, tiles, tile, result)()
        return result[:height]


def _grouped(matrix: Any) -> Array:
    """Rows that read the same columns, side by side in whole blocks, where the row past the end fills up."""
    height, width = matrix.shape
    # A column of a single row, such as a residual edge, joins a block for one more entry.
    is_shared = np.bincount(matrix.indices, minlength=width) > 1
    marks = np.random.default_rng(0).random(width) * is_shared
    keys = csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape) @ marks
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    # In the order of the rows, neighbours find each other's columns in the cache.
    leaders = firsts[groups]
    # Rows that are like no other gain more from sharing a block with the next than from one of their own.
    leaders[np.bincount(groups)[groups] == 1] = height
    order, sizes = np.argsort(leaders, kind="stable"), np.unique(leaders, return_counts=True)[1]
    return np.insert(order, np.cumsum(sizes).repeat(-sizes % HEIGHT), height)


def block_sums(code: Code, blocks: Sequence[Memory], block: Value, operand: Memory) -> list[tuple[Value, Value]]:
    """In a kernel: each row of this block, with its product."""
    heads, columns, weights = blocks
    head, sums = heads + block * (2 + HEIGHT), code.zeros(HEIGHT)
    with code.loop(head[0], head[1]) as entry:
        values = operand[columns[entry]]
        for row in range(HEIGHT):
            sums[row] += weights.spread(entry * HEIGHT + row) * values
    return [(head[2 + row], sums[row]) for row in range(HEIGHT)]


@Kernel
def _product(
    code: Code,
    heads: Memory,
    columns: Memory,
    weights: Memory,
    blocks: Value,
    operand: Memory,
    length: Value,
    count: Value,
    tiles: Value,
    tile: Memory,
    result: Memory,
) -> None:
    with code.loop(0, tiles) as number:
        first = (number * code.lanes).at_most(count - code.lanes)  # The last tile overlaps the one before.
        with code.loop(0, length) as row:
            tile[row] = (operand + first + row * count)[0]
        with code.loop(0, blocks) as block:
            for row, total in block_sums(code, (heads, columns, weights), block, tile):
                (result + first + row * count)[0] = total
