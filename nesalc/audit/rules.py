"""Rewrites that keep a formula's meaning. They lay bare boxes, and settle ties that no rounded bound could."""

import math
from fractions import Fraction

import numpy as np

from nesalc.audit.operators import ANYTHING, INCREASING, RANGES, Range
from nesalc.ir import build, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, TRUE, And, Apply, Atom, Formula, Node
from nesalc.ir.sparse import Sparse

# Some rows of an atom, and a formula that says the same as they do.
_Rewrite = tuple[Array, Formula] | None


def rewritten(formula: Formula) -> Formula:
    done: dict[Formula, Formula] = {}

    def visit(part: Formula) -> Formula:
        if part in done:
            return done[part]
        if not isinstance(part, Atom):
            result = (logic.conjoin if isinstance(part, And) else logic.disjoin)(map(visit, part.parts))
        elif found := _unfold_maximum(part) or _compare_arguments(part) or _square_root(part) or _decide_by_range(part):
            others = logic.atom(build.gather(part.node, np.flatnonzero(~found[0])), part.strict, part.every)
            result = visit((logic.conjoin if part.every else logic.disjoin)([found[1], others]))
        else:
            result = part
        return done.setdefault(part, result)

    formula = visit(formula)
    return logic.conjoin([formula, *(visit(box) for part in logic.conjuncts(formula) for box in _boxes_of_norm(part))])


def _unfold_maximum(atom: Atom) -> _Rewrite:
    """`max(t) + r <= 0` holds if every `t[i] + r <= 0` does, and `r - max(t) <= 0` if some `r - t[i] <= 0` does."""
    terms, offset = build.affine_parts(atom.node)
    maxima = [(matrix, node) for matrix, node in terms if isinstance(node, Apply) and node.op.name == "max"]
    counts = sum((matrix.row_counts for matrix, _ in maxima), np.zeros(offset.size, int))
    for matrix, node in maxima:
        is_positive, width = matrix.values.signs() > 0, node.op.width
        every = bool(is_positive[0]) if offset.size == 1 else atom.every
        entries = np.flatnonzero((counts[matrix.rows] == 1) & (is_positive == every)).repeat(width)
        if len(entries):
            copies, places = Sparse.selection(matrix.rows[entries], offset.size), np.arange(len(entries))
            members = matrix.columns[entries] * width + places % width
            picked = Sparse.of(len(entries), node.size * width, places, members, matrix.values[entries])
            rest = [(copies @ other, source) for other, source in terms if source != node]
            rows = build.affine([(picked, node.operands[0]), *rest], copies.apply(offset))
            return np.isin(np.arange(offset.size), copies.columns), logic.atom(rows, atom.strict, every)
    return None


def _compare_arguments(atom: Atom) -> _Rewrite:
    """For a strictly increasing f, `f(a) - f(b)` has the sign of `a - b`, and `f(a) - f(0)` that of `a`."""
    terms, offset = build.affine_parts(atom.node)
    lengths = sum(matrix.row_counts for matrix, _ in terms)
    for matrix, node in terms:
        if not (isinstance(node, Apply) and node.op.name in INCREASING):
            continue
        totals, at_zero = matrix.values.sum_into(matrix.rows, matrix.height), INCREASING[node.op.name]
        fits = (matrix.row_counts == 2) & (totals.signs() == 0) & (offset.signs() == 0)
        if at_zero is None:
            firsts, runs = matrix.row_starts[:-1][fits], matrix.columns // node.op.width
            fits[fits] = runs[firsts] == runs[firsts + 1]
        else:
            fits |= (matrix.row_counts == 1) & ((totals * Exact.of(at_zero) + offset).signs() == 0)
        if (fits := fits & (matrix.row_counts == lengths)).any():
            rows = build.linear(Sparse.selection(np.flatnonzero(fits), matrix.height) @ matrix, node.operands[0])
            return fits, logic.atom(rows, atom.strict, atom.every)
    return None


