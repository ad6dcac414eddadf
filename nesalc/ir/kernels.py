"""A product of bytes on x86 processors without VNNI, which add terms in pairs, in 16 bits and with saturation."""

from dataclasses import dataclass

import numpy as np

from nesalc.ir import build
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Node
from nesalc.ir.sparse import Sparse

LARGEST_BYTE, LARGEST_SUM = 255, 2**15 - 1


@dataclass(frozen=True, eq=False)
class Kernel:
    """Only the pairs of weights that are large enough to saturate. Both of a pair have the same sign."""

    stored: Node  # The activations, from 0 to 255, and then the value that pads them.
    taps: Array  # [windows, slots, 2]: the two elements of `stored` that each slot reads in each window.
    starts: Array  # [windows]: where the window's result is, for the first channel.
    slots: Array  # [pairs]
    weights: Array  # [pairs, 2]
    offsets: Array  # [pairs]: from the start of a window to the pair's channel.
    units: Exact  # [pairs]: what a product of 1 adds to the result.
    size: int  # Of the result.

    @property
    def _limits(self) -> Array:
        return LARGEST_SUM + (self.weights[:, 0] < 0)

    def may_saturate(self, upper: Array) -> bool:
        """Given upper bounds on `stored`."""
        read, sizes = np.fmin(np.floor(upper + 1e-6), LARGEST_BYTE)[self.taps], abs(self.weights)
        suspects = np.flatnonzero((read.max(axis=0)[self.slots] * sizes).sum(axis=1) > self._limits)
        return any((read[:, self.slots[pair]] @ sizes[pair]).max() > self._limits[pair] for pair in suspects)

    def loss(self, signed: bool = False) -> Node:
        """The most that saturation moves each result or, if `signed`, exactly what it takes from each."""
        windows, pairs = len(self.taps), len(self.slots)
        each = np.arange(windows * pairs)
        sizes = Exact.of(np.tile(abs(self.weights).ravel(), windows))
        sums = Sparse.of(len(each), self.stored.size, each.repeat(2), self.taps[:, self.slots].ravel(), sizes)
        excess = build.relu(build.affine([(sums, self.stored)], Exact.of(-np.tile(self._limits, windows))))
        units = self.units * Exact.of(np.sign(self.weights[:, 0]) if signed else self.units.signs())
        targets = (self.starts[:, None] + self.offsets).ravel()
        return build.linear(Sparse.of(self.size, len(each), targets, each, units[each % pairs]), excess)
