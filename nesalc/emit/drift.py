"""How far a graph's values can move when its constants are rounded to float32."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import Interval
from nesalc.ir import graph
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Node, Term, Unary

_ROUNDED_UP = 1 + 2.0**-20  # Far more than the sums below can lose.


def drift(root: Node, bounds: Callable[[], Mapping[Term, Interval]]) -> Array:
    """A bound for each element. The graph has no `Max` or `Select`; `bounds` is called only if anything is rounded."""
    errors: dict[Term, Array] = {}
    bounds = cache(bounds)

    def product(multiply: Callable[[Array, Array], Array], weight: Exact, operand: Node) -> Array:
        lost = _lost(weight)
        total = multiply(abs(weight.floats) + lost, errors[operand])
        return total + multiply(lost, np.abs(bounds()[operand]).max(axis=0)[:, None]) if lost.any() else total

    with np.errstate(all="ignore"):
        for node in graph.walk([root]):
            match node:
                case Affine():
                    terms = (product(matrix.multiply, matrix.values, source) for matrix, source in node.terms)
                    error = sum(terms, _lost(node.offset)[:, None])
                case Dense():
                    error = product(np.matmul, node.weight, node.operand)
                case Conv():
                    geometry = node.geometry
                    error = product(geometry.adjoint if node.transposed else geometry.apply, node.weight, node.operand)
                case Apply():
                    moves = np.max([errors[each] for each in node.operands], axis=0).reshape(-1, node.op.width).max(1)
                    error = np.where(moves > 0, ops.traits(node).steepest * moves, 0).repeat(node.op.width)[:, None]
                case Unary():
                    error = errors[node.operand]
                case Node():
                    error = np.zeros((node.size, 1))
            errors[node] = error * _ROUNDED_UP
    return errors[root][:, 0]


def _lost(values: Exact) -> Array:
    lost = abs(values.floats.astype(np.float32) - values.floats)
    return np.asarray(lost if values.is_double else lost + 2.0**-52 * abs(values.floats) + 2.0**-1000)
