"""Intervals for a circuit that know what its ReLUs hide: a maximum is never above its greatest upper bound.

Written as `b + relu(a - b)`, a maximum of near equals gets wider with each round of its tournament.
"""

from collections.abc import Mapping

import numpy as np

from nesalc.bounds.circuit import Circuit
from nesalc.bounds.interval import intervals
from nesalc.bounds.sweep import Bounds
from nesalc.ir import build, graph
from nesalc.ir.expand import expand, max_as_pairs
from nesalc.ir.nodes import Activation, Input, Max, Node, Term


def bounds_through_maxima(
    variables: Input, rows: Node, box: Bounds, circuit: Circuit, places: Mapping[Term, int]
) -> list[Bounds] | None:
    """Bounds on each stage's argument, or None if the rows have no maximum. The circuit is that of their expansion."""
    if not any(isinstance(term, Max) for term in graph.walk([rows])):
        return None
    terms = graph.walk(graph.rewrite([rows], lambda term: max_as_pairs(term) if isinstance(term, Max) else term))
    layers = [term for term in terms if isinstance(term, Activation)]
    layers += [layer for term in terms if isinstance(term, Max) and isinstance(layer := _lead(term), Activation)]
    operands = [layer.operand for layer in layers]
    found = intervals(operands, {variables: (box.lower[:, 0], box.upper[:, 0])})
    images = graph.rewrite([*layers, *operands], expand)
    known = [Bounds(np.full((stage.size, 1), -np.inf), np.full((stage.size, 1), np.inf)) for stage in circuit.stages]
    for operand, image, argument in zip(operands, images, images[len(layers) :], strict=False):
        if isinstance(image, Activation) and image.operand == argument and image in places:
            known[places[image]] = Bounds(found[operand][0][:, None], found[operand][1][:, None])
    return known


def _lead(pair: Max) -> Node:
    firsts = 2 * np.arange(pair.size)
    return build.relu(build.subtract(build.gather(pair.operand, firsts), build.gather(pair.operand, firsts + 1)))
