"""Bounds on every node of a query, for the consumers that work neuron by neuron."""

from typing import NamedTuple, TypeGuard

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import Interval, intervals
from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.dual import TIGHTENING_PACE, Dual, Pace
from nesalc.bounds.root import Root
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph
from nesalc.ir.box import Box
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Apply, Atom, Formula, Input, Node, Output, Select, Term
from nesalc.ops.definition import Primitive
from nesalc.outcome import Budget

_MOST_TILTED_ROWS = 64


class Survey(NamedTuple):
    bounds: dict[Term, Interval]
    slopes: dict[Term, Array]  # For a layer, those of the planes that bound the hardest comparisons best.


def node_bounds(formula: Formula, inputs: tuple[Input, ...], box: Box) -> dict[Term, Interval]:
    """Sound bounds, infinite where need be, on each term of the formula for inputs in the box."""
    return survey(formula, inputs, box, Budget(np.inf)).bounds


def survey(formula: Formula, inputs: tuple[Input, ...], box: Box, budget: Budget, most_tightening: float = 0) -> Survey:
    """The same. With a positive `most_tightening`, planes are tilted for each comparison.

    They are tilted for each neuron as well, if `Root.tightening_cost` is no higher than that.
    """
    cuts = np.cumsum([each.size for each in inputs])
    sides = zip(np.split(box.lower, cuts), np.split(box.upper, cuts), strict=True)
    given: dict[Term, Interval] = dict(zip(inputs, sides, strict=False))
    terms, found = graph.walk([formula]), Survey({}, {})
    is_bounded = np.isfinite([box.lower, box.upper]).all() and not box.is_empty
    if is_bounded and any(map(_is_layer, terms)) and not any(map(_branches, terms)):
        with np.errstate(all="ignore"):
            found = _back_substituted(terms, inputs, box, budget, most_tightening)
    return Survey(intervals([formula], found.bounds | given), found.slopes)


def _branches(term: Term) -> bool:
    return isinstance(term, Select) or (isinstance(term, Apply) and term.op.trees is not None)


def _is_layer(term: Term) -> TypeGuard[Apply]:
    return isinstance(term, Apply) and len(term.operands) == 1 and isinstance(ops.of(term.op), Primitive)


def _back_substituted(
    terms: list[Term], inputs: tuple[Input, ...], box: Box, budget: Budget, most_tightening: float
) -> Survey:
    """Bounds on the argument of each activation, on each network's result and on each side of a comparison."""
    layers = [term for term in terms if _is_layer(term)]
    compared = [term.node for term in terms if isinstance(term, Atom) and not set(term.node.children) <= set(inputs)]
    tops: list[Node] = [*compared, *(term for term in terms if isinstance(term, Output))]
    if not tops:
        return Survey({}, {})
    variables, parts = build.joined_input(inputs)
    both = build.concat([*tops, *map(build.negate, tops)])
    rows, *rewritten = graph.rewrite(graph.substitute([both, *layers], parts), ops.expand)
    circuit, places = build_circuit(variables, rows)
    root = Root.of(circuit, Bounds(box.lower[:, None], box.upper[:, None]), "cpu", budget)
    if 0 < root.tightening_cost <= most_tightening:
        root = root.tightened(TIGHTENING_PACE, budget)
    least = root.row_bounds(budget)[:, 0]
    slopes = _tilt(root, least[: sum(node.size for node in compared)]) if most_tightening else {}

    ends = np.cumsum([top.size for top in tops])
    lower, negated_upper = (np.split(half, ends[:-1]) for half in np.split(least, 2))
    found = Survey({top: (low, -high) for top, low, high in zip(tops, lower, negated_upper, strict=True)}, {})
    operands = graph.rewrite(graph.substitute([layer.operand for layer in layers], parts), ops.expand)
    for layer, image, operand in zip(layers, rewritten, operands, strict=True):
        if isinstance(image, Apply) and image.operands == (operand,) and image in places:
            argument = root.bounds[places[image]]
            found.bounds[layer.operand] = argument.lower[:, 0], argument.upper[:, 0]
            found.slopes.update({layer: slopes[places[image]]} if places[image] in slopes else {})
    return found


def _tilt(root: Root, least: Array) -> dict[int, Array]:
    """Raise these lower bounds on the first rows, in place. Returns each stage's slopes, mostly the hardest row's."""
    rows = np.argsort(least)[: min(int((least <= 0).sum()), _MOST_TILTED_ROWS)]
    if not len(rows):
        return {}
    last = len(root.circuit.stages) - 1
    objective = {last: root.both_signs(last, rows)[:, : len(rows)]}
    fast = root.rough_dual(root.bounds, {}, objective)
    setting, values = fast.ascend(fast.first_setting(), Pace(30))
    least[rows] = np.fmax(least[rows], Dual(root.circuit, root.bounds, {}, objective).certify(setting, root.sweep))
    trace, hardness = fast.trace(setting), 1 / (1.0 + values.argsort().argsort()) ** 2
    slopes = {}
    for index, plane in trace.planes.items():
        if root.circuit.stages[index].arity == 1:
            weights = abs(trace.coefficients[index]) * hardness + 1e-30
            slopes[index] = (weights * plane.slope).sum(axis=1) / weights.sum(axis=1)
    return slopes