def _square_root(atom: Atom) -> _Rewrite:
    """For r above zero, `sqrt(a) - r` has the sign of `a - r²`."""
    terms, offset = build.affine_parts(atom.node)
    lengths = sum(matrix.row_counts for matrix, _ in terms)
    for matrix, node in terms:
        if isinstance(node, Apply) and node.op.name == "sqrt":
            factors = matrix.values.sum_into(matrix.rows, matrix.height)
            if (fits := (lengths == 1) & (factors.signs() * offset.signs() < 0)).any():
                chosen = Sparse.selection(np.flatnonzero(fits), matrix.height) @ matrix
                rows = build.affine([(chosen, node.operand)], -offset[fits] * offset[fits] / factors[fits])
                return fits, logic.atom(rows, atom.strict, atom.every)
    return None


def range_of(node: Node) -> Range:
    if not isinstance(node, Apply) or (node.op.name in ("softmax", "log_softmax") and node.op.width == 1):
        return ANYTHING
    if node.op.name == "power":
        return ANYTHING if node.op.parameters[0] % 2 else RANGES["relu"]
    return RANGES.get(node.op.name, ANYTHING)


def _cannot_hold(node: Node, strict: bool) -> Array:
    """Which rows are never below zero, or never at most zero, whatever values in their ranges the terms take."""
    terms, least = build.affine_parts(node)
    is_bounded, is_open = np.ones(node.size, bool), np.zeros(node.size, bool)
    for matrix, source in terms:
        span = range_of(source)
        ends = np.where(matrix.values.signs() > 0, float(span.lowest), float(span.highest))
        is_bounded[matrix.rows[np.isinf(ends)]] = False
        is_open[matrix.rows] |= span.is_open
        if not is_bounded.any():
            return is_bounded
        least += (matrix.values * Exact(np.where(np.isinf(ends), 0, ends))).sum_into(matrix.rows, node.size)
    return np.asarray(is_bounded & (least.signs() >= np.where(is_open | strict, 0, 1)))


def _decide_by_range(atom: Atom) -> _Rewrite:
    if (rows := _cannot_hold(atom.node, atom.strict)).any():
        return rows, FALSE
    return (rows, TRUE) if (rows := _cannot_hold(build.negate(atom.node), not atom.strict)).any() else None


def _is_absolute(node: Node) -> bool:
    if not (isinstance(node, Apply) and node.op.name == "max" and node.op.width == 2):
        return False
    places = np.arange(2 * node.size)
    sums = build.value_of(build.linear(Sparse.of(node.size, len(places), places // 2, places), node.operands[0]))
    return sums is not None and not sums.signs().any()


def _is_square(node: Node) -> bool:
    return isinstance(node, Apply) and node.op == build.SQUARE


def _boxes_of_norm(part: Formula) -> list[Formula]:
    """Where a sum of absolute values and squares has a limit, so has each of them."""
    if not (isinstance(part, Atom) and part.node.size == 1):
        return []
    (terms, offset), boxes = build.affine_parts(part.node), []
    if not all(
        (_is_absolute(node) or _is_square(node)) and (matrix.values.signs() > 0).all() for matrix, node in terms
    ):
        return []
    for matrix, node in terms:
        assert isinstance(node, Apply)
        room, sides = -offset / matrix.values, [build.gather(node, matrix.columns)]
        if _is_square(node):
            room, base = (
                Exact.of(list(map(_root_above, room.fractions()))),
                build.gather(node.operand, matrix.columns),
            )
            sides = [base, build.negate(base)]
        boxes += [logic.less(side, build.constant(room), strict=False) for side in sides]
    return boxes


def _root_above(value: Fraction) -> Fraction:
    square = max(value.numerator * value.denominator, 0) << 128
    root = math.isqrt(square)
    return Fraction(root + (root * root < square), value.denominator << 64)
