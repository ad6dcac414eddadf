"""Predicts whether interval propagation can squeeze a variable of a scaled constraint system nearly to a point.

Marabou propagates forwards and backwards before it solves, and fixes what ends up narrower than 1e-5 at its lower
bound. The other equations may contradict that value, and it then answers a wrong `unsat`.
"""

import numpy as np

from nesalc.ir.exact import Array
from nesalc.lower.scaling import NARROWEST, Equations, Scaled
from nesalc.lower.system import ReluLayer

_MOST_ROUNDS = 30
_SETTLED = 1 - 1e-4  # A round in which every variable keeps this share of its width is the last.


def may_squeeze(scaled: Scaled, slack: float) -> bool:
    """All tests are required at once, which narrows at least as much as any case of the condition."""
    lower, upper = scaled.lower.copy(), scaled.upper.copy()
    moving = lower < upper
    upper[scaled.tests] = np.minimum(upper[scaled.tests], slack)
    for _ in range(_MOST_ROUNDS):
        widths = upper - lower
        for layer in (*reversed(scaled.layers), *scaled.layers):
            if isinstance(layer, ReluLayer):
                _narrow_relu(layer, lower, upper)
            else:
                _narrow_equations(layer, lower, upper)
            if (upper - lower < NARROWEST)[moving].any():
                return True
        if (upper - lower >= _SETTLED * widths)[moving].all():
            return False
    return True


def _narrow_relu(layer: ReluLayer, lower: Array, upper: Array) -> None:
    before, after = layer.sources, layer.targets
    lower[after] = np.maximum(lower[after], lower[before])
    upper[after] = np.minimum(upper[after], np.maximum(upper[before], 0))
    np.maximum.at(lower, before, np.where(lower[after] > 0, lower[after], -np.inf))
    np.minimum.at(upper, before, upper[after])


def _narrow_equations(layer: Equations, lower: Array, upper: Array) -> None:
    height, targets, columns, values = len(layer.targets), layer.targets, layer.columns, layer.values
    rows = np.repeat(np.arange(height), np.diff(layer.starts))
    ends = values * lower[columns], values * upper[columns]
    least, greatest = np.minimum(*ends), np.maximum(*ends)
    low = np.bincount(rows, least, height) + layer.offsets
    high = np.bincount(rows, greatest, height) + layer.offsets
    lower[targets], upper[targets] = np.maximum(lower[targets], low), np.minimum(upper[targets], high)
    ends = (greatest - (high - lower[targets])[rows]) / values, (least + (upper[targets] - low)[rows]) / values
    moving = lower[columns] < upper[columns]  # Rounding must not move a fixed input.
    np.maximum.at(lower, columns[moving], np.minimum(*ends)[moving])
    np.minimum.at(upper, columns[moving], np.maximum(*ends)[moving])
