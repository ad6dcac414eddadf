"""The loop around a backend: solve the abstraction, and refine it while its counterexamples are spurious."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nesalc.analysis.simplify import violation
from nesalc.ir.nodes import FALSE
from nesalc.ir.query import Query
from nesalc.outcome import Abstraction, Backend, Budget, Outcome, Verdict
from nesalc.passes.cegar.abstractor import Abstractor, NoAbstraction, count_relus
from nesalc.passes.cegar.samples import InputSet
from nesalc.replay.confirm import confirm

_MOST_ROUNDS = 8
_SEARCH_SHARE = 0.5  # Of the time. No round begins later.
_LEAST_SHARE = 0.1  # Of the time that is left. A round keeps this much back, and is not begun for less.


@dataclass(frozen=True)
class Cegar:
    backend: Backend
    input_set: InputSet = InputSet.GRADIENT

    def solve(self, query: Query, budget: Budget) -> Outcome:
        neurons = count_relus(query)
        sizes: list[int] = []
        try:
            with np.errstate(all="ignore"):
                outcome = self._refine(query, budget, sizes)
        except (NoAbstraction, TimeoutError) as error:
            reason = str(error) or "the abstraction used up its share of the time"
            outcome = self.backend.solve(query, budget)
            outcome = replace(outcome, notes=(*outcome.notes, f"cegar passed the query on unchanged: {reason}"))
            sizes.append(neurons)
        last = sizes[-1] if sizes else 0 if outcome.verdict is Verdict.HOLDS else neurons
        return replace(outcome, abstraction=Abstraction(neurons, last, len(sizes)))

    def _refine(self, query: Query, budget: Budget, sizes: list[int]) -> Outcome:
        """A proof or a confirmed counterexample. The size of each query handed on is added to `sizes`."""
        abstractor = Abstractor.of(query, self.input_set, budget.capped(_SEARCH_SHARE * budget.remaining))
        while (witness := abstractor.witness()) is None:
            if len(sizes) == _MOST_ROUNDS:
                raise NoAbstraction(f"{_MOST_ROUNDS} abstractions gave spurious counterexamples")
            abstract = abstractor.next_query()
            if violation(abstract) == FALSE:
                return Outcome(Verdict.HOLDS, "cegar", notes=("the engine's bounds prove it, so no solver was asked",))
            # The smaller the abstraction, the less hope there is that the original would be solved in its place.
            if (share := 1 - max(_LEAST_SHARE, abstractor.share_kept)) < _LEAST_SHARE:
                raise NoAbstraction("an abstraction would keep nearly all unstable neurons")
            sizes.append(count_relus(abstract))
            outcome = self.backend.solve(abstract, replace(budget.capped(share * budget.remaining), hints=()))
            if outcome.verdict is Verdict.HOLDS:
                return replace(outcome, notes=(abstractor.summary, *outcome.notes))
            if outcome.witness is None:
                raise NoAbstraction(f"the abstraction was not decided ({outcome.reason})")
            if confirm(query, point := {each.name: outcome.witness[each.name] for each in query.inputs}):
                return replace(outcome, witness=point)
            abstractor.mislead(outcome.witness)
        return Outcome(Verdict.VIOLATED, "cegar", witness)


def abstract_query(query: Query) -> tuple[Query, Abstraction | None]:
    """The first abstraction, for which only `holds` carries over; or the query itself if there is no smaller one."""
    try:
        with np.errstate(all="ignore"):
            abstract = Abstractor.of(query, InputSet.GRADIENT, Budget(math.inf)).next_query()
    except NoAbstraction:
        return query, None
    return abstract, Abstraction(count_relus(query), count_relus(abstract), rounds=0)
