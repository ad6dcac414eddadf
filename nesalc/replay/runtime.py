"""Running a witness through ONNX Runtime, on the networks' original nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nesalc.analysis.evaluate import IrrationalError, evaluate, evaluate_exactly
from nesalc.analysis.undefined import blanked
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Term
from nesalc.ir.query import Point, Query
from nesalc.networks.runtime import RuntimeRefusedError, run_network
from nesalc.replay.floats import Columns, as_columns, runtime_results


@dataclass(frozen=True)
class Replay:
    outputs: Mapping[str, Array]  # The runtime's if it breaks the property, else those computed in doubles.
    replayed: bool


def replay(query: Query, point: Point) -> Replay:
    """Whether the property is also broken with the runtime's results in place of the real ones."""
    inputs = as_columns(query, point)
    if query.arithmetic == "float":  # The runtime has confirmed it.
        return Replay(_outputs(query, inputs | (runtime_results(query, inputs) or {})), True)
    results = _run_calls(query, point, inputs)
    if results is not None and _is_broken(query, point, inputs, results):
        return Replay(_outputs(query, inputs | results), True)
    return Replay(_outputs(query, inputs), False)


def _run_calls(query: Query, point: Point, inputs: Columns) -> Columns | None:
    """None if the runtime has no kernel for a node, or overflows."""
    results: Columns = {}
    for call in query.calls:
        known = evaluate(call.arguments, inputs | results)
        try:
            values = run_network(call.network, [known[argument] for argument in call.arguments])
        except RuntimeRefusedError:
            return None
        for index, (node, value) in enumerate(zip(call.results, values, strict=True)):
            if not np.isfinite(value).all():
                # No formula depends on the value of an undefined element.
                as_written = call.network.call(call.name, call.arguments).results[index]
                value = np.where(np.isnan(blanked(np.zeros(node.size), as_written, query.inputs, point)), 0, value)
            if not np.isfinite(value).all():
                return None
            results[node] = value[:, None]
    return results


def _is_broken(query: Query, point: Point, inputs: Columns, results: Columns) -> bool:
    """In fractions where possible, since a witness often lies on the edge of the precondition."""
    exact: dict[Term, Any] = {each: point[each.name] for each in query.inputs}
    exact.update((node, Exact(value.ravel())) for node, value in results.items())
    try:
        evaluate_exactly([query.negation], exact)
    except IrrationalError:
        return bool(evaluate([query.negation], inputs | results)[query.negation][0])
    return bool(exact[query.negation])


def _outputs(query: Query, given: Columns) -> dict[str, Array]:
    known = evaluate([tensor.node for tensor in query.outputs.values()], given)
    return {name: known[tensor.node][:, 0].reshape(tensor.shape) for name, tensor in query.outputs.items()}
