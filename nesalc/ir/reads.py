"""Constructors that keep track of what may be undefined.

`0 * log(x)` is undefined where `log(x)` is, but `build` drops the zero term. These constructors leave a *reminder* in
its place: a term that is worth zero and still reads the value. `analysis.undefined` takes the reminders out again.
Where nothing is partial, they build what `build` does.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Apply, Formula, Input, Node, Op, Select, Term
from nesalc.ir.sparse import Sparse

T = TypeVar("T", bound=Term)


class PartialInput(Input):
    """A placeholder for an argument that may be undefined."""

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["partial"] = True


def reminder(node: Node) -> Node:
    """Zeros that are defined where the node's elements are."""
    zeros = build.constant(Exact.zeros(node.size))
    if not node.partial:
        return zeros
    return node if is_reminder(node) else Apply(build.MUL, (zeros, node))


def is_reminder(term: Term) -> bool:
    """`build` makes no other product with a constant."""
    return isinstance(term, Apply) and term.op == build.MUL and build.value_of(term.operands[0]) is not None


def affine(terms: Iterable[tuple[Sparse, Node]], offset: Exact) -> Node:
    terms = list(terms)
    result = build.affine(terms, offset)
    if not any(node.partial for _, node in terms) or (len(terms) == 1 and not _adds(terms[0][0])):
        return result
    own, shift = build.affine_parts(result)
    lost = _cancelled(terms, {source: matrix for matrix, source in own})
    return build.affine([*own, *lost], shift) if lost else result


def _cancelled(terms: list[tuple[Sparse, Node]], kept: Mapping[Node, Sparse]) -> list[tuple[Sparse, Node]]:
    paths = [
        (matrix, inner, source)
        for matrix, node in terms
        for inner, source in (((Sparse.identity(node.size), node),) if node in kept else build.affine_parts(node)[0])
        if source.partial
    ]
    counts = Counter(source for _, _, source in paths)
    sums = {id(matrix) for matrix, _ in terms if _adds(matrix)}
    read: dict[Node, list[Array]] = {}
    for matrix, inner, source in paths:
        if counts[source] > 1 or id(matrix) in sums:
            read.setdefault(source, []).append(_positions(_pattern(matrix) @ _pattern(inner)))
    lost: dict[Node, list[Array]] = {}
    for source, positions in read.items():
        still = [_positions(kept[each]) for each in (source, reminder(source)) if each in kept]
        if len(missing := np.setdiff1d(np.concatenate(positions), np.concatenate([np.zeros(0, int), *still]))):
            lost.setdefault(reminder(source), []).append(missing)
    height = terms[0][0].height
    return [
        (Sparse.of(height, node.size, *np.divmod(np.concatenate(positions), node.size)), node)
        for node, positions in lost.items()
    ]


def _adds(matrix: Sparse) -> bool:
    return bool((matrix.rows[1:] == matrix.rows[:-1]).any())


def _pattern(matrix: Sparse) -> Sparse:
    return Sparse(matrix.height, matrix.width, matrix.rows, matrix.columns, Exact(np.ones(matrix.count)))


def _positions(matrix: Sparse) -> Array:
    return np.asarray(matrix.rows * matrix.width + matrix.columns)


def weighted(node: Node, height: int, rows: Array, columns: Array, weights: Exact) -> Node:
    """A sparse product in which a weight of zero still reads its element."""
    terms = [(Sparse.of(height, node.size, rows, columns, weights), node)]
    if node.partial and terms[0][0].count < len(rows):
        terms.append((Sparse.of(height, node.size, rows, columns), reminder(node)))
    return affine(terms, Exact.zeros(height))


def scale(node: Node, factors: Exact) -> Node:
    if not node.partial or factors.signs().all():
        return build.scale(node, factors)
    return add(build.scale(node, factors), reminder(node))


def add(*nodes: Node) -> Node:
    identity = Sparse.identity(nodes[0].size)
    return affine([(identity, node) for node in nodes], Exact.zeros(identity.height))


def apply(op: Op, *operands: Node) -> Node:
    for factor, other in (operands, operands[::-1]) if op == build.MUL else ():
        if (value := build.value_of(factor)) is not None:
            return scale(other, value)
    return build.apply(op, *operands)


def select(condition: Formula, then: Node, otherwise: Node) -> Node:
    if condition.partial and then == otherwise:
        return add(then, build.gather(reminder(_indicator(condition)), np.zeros(then.size, int)))
    return build.select(condition, then, otherwise)


def _indicator(condition: Formula) -> Node:
    return Select(condition, *(build.constant(Exact.of(value)) for value in (1, 0)))


def provided(needed: Node | Formula, formula: Formula) -> Formula:
    """The formula, but undefined unless all of `needed` is defined."""
    if not needed.partial:
        return formula
    zeros = reminder(needed if isinstance(needed, Node) else _indicator(needed))
    total = build.linear(Sparse.of(1, zeros.size, np.zeros(zeros.size), np.arange(zeros.size)), zeros)
    true_or_undefined = logic.atom(total, strict=False)
    return logic.conjoin([true_or_undefined, logic.implies(true_or_undefined, formula)])


def substitute(roots: Sequence[T], replacements: Mapping[Any, Node]) -> list[T]:
    if not any(root.partial for root in roots) and not any(node.partial for node in replacements.values()):
        return graph.substitute(roots, replacements)
    done: dict[Term, Any] = dict(replacements)
    for term in graph.walk(roots, replacements):
        if term not in done:
            done[term] = _with_children(term, [done[child] for child in term.children])
    return [done[root] for root in roots]


def _with_children(term: Term, children: list[Any]) -> Term:
    match term:
        case Affine():
            return affine(zip((matrix for matrix, _ in term.terms), children, strict=True), term.offset)
        case Apply():
            return apply(term.op, *children)
        case Select():
            return select(*children)
    return graph.with_children(term, children)
