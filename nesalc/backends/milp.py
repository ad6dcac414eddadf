"""Mixed-integer programming with HiGHS."""

from dataclasses import dataclass

from nesalc.backends.outside import solve_outside
from nesalc.backends.tolerant import Tolerant
from nesalc.ir.query import Query
from nesalc.lp.milp import search
from nesalc.outcome import Budget, Outcome


@dataclass(frozen=True)
class Milp:
    def solve(self, query: Query, budget: Budget) -> Outcome:
        return solve_outside(Tolerant(search, "milp"), "milp", query, budget)
