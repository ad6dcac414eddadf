"""Deciding over the reals whether a formula is true at a point."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nesalc.analysis.evaluate import evaluate_what_is_rational
from nesalc.analysis.interval import intervals
from nesalc.analysis.simplify import violation
from nesalc.ir import build, graph
from nesalc.ir.box import Box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, TRUE, And, Atom, Formula, Input, Term
from nesalc.ir.query import Point, Query
from nesalc.replay.enclosure import enclosures
from nesalc.replay.floats import negation_as_run


def confirm(query: Query, point: Point) -> bool:
    """Whether the point is a counterexample in the query's arithmetic, beyond any doubt from our own rounding."""
    if not all(point[each.name].is_whole for each in query.inputs if each.whole):
        return False
    if query.arithmetic == "float":
        return truth_at(negation_as_run(query, point), query.inputs, point) is True
    truth = truth_at(query.negation, query.inputs, point)
    # Only a tie between irrational values, such as two equal probabilities, needs the simplified formula.
    return (truth_at(violation(query), query.inputs, point) if truth is None else truth) is True


def truth_at(formula: Formula, inputs: Sequence[Input], point: Point) -> bool | None:
    """The formula's truth; None if it is too close to call where fractions cannot follow."""
    exact: dict[Term, Any] = {each: point[each.name] for each in inputs}
    known = enclosures(formula, {each: (v.rounded_down(), v.rounded_up()) for each, v in exact.items()})
    decided: dict[Formula, bool | None] = {}

    def decide(part: Formula) -> bool | None:
        must, may = known[part]
        if must == may:
            return bool(must)
        if part not in decided:
            decided[part] = decide_exactly(part) if isinstance(part, Atom) else decide_parts(part)
        return decided[part]

    def decide_exactly(atom: Atom) -> bool | None:
        evaluate_what_is_rational(atom, exact)
        if atom in exact:
            return bool(exact[atom])
        # A tie at a tree's threshold or at a step is now settled, and intervals may do the rest.
        sources = (child for term in graph.walk([atom], exact) if term not in exact for child in term.children)
        (rest,) = graph.substitute([atom], {each: _as_term(exact[each]) for each in sources if each in exact})
        must, may = intervals([rest], {})[rest]
        return bool(must) if must == may else None

    def decide_parts(junction: Formula) -> bool | None:
        assert not isinstance(junction, Atom)
        neutral = isinstance(junction, And)
        result: bool | None = neutral
        for truth in map(decide, junction.parts):
            if truth is None:
                result = None
            elif truth != neutral:
                return truth
        return result

    return decide(formula)


def _as_term(value: Exact | bool) -> Term:
    return build.constant(value) if isinstance(value, Exact) else TRUE if value else FALSE


def as_point(inputs: Sequence[Input], joined: Exact) -> Point:
    ends = np.cumsum([each.size for each in inputs])
    return {each.name: joined[end - each.size : end] for each, end in zip(inputs, ends, strict=True)}


def snap_into(box: Box, values: Array, dtype: type[np.floating[Any]]) -> Exact:
    """The nearest floats of this type in the box, or a fraction where the box holds no such float."""
    sides = []
    for limits in (box.below, box.above):
        inward = limits.values.rounded_down(dtype)
        if limits.strict.any():
            touching = limits.strict & ((Exact(inward) - limits.values).signs() == 0)
            inward = np.where(touching, np.nextafter(inward, dtype(-np.inf)), inward)
        sides.append(np.where(limits.present, inward, np.finfo(dtype).max))
    lower, upper = -sides[0], sides[1]
    with np.errstate(over="ignore"):
        snapped = Exact(np.nan_to_num(np.clip(np.nan_to_num(values).astype(dtype), lower, upper)))
    if (lower <= upper).all():
        return snapped
    middle = (box.above.values - box.below.values) * Exact.of(0.5)
    return Exact.join([snapped, middle], lambda pair: np.where(lower <= upper, *pair))


def witness_near(query: Query, box: Box, values: Array) -> Point | None:
    """A confirmed counterexample next to rounded values for the joined inputs, in float32 if possible."""
    has_halves = "float16" in query.float_types.values()
    for dtype in (np.float16, np.float32, np.float64)[not has_halves :]:
        point = as_point(query.inputs, _rounded(query.inputs, snap_into(box, values, dtype), box, values))
        if confirm(query, point):
            return point
    return None


def _rounded(inputs: Sequence[Input], snapped: Exact, box: Box, values: Array) -> Exact:
    """With the nearest whole number of the box for each input that takes no other."""
    if not any(each.whole for each in inputs):
        return snapped
    is_whole = np.repeat([each.whole for each in inputs], [each.size for each in inputs])
    below, above = (np.floor(side.outward) for side in (box.below, box.above))
    below, above = (
        ends - (side.strict & (ends == side.outward)) for ends, side in ((below, box.below), (above, box.above))
    )
    whole = Exact(np.nan_to_num(np.clip(np.round(np.nan_to_num(values.astype(np.float64))), -below, above)) + 0.0)
    return Exact.join([whole, snapped], lambda pair: np.where(is_whole, *pair))
