"""Decision trees as plain data."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nesalc.ir.exact import Array


@dataclass(frozen=True, eq=False, repr=False)
class Trees:
    """The arrays run over the nodes of all trees. Nodes may share a child, but form no cycle."""

    roots: Array
    feature: Array  # What a node tests. Negative at a leaf.
    number: Array  # A finite double: the threshold of a test, or the value of a leaf.
    inclusive: Array  # A feature that equals the threshold counts as below it.
    below: Array  # The next node, for a feature below the threshold. At a leaf, like `above`, the leaf itself.
    above: Array

    @cached_property
    def key(self) -> bytes:
        whole = (self.roots, self.feature, self.inclusive, self.below, self.above)
        digest = hashlib.sha256(f"{len(self.roots)},{len(self.feature)},".encode())
        digest.update(np.concatenate(whole).astype(np.int64).tobytes() + (self.number + 0.0).tobytes())
        return digest.digest()

    @cached_property
    def shares_nodes(self) -> bool:
        return 2 * int((self.feature >= 0).sum()) + len(self.roots) > len(self.feature)

    def upward(self, root: int) -> list[int]:
        """The nodes of one tree, each after its children."""
        order: dict[int, None] = {}
        stack = [int(root)]
        while stack:
            node = stack[-1]
            children = () if self.feature[node] < 0 else (int(self.below[node]), int(self.above[node]))
            if missing := [child for child in children if child not in order]:
                stack += missing
            else:
                order[stack.pop()] = None
        return list(order)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trees) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"<{len(self.roots)} trees, {len(self.feature)} nodes, {self.key[:4].hex()}>"
