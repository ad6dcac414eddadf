"""How far a graph's values can move when its constants are rounded to float32."""

from collections.abc import Callable, Mapping
from functools import cache, partial

import numpy as np

from nesalc.analysis.interval import Interval
from nesalc.floats.rounding import DOUBLE, Bounds
from nesalc.ir import graph
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Node, Term, Unary
from nesalc.ops.sensitivity import largest_move

_ROUNDED_UP = 1 + 2.0**-20  # Far more than the sums below can lose.


def drift(root: Node, bounds: Callable[[], Mapping[Term, Interval]]) -> dict[Term, Array]:
    """A bound [size, 1] for each node. The graph has no `Select`; `bounds` is called only if anything is rounded."""
    errors: dict[Term, Array] = {}
    bounds = cache(bounds)

    def product(multiply: Callable[[Array, Array], Array], weight: Exact, operand: Node) -> Array:
        lost = _lost(weight)
        pairs = [(abs(weight.floats) + lost, errors[operand])]
        pairs += [(lost, np.abs(bounds()[operand]).max(axis=0)[:, None])] if lost.any() else []
        # A product that underflows is still no zero.
        return np.asarray(sum(multiply(a, b) + DOUBLE.tiny * multiply(np.sign(a), np.sign(b)) for a, b in pairs))

    def operands_of(node: Apply) -> list[Bounds]:
        return [Bounds(*(side[:, None] for side in bounds()[each])) for each in node.operands]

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
                    error = largest_move(node.op, [errors[each] for each in node.operands], partial(operands_of, node))
                case Unary():
                    error = errors[node.operand]
                case Node():
                    error = np.zeros((node.size, 1))
            errors[node] = error * _ROUNDED_UP
    return errors


def _lost(values: Exact) -> Array:
    lost = abs(values.floats.astype(np.float32) - values.floats)
    return np.asarray(lost if values.is_double else lost + 2.0**-52 * abs(values.floats) + 2.0**-1000)
