"""The part of a circuit that some neurons read. Through convolutions it is a patch: their receptive field."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from nesalc import work
from nesalc.bounds.backward import Band
from nesalc.bounds.circuit import Circuit, Link, first_of_equals
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array

_TILE_NEURONS = 96  # Fewer share a smaller patch, and more make faster products.
_DEAREST = 0.7  # A window that costs more than this share of the whole is not worth making.
_LEAST_COST = 3e8  # Of all passes together, in multiplications.
_WORK_PER_LINK = 2e-4


@dataclass(frozen=True, eq=False)
class Window:
    circuit: Circuit  # Its stages keep their numbers, and may be empty.
    results: list[Array]  # For each stage, which of the whole circuit's it has.
    elements: list[Array]  # The same for the arguments.

    @staticmethod
    def of(circuit: Circuit, index: int, neurons: Array, keeps_variables: bool = False) -> Window:
        """It ends at the stage `index`, of which it has at least these neurons."""
        stages = circuit.stages[: index + 1]
        read = [np.zeros(stage.results, bool) for stage in stages]
        read[index][neurons], read[0][:] = True, keeps_variables
        results, elements = list[Array](), list[Array]()
        for stage, mask, shapes in list(zip(stages, read, circuit.image_shapes, strict=False))[::-1]:
            results.insert(0, np.flatnonzero(_boxed(mask, shapes)))
            elements.insert(0, stage.elements_of(results[0]))
            for source, linear_map in stage.links if len(results[0]) else ():
                read[source] |= linear_map.reach(elements[0])
                work.charge(_WORK_PER_LINK)
        parts = []
        for stage, own, rows in zip(stages, results, elements, strict=True):
            links = (link for link in stage.links if len(rows) and len(results[link.source]))
            parts.append(
                replace(
                    stage,
                    links=tuple(Link(source, each.between(rows, results[source])) for source, each in links),
                    bias=stage.bias[circuit.arrays.put_indices(rows)],
                    noise=(stage.noise + 0 * stage.bias)[circuit.arrays.put_indices(rows)],
                    twin_labels=stage.labels[own],
                    originals=None if stage.originals is None else first_of_equals(stage.originals[rows]),
                )
            )
        return Window(replace(circuit, stages=tuple(parts)), results, elements)

    def bounds(self, index: int, whole: Bounds) -> Bounds:
        chosen = self.circuit.arrays.put_indices(self.elements[index])
        return Bounds(whole.lower[chosen], whole.upper[chosen])

    def band(self, index: int, whole: Band) -> Band:
        places = map(self.circuit.arrays.put_indices, (self.elements[index], self.results[index]) * 2)
        return Band(*(part if part is None else part[chosen] for part, chosen in zip(whole, places, strict=True)))


def _boxed(mask: Array, shapes: set[tuple[int, int, int]]) -> Array:
    """A convolution needs a rectangle of pixels, with all their channels."""
    if not shapes or not mask.any():
        return mask
    if len(shapes) > 1 or math.prod(shape := next(iter(shapes))) != len(mask):
        return np.ones_like(mask)
    pixels, boxed = np.asarray(mask.reshape(shape).any(axis=0)), np.zeros(shape, bool)
    rows, columns = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
    boxed[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True
    return boxed.ravel()


def tiles(circuit: Circuit, index: int, elements: Array) -> list[Array] | None:
    """Positions in `elements`, grouped so that each group reads a small window; or None if windows would not pay."""
    stage = circuit.stages[index]
    if circuit.ball is not None or stage.arity > 1 or circuit.costs[index] * len(elements) < _LEAST_COST:
        return None
    nearby = (
        shape for place in (index, *(link.source for link in stage.links)) for shape in circuit.image_shapes[place]
    )
    if (shape := next((shape for shape in nearby if math.prod(shape) == stage.size), None)) is None:
        return None
    _, down, across = np.unravel_index(elements, shape)
    side = max(round(math.sqrt(_TILE_NEURONS * shape[1] * shape[2] / len(elements))), 1)
    # Tiles of equal size, so that none at an edge is nearly empty.
    counts = [-(-length // side) for length in shape[1:]]
    labels = down * counts[0] // shape[1] * counts[1] + across * counts[1] // shape[2]
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    sample = Window.of(circuit, index, elements[groups[len(groups) // 3]])
    return groups if sample.circuit.costs[index - 1] < _DEAREST * circuit.costs[index - 1] else None


def without_unread(circuit: Circuit) -> Window | None:
    """The window of all rows, if it is much the cheaper. It keeps every variable."""
    last = len(circuit.stages) - 1
    if circuit.all_dense or circuit.gauges or any(stage.twin is not None for stage in circuit.stages):
        return None
    window = Window.of(circuit, last, np.arange(circuit.stages[last].size), keeps_variables=True)
    is_whole = all(len(each) for each in window.results)
    return window if is_whole and window.circuit.cost < _DEAREST * circuit.cost else None
