"""Constructors of formulas. They fold constants and keep negation normal form."""

from collections.abc import Iterable

import numpy as np

from nesalc.ir import build
from nesalc.ir.nodes import FALSE, TRUE, And, Atom, Formula, Node, Or


def atom(node: Node, strict: bool, every: bool = True) -> Formula:
    """Every element, or some, is below zero (`strict`) or at most zero. Constant elements are decided here."""
    terms, offset = build.affine_parts(node)
    varying = np.zeros(node.size, dtype=bool)
    for matrix, _ in terms:
        varying[matrix.rows] = True
    if not varying.all():
        signs = offset.signs()[~varying]
        if ((signs < 0 if strict else signs <= 0) != every).any():
            return FALSE if every else TRUE
        node = build.gather(node, np.flatnonzero(varying))
    if not varying.any():
        return TRUE if every else FALSE
    return Atom(node, strict, every or node.size == 1)


def less(left: Node, right: Node, strict: bool) -> Formula:
    """Every element of `left` is below, or at most, its counterpart."""
    return atom(build.subtract(left, right), strict)


def equal(left: Node, right: Node) -> Formula:
    difference = build.subtract(left, right)
    return conjoin([atom(difference, False), atom(build.negate(difference), False)])


def conjoin(parts: Iterable[Formula]) -> Formula:
    return _join(And, parts, FALSE)


def disjoin(parts: Iterable[Formula]) -> Formula:
    return _join(Or, parts, TRUE)


def _join(kind: type[And] | type[Or], parts: Iterable[Formula], absorbing: Formula) -> Formula:
    flat = dict.fromkeys(inner for part in parts for inner in (part.parts if isinstance(part, kind) else [part]))
    if absorbing in flat:
        return absorbing
    return next(iter(flat)) if len(flat) == 1 else kind(tuple(flat))


def conjuncts(formula: Formula) -> tuple[Formula, ...]:
    return formula.parts if isinstance(formula, And) else (formula,)


def negate(formula: Formula) -> Formula:
    done: dict[Formula, Formula] = {}

    def visit(part: Formula) -> Formula:
        if part not in done:
            if isinstance(part, Atom):
                done[part] = Atom(build.negate(part.node), not part.strict, not part.every or part.node.size == 1)
            else:
                done[part] = (disjoin if isinstance(part, And) else conjoin)(map(visit, part.parts))
        return done[part]

    return visit(formula)


def implies(premise: Formula, conclusion: Formula) -> Formula:
    return disjoin([negate(premise), conclusion])
