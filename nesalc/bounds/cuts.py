"""Upper bounds on the first ReLUs that see the box itself, and not only the range of each argument.

A ReLU's chord is tight at two corners of the box. A plane that scales each weight by a factor of its own can be
tight at any corner, and corners are where the worst inputs lie.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nesalc.bounds import maps
from nesalc.bounds.circuit import Circuit
from nesalc.bounds.maps import LinearMap
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array

STAGE = 1
_MOST_WEIGHTS = 2**19  # Each step sorts them.
_STEPS = 25


@dataclass(frozen=True, eq=False)
class Cuts:
    """Where `present` is 1, a neuron's result is at most `slopes` times the variables plus `offset`."""

    slopes: LinearMap
    offset: Array
    present: Array

    def to(self, arrays: Arrays) -> Cuts:
        return Cuts(self.slopes.to(arrays), arrays.put(self.offset), arrays.put(self.present))


@dataclass(frozen=True, eq=False)
class FirstLayer:
    """Some neurons of `STAGE`. `weights` on the variables `columns` are [neurons, taps], padded with zeros."""

    size: int
    neurons: Array
    columns: Array
    weights: Array
    bias: Array
    error: Array
    lower: Array  # Of the variables.
    upper: Array

    @staticmethod
    def of(circuit: Circuit, neurons: Array, box: Bounds, errors: Array) -> FirstLayer | None:
        stage = circuit.stages[STAGE]
        if not stage.rectifies or len(stage.links) != 1 or not len(neurons):
            return None
        rows, columns, values = stage.links[0].map.entries()
        order = np.flatnonzero(np.isin(rows, neurons))
        order = order[np.argsort(rows[order], kind="stable")]
        rows = np.searchsorted(neurons, rows[order])
        taps = np.arange(len(rows)) - np.searchsorted(rows, rows)
        shape = len(neurons), taps.max(initial=0) + 1
        if shape[1] == 1 or shape[0] * shape[1] > _MOST_WEIGHTS:
            return None
        read, weights = np.zeros(shape, int), np.zeros(shape)
        read[rows, taps], weights[rows, taps] = columns[order], values[order]
        bias, error = stage.bias[neurons, 0], errors[neurons, 0]
        return FirstLayer(stage.size, neurons, read, weights, bias, error, box.lower[:, 0], box.upper[:, 0])

    def cuts_for(self, on_results: Array, on_arguments: Array, on_variables: Array) -> tuple[Cuts, Array]:
        """The cuts, and the slopes of the lines below, that best bound a sum from below.

        The sum has `on_results` on the stage's results. `on_variables` includes `on_arguments` pulled back.
        """
        prices = on_results[self.neurons]
        direct = on_variables - self._pull(on_arguments[self.neurons, None] * self.weights)
        width = self.upper - self.lower
        point, mean = self.lower + width / 2, np.zeros_like(self.weights)
        # Subgradient descent on the sum's convex envelope. The weighted mean of its planes tends to the best bound.
        for step in range(_STEPS):
            is_on = (self.weights * point[self.columns]).sum(axis=1) + self.bias > 0
            shares = np.where(prices[:, None] < 0, self._tightest_at(point), is_on[:, None])
            mean += 2 / (step + 2) * (shares - mean)
            gradient = direct + self._pull(prices[:, None] * shares * self.weights)
            move = gradient / (abs(gradient).mean() + 1e-300) * width / (step + 2)
            point = np.clip(point - move, self.lower, self.upper)
        return self._cuts(np.nan_to_num(mean).clip(0, 1) * self.weights, prices < 0), mean[:, 0]

    def _pull(self, entries: Array) -> Array:
        return np.bincount(self.columns.ravel(), entries.ravel(), len(self.lower))

    def _tightest_at(self, point: Array) -> Array:
        """The share of each weight in the lowest plane above the ReLU at this point.

        Variables go from their least helpful ends to the others, the nearest first. Each gets what it adds.
        """
        lower, upper = self.lower[self.columns], self.upper[self.columns]
        start, rises = np.where(self.weights > 0, lower, upper), abs(self.weights) * (upper - lower)
        order = np.argsort(-abs(point[self.columns] - start) / (upper - lower + 1e-300), axis=1)
        rises = np.take_along_axis(rises, order, axis=1)
        reached = ((self.weights * start).sum(axis=1) + self.bias)[:, None] + rises.cumsum(axis=1)
        shares = np.empty_like(rises)
        np.put_along_axis(shares, order, (reached / (rises + 1e-300)).clip(0, 1), axis=1)
        return shares

    def _cuts(self, slopes: Array, wanted: Array) -> Cuts:
        """Any slopes will do, with an offset that keeps the plane above both zero and the argument."""

        def greatest(weights: Array) -> Array:
            return np.asarray(np.maximum(weights * self.lower[self.columns], weights * self.upper[self.columns]).sum(1))

        # No slope exceeds its weight, so the stage's error covers each of these sums, and the use of the plane.
        offsets = np.maximum(greatest(-slopes), greatest(self.weights - slopes) + self.bias) + 6 * self.error
        neurons, (offset, present) = self.neurons[wanted], np.zeros((2, self.size, 1))
        offset[neurons, 0], present[neurons] = offsets[wanted], 1
        places = neurons.repeat(slopes.shape[1]), self.columns[wanted].ravel()
        return Cuts(maps.from_entries(*places, slopes[wanted].ravel(), (self.size, len(self.lower))), offset, present)
