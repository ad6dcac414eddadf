"""Bounded sums of squares, such as `norm_2(x - c) <= r`: the box around one, and the ball itself."""

import math
from fractions import Fraction

import numpy as np

from nesalc.bounds.circuit import Ball
from nesalc.floats.rounding import DOUBLE, SINGLE, Bounds
from nesalc.ir import build, logic
from nesalc.ir.box import input_rows
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Apply, Atom, Formula, Input, Node

_SCALES = 2.0**-40, 2.0**40  # A ball's weights, so that single precision holds them.
_INSIDE = 1 - 2.0**-13  # Of the radius, so that a point stays in the ball when it is rounded.


def _squares(formula: Formula) -> tuple[Node, Exact] | None:
    """Values and positive weights, if the formula says that the weighted sum of their squares is at most 1."""
    if not (isinstance(formula, Atom) and formula.node.size == 1):
        return None
    terms, offset = build.affine_parts(formula.node)
    values = []
    for matrix, node in terms:
        if not (isinstance(node, Apply) and node.op == build.SQUARE and (matrix.values.signs() > 0).all()):
            return None
        values.append(build.gather(node.operand, matrix.columns))
    if not terms or offset.signs()[0] >= 0:
        return None
    return build.concat(values), Exact.join([matrix.values for matrix, _ in terms]) / -offset


def with_ball_boxes(formula: Formula) -> Formula:
    """Beside a bounded sum of squares, also bound each of its values."""
    extra = []
    for values, weights in filter(None, map(_squares, logic.conjuncts(formula))):
        roots = {weight: _root_above(1 / weight) for weight in set(weights.fractions())}
        limits = build.constant(Exact.of([roots[weight] for weight in weights.fractions()]))
        extra += [logic.less(side, limits, strict=False) for side in (values, build.negate(values))]
    return logic.conjoin([formula, *extra])


def _root_above(square: Fraction) -> Fraction:
    product = square.numerator * square.denominator << 80
    return Fraction(math.isqrt(product - 1) + 1, square.denominator << 40)


def split_ball(formula: Formula, variables: Input) -> tuple[Ball | None, Formula]:
    """A ball on single variables that the formula states, and what it says besides."""
    for part in logic.conjuncts(formula):
        if (found := _squares(part)) is not None and (ball := _ball(*found, variables)) is not None:
            return ball, logic.conjoin(other for other in logic.conjuncts(formula) if other is not part)
    return None, formula


def _ball(values: Node, weights: Exact, variables: Input) -> Ball | None:
    matrix, offset = input_rows(values, (variables,))
    rows = matrix.rows
    terms, _ = build.affine_parts(values)
    if len(terms) != 1 or terms[0][1] != variables or len(np.unique(matrix.columns)) < len(rows):
        return None
    room = 1 - sum((weights * offset * offset)[matrix.row_counts == 0].fractions())  # Fixed values take some.
    if matrix.row_counts.max() > 1 or room <= 0:
        return None
    centre, scales = np.zeros((2, variables.size, 1))
    centre[matrix.columns, 0] = (-offset[rows] / matrix.values).floats
    scales[matrix.columns, 0] = found = (weights[rows] * matrix.values * matrix.values / Exact.of(room)).floats
    if not (_SCALES[0] < found.min() and found.max() < _SCALES[1] and abs(centre).max() < _SCALES[1]):
        return None
    # The ball grows by the distance to the rounded centre, which is exact in either precision, as the weights are.
    rounded = centre.astype(np.float32).astype(float)
    moved = np.sqrt((scales * (abs(rounded - centre) + DOUBLE.pad(abs(centre))) ** 2).sum())
    shrunk = (scales / SINGLE.raised(1 + 2 * moved) ** 2).astype(np.float32).astype(float)
    return Ball(rounded, shrunk) if moved < 1e-3 else None


def into_ball(ball: Ball, points: Array) -> Array:
    """Each point moved straight towards the centre until it is inside."""
    moves = points - ball.centre
    length = np.sqrt((ball.weights * moves * moves).sum(axis=0))
    shrunk = ball.centre + moves * np.minimum(_INSIDE / (length + 1e-30), 1)
    return np.where(ball.weights > 0, shrunk, points).astype(points.dtype)


def steepest_move(ball: Ball, points: Array, slopes: Array, box: Bounds) -> Array:
    """A move as long as the ball is wide that gains most, leaving out variables that are held at a side."""
    is_held = np.where(slopes > 0, points <= box.lower, points >= box.upper)
    moves = np.where(is_held | (ball.weights == 0), 0, slopes / (ball.weights + 1e-30))
    moves /= abs(moves).max(axis=0) + 1e-30
    moves *= 2 / (np.sqrt((ball.weights * moves * moves).sum(axis=0)) + 1e-30)
    return np.where(ball.weights > 0, moves, box.width * np.sign(slopes)).astype(points.dtype)
