"""Sums of trees, bounded over many boxes of cells at once.

A leaf is a box of cells and a bit. Each tree's bits are in the order of their values, so its extremes within a box are
its lowest and its highest bit that is left. Two calls of one model give a tree of pairs of leaves, worth their
difference: a path that the calls share is worth exactly zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nesalc import work
from nesalc.engine.discrete.cuts import Order
from nesalc.floats.rounding import DOUBLE, Bounds, as_bounds
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

_BITS = 32  # In a word, and in the record of a path.
_CHUNK_ELEMENTS = 2**22
_MOST_CACHED_WORDS = 2**25
_MOST_PAIRS = 2**22
_WORK_PER_WORD = 1.2e-9


class Placed(NamedTuple):
    """Trees whose tests are cuts. The arrays run over the nodes, as in `Trees`."""

    roots: Array
    axis: Array  # Negative at a leaf. Axes are the variables that have cuts.
    cut: Array
    below: Array
    above: Array
    value: Array


class Sum(NamedTuple):
    trees: Placed
    less: Placed | None = None  # The same trees on other features.


@dataclass
class _Paths:
    """Every field's last axis runs over the paths."""

    tree: Array
    node: Array
    pending: Array  # The root to go on with after the next leaf, or -1.
    value: Array
    first: Array  # [axes, paths]
    last: Array
    depth: Array
    sides: Array  # Bit k says that the path went above at its fork k.
    forks: Array  # [_BITS, paths]: the node of each fork.

    def take(self, chosen: Array) -> _Paths:
        return _Paths(**{name: values[..., chosen] for name, values in vars(self).items()})


class Extremes(NamedTuple):
    sums: Bounds  # [sums, boxes]
    is_empty: Array  # [boxes]: some tree has no leaf there.
    lowest: Array  # [boxes, trees]: the slot of a least leaf.
    highest: Array


class TooManyLeavesError(Exception):
    pass


