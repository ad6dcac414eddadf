"""Exact rewrites that take the sugar out of a formula, so that `norm_inf(x - c) <= r` reads as a box."""

import numpy as np

from nesalc import ops
from nesalc.ir import build, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, TRUE, And, Apply, Atom, Formula, Node, Output
from nesalc.ir.query import Query
from nesalc.ir.sparse import Sparse
from nesalc.ops.definition import ANY_NUMBER, Range


def violation(query: Query) -> Formula:
    """What a counterexample satisfies, with its sugar removed: what solvers and targets work on."""
    kept = vars(query)
    if "violation" not in kept:
        kept["violation"] = simplify(query.negation)
    formula: Formula = kept["violation"]
    return formula


def keeps_units(formula: Formula) -> bool:
    """Whether the simplified formula fails by the same amounts."""
    return simplify(formula, only_unfolds=True) == simplify(formula)


def simplify(formula: Formula, only_unfolds: bool = False) -> Formula:
    done: dict[Formula, Formula] = {}

    def visit(part: Formula) -> Formula:
        if part not in done:
            if isinstance(part, Atom):
                rewritten = _unfold_max(part)
                if rewritten is None and not only_unfolds:
                    rewritten = _compare_arguments(part) or _decide_by_range(part)
                done[part] = part if rewritten is None else visit(rewritten)
            else:
                done[part] = (logic.conjoin if isinstance(part, And) else logic.disjoin)(map(visit, part.parts))
        return done[part]

    return visit(formula)


def _rows(atom: Atom, chosen: Array) -> Formula:
    return logic.atom(build.gather(atom.node, np.flatnonzero(chosen)), atom.strict, atom.every)


def _with_other_rows(atom: Atom, rewritten: Array, replacement: Formula) -> Formula:
    if rewritten.all():
        return replacement
    return (logic.conjoin if atom.every else logic.disjoin)([replacement, _rows(atom, ~rewritten)])


def _unfold_max(atom: Atom) -> Formula | None:
    """`max(t) <= c` says that every element is at most c, and `max(t) >= c` that some element is at least c."""
    terms, offset = build.affine_parts(atom.node)
    maxima = [(matrix, node) for matrix, node in terms if ops.is_maximum(node)]
    lone = sum(matrix.row_counts for matrix, _ in maxima) == 1
    for matrix, node in maxima:
        positive = matrix.values.signs() > 0
        every = bool(positive[0]) if atom.node.size == 1 else atom.every
        entries = np.flatnonzero(np.asarray(lone)[matrix.rows] & (positive == every))
        if not len(entries):
            continue
        spread = Sparse.selection(matrix.rows[entries].repeat(node.op.width), atom.node.size)
        columns = (matrix.columns[entries, None] * node.op.width + np.arange(node.op.width)).ravel()
        values = matrix.values[entries.repeat(node.op.width)]
        candidates = Sparse(spread.height, node.operand.size, np.arange(spread.height), columns, values)
        others = [(spread @ other, source) for other, source in terms if source is not node]
        unfolded = build.affine([(candidates, node.operand), *others], spread.apply(offset))
        rewritten = np.isin(np.arange(atom.node.size), matrix.rows[entries])
        return _with_other_rows(atom, rewritten, logic.atom(unfolded, atom.strict, every))
    return None


def _through_outputs(node: Node) -> tuple[build.Terms, Exact]:
    terms, offset = build.affine_parts(node)
    opened = [(matrix, source.operand if isinstance(source, Output) else source) for matrix, source in terms]
    return build.affine_parts(build.affine(opened, offset))


def _ends_in(node: Node, depth: int = 3) -> list[Node]:
    """The nodes just below the affine maps and output marks at the top of this one."""
    terms, _ = build.affine_parts(node)
    sources = [source for _, source in terms]
    return [
        end for s in sources for end in (_ends_in(s.operand, depth - 1) if isinstance(s, Output) and depth else [s])
    ]


def _compare_arguments(atom: Atom) -> Formula | None:
    """Where an operator keeps order, compare its arguments in place of two results, or of one and a constant."""
    if not any(isinstance(node, Apply) and ops.traits(node).keeps_order for node in _ends_in(atom.node)):
        return None
    terms, offset = _through_outputs(atom.node)
    entries = sum(matrix.row_counts for matrix, _ in terms)
    for matrix, node in terms:
        if not (isinstance(node, Apply) and ops.traits(node).keeps_order):
            continue
        total, is_alone = matrix.values.sum_into(matrix.rows, matrix.height), matrix.row_counts == entries
        fits = is_alone & (matrix.row_counts == 2) & (total.signs() == 0) & (offset.signs() == 0)
        if (width := node.op.width) > 1:
            first = matrix.row_starts[:-1][fits]
            fits[fits] = matrix.columns[first] // width == matrix.columns[first + 1] // width
        single, levels = np.flatnonzero(is_alone & (matrix.row_counts == 1)), np.zeros(matrix.height, object)
        for row, result in zip(single, (-offset[single] / total[single]).fractions(), strict=True):
            if (level := ops.of(node.op).preimage(result)) is not None:
                fits[row], levels[row] = True, level
        if fits.any():
            chosen = Sparse.selection(np.flatnonzero(fits), matrix.height) @ matrix
            gaps = build.affine([(chosen, node.operand)], -(total * Exact.of(levels))[fits])
            return _with_other_rows(atom, fits, logic.atom(gaps, atom.strict, atom.every))
    return None


def _range_of(node: Node) -> Range:
    return ops.traits(node).range if isinstance(node, Apply) else ANY_NUMBER


def _never_negative(terms: build.Terms, offset: Exact, nor_zero: bool) -> Array:
    """The rows of this sum that no values within the nodes' ranges make negative."""
    least, is_bounded, is_open = offset, np.ones(offset.size, dtype=bool), np.zeros(offset.size, dtype=bool)
    for matrix, node in terms:
        limits = _range_of(node)
        ends = np.where(matrix.values.signs() > 0, limits.least, limits.greatest).astype(float)
        is_bounded[matrix.rows[np.isinf(ends)]] = False
        is_open[matrix.rows] |= limits.is_open
        least = least + (matrix.values * Exact(np.where(np.isinf(ends), 0, ends))).sum_into(matrix.rows, matrix.height)
    return np.asarray(is_bounded & ((least.signs() > 0) | ((least.signs() == 0) & (is_open | (not nor_zero)))))


def _decide_by_range(atom: Atom) -> Formula | None:
    """`relu(t) >= 0` and `softmax(t) <= 1` are true with no margin, which rounded bounds could never show."""
    if any(_range_of(node) == ANY_NUMBER for node in _ends_in(atom.node)):
        return None
    false_rows = _never_negative(*_through_outputs(atom.node), nor_zero=not atom.strict)
    true_rows = _never_negative(*_through_outputs(build.negate(atom.node)), nor_zero=atom.strict)
    for rows, truth in ((false_rows, FALSE), (true_rows, TRUE)):
        if rows.any():
            return _with_other_rows(atom, rows, truth)
    return None
