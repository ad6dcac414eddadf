"""Exact rewrites that take the sugar out of a formula, so that `norm_inf(x - c) <= r` reads as a box."""

from typing import NamedTuple

import numpy as np

from nesalc.ir import build, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import (
    FALSE,
    TRUE,
    Activation,
    And,
    Atom,
    Formula,
    Function,
    Max,
    Node,
    Output,
    Softmax,
)
from nesalc.ir.sparse import Sparse


def simplify(formula: Formula) -> Formula:
    done: dict[Formula, Formula] = {}

    def visit(part: Formula) -> Formula:
        if part not in done:
            if isinstance(part, Atom):
                rewritten = _unfold_max(part) or _compare_logits(part) or _decide_by_range(part)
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
    maxima = [(matrix, node) for matrix, node in terms if isinstance(node, Max)]
    lone = sum(matrix.row_counts for matrix, _ in maxima) == 1
    for matrix, node in maxima:
        positive = matrix.values.signs() > 0
        every = bool(positive[0]) if atom.node.size == 1 else atom.every
        entries = np.flatnonzero(np.asarray(lone)[matrix.rows] & (positive == every))
        if not len(entries):
            continue
        spread = Sparse.selection(matrix.rows[entries].repeat(node.width), atom.node.size)
        columns = (matrix.columns[entries, None] * node.width + np.arange(node.width)).ravel()
        values = matrix.values[entries.repeat(node.width)]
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


def _is_order_preserving(node: Node) -> bool:
    squashes = isinstance(node, Activation) and node.function in (Function.SIGMOID, Function.TANH)
    return squashes or isinstance(node, Softmax)


def _ends_in(node: Node, depth: int = 3) -> list[Node]:
    """The nodes just below the affine maps and output marks at the top of this one."""
    terms, _ = build.affine_parts(node)
    sources = [source for _, source in terms]
    return [
        end for s in sources for end in (_ends_in(s.operand, depth - 1) if isinstance(s, Output) and depth else [s])
    ]


def _compare_logits(atom: Atom) -> Formula | None:
    """Softmax, sigmoid and tanh keep order, so comparing two of their results is comparing their arguments."""
    if not any(map(_is_order_preserving, _ends_in(atom.node))):
        return None
    terms, offset = _through_outputs(atom.node)
    entries = sum(matrix.row_counts for matrix, _ in terms)
    for matrix, node in terms:
        if not (isinstance(node, Activation | Softmax) and _is_order_preserving(node)):
            continue
        total = matrix.values.sum_into(matrix.rows, matrix.height)
        fits = (matrix.row_counts == 2) & (total.signs() == 0) & (offset.signs() == 0)
        if isinstance(node, Softmax):
            pairs = np.flatnonzero(fits)
            first = matrix.row_starts[pairs]
            fits[pairs] = matrix.columns[first] // node.width == matrix.columns[first + 1] // node.width
        else:
            # A comparison with the value at zero, which is how a binary classifier decides.
            middle = Exact.of(0.5 if node.function is Function.SIGMOID else 0)
            fits |= (matrix.row_counts == 1) & ((total * middle + offset).signs() == 0)
        fits &= matrix.row_counts == entries
        if fits.any():
            logits = build.linear(Sparse.selection(np.flatnonzero(fits), matrix.height) @ matrix, node.operand)
            return _with_other_rows(atom, fits, logic.atom(logits, atom.strict, atom.every))
    return None


class _Range(NamedTuple):
    least: float
    greatest: float
    is_open: bool  # The ends are never reached.


_RANGES = {
    Function.RELU: _Range(0, np.inf, False),
    Function.SIGMOID: _Range(0, 1, True),
    Function.TANH: _Range(-1, 1, True),
}
_ANYTHING = _Range(-np.inf, np.inf, False)


def _range_of(node: Node) -> _Range:
    if isinstance(node, Softmax):
        return _Range(-np.inf, 0, node.width > 1) if node.log else _Range(0, 1, node.width > 1)
    return _RANGES.get(node.function, _ANYTHING) if isinstance(node, Activation) else _ANYTHING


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
    if any(_range_of(node) is _ANYTHING for node in _ends_in(atom.node)):
        return None
    false_rows = _never_negative(*_through_outputs(atom.node), nor_zero=not atom.strict)
    true_rows = _never_negative(*_through_outputs(build.negate(atom.node)), nor_zero=atom.strict)
    for rows, truth in ((false_rows, FALSE), (true_rows, TRUE)):
        if rows.any():
            return _with_other_rows(atom, rows, truth)
    return None