class Leaves:
    def __init__(self, sums: Sequence[Sum], root: Bounds, orders: Sequence[Order], budget: Budget) -> None:
        """`root` holds the first and the last cell on each axis, for all boxes to come."""
        self._root, self._orders = root, orders
        parts = list({id(part): part for each in sums for part in each if part is not None}.values())
        sizes = [len(part.axis) for part in parts]
        starts = dict(zip(map(id, parts), np.cumsum([0, *sizes]).tolist(), strict=False))
        shifts = np.repeat(list(starts.values()), sizes)
        _, axis, cut, below, above, value = (np.concatenate(column) for column in zip(*parts, strict=True))
        self._nodes = Placed(np.zeros(0), axis, cut, below + shifts, above + shifts, value)
        own = [each.trees.roots + starts[id(each.trees)] for each in sums]
        others = [None if each.less is None else each.less.roots + starts[id(each.less)] for each in sums]
        roots = np.concatenate([mine if other is None else other for mine, other in zip(own, others, strict=True)])
        pending = np.concatenate([0 * mine - 1 if o is None else mine for mine, o in zip(own, others, strict=True)])
        self.owner = np.repeat(np.arange(len(sums)), list(map(len, own)))  # The sum of each tree.
        self._sum_starts = np.searchsorted(self.owner, np.arange(len(sums)))
        self._errors = np.array([_relative_error(each.trees) for each in sums])[:, None]
        self._pack(self._all_leaves(roots, pending, budget))

    def _all_leaves(self, roots: Array, pending: Array, budget: Budget) -> list[tuple[Array, ...]]:
        """In parts: each leaf's tree, value, sides and forks; then each limit's leaf, side and axis, and cell."""
        found: list[tuple[Array, ...]] = []
        count, start, step = 0, 0, 8
        while start < len(roots):
            trees, before = np.arange(start, min(start + step, len(roots))), count
            first, last = (side[:, None].repeat(len(trees), axis=1).astype(np.int32) for side in self._root)
            zeros, forks = np.zeros(len(trees), np.int64), np.zeros((_BITS, len(trees)), np.int32)
            paths = _Paths(trees, roots[trees], pending[trees], 0.0 * zeros, first, last, zeros, zeros.copy(), forks)
            while len(paths.node):
                budget.check()
                work.charge(1e-4 + 2e-8 * (paths.first.size + paths.forks.size))
                done, paths = self._advance(paths)
                sides = np.vstack([done.first, done.last])
                lines, leaves = np.nonzero(sides != np.concatenate(self._root)[:, None])
                found.append(
                    (done.tree, done.value, done.sides, done.forks.T, leaves + count, lines, sides[lines, leaves])
                )
                count += len(done.tree)
                if count + len(paths.node) > _MOST_PAIRS:
                    raise TooManyLeavesError
            start += step
            step = int(np.clip(step * _CHUNK_ELEMENTS / ((count - before + 1) * (len(first) + _BITS)), 1, 8 * step))
        return found

    def _advance(self, paths: _Paths) -> tuple[_Paths, _Paths]:
        """Those that end here, and the others one node further."""
        nodes = self._nodes
        is_leaf = nodes.axis[paths.node] < 0
        goes_on = is_leaf & (paths.pending >= 0)
        paths.value = paths.value + np.where(is_leaf, np.where(goes_on, -1, 1) * nodes.value[paths.node], 0)
        paths.node = np.where(goes_on, paths.pending, paths.node)
        paths.pending = np.where(goes_on, -1, paths.pending)
        testing = np.flatnonzero(~is_leaf)
        axis, cut = nodes.axis[paths.node[testing]], nodes.cut[paths.node[testing]]
        can = paths.first[axis, testing] <= cut, paths.last[axis, testing] > cut
        low, high = (np.flatnonzero(side) for side in can)
        after = paths.take(np.concatenate([testing[low], testing[high], np.flatnonzero(goes_on)]))
        tests, places = np.append(low, high), np.arange(len(low) + len(high))
        axis, cut, at, is_above = axis[tests], cut[tests], after.node[places], places >= len(low)
        after.node[places] = np.where(is_above, nodes.above[at], nodes.below[at])
        after.first[axis, places] = np.maximum(after.first[axis, places], np.where(is_above, cut + 1, 0))
        after.last[axis, places] = np.where(
            is_above, after.last[axis, places], np.minimum(after.last[axis, places], cut)
        )
        forking = np.flatnonzero((can[0] & can[1])[tests] & (after.depth[places] < _BITS))
        after.forks[after.depth[forking], forking] = at[forking]
        after.sides[forking] |= is_above[forking].astype(np.int64) << after.depth[forking]
        after.depth[forking] += 1
        for order in self._orders:
            order.narrow(after.first, after.last)
        after = after.take(np.flatnonzero((after.first <= after.last).all(axis=0))) if self._orders else after
        return paths.take(is_leaf & ~goes_on), after

    def _pack(self, found: list[tuple[Array, ...]]) -> None:
        """Give each leaf its *slot*: its word times the bits in a word, plus its bit."""
        tree, value, sides, forks, leaves, lines, cells = map(np.concatenate, zip(*found, strict=True))
        counts = np.bincount(tree, minlength=len(self.owner))
        words = np.maximum(-(-counts // _BITS), 1)
        self._tree_starts, self.words = np.cumsum(words) - words, int(words.sum())
        order, slots = np.lexsort((value, tree)), np.zeros(len(tree), int)
        slots[order] = np.arange(len(tree)) + (_BITS * self._tree_starts - np.cumsum(counts) + counts)[tree[order]]
        self._filled = np.zeros(_BITS * self.words, bool)
        self._values, self._leaf_of = np.zeros(len(self._filled)), np.zeros(len(self._filled), np.int32)
        self._filled[slots], self._values[slots], self._leaf_of[slots] = True, value, np.arange(len(tree))
        self._sides, self._forks = np.append(sides, 0), np.vstack([forks, np.zeros((1, _BITS), forks.dtype)])
        order = np.argsort(lines, kind="stable")
        ends = np.searchsorted(lines[order], np.arange(1, 2 * len(self._root.lower)))
        self._limits = [(slots[leaves[own]], cells[own]) for own in np.split(order, ends)]
        self._masks: dict[int, Array] = {}

    def _mask(self, line: int, cell: int) -> Array:
        """The leaves whose first cell on an axis is at most this one or, on a later line, whose last is at least it."""
        if (mask := self._masks.get(key := cell * len(self._limits) + line)) is None:
            (slots, cells), kept = self._limits[line], self._filled.copy()
            kept[slots[cells > cell if 2 * line < len(self._limits) else cells < cell]] = False
            mask = np.packbits(kept, bitorder="little").view("<u4")
            work.charge(2e-5 + _WORK_PER_WORD * (4 * len(mask) + len(slots)))
            if len(self._masks) * self.words > _MOST_CACHED_WORDS:
                self._masks.clear()
            self._masks[key] = mask
        return mask

    def extremes(self, first: Array, last: Array) -> Extremes:
        """Within the boxes of cells [axes, boxes]."""
        reach = np.packbits(self._filled, bitorder="little").view("<u4")[None].repeat(first.shape[1], axis=0)
        opposite = np.vstack([last, first])
        is_moved = (opposite != np.concatenate(self._root[::-1])[:, None]).any(axis=1)
        for line in np.flatnonzero(is_moved).tolist():
            cells, which = np.unique(opposite[line], return_inverse=True)
            reach &= np.array([self._mask(line, cell) for cell in cells.tolist()])[which]
        work.charge(_WORK_PER_WORD * reach.size * (40 + is_moved.sum()) + 6e-5 * (2 + is_moved.sum()))
        starts, has_leaf = _BITS * np.arange(self.words, dtype=np.int32), reach != 0
        lowest = starts + np.bitwise_count((reach - np.uint32(1)) & ~reach)
        highest = starts + np.frexp(reach.astype(np.float64))[1] - 1
        if self.words > len(self.owner):
            lowest = np.minimum.reduceat(np.where(has_leaf, lowest, len(self._filled)), self._tree_starts, axis=1)
            highest = np.maximum.reduceat(np.where(has_leaf, highest, -1), self._tree_starts, axis=1)
        is_empty = (lowest > highest).any(axis=1)
        lowest[is_empty] = highest[is_empty] = 0
        ends = []
        for slots, outward in ((lowest, -1), (highest, 1)):
            values = self._values[slots]
            total, size = (np.add.reduceat(each, self._sum_starts, axis=1).T for each in (values, abs(values)))
            # Terms of one sign keep it, and zeros stay zero.
            ends.append(total + outward * self._errors * size)
        return Extremes(as_bounds(*ends), is_empty, lowest, highest)

    def disputes(self, lowest: Array, highest: Array) -> tuple[Array, Array, Array]:
        """For each box and tree: how far its extremes are apart, and the axis and the cut that part them first."""
        work.charge(25 * _WORK_PER_WORD * lowest.size)
        least, greatest = self._leaf_of[lowest], self._leaf_of[highest]
        differing = self._sides[least] ^ self._sides[greatest]
        nodes = self._forks[least, np.bitwise_count((differing - 1) & ~differing & (2**_BITS - 1)) % _BITS]
        gaps = (self._values[highest] - self._values[lowest]) * (differing != 0)
        return gaps, self._nodes.axis[nodes].clip(min=0), self._nodes.cut[nodes]


def _relative_error(trees: Placed) -> float:
    """None where all leaves lie on a grid that is coarse enough for every sum of them, and of their differences."""
    values = trees.value[trees.axis < 0]
    exponent = int(np.frexp(2.0 * len(trees.roots) * abs(values).max())[1])
    steps = np.ldexp(values, 53 - exponent)
    is_exact = abs(values).max() < 1e200 and ((steps == np.round(steps)) & ((steps != 0) == (values != 0))).all()
    return 0.0 if is_exact else DOUBLE.of_sum(len(trees.roots))
