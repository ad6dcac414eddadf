"""The shapes that a rule is proved in. A region is a union of cells, each taken together with the rule."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from nesalc.ir.exact import Array

_DIGITS = 4


class Space(StrEnum):
    LAYER = "layer"  # The activations. The proof is about the model's tail alone, so it carries over to every input.
    RECTIFIED = "rectified"  # The same after a ReLU that follows the layer, which the tail is then spared.
    INPUT = "input"


@dataclass(frozen=True, eq=False)
class Cell:
    """A box, cut by the half-spaces `normals @ v <= offsets`. A side of the box is finite or infinite as a whole."""

    space: Space
    lower: Array
    upper: Array
    normals: Array
    offsets: Array

    @staticmethod
    def box(space: Space, lower: Array, upper: Array) -> "Cell":
        return Cell(space, lower, upper, np.zeros((0, len(lower))), np.zeros(0))

    @property
    def has_room(self) -> bool:
        """Whether the box is more than a point."""
        return bool((self.lower < self.upper).any())

    def cut(self, normal: Array, offset: float) -> "Cell":
        normals, offsets = np.vstack([self.normals, normal]), np.append(self.offsets, offset)
        return Cell(self.space, self.lower, self.upper, normals, offsets)

    def contains(self, points: Array) -> Array:
        """A mask over the rows of `points`."""
        in_box = ((self.lower <= points) & (points <= self.upper)).all(axis=1)
        return np.asarray(in_box & (points @ self.normals.T <= self.offsets).all(axis=1))


def rounded_outward(lower: Array, upper: Array) -> tuple[Array, Array]:
    """Short decimals around each interval: it grows by about a thousandth of its width at most."""
    lower, upper = lower.astype(np.float64), upper.astype(np.float64)
    width = np.where(upper > lower, upper - lower, 1)
    places = np.clip(_DIGITS - 1 - np.floor(np.log10(width)), 0, 20)
    scale = 10.0**places
    return np.minimum(np.floor(lower * scale) / scale, lower), np.maximum(np.ceil(upper * scale) / scale, upper)
