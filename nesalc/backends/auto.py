"""The default: the built-in engine, with z3 for what is too close to call or unbounded. Neither has a tolerance."""

from dataclasses import dataclass, replace

from nesalc.analysis.simplify import violation
from nesalc.engine.decide import decide
from nesalc.engine.strategy import Options
from nesalc.ir import graph
from nesalc.ir.nodes import Conv, Dense
from nesalc.ir.query import Query
from nesalc.outcome import Budget, Outcome, Verdict

_MOST_EXACT_WEIGHTS = 40_000  # z3 needs about 7 KiB for each.
_FEW_WEIGHTS = 300  # With more, each of z3's steps takes longer: its rows are longer, and so are its numbers.


class _Fallback:
    def solve(self, query: Query, budget: Budget) -> Outcome:
        terms = graph.walk([violation(query)])
        layers = [term for term in terms if isinstance(term, Dense | Conv)]
        weights = sum(layer.size * layer.weight.size // layer.weight.shape[0] for layer in layers)
        weights += 10 * graph.tree_nodes(violation(query))
        if weights > _MOST_EXACT_WEIGHTS:
            return Outcome(Verdict.UNKNOWN, "z3", reason="the networks are too large for exact arithmetic")
        from nesalc.backends.smt import Smt

        return Smt("z3").solve(query, replace(budget, most_work=budget.most_work / max(1, weights / _FEW_WEIGHTS) ** 2))


@dataclass(frozen=True)
class Auto:
    device: str = "cpu"
    differential: bool = True

    def solve(self, query: Query, budget: Budget) -> Outcome:
        return decide(query, budget, Options(self.device, self.differential), _Fallback())
