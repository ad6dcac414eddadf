"""Gives a quantised network the graph of its float original, so that the two can be paired as twins.

A rounding is its argument plus a residue, and a saturation is its argument plus what it cuts off. Those corrections
are set aside: they are still computed from the graph as it was, but they do not count as layers.
"""

from dataclasses import dataclass
from typing import Any

from nesalc.ir import build, graph
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Node, Term, Unary


@dataclass(frozen=True, eq=False, repr=False)
class Aside(Unary):
    """The operand itself. It exists only on the way to a circuit."""


def with_quantisers_aside(node: Node) -> Node:
    """The same function."""
    terms = graph.walk([node])
    if not any(_is(term, "round") or _is(term, "residue") for term in terms):
        return node
    like: dict[Term, Any] = {}
    is_deep: dict[Term, bool] = {}
    for term in terms:
        is_deep[term] = isinstance(term, Dense | Conv) or any(is_deep[child] for child in term.children)
        if not isinstance(term, Apply):
            like[term] = graph.with_children(term, [like[child] for child in term.children])
        elif _is(term, "round") or _saturates(term, is_deep[term]):
            cut = build.subtract(term, term.operand) if _is(term, "round") else build.relu(build.negate(term.operand))
            like[term] = build.add(like[term.operand], Aside(cut))
        elif any(_is(each, "residue") for each in term.operands):
            like[term] = Aside(term)
        else:
            like[term] = graph.with_children(term, [like[child] for child in term.children])
    result: Node = like[node]
    return result


def _is(term: Term, name: str) -> bool:
    return isinstance(term, Apply) and term.op.name == name


def _source(term: Term) -> Term | None:
    """What a ReLU scales and shifts."""
    operand = term.children[0] if _is(term, "relu") else None
    return operand.children[0] if isinstance(operand, Affine) and len(operand.terms) == 1 else None


def _saturates(term: Apply, is_deep: bool) -> bool:
    """Whether it is an end of a grid. One at zero, after a layer, is the float network's own ReLU."""
    if (source := _source(term)) is None:
        return False
    ((matrix, _),), offset = build.affine_parts(term.operand)
    is_upper_end = bool((matrix.values.signs() < 0).all())
    if _is(source, "round"):
        return is_upper_end or not is_deep or bool(offset.signs().any())
    return is_upper_end and (inner := _source(source)) is not None and _is(inner, "round")
