"""A query about floating point: the errors in its networks are right only as long as nothing overflows."""

from dataclasses import replace

import numpy as np

from nesalc.analysis.interval import intervals
from nesalc.analysis.region import enclosing_box
from nesalc.analysis.simplify import simplify
from nesalc.ir import build, graph, logic
from nesalc.ir.box import input_rows
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import TRUE, Atom, Formula, Input
from nesalc.ir.query import Instance
from nesalc.ops.noise import is_noise


def _without_noise(part: Formula, inputs: tuple[Input, ...]) -> Formula:
    """What is left of an assumption when no rounded value may count."""
    if not any(map(is_noise, graph.walk([part]))):
        return part
    if not (isinstance(part, Atom) and part.every):
        return TRUE
    return logic.atom(build.gather(part.node, np.flatnonzero(input_rows(part.node, inputs)[0].row_counts)), part.strict)


def in_floats(instance: Instance) -> Instance:
    """Any overflow stands in the way of a proof, at an input that meets the assumptions on the inputs alone.

    The other assumptions do not count, since an overflow could be what makes them true.
    """
    query = instance.query
    assumed = (part for each in (query.precondition, query.premise) for part in logic.conjuncts(each))
    plain = logic.conjoin(_without_noise(part, query.inputs) for part in assumed)
    terms = graph.walk([query.negation, *(result for call in query.calls for result in call.results)])
    limits = {(term.operand, term.op.parameters[2]): None for term in terms if is_noise(term) and term.op.parameters[2]}
    box, cuts = enclosing_box(simplify(plain), query.inputs), np.cumsum([each.size for each in query.inputs])
    sides = zip(np.split(box.lower, cuts), np.split(box.upper, cuts), strict=True)
    known = intervals((node for node, _ in limits), dict(zip(query.inputs, sides, strict=False)))
    suspects = []
    for node, limit in () if box.is_empty else limits:
        for sign, side in zip((-1, 1), known[node], strict=True):
            if len(chosen := np.flatnonzero(~(sign * side < float(limit)))):
                size = build.scale(build.gather(node, chosen), Exact.of([sign]))
                room = build.subtract(build.constant(Exact(np.full(len(chosen), float(limit)))), size)
                suspects.append(logic.atom(room, strict=False, every=False))
    overflow = logic.conjoin([plain, logic.disjoin(suspects)])
    return replace(instance, query=replace(query, arithmetic="float", overflow=overflow))
