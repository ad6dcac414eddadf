"""Bounds on the inputs that a formula implies without stating them, as `0 <= x <= 1 and x == z` does on `z`."""

from collections.abc import Callable

import numpy as np

from nesalc.floats.rounding import DOUBLE, Bounds
from nesalc.ir.box import Box, Limits, input_rows, split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Atom, Formula, Input, Or
from nesalc.ir.sparse import Sparse

_ROUNDS = 4  # The longest chain of relations between inputs that is followed.
_DEPTH = 2  # Of nested disjunctions.


def enclosing_box(formula: Formula, inputs: tuple[Input, ...]) -> Box:
    """A closed box, with doubles for corners, around every input that satisfies the formula."""
    size = sum(each.size for each in inputs)
    stated = split_box(formula, inputs)[0]
    with np.errstate(all="ignore"):
        implied = _tighten(formula, inputs, np.full((2, size), np.inf), _DEPTH)
    lower, upper = coarsen(-implied[0], implied[1])
    limits = np.minimum([-stated.lower, stated.upper], [-lower, upper])
    finite = np.isfinite(limits)
    values = np.where(finite, limits, 0)
    return Box(*(Limits(Exact(values[side]), finite[side], np.zeros(size, bool)) for side in (0, 1)))


def _tighten(formula: Formula, inputs: tuple[Input, ...], limits: Array, depth: int) -> Array:
    """`limits` is [2, inputs]: upper limits on the negated inputs, and on the inputs."""
    box, rest = split_box(formula, inputs)
    limits = np.minimum(limits, [-box.lower, box.upper])
    parts = [rest] if isinstance(rest, Atom | Or) else rest.parts
    relations = [input_rows(part.node, inputs) for part in parts if isinstance(part, Atom) and part.every]
    choices = [part.parts for part in parts if isinstance(part, Or) and part.parts and depth]
    for _ in range(_ROUNDS):
        before = limits
        for cases in choices:
            limits = np.max([_tighten(case, inputs, limits, depth - 1) for case in cases], axis=0)
        for matrix, offset in relations:
            limits = _propagate(matrix, offset.floats, limits)
        if np.isfinite(limits).all() or (np.isfinite(limits) == np.isfinite(before)).all():
            break
    return limits


def _propagate(matrix: Sparse, offset: Array, limits: Array) -> Array:
    def per_row(values: Array) -> Array:
        return np.bincount(matrix.rows, values, matrix.height)[matrix.rows]

    box = Bounds(-limits[0, matrix.columns], limits[1, matrix.columns])
    found = box_from_rows(matrix.values.signed_floats, offset[matrix.rows], box, per_row, matrix.width)
    tightened = limits.copy()
    np.minimum.at(tightened[0], matrix.columns, -found.lower)
    np.minimum.at(tightened[1], matrix.columns, found.upper)
    return tightened


def box_from_rows(slopes: Array, offset: Array, box: Bounds, per_row: Callable[[Array], Array], longest: int) -> Bounds:
    """Where `slopes·x + offset <= 0`, each term is at most what the others leave when they are least.

    Arrays run over the terms, and `per_row` gives each term the sum over its row. The result may be empty.
    """
    least = slopes * np.where(slopes > 0, box.lower, box.upper)
    sizes = abs(least) + DOUBLE.tiny * abs(np.where(slopes > 0, box.lower, box.upper))
    is_usable: Array | bool = True
    if (is_endless := ~np.isfinite(sizes)).any():
        least, sizes = np.where(is_endless, 0, least), np.where(is_endless, 0, sizes)
        is_usable = per_row(is_endless) == is_endless
    room = least - per_row(least) - offset + DOUBLE.of_sum(2 * longest) * (per_row(sizes) + abs(offset)) + DOUBLE.tiny
    limits = room / slopes
    is_usable = is_usable & np.isfinite(limits) & np.isfinite(slopes) & (abs(slopes) > DOUBLE.tiny)
    lower, upper = DOUBLE.widened(limits, limits)
    return Bounds(
        np.where(is_usable & (slopes < 0), np.maximum(lower, box.lower), box.lower),
        np.where(is_usable & (slopes > 0), np.minimum(upper, box.upper), box.upper),
    )


def coarsen(lower: Array, upper: Array) -> tuple[Array, Array]:
    """Slightly wider bounds with few digits and the same signs. Long numerators slow exact solvers down."""
    with np.errstate(all="ignore"):
        magnitude = np.nan_to_num(np.abs([lower, upper]), posinf=0).max(axis=0)
        width = np.where(np.isfinite(upper - lower), upper - lower, magnitude)
        spacing = np.ldexp(1.0, np.frexp(np.maximum(width, magnitude * 2.0**-30) + 2.0**-200)[1] - 10)
        low, high = np.floor(lower / spacing) * spacing, np.ceil(upper / spacing) * spacing
        # A quotient that underflows to zero has lost its sign.
        return np.where(low > lower, low - spacing, low) + 0.0, np.where(high < upper, high + spacing, high) + 0.0
