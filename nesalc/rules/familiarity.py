"""How far a layer's values lie from the data that its rules were inferred from.

A rule tests a few neurons, so it also matches inputs that resemble nothing in its data, such as noise.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nesalc.ir.exact import Array

_MOST_NEURONS, _MOST_CENTRES = 128, 64  # A sample keeps distances roughly, and the rule file small.
_LEAST_UNIT = 0.5  # Of the mean spread, so that a neuron that hardly varied does not decide alone.
_INSIDE = 0.998  # The share of the training inputs that lie within the radius.
_DECIMALS = 2


@dataclass(frozen=True, eq=False)
class Familiar:
    """A ball around the mean of each large leaf, in the space of `activations[neurons] / units`."""

    neurons: Array
    units: Array
    centres: Array  # [ball, neuron]
    radius: float

    @classmethod
    def fit(cls, activations: Array, leaves: Array, least_support: int, seed: int) -> Self:
        """From the training data [input, neuron], and the leaf that each input reaches."""
        neurons = np.sort(np.random.default_rng(seed).permutation(activations.shape[1])[:_MOST_NEURONS])
        values = activations[:, neurons].astype(np.float64)
        spread = values.std(axis=0)
        units = np.maximum(spread, _LEAST_UNIT * spread.mean() or 1)
        names, counts = np.unique(leaves, return_counts=True)
        largest = np.argsort(-counts, kind="stable")[: np.clip((counts >= least_support).sum(), 1, _MOST_CENTRES)]
        centres = np.array([values[leaves == leaf].mean(axis=0) / units for leaf in names[largest]])
        balls = cls(neurons, units, centres.round(_DECIMALS), 0.0)
        # With n inputs, a new one is the farthest once in n + 1 times, so few data call for more room.
        radius = np.quantile(balls.distances(activations), _INSIDE, method="higher") * (1 + 4 / len(values))
        return replace(balls, radius=float(radius))

    def distances(self, activations: Array) -> Array:
        """From each input to the nearest centre."""
        origin = self.centres[0]  # Squares of large values would lose their differences.
        with np.errstate(all="ignore"):
            points, centres = activations[:, self.neurons] / self.units - origin, self.centres - origin
            squares = ((centres**2).sum(axis=1) - 2 * points @ centres.T).min(axis=1) + (points**2).sum(axis=1)
            return np.asarray(np.sqrt(squares.clip(min=0)))

    def contains(self, activations: Array) -> Array:
        return np.asarray(self.distances(activations) <= self.radius)
