"""Bounds on every node of a query, for the consumers that work neuron by neuron."""

from typing import TypeGuard

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import Interval, intervals
from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.root import Root
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph
from nesalc.ir.box import Box
from nesalc.ir.nodes import Apply, Atom, Formula, Input, Node, Output, Select, Term
from nesalc.ops.definition import Primitive
from nesalc.outcome import Budget


def node_bounds(formula: Formula, inputs: tuple[Input, ...], box: Box) -> dict[Term, Interval]:
    """Sound bounds, infinite where need be, on each term of the formula for inputs in the box."""
    cuts = np.cumsum([each.size for each in inputs])
    sides = zip(np.split(box.lower, cuts), np.split(box.upper, cuts), strict=True)
    given: dict[Term, Interval] = dict(zip(inputs, sides, strict=False))
    terms = graph.walk([formula])
    is_bounded = np.isfinite([box.lower, box.upper]).all() and not box.is_empty
    if is_bounded and any(map(_is_layer, terms)) and not any(isinstance(t, Select) for t in terms):
        with np.errstate(all="ignore"):
            given = _back_substituted(terms, inputs, box) | given
    return intervals([formula], given)


def _is_layer(term: Term) -> TypeGuard[Apply]:
    return isinstance(term, Apply) and len(term.operands) == 1 and isinstance(ops.of(term.op), Primitive)


def _back_substituted(terms: list[Term], inputs: tuple[Input, ...], box: Box) -> dict[Term, Interval]:
    """Bounds on the argument of each activation, on each network's result and on each side of a comparison."""
    layers = [term for term in terms if _is_layer(term)]
    tops: list[Node] = [term for term in terms if isinstance(term, Output)]
    tops += [term.node for term in terms if isinstance(term, Atom) and not set(term.node.children) <= set(inputs)]
    if not tops:
        return {}
    variables, parts = build.joined_input(inputs)
    both = build.concat([*tops, *map(build.negate, tops)])
    rows, *rewritten = graph.rewrite(graph.substitute([both, *layers], parts), ops.expand)
    circuit, places = build_circuit(variables, rows)
    endless = Budget(np.inf)
    root = Root.of(circuit, Bounds(box.lower[:, None], box.upper[:, None]), "cpu", endless)

    ends = np.cumsum([top.size for top in tops])
    lower, negated_upper = (np.split(half, ends[:-1]) for half in np.split(root.row_bounds(endless)[:, 0], 2))
    found: dict[Term, Interval] = {top: (low, -high) for top, low, high in zip(tops, lower, negated_upper, strict=True)}
    operands = graph.rewrite(graph.substitute([layer.operand for layer in layers], parts), ops.expand)
    for layer, image, operand in zip(layers, rewritten, operands, strict=True):
        if isinstance(image, Apply) and image.operands == (operand,) and image in places:
            found[layer.operand] = root.bounds[places[image]].lower[:, 0], root.bounds[places[image]].upper[:, 0]
    return found
