"""What would most likely help an instance that is unknown.

The only backend that is ever suggested is `auto`, since it takes every query and hands over to the others itself.
"""

from dataclasses import replace
from decimal import ROUND_CEILING, Context

import numpy as np

from nesalc.analysis.simplify import simplify
from nesalc.driver.options import RunOptions
from nesalc.ir import graph, logic
from nesalc.ir.box import split_box
from nesalc.ir.nodes import Or
from nesalc.ir.query import Query
from nesalc.outcome import OUT_OF_TIME, Progress

_WELL_ON = 0.2  # The share that is proved when more time is worth its cost.
_NEARLY_A_TIE = 1e-4


def advise(reason: str, progress: Progress | None, options: RunOptions, query: Query | None = None) -> str | None:
    """Without the query, for a worker that was lost."""
    if "internal error" in reason:
        return "this is a fault in nesalc; -v shows where"
    if "not certified" in reason and "close" not in reason:
        return "give it a longer `--timeout`" if OUT_OF_TIME in reason else None
    if options.backend != "auto":
        return None if "--backend" in reason else "the default, `--backend auto`, has more ways to decide it"
    if "out of memory" in reason:
        return "fewer `--jobs` leave more memory for each" if options.cores > 1 else "give it more memory"
    if options.cegar:
        return "run it without `--cegar`, which spends its time on abstractions"
    if query is not None and (unbounded := _unbounded(query)):
        return f"bound {unbounded} on both sides in the precondition, so that the search has a region to divide"
    bound = None if progress is None or progress.bound is None or not np.isfinite(progress.bound) else progress.bound
    if (bound is not None and bound < _NEARLY_A_TIE) or (OUT_OF_TIME not in reason and "close" in reason):
        room = "a little room" if not bound or bound < 0 else f"a room of {_rounded_up(bound)}"
        return f"it is nearly a tie; give the postcondition's comparisons {room}"
    if OUT_OF_TIME not in reason:
        return None
    more = "a longer `--timeout`" + " or more `--jobs`" * (options.cores < replace(options, jobs=None).cores)
    if progress is None:
        return f"give it {more}, or narrow the precondition"
    if progress.proved >= _WELL_ON:
        return f"the search was making progress; give it {more}"
    return f"little is proved, so a narrower precondition helps most (`nesalc threshold` finds one); else {more}"


def _unbounded(query: Query) -> str:
    """The inputs with an element that has no bounds, unless something else may restrain it."""
    box, relations = split_box(simplify(logic.conjoin([query.precondition, query.premise])), query.inputs)
    open_ended = np.split(~(box.below.present & box.above.present), np.cumsum([each.size for each in query.inputs]))
    # A VNN-LIB query may have its boxes in the options of its goal.
    related = set(graph.walk([relations, *(query.negation,) * _has_boxes(query)]))
    pairs = zip(query.inputs, open_ended, strict=False)
    return " and ".join(f"`{each.name}`" for each, ends in pairs if ends.any() and each not in related)


def _has_boxes(query: Query) -> bool:
    return isinstance(query.negation, Or) and bool(
        split_box(query.negation.parts[0], query.inputs)[0].below.present.any()
    )


def _rounded_up(value: float) -> str:
    return f"{Context(prec=2, rounding=ROUND_CEILING).create_decimal(value):g}"
