"""Mixed-integer programming with HiGHS."""

from dataclasses import dataclass
from functools import partial

from nesalc.backends.child import run_in_child
from nesalc.backends.tolerant import decide
from nesalc.ir.query import Query
from nesalc.lp.milp import search
from nesalc.outcome import Budget, Outcome


@dataclass(frozen=True)
class Milp:
    def solve(self, query: Query, budget: Budget) -> Outcome:
        return run_in_child(partial(decide, search, "milp", query), "milp", budget)
