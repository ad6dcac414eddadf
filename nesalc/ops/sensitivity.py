"""How far an operator's result can move when its arguments do."""

from collections.abc import Callable, Sequence

import numpy as np

from nesalc import ops
from nesalc.floats.rounding import DOUBLE, Bounds
from nesalc.ir import build
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Op
from nesalc.ops.curve import Curve
from nesalc.ops.definition import Domain


def largest_move(op: Op, moves: Sequence[Array], bounds: Callable[[], Sequence[Bounds]]) -> Array:
    """For each result, up to rounding; infinite across a jump or a pole. Arrays are [size, 1].

    `bounds` holds the operands before they move, and is called only if the operator has no steepest slope.
    """
    definition = ops.of(op)
    move = np.max(moves, axis=0).reshape(-1, op.width).max(axis=1).repeat(1 if op.reduces else op.width)[:, None]
    slope: Array | float = definition.traits.steepest
    if move.any() and definition.traits.steepest == np.inf:
        if op == build.MUL:
            slope = sum(np.abs(each).max(axis=0) for each in bounds()) + move
        elif isinstance(definition, Curve):
            (argument,) = bounds()
            reached = DOUBLE.widened(argument.lower - move, argument.upper + move)
            is_smooth = (reached.lower > 0) | (reached.upper < 0) | (definition.traits.domain is Domain.ALL)
            slope = np.where(is_smooth, np.abs(definition.slopes(np, reached)).max(axis=0), np.inf)
    return np.where(move > 0, slope * move + DOUBLE.tiny, 0)
