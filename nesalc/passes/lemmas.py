"""Rules as lemmas: show `A -> B` as `A -> rule` on the front of a network and `rule -> B` on its tail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nesalc import ops
from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.simplify import violation
from nesalc.bounds.query import node_bounds
from nesalc.ir import build, graph, logic
from nesalc.ir.box import Box, split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import TRUE, Formula, Input, Node
from nesalc.ir.query import Network, Query
from nesalc.outcome import Backend, Budget, Outcome, Verdict

_MOST_WORK = 2.0  # For one half of a lemma.
_SHARE = 0.3  # Of the time, for all lemmas together. It stops a backend that counts no work.


def lemma_budget(budget: Budget) -> Budget:
    return replace(budget.capped(_SHARE * budget.remaining), hints=(), most_work=min(budget.most_work, _MOST_WORK))


@dataclass(frozen=True, eq=False)
class Lemma:
    """The conditions `neurons > thresholds` where `above`, and `neurons <= thresholds` elsewhere."""

    name: str
    neurons: Array
    above: Array
    thresholds: Array

    def matches(self, activations: Array) -> bool:
        return bool(((activations[self.neurons] > self.thresholds) == self.above).all())

    def formula(self, layer: Node) -> Formula:
        def sides(chosen: Array) -> tuple[Node, Node]:
            return build.gather(layer, self.neurons[chosen]), build.constant(Exact(self.thresholds[chosen]))

        over = logic.less(*sides(self.above)[::-1], strict=True) if self.above.any() else TRUE
        under = logic.less(*sides(~self.above), strict=False) if not self.above.all() else TRUE
        return logic.conjoin([over, under])


@dataclass(frozen=True)
class Cut:
    head: Network  # From the model's input to the layer.
    lemmas: Sequence[Lemma]


class WithLemmas:
    """A backend that tries lemmas first. Only `holds` follows from them: any failed half leads to the direct proof."""

    def __init__(self, backend: Backend, cuts: Sequence[Cut]) -> None:
        self._backend, self._cuts = backend, cuts
        self._tails: dict[bytes, Verdict] = {}  # One tail proof serves every property with that postcondition.

    def solve(self, query: Query, budget: Budget) -> Outcome:
        trial = lemma_budget(budget)
        box, _ = split_box(violation(query), query.inputs)
        candidates = list(self._candidates(query, box))
        for done, (layer, lemma) in enumerate(candidates):
            share = trial.capped(trial.remaining / (len(candidates) - done))
            if self._tail_holds(query, box, layer, lemma, share):
                front = self._backend.solve(replace(query, goal=lemma.formula(layer)), share)
                if front.verdict is Verdict.HOLDS:
                    return Outcome(Verdict.HOLDS, front.backend, notes=(f"proved through {lemma.name}",))
        outcome = self._backend.solve(query, budget)
        note = "no rule served as a lemma" if candidates else "no rule applies to this property"
        return replace(outcome, notes=(*outcome.notes, f"{note}, so it was decided directly"))

    def _candidates(self, query: Query, box: Box) -> Iterator[tuple[Node, Lemma]]:
        """The layers that the goal depends on, each with the rule that the middle of the box matches."""
        terms = set(graph.walk([query.goal]))
        with np.errstate(invalid="ignore"):
            middle = np.clip(np.nan_to_num((box.lower + box.upper) / 2, posinf=0, neginf=0), box.lower, box.upper)
        parts = np.split(middle[:, None], np.cumsum([each.size for each in query.inputs]))
        given = dict(zip(query.inputs, parts, strict=False))
        for arguments in dict.fromkeys(call.arguments for call in query.calls):
            for cut in self._cuts:
                if [each.size for each in arguments] != [each.size for each in cut.head.inputs]:
                    continue
                # Terms are equal by content, so this finds the layer only in a call of the very same weights.
                layer = cut.head.call("head", arguments).results[0].operand
                if layer in terms:
                    activations = evaluate([layer], given)[layer][:, 0]
                    yield from [(layer, lemma) for lemma in cut.lemmas if lemma.matches(activations)][:1]

    def _tail_holds(self, query: Query, box: Box, layer: Node, lemma: Lemma, budget: Budget) -> bool:
        """Whether the rule gives the goal: for any activations or, failing that, for those that the box allows."""
        free = Input("layer " + layer.key.hex()[:8], (layer.size,))
        goal, premise = graph.substitute([query.goal, query.premise], {layer: free})
        inputs: tuple[Input, ...]
        if depends_only_on(goal, free):
            inputs, assumed = (free,), [part for part in logic.conjuncts(premise) if depends_only_on(part, free)]
        else:
            inputs, assumed = (*query.inputs, free), [query.precondition, premise]
        assumed.append(lemma.formula(free))
        if ops.is_rectifier(layer):
            assumed.append(logic.atom(build.negate(free), strict=False))
        general = Query(inputs, logic.conjoin(assumed), goal)
        if self._tails.get(violation(general).key, Verdict.UNKNOWN) is Verdict.UNKNOWN:
            self._tails[violation(general).key] = self._backend.solve(
                general, budget.capped(budget.remaining / 3)
            ).verdict
        if self._tails[violation(general).key] is Verdict.HOLDS:
            return True
        lower, upper = node_bounds(logic.atom(layer, strict=False), query.inputs, box)[layer]
        if not np.isfinite([lower, upper]).all():
            return False
        assumed.append(logic.less(build.constant(Exact(lower)), free, strict=False))
        assumed.append(logic.less(free, build.constant(Exact(upper)), strict=False))
        narrow = Query(inputs, logic.conjoin(assumed), goal)
        return self._backend.solve(narrow, budget.capped(budget.remaining / 2)).verdict is Verdict.HOLDS


def depends_only_on(formula: Formula, free: Input) -> bool:
    return all(term == free for term in graph.walk([formula]) if isinstance(term, Input))
