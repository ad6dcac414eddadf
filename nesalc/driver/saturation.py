"""The warning that a quantised network may compute something else on x86 processors without VNNI."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nesalc.analysis.interval import Interval, intervals
from nesalc.analysis.region import enclosing_box
from nesalc.analysis.simplify import simplify
from nesalc.bounds.query import survey
from nesalc.diagnostics import Diagnostic
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Node
from nesalc.ir.query import Call, Instance, Query
from nesalc.ir.tensor import Tensor
from nesalc.outcome import Budget

_HINT = (
    "`--arithmetic float` covers that; to rule it out, quantise with `reduce_range=True` or with uint8 weights, "
    "or run with the session option `session.x64quantprecision`"
)


def warnings_about(instance: Instance, calls: Iterable[Call]) -> list[Diagnostic]:
    where, effect = f"within the precondition of `{instance.property}`", "may saturate on x86 processors without VNNI"
    return [
        Diagnostic(f"{where}, the int8 kernels of `{name}` {effect}", instance.span, _HINT, "warning")
        for name in dict.fromkeys(call.name for call in calls)
    ]


def may_saturate(query: Query, call: Call, budget: Budget) -> bool:
    """Unless bounds rule it out in time."""
    kernels = [kernel for kernel in call.network.kernels if kernel is not None]
    box = enclosing_box(simplify(logic.conjoin([query.precondition, query.premise])), query.inputs)
    if box.is_empty or len(kernels) < len(call.network.kernels):
        return not box.is_empty
    arguments = dict(zip(call.network.inputs, call.arguments, strict=True))
    stored = graph.substitute([kernel.stored for kernel in kernels], arguments)
    cuts = np.cumsum([each.size for each in query.inputs])

    def is_possible(lower: Array, upper: Array, known: Mapping[Any, Interval]) -> bool:
        sides = zip(np.split(lower, cuts), np.split(upper, cuts), strict=True)
        found = intervals(stored, {**known, **dict(zip(query.inputs, sides, strict=False))})
        return any(kernel.may_saturate(found[node][1]) for kernel, node in zip(kernels, stored, strict=True))

    # One point, and intervals, are far cheaper than planes, and mostly settle it.
    with np.errstate(invalid="ignore"):
        middle = np.clip(np.nan_to_num((box.lower + box.upper) / 2, posinf=0, neginf=0), box.lower, box.upper)
    if is_possible(middle, middle, {}):
        return True
    if not is_possible(box.lower, box.upper, {}):
        return False
    try:
        totals = logic.atom(build.concat([Tensor(node, (node.size,)).sum().node for node in stored]), False)
        bounds = survey(totals, query.inputs, box, budget).bounds
    except TimeoutError:
        return True
    return is_possible(box.lower, box.upper, {term: each for term, each in bounds.items() if isinstance(term, Node)})
