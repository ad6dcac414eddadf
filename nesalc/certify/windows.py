"""Where a wide model's values can be bounded in small windows, and which of them the rows read at all."""

import math

import numpy as np

from nesalc.audit.bound import Intervals
from nesalc.audit.model import Model
from nesalc.audit.windows import Window
from nesalc.ir.exact import Array

_WIDE = 8000  # Values. Below, a window costs more to make than it saves.
_TILE_VALUES = 64  # Fewer share a smaller window, and more make faster products.
_LARGEST_SHARE = 0.5  # Of the values before them, for a window that pays.


def _has_windows(model: Model) -> bool:
    has_images = any(link.images for stage in model.stages for _, link in stage.links)
    return has_images and model.starts[-1] > _WIDE and all(stage.twin is None for stage in model.stages)


def read_values(state: Intervals) -> list[Array] | None:
    """For each stage up to the rows', whether the rows read each value. None if that is not worth asking."""
    model = state.model
    if state.count > 1 or not _has_windows(model):
        return None
    window = Window(state, model.rows, np.arange(model.stages[model.rows].size))
    return [np.isin(np.arange(stage.size), kept) for stage, kept in zip(model.stages, window.elements, strict=False)]


def tiles(state: Intervals, place: int, values: Array) -> list[Array] | None:
    """The values in groups of neighbours, or None if their windows would not pay."""
    model, stage = state.model, state.model.stages[place]
    if state.count > 1 or len(values) < _TILE_VALUES or not _has_windows(model):
        return None
    nearby = (each for at in (place, *(source for source, _ in stage.links)) for _, each in model.stages[at].links)
    shapes = (link.images[0] for link in nearby if link.images)
    if (shape := next((each for each in shapes if math.prod(each) == stage.size), None)) is None:
        return None
    labels = np.zeros(len(values), int)
    _, *pixels = np.unravel_index(values, shape)
    side = max(math.sqrt(_TILE_VALUES * math.prod(np.ptp(each) + 1 for each in pixels) / len(values)), 1)
    for along in pixels:  # Tiles of equal size, so that none at an edge is nearly empty.
        count = max(round((length := np.ptp(along) + 1) / side), 1)
        labels = labels * count + (along - along.min()) * count // length
    order = np.argsort(labels, kind="stable")
    groups = np.split(values[order], np.flatnonzero(np.diff(labels[order])) + 1)
    sample = Window(state, place, groups[len(groups) // 3]).model
    return groups if sample.starts[place] < _LARGEST_SHARE * model.starts[place] else None
