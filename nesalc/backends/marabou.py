"""Marabou, on the scaled query with our bounds."""

import tempfile
from dataclasses import dataclass

import numpy as np
from maraboupy import MarabouCore

from nesalc.analysis.simplify import violation
from nesalc.backends.outside import solve_outside
from nesalc.backends.tolerant import Tolerant, handed_over
from nesalc.emit.marabou import input_query
from nesalc.ir import graph
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Node
from nesalc.ir.query import Query
from nesalc.lower.scaling import Scaled
from nesalc.outcome import OUT_OF_TIME, Budget, Outcome

# Marabou's local search never ends on some small queries whose ReLUs cancel exactly, as those of twin networks do.
_MOST_TINY_VALUES = 400
_TINY_SECONDS = 1.0


@dataclass(frozen=True)
class Marabou:
    def solve(self, query: Query, budget: Budget) -> Outcome:
        tiny = sum(term.size for term in graph.walk([violation(query)]) if isinstance(term, Node)) <= _MOST_TINY_VALUES
        own_budget = budget.capped(_TINY_SECONDS) if tiny else budget
        outcome = solve_outside(Tolerant(_search, "marabou"), "marabou", query, own_budget)
        if outcome.reason != OUT_OF_TIME or budget.remaining <= 0:
            return outcome
        from nesalc.backends.smt import Smt

        return handed_over(Smt("z3").solve(query, budget), "marabou stalled on this small query")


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
