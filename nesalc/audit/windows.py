"""The part of a model that some values read. Outside it, every coefficient of their bounds is zero.

Through convolutions it is a small patch, so the same bound costs far less there.
"""

import copy
import itertools
import math
from dataclasses import replace

import numpy as np

from nesalc.audit.bound import Intervals
from nesalc.audit.maps import Map
from nesalc.audit.records import require
from nesalc.ir.exact import Array, Shape


class Window(Intervals):
    """`elements` has, for each stage up to the values' own, the positions in its argument that the window keeps."""

    def __init__(self, whole: Intervals, place: int, values: Array) -> None:
        stages = whole.model.stages[: place + 1]
        require(all(stage.twin is None for stage in stages), "a window has no twins")
        shapes: list[set[Shape]] = [set() for _ in stages]
        for reader, source, link in ((at, *link) for at, stage in enumerate(stages) for link in stage.links):
            if link.images is not None:
                shapes[reader].add(link.images[0])
                shapes[source].add(link.images[1])
        read = [np.zeros(stage.results, bool) for stage in stages]
        read[place][values % stages[place].results] = True
        self.elements: list[Array] = []
        for at, stage in reversed(list(enumerate(stages))):
            read[at] = _rectangle_around(read[at], shapes[at])
            is_kept = np.tile(read[at], stage.size // stage.results)
            self.elements.insert(0, np.flatnonzero(is_kept))
            for source, link in stage.links if is_kept.any() else ():
                read[source] |= link.absolute.pull(is_kept[:, None].astype(float))[:, 0] != 0
        model, results = copy.copy(whole.model), [np.flatnonzero(each) for each in read]
        model.stages = []
        for stage, rows in zip(stages, self.elements, strict=True):
            links = ((source, link) for source, link in stage.links if len(rows) and len(results[source]))
            parts = tuple((source, _between(link, rows, results[source])) for source, link in links)
            model.stages.append(replace(stage, links=parts, bias=stage.bias[rows]))
        model.starts = [0, *itertools.accumulate(map(len, self.elements))]
        ends = (
            np.vstack([side[at][rows] for at, rows in enumerate(self.elements)]) for side in (whole.lower, whole.upper)
        )
        super().__init__(model, *ends)
        self._errors = {at: whole.error(at)[rows] for at, rows in enumerate(self.elements) if at and len(rows)}


def _rectangle_around(is_read: Array, shapes: set[Shape]) -> Array:
    """A convolution takes a rectangle of pixels, with all their channels."""
    if not (shapes and is_read.any()):
        return is_read
    if len(shapes) > 1 or math.prod(shape := next(iter(shapes))) != len(is_read):
        return np.ones_like(is_read)
    _, down, across = np.nonzero(is_read.reshape(shape))
    rectangle = np.zeros(shape, bool)
    rectangle[:, down.min() : down.max() + 1, across.min() : across.max() + 1] = True
    return rectangle.ravel()


def _between(link: Map, rows: Array, columns: Array) -> Map:
    if link.geometry is None:
        return Map(link.weight[rows][:, columns])
    old, (written, read) = link.geometry, (columns, rows) if link.transposed else (rows, columns)
    target, source = np.unravel_index(written[[0, -1]], old.target), np.unravel_index(read[[0, -1]], old.source)
    new_target, new_source = (tuple(int(last - first + 1) for first, last in each) for each in (target, source))
    top, left = (int(old.padding[i] + source[i + 1][0] - target[i + 1][0] * old.strides[i]) for i in (0, 1))
    new = replace(old, source=new_source, target=new_target, padding=(top, left))  # type: ignore[arg-type]
    return Map(link.weight, new, link.transposed)
