"""Intervals for a circuit that know what its ReLUs hide: a maximum is never above its greatest upper bound.

Written as `b + relu(a - b)`, a maximum of near equals gets wider with each round of its tournament.
"""

from collections.abc import Mapping

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import batch_intervals
from nesalc.bounds.circuit import Circuit
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph
from nesalc.ir.nodes import Apply, Input, Node, Term
from nesalc.ir.tensor import Tensor
from nesalc.ops.piecewise import tournament


def bounds_through_maxima(
    variables: Input, rows: Node, box: Bounds, circuit: Circuit, places: Mapping[Term, int]
) -> list[Bounds] | None:
    """Bounds on each stage's argument, or None if the rows have no maximum. The circuit is that of their expansion."""
    if not any(map(ops.is_maximum, graph.walk([rows]))):
        return None
    terms = graph.walk(graph.rewrite([rows], _as_pairs))
    candidates = [_lead(term) if ops.is_maximum(term) else term for term in terms]
    layers = [term for term in candidates if isinstance(term, Apply) and len(term.operands) == 1]
    operands = [layer.operand for layer in layers]
    found = batch_intervals(operands, {variables: box})
    images = graph.rewrite([*layers, *operands], ops.expand)
    known = [Bounds(np.full((stage.size, 1), -np.inf), np.full((stage.size, 1), np.inf)) for stage in circuit.stages]
    for operand, image, argument in zip(operands, images, images[len(layers) :], strict=False):
        if isinstance(image, Apply) and image.operands == (argument,) and image in places:
            known[places[image]] = found[operand]
    return known


def _as_pairs(term: Term) -> Term:
    """The same tournament as that of the expansion, with each round left as a maximum of two."""
    if not ops.is_maximum(term):
        return term
    return tournament(term.operand, term.op.width, lambda a, b: Tensor.join([a, b], np.dstack).max([2]))


def _lead(pair: Apply) -> Node:
    firsts = 2 * np.arange(pair.size)
    return build.relu(build.subtract(build.gather(pair.operand, firsts), build.gather(pair.operand, firsts + 1)))
