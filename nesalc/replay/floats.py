"""Deciding whether a point breaks a property as ONNX Runtime computes it. An infinite or NaN result is undefined."""

from collections.abc import Mapping

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, TRUE, And, Atom, Formula, Node, Term
from nesalc.ir.query import Point, Query
from nesalc.networks.runtime import RuntimeRefusedError, run_network

Columns = dict[Node, Array]  # Values as [size, points].


def as_columns(query: Query, point: Point) -> Columns:
    return {each: point[each.name].floats.reshape(-1, 1) for each in query.inputs}


def runtime_results(query: Query, inputs: Columns) -> Columns | None:
    """With NaN for what is undefined. None if the runtime has no kernel for a node."""
    results: Columns = {}
    for call in query.calls:
        known = evaluate(call.arguments, inputs | results)
        points = zip(*(known[argument].T for argument in call.arguments), strict=True)
        try:
            runs = [run_network(call.network, arguments) for arguments in points]
        except RuntimeRefusedError:
            return None
        for node, values in zip(call.results, map(np.column_stack, zip(*runs, strict=True)), strict=True):
            results[node] = np.where(np.isfinite(values), values, np.nan)
    return results


def negation_as_run(query: Query, point: Point) -> Formula:
    """What is left to be true at the point, once the runtime's results are put in."""
    inputs = as_columns(query, point)
    for name, dtype in query.float_types.items():
        with np.errstate(over="ignore"):
            stored = point[name].floats.astype(dtype)
        if not np.isfinite(stored).all() or (Exact.of(stored) - point[name]).signs().any():
            return FALSE
    if (results := runtime_results(query, inputs)) is None:
        return FALSE
    formula = query.stated_negation
    if any(np.isnan(each).any() for each in results.values()):
        post = logic.conjoin([query.premise, logic.negate(query.goal)])
        values = evaluate([query.precondition, post], inputs | results)
        formula = logic.conjoin([_decided(query.precondition, values, FALSE), _decided(post, values, TRUE)])
    constants = {node: build.constant(Exact(np.nan_to_num(value.ravel()))) for node, value in results.items()}
    return graph.substitute([formula], constants)[0]


def _decided(formula: Formula, values: Mapping[Term, Array], undefined: Formula) -> Formula:
    """With this truth for each comparison that is undefined."""
    if not isinstance(formula, Atom):
        parts = (_decided(part, values, undefined) for part in formula.parts)
        return logic.conjoin(parts) if isinstance(formula, And) else logic.disjoin(parts)
    is_defined = ~np.isnan(values[formula.node][:, 0])
    if is_defined.all():
        return formula
    rest = logic.atom(build.gather(formula.node, np.flatnonzero(is_defined)), formula.strict, formula.every)
    return (logic.conjoin if formula.every else logic.disjoin)([rest, undefined])
