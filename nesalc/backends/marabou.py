"""Marabou, on the scaled query with our bounds."""

import tempfile
from dataclasses import dataclass
from functools import partial

import numpy as np
from maraboupy import MarabouCore

from nesalc.backends.child import run_in_child
from nesalc.backends.tolerant import decide
from nesalc.emit.marabou import input_query
from nesalc.ir.exact import Array
from nesalc.ir.query import Query
from nesalc.lower.scaling import Scaled
from nesalc.outcome import Budget, Outcome


@dataclass(frozen=True)
class Marabou:
    def solve(self, query: Query, budget: Budget) -> Outcome:
        return run_in_child(partial(decide, _search, "marabou", query), "marabou", budget)


def _search(scaled: Scaled, slack: float) -> Array | None:
    with tempfile.TemporaryFile("w") as file:  # It has no name, so a killed process leaves nothing behind.
        file.write(input_query(scaled, slack))
        file.seek(0)
        loaded = MarabouCore.loadQuery(f"/dev/fd/{file.fileno()}")
    options = MarabouCore.Options()
    options._verbosity = 0
    result, values, _ = MarabouCore.solve(loaded, options, "")
    if result == "unsat":
        return None
    if result != "sat":
        raise RuntimeError(f"it answered {result}")
    return np.array([values[variable] for variable in range(len(scaled.units))])
