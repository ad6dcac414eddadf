"""Marabou, on the scaled query with our bounds."""

import signal
import tempfile
from dataclasses import dataclass, replace
from functools import partial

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
from nesalc.outcome import OUT_OF_TIME, Budget, Outcome, Verdict

# Marabou's local search never ends on some small queries whose ReLUs cancel exactly, as those of twin networks do.
_MOST_TINY_VALUES = 400
_FIRST_WORK, _GROWTH = 1.0, 4
_STALLED = signal.strsignal(signal.SIGPROF) or ""


@dataclass(frozen=True)
class Marabou:
    def solve(self, query: Query, budget: Budget) -> Outcome:
        if sum(term.size for term in graph.walk([violation(query)]) if isinstance(term, Node)) > _MOST_TINY_VALUES:
            return _attempt(query, budget, None)
        # The two take ever longer turns, so a hand-over can delay a verdict but not lose it.
        amount = _FIRST_WORK
        while _STALLED in ((outcome := _attempt(query, budget, amount)).reason or ""):
            from nesalc.backends.smt import Smt

            amount *= _GROWTH
            exact = Smt("z3").solve(query, replace(budget, most_work=amount))
            if exact.verdict is not Verdict.UNKNOWN or exact.reason == OUT_OF_TIME:
                return handed_over(exact, "marabou stalled on this small query")
        return outcome


def _attempt(query: Query, budget: Budget, most_work: float | None) -> Outcome:
    return solve_outside(Tolerant(partial(_search, most_work=most_work), "marabou"), "marabou", query, budget)


def _search(scaled: Scaled, slack: float, most_work: float | None) -> Array | None:
    with tempfile.TemporaryFile("w") as file:  # It has no name, so a killed process leaves nothing behind.
        file.write(input_query(scaled, slack))
        file.seek(0)
        loaded = MarabouCore.loadQuery(f"/dev/fd/{file.fileno()}")
    options = MarabouCore.Options()
    options._verbosity = 0
    # Marabou cannot stop at a count of its steps. Its processor time is as good: other processes do not add to it.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, most_work or 0)
    result, values, _ = MarabouCore.solve(loaded, options, "")
    signal.setitimer(signal.ITIMER_PROF, 0)
    if result == "unsat":
        return None
    if result != "sat":
        raise RuntimeError(f"it answered {result}")
    return np.array([values[variable] for variable in range(len(scaled.units))])
