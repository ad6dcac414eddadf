"""Which signs each element can have, where it is defined. Unlike intervals, this knows that x² + y² is not negative."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import intervals
from nesalc.ir import build, graph
from nesalc.ir.box import Box, input_rows
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Apply, Input, Node, Output, Select, Term
from nesalc.ir.sparse import Sparse

# The rows of an array [3, size] that says whether each element may be so.
NEGATIVE, ZERO, POSITIVE = range(3)
SIGNS = np.array([-1, 0, 1])


def possible_signs(roots: Iterable[Node], inputs: tuple[Input, ...], box: Box) -> dict[Term, Array]:
    roots, cuts = list(roots), np.cumsum([each.size for each in inputs])
    sides = zip(np.split(box.lower, cuts), np.split(box.upper, cuts), strict=True)
    bounds = intervals(roots, dict(zip(inputs, sides, strict=False)))
    known: dict[Term, Array] = {}
    for node in graph.walk(roots):
        if isinstance(node, Node):
            lower, upper = bounds[node]
            known[node] = np.array([~(lower >= 0), ~((lower > 0) | (upper < 0)), ~(upper <= 0)]) & _signs(node, known)
            if isinstance(node, Input) or (isinstance(node, Affine) and _reads_only_inputs(node)):
                known[node] &= _within_box(node, inputs, box)
    return known


def _reads_only_inputs(node: Affine) -> bool:
    return bool(node.terms) and all(isinstance(source, Input) for source in node.children)


def _signs(node: Node, known: dict[Term, Array]) -> Array:
    match node:
        case Affine():
            return _of_sum(node, known)
        case Apply():
            return _of_operator(node, [known[each] for each in node.operands])
        case Output():
            return known[node.operand]
        case Select():
            return np.asarray(known[node.then] | known[node.otherwise])
    return np.ones((3, node.size), bool)


def _of_sum(node: Affine, known: dict[Term, Array]) -> Array:
    signs = SIGNS[:, None] == node.offset.signs()
    for matrix, source in node.terms:
        entries = known[source][:, matrix.columns]
        entries = np.where(matrix.values.signs() > 0, entries, entries[::-1])
        signs[NEGATIVE, matrix.rows[entries[NEGATIVE]]] = True
        signs[POSITIVE, matrix.rows[entries[POSITIVE]]] = True
        signs[ZERO, matrix.rows[~entries[ZERO]]] = False
    signs[ZERO] |= signs[NEGATIVE] & signs[POSITIVE]
    return np.asarray(signs)


def _of_operator(node: Apply, operands: list[Array]) -> Array:
    definition, first = ops.of(node.op), operands[0]
    if node.op == build.MUL:
        second = operands[1]
        mixed, alike = ((first[::2] & other).any(axis=0) for other in (second[::-2], second[::2]))
        return np.array([mixed, first[ZERO] | second[ZERO], alike])
    if definition.traits.takes_largest:
        runs = first.reshape(3, -1, node.op.width)
        negative = runs[NEGATIVE].all(axis=1) & ~_holds_opposites(node)
        return np.array(
            [negative, runs[ZERO].any(axis=1) & (runs[NEGATIVE] | runs[ZERO]).all(axis=1), runs[POSITIVE].any(axis=1)]
        )
    least, greatest, is_open = definition.traits.range
    reaches_zero = least < 0 < greatest or (not is_open and least <= 0 <= greatest)
    signs = np.array([[least < 0], [reaches_zero], [greatest > 0]]).repeat(node.size, axis=1)
    return signs & first if definition.preimage(Fraction(0)) == 0 else signs


def _holds_opposites(maximum: Apply) -> Array:
    """The runs whose sum is zero, as those of an absolute value."""
    positions = np.arange(maximum.operand.size)
    sums = build.linear(
        Sparse.of(maximum.size, len(positions), positions // maximum.op.width, positions), maximum.operand
    )
    terms, offset = build.affine_parts(sums)
    return np.asarray((sum(matrix.row_counts for matrix, _ in terms) == 0) & (offset.signs() == 0))


def _within_box(node: Node, inputs: tuple[Input, ...], box: Box) -> Array:
    """Exactly, since the edge of a box is often the edge of a domain."""
    matrix, offset = input_rows(node, inputs)
    limits = Exact.join([box.below.values, box.above.values])
    present, strict = np.append(box.below.present, box.above.present), np.append(box.below.strict, box.above.strict)
    signs, reaches_zero = matrix.values.signs(), np.ones(node.size, bool)
    beyond = []
    for side in (-1, 1):
        ends = matrix.columns + matrix.width * (signs == side)
        reach = (matrix.values * Exact(signs) * limits[ends]).sum_into(matrix.rows, node.size)
        farthest = (reach + offset * Exact.of(side)).signs()
        is_open = np.bincount(matrix.rows, strict[ends], node.size) > 0
        farthest[matrix.rows[~present[ends]]] = 1
        beyond.append(farthest > 0)
        reaches_zero &= (farthest > 0) | ((farthest == 0) & ~is_open)
    return np.array([beyond[0], reaches_zero, beyond[1]])
