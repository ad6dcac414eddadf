"""Sigmoid, tanh and softmax as broken lines of ReLUs, give or take a bounded error.

All three are made of curves whose second derivative, and whose distance from an asymptote, is at most exp(-|x|).
So one set of knots serves for any range, and lowering drops those that a neuron cannot reach.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nesalc import ops
from nesalc.ir import build, logic
from nesalc.ir.build import RELU
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Apply, Formula, Input, Node, Op, Term
from nesalc.ir.tensor import Tensor

_GRID = 2.0**-24  # Numbers are multiples of it, so that their sums are exact and their digits few.


@dataclass(frozen=True)
class _Curve:
    function: Callable[[Array], Array]
    final_slope: float = 0.0
    negative_only: bool = False


_SIGMOID = _Curve(ops.of(Op("sigmoid")).value)
_SOFTPLUS = _Curve(lambda x: np.logaddexp(x, 0), final_slope=1.0)
_EXP = _Curve(np.exp, negative_only=True)


def has_envelope(op: Op) -> bool:
    return op.name in ("sigmoid", "tanh", "softmax", "log_softmax")


class Envelopes:
    """A rule for `graph.rewrite`. Some values of the `errors` within the `facts` make its results exact."""

    def __init__(self, pieces: int) -> None:
        self.errors: list[Input] = []
        self.facts: list[Formula] = []
        # This spacing gives each piece about the same error.
        self._knots = np.round(-2 * np.log(np.arange(pieces, 0, -1) / pieces) * 4096) / 4096

    def __call__(self, term: Term) -> Term:
        match term:
            case Apply(op=Op("sigmoid")):
                return self._enclose(_SIGMOID, Tensor(term.operand, (term.size,))).node
            case Apply(op=Op("tanh")):
                doubled = Tensor(term.operand, (term.size,)) * Exact.of(2)
                return (self._enclose(_SIGMOID, doubled) * Exact.of(2) - Tensor.constant(1)).node
            case Apply(op=Op("softmax" | "log_softmax")):
                return self._softmax(term)
        return term

    def _softmax(self, node: Apply) -> Node:
        """The logarithm of the denominator is a tournament, with log(exp(a) + exp(b)) = b + softplus(a - b)."""
        field = logits = Tensor(node.operand, (node.size // node.op.width, node.op.width))
        while (width := field.shape[1]) > 1:
            first, second = field[:, : width - 1 : 2], field[:, 1::2]
            sums = second + self._enclose(_SOFTPLUS, first - second)
            field = Tensor.join([sums, field[:, -1:]], np.hstack) if width % 2 else sums
        logarithms = logits - field
        return (logarithms if node.op.name == "log_softmax" else self._enclose(_EXP, logarithms)).node

    def _enclose(self, curve: _Curve, argument: Tensor) -> Tensor:
        knots = -self._knots[::-1] if curve.negative_only else np.union1d(-self._knots, self._knots)
        start, bends, error = _broken_line(curve, knots)
        hinges = (Tensor(argument.node, (argument.size, 1)) - Tensor.constant(knots)).apply(RELU)
        line = (hinges * Exact(bends)).sum([1]) + Tensor.constant(start)
        return (line + self._error(argument.size, error)).reshape(argument.shape)

    def _error(self, size: int, limit: float) -> Tensor:
        error = Input(f"error {len(self.errors) + 1}", (size,))
        self.errors.append(error)
        limits = build.constant(Exact(np.full(size, limit)))
        self.facts += [logic.less(side, limits, False) for side in (error, build.negate(error))]
        return Tensor(error, error.shape)


def _broken_line(curve: _Curve, knots: Array) -> tuple[float, Array, float]:
    """Its value before the first knot, its change of slope at each, and its greatest distance from the curve."""
    values, widths = curve.function(knots), np.diff(knots)
    start, slopes = _on_grid(values[0]), _on_grid(np.diff(values) / widths)
    at_knots = abs(start + np.append(0, np.cumsum(slopes * widths)) - values).max()
    curvature = np.exp(-np.minimum(abs(knots[:-1]), abs(knots[1:])))
    elsewhere = max((curvature * widths**2 / 8).max(), np.exp(knots[0]))
    bends = np.diff([0, *slopes, curve.final_slope])
    return float(start), bends, float(_on_grid(at_knots + elsewhere) + _GRID)


def _on_grid(values: Array) -> Array:
    return np.asarray(np.round(values / _GRID) * _GRID)
