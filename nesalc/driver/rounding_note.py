"""The note that a proof over the reals may not be true of the runtime."""

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.normal_form import Margins
from nesalc.diagnostics import Diagnostic
from nesalc.ir import logic
from nesalc.ir.box import split_box
from nesalc.ir.nodes import Junction
from nesalc.ir.query import Instance, Point, Query
from nesalc.replay.floats import Columns, as_columns, runtime_results

_HINT = "`--arithmetic float` covers the rounding"
_MOST_PARTS = 256


def notes_on_rounding(instance: Instance, closest: Point | None) -> list[Diagnostic]:
    """`closest` is where the search came nearest to a counterexample."""
    query = instance.query
    if half := next((call.name for call in query.calls if call.network.has_float16), None):
        cause = f"`{half}` computes in float16"
    elif _is_within_rounding(query, closest):
        cause = "its margin is within the runtime's rounding error"
    else:
        return []
    return [Diagnostic(f"`{instance.property}` is proved over the reals, but {cause}", instance.span, _HINT, "note")]


def _is_within_rounding(query: Query, closest: Point | None) -> bool:
    broken = logic.conjoin([query.premise, logic.negate(query.goal)])
    if not query.calls or (isinstance(broken, Junction) and not 0 < len(broken.parts) <= _MOST_PARTS):
        return False
    inputs = _middle(query) if closest is None else as_columns(query, closest)
    if (results := runtime_results(query, inputs)) is None:
        return False
    margin = Margins().of(broken)
    real, as_run = (float(evaluate([margin], given)[margin][0, 0]) for given in (inputs, inputs | results))
    has_overflowed = np.isnan(as_run) and not margin.partial
    return bool(real >= 0 and (has_overflowed or (as_run != real and abs(as_run - real) >= real)))


def _middle(query: Query) -> Columns:
    box = split_box(query.precondition, query.inputs)[0]
    with np.errstate(invalid="ignore"):
        middle = np.clip(np.nan_to_num(box.lower / 2 + box.upper / 2, posinf=0, neginf=0), box.lower, box.upper)
    parts = np.split(middle[:, None], np.cumsum([each.size for each in query.inputs]))
    return {each: part.round() if each.whole else part for each, part in zip(query.inputs, parts, strict=False)}
