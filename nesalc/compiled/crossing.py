"""A backward pass's step through a stage's planes, in one loop in place of six. `bounds.backward` has the formulas."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nesalc.compiled.tracing import Code, Kernel, Memory, Value, lanes_of
from nesalc.ir.exact import Array


def cross(coefficients: Array, band: Sequence[Array], offset: Array, slack: Array) -> None:
    """In place. The band's four parts are [elements, batch], where the batch is 1 or at least one vector."""
    (elements, columns), batch, lanes = coefficients.shape, band[0].shape[1], lanes_of(coefficients.dtype)
    kernel, run = (_of_one_box, columns) if batch == 1 else (_of_many_boxes, batch)
    # The last vector of a run overlaps the one before, so only some of its lanes are new.
    is_new = (np.arange(lanes) >= lanes - run % lanes).astype(coefficients.dtype)
    sizes = elements, columns // run, run, run // lanes, run % lanes
    kernel.bind(coefficients, offset, slack, is_new, *sizes, *band)()


def _cross(
    is_one_box: bool,
    code: Code,
    coefficients: Memory,
    offset: Memory,
    slack: Memory,
    is_new: Memory,
    elements: Value,
    runs: Value,
    run: Value,
    vectors: Value,
    rest: Value,
    *band: Memory,
) -> None:
    def update(element: Value, number: Value, box: Value, lanes: Value | None) -> None:
        slope, height, slope_spread, height_spread = (
            part.spread(element) if is_one_box else (part + element * run + box)[0] for part in band
        )
        column = number * run + box
        places = coefficients + element * runs * run + column, offset + column, slack + column
        before = weight, total, loss = [place[0] for place in places]
        after = weight * slope - abs(weight) * slope_spread, total + weight * height, loss + abs(weight) * height_spread
        for place, old, new in zip(places, before, after, strict=True):
            place[0] = new if lanes is None else lanes.choose(new, old)

    with code.loop(0, elements) as element, code.loop(0, runs) as number:
        with code.loop(0, vectors) as vector:
            update(element, number, vector * code.lanes, None)
        with code.when(rest > 0):
            update(element, number, run - code.lanes, is_new[0] > 0)


_of_one_box, _of_many_boxes = Kernel(partial(_cross, True)), Kernel(partial(_cross, False))
