"""Walking and rewriting graphs of terms, without recursion: networks can be deep."""

import dataclasses
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from nesalc.ir import build, logic
from nesalc.ir.nodes import Affine, And, Apply, Atom, Conv, Dense, Or, Select, Term, Unary

T = TypeVar("T", bound=Term)


def walk(roots: Iterable[Term], stop: Container[Term] = ()) -> list[Term]:
    """Each distinct term once, children first. What lies below a term in `stop` is not visited."""
    order: list[Term] = []
    seen: set[bytes] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        term, expanded = stack.pop()
        if expanded:
            order.append(term)
        elif term.key not in seen:
            seen.add(term.key)
            stack.append((term, True))
            if term not in stop:
                stack += [(child, False) for child in reversed(term.children)]
    return order


def tree_nodes(root: Term) -> int:
    """How many nodes of decision trees it takes to compute this."""
    return sum(t.size * len(t.op.trees.feature) for t in walk([root]) if isinstance(t, Apply) and t.op.trees)


def rewrite(roots: Sequence[T], rule: Callable[[Any], Term]) -> list[T]:
    """Rebuild the graph from the leaves up, passing each rebuilt term through `rule`."""
    return _rebuild(roots, {}, rule)


def substitute(roots: Sequence[T], replacements: Mapping[Any, Term]) -> list[T]:
    return _rebuild(roots, replacements, lambda term: term)


def _rebuild(roots: Sequence[T], replacements: Mapping[Term, Term], rule: Callable[[Any], Term]) -> list[T]:
    done: dict[Term, Any] = dict(replacements)
    for term in walk(roots, replacements):
        if term not in done:
            done[term] = rule(with_children(term, [done[child] for child in term.children]))
    return [done[root] for root in roots]


def with_children(term: Term, children: list[Any]) -> Term:
    if tuple(children) == term.children:
        return term
    match term:
        case Affine():
            return build.affine(zip((matrix for matrix, _ in term.terms), children, strict=True), term.offset)
        case Dense():
            return build.dense(term.weight, children[0])
        case Conv():
            return build.conv(term.weight, term.geometry, children[0], term.transposed)
        case Apply():
            return build.apply(term.op, *children)
        case Unary():
            return dataclasses.replace(term, operand=children[0])
        case Select():
            return build.select(*children)
        case Atom():
            return logic.atom(children[0], term.strict, term.every)
        case And():
            return logic.conjoin(children)
        case Or():
            return logic.disjoin(children)
    raise TypeError(term)
