"""The built-in engine alone."""

from dataclasses import dataclass

from nesalc.engine.decide import decide
from nesalc.engine.strategy import Options
from nesalc.ir.query import Query
from nesalc.outcome import Budget, Outcome


@dataclass(frozen=True)
class Native:
    device: str = "cpu"
    differential: bool = True

    def solve(self, query: Query, budget: Budget) -> Outcome:
        return decide(query, budget, Options(self.device, self.differential))
