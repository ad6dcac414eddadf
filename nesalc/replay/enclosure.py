"""Rigorous bounds on a formula's values at one point."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import Interval, intervals
from nesalc.analysis.selects import without_selects
from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.root import Root
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph
from nesalc.ir.nodes import Apply, Atom, Formula, State, Term
from nesalc.outcome import Budget

_BLURRED = 1e-6


def enclosures(formula: Formula, point: Mapping[Any, Interval]) -> dict[Term, Interval]:
    """Through many layers or steps, intervals magnify their own rounding. Then planes take over, which do not.

    Where fractions can follow at a steady cost, it is left to them.
    """
    known = intervals([formula], point)
    must, may = known[formula]
    if must == may or not point or all(map(_fractions_follow, known)):
        return known
    with np.errstate(all="ignore"):
        undecided = (term.node for term, (must, may) in known.items() if isinstance(term, Atom) and must != may)
        blurred = [node for node in undecided if (known[node][1] - known[node][0] > _BLURRED).any()]
        if not blurred:
            return known
        variables, parts = build.joined_input(list(point))
        rows = graph.substitute([build.concat([*blurred, *map(build.negate, blurred)])], parts)
        circuit, _ = build_circuit(variables, graph.rewrite(graph.rewrite(rows, without_selects), ops.expand)[0])
        box = Bounds(*(np.concatenate(side)[:, None] for side in zip(*point.values(), strict=True)))
        least = Root.of(circuit, box, "cpu", Budget(np.inf), tighten=False).row_bounds(Budget(np.inf))[:, 0]
    cuts = np.cumsum([node.size for node in blurred])[:-1]
    lower, negated_upper = (np.split(half, cuts) for half in np.split(least, 2))
    found = {node: (low, -high) for node, low, high in zip(blurred, lower, negated_upper, strict=True)}
    return intervals([formula], {**found, **point})


def _fractions_follow(term: Term) -> bool:
    return ops.traits(term).piecewise_linear if isinstance(term, Apply) else not isinstance(term, State)
