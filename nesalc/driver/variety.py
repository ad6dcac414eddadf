"""Counterexamples that are unlike each other: first in how the property fails, and then in where."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.simplify import simplify
from nesalc.ir import build, logic
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, Atom, Formula, Or
from nesalc.ir.query import Point, Query
from nesalc.ir.tensor import Tensor
from nesalc.outcome import Outcome

# Between two counterexamples: the mean difference of their elements, each as a share of its range.
_DISTANCES = (2.0**-2, 2.0**-4, 2.0**-6, 2.0**-8)

_LOG = logging.getLogger(__name__)


def others(query: Query, first: Point, solve: Callable[[Query], Outcome]) -> Iterator[Point]:
    """As many as are asked for and can be found."""
    points, ways = [first], logic.negate(query.goal)
    while (ways := _not_shown_by(points[-1], ways, query)) != FALSE:
        _LOG.info("counterexamples: looking for another way to fail")
        witness = solve(replace(query, goal=logic.negate(ways))).witness
        if witness is None or any(np.array_equal(_joined(query, witness), _joined(query, each)) for each in points):
            break
        points.append(witness)
        yield witness
    for distance in _DISTANCES:
        while np.isfinite(_joined(query, points[-1])).all():
            _LOG.info("counterexamples: looking at a distance of %g from the %d found", distance, len(points))
            apart = logic.conjoin([query.precondition, *(_far_from(each, distance, query) for each in points)])
            if (witness := solve(replace(query, precondition=apart)).witness) is None:
                break
            points.append(witness)
            yield witness


def _not_shown_by(point: Point, failure: Formula, query: Query) -> Formula:
    """The alternatives of the formula that are false at the point, such as the classes that do not win there."""
    known = evaluate([failure], {each: point[each.name].floats.reshape(-1, 1) for each in query.inputs})
    rest = []
    for part in failure.parts if isinstance(failure, Or) else [failure]:
        if isinstance(part, Atom) and not part.every:
            if (false := np.flatnonzero(known[part.node][:, 0] > 0)).size:
                rest.append(logic.atom(build.gather(part.node, false), part.strict, every=False))
        elif not known[part][0]:
            rest.append(part)
    remaining = logic.disjoin(rest)
    return FALSE if remaining == failure else remaining  # Doubles can miss a tie.


def _joined(query: Query, point: Point) -> Array:
    return np.concatenate([np.zeros(0), *(point[each.name].floats.ravel() for each in query.inputs)])


def _far_from(point: Point, distance: float, query: Query) -> Formula:
    box, _ = split_box(simplify(logic.conjoin([query.precondition, query.premise])), query.inputs)
    centre = _joined(query, point)
    with np.errstate(all="ignore"):
        widths = box.upper - box.lower
        weights = 1 / np.where(np.isfinite(widths), widths, np.maximum(abs(centre), 1))
    if not (free := np.flatnonzero(np.isfinite(weights) & (weights > 0))).size:
        return FALSE
    inputs = Tensor(build.gather(build.concat(query.inputs), free), free.shape)
    total = (abs(inputs - Tensor.constant(centre[free])) * Exact(weights[free] / free.size)).sum()
    return logic.less(Tensor.constant(distance).node, total.node, strict=False)
