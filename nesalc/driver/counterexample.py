"""From a confirmed witness to what a user sees: the replay, and the clause that fails there."""

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.simplify import simplify
from nesalc.analysis.undefined import blanked
from nesalc.driver.records import record_values, with_records
from nesalc.driver.result import Counterexample, FailedClause
from nesalc.driver.trajectory import course_of
from nesalc.ir import logic
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Formula, Input
from nesalc.ir.query import Instance, Point, Query
from nesalc.replay.confirm import truth_at
from nesalc.replay.floats import as_columns, runtime_results
from nesalc.replay.runtime import replay

_CONJUNCTS = 8  # Searched for a reference image. A VNN-LIB query may have one for each pixel.


def explain(instance: Instance, point: Point, references: bool) -> Counterexample:
    query = instance.query
    replayed = replay(query, point)
    inputs = {each.name: point[each.name].floats.reshape(each.shape) for each in query.inputs}
    clause = _failed_clause(instance, point)
    centres = _centres(query) if references else {}
    outputs = {
        name: blanked(values, query.outputs[name].node, query.inputs, point)
        for name, values in replayed.outputs.items()
    }
    course = course_of(instance, point)
    records = record_values(instance, point) if instance.records else ()
    inputs = with_records(inputs, records)
    return Counterexample(
        inputs, outputs, replayed.replayed, point, clause, centres, trajectory=course, records=records
    )


def _failed_clause(instance: Instance, point: Point) -> FailedClause | None:
    inputs, clauses = instance.query.inputs, instance.clauses
    given = as_columns(instance.query, point)
    if instance.query.arithmetic == "float":
        given |= runtime_results(instance.query, given) or {}
        truths = evaluate([clause.formula for clause in clauses], given)
        failed = next((each for each in clauses if not truths[each.formula][0]), None)
    elif len(clauses) > 1:
        # Doubles only set the order of the search: at a tie they can be wrong either way.
        rounded = evaluate([clause.formula for clause in clauses], given)
        suspects = sorted(clauses, key=lambda clause: bool(rounded[clause.formula][0]))
        failed = next((each for each in suspects if truth_at(simplify(each.formula), inputs, point) is False), None)
    else:
        failed = clauses[0] if clauses else None
    if failed is None:
        return None
    known = evaluate([tensor.node for tensor in failed.values.values()], given)
    values = {
        text: blanked(known[tensor.node].reshape(tensor.shape), tensor.node, inputs, point)
        for text, tensor in failed.values.items()
    }
    return FailedClause(failed.text, failed.span, values)


def _centres(query: Query) -> dict[str, Array]:
    """The reference image of each input. One conjunct may state it, and another clip its box to the valid range."""
    assumed = logic.conjoin([query.precondition, query.premise])
    parts = logic.conjuncts(assumed)
    centres: dict[str, Array] = {}
    for formula in (assumed, *reversed(parts[:_CONJUNCTS])):
        centres |= _middles(simplify(formula), query.inputs)
    return centres


def _middles(formula: Formula, inputs: tuple[Input, ...]) -> dict[str, Array]:
    """The middle of each input's box, where that differs between elements."""
    box, _ = split_box(formula, inputs)
    with np.errstate(all="ignore"):
        middles = np.split((box.lower + box.upper) / 2, np.cumsum([each.size for each in inputs])[:-1])
    return {
        each.name: middle.reshape(each.shape)
        for each, middle in zip(inputs, middles, strict=False)
        if np.isfinite(middle).all() and np.ptp(middle) > 0
    }
