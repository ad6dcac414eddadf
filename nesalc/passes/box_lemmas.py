"""Lemmas from the property itself: a box around a layer's values, made wide enough to serve a whole family.

`A -> box` follows from the layer's bounds. `box -> B` is proved once, on the network's tail.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import Interval
from nesalc.analysis.region import coarsen, enclosing_box
from nesalc.analysis.simplify import violation
from nesalc.bounds.query import survey
from nesalc.ir import build, graph, logic
from nesalc.ir.box import Box
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Apply, Conv, Dense, Formula, Input, Term
from nesalc.ir.query import Query
from nesalc.outcome import Backend, Budget, Outcome, Verdict
from nesalc.passes.attack import strike
from nesalc.passes.lemmas import depends_only_on, lemma_budget

_MOST_CUTS = 3
_GROWTHS = (16, 4, 1, 0.25)  # What a box gains on each side, in its own widths.
_JOINT_GROWTHS = (1, 0.25, 0.05)
_SAFETY = 1.5  # A box must withstand the attack at this many times its growth, or its proof would be slow.
_MOST_DEBT = 8  # Tries at one cut, beyond the instances that its lemmas have spared a proof.


class _Tail(NamedTuple):
    """A property from one layer on."""

    variable: Input
    assumed: Formula
    goal: Formula

    def within(self, box: Interval) -> Query:
        lower, upper = (build.constant(Exact(side)) for side in box)
        limits = logic.less(lower, self.variable, False), logic.less(self.variable, upper, False)
        return Query((self.variable,), logic.conjoin([*limits, self.assumed]), self.goal)


class _Lemma(NamedTuple):
    box: Interval
    proof: Outcome


@dataclass
class WithBoxLemmas:
    """A backend that tries lemmas first. Only `holds` follows from them: any failure leads to the direct proof."""

    backend: Backend
    # By digest, so that no graph is kept alive. A family's instances have equal tails.
    _lemmas: dict[bytes, list[_Lemma]] = field(default_factory=dict)
    _debts: Counter[bytes] = field(default_factory=Counter)

    def solve(self, query: Query, budget: Budget) -> Outcome:
        try:
            with np.errstate(all="ignore"):
                outcome = self._through_a_lemma(query, lemma_budget(budget))
        except TimeoutError:
            outcome = None
        return outcome or self.backend.solve(query, budget)

    def _through_a_lemma(self, query: Query, budget: Budget) -> Outcome | None:
        region = enclosing_box(violation(query), query.inputs)
        if region.is_empty or not np.isfinite([region.lower, region.upper]).all():
            return None
        unserved = []
        for layer, tail in _cuts(query):
            key = logic.implies(tail.assumed, tail.goal).key
            if self._debts[key] >= _MOST_DEBT:
                continue
            box = _bounds(layer, query, region, budget)
            for lemma in self._lemmas.get(key, []):
                if (lemma.box[0] <= box[0]).all() and (box[1] <= lemma.box[1]).all():
                    self._debts[key] -= 1
                    return _proved(lemma, "an earlier")
            unserved += [(layer, tail, key, box)] if np.isfinite(box).all() else []
        for layer, tail, key, box in unserved:
            self._debts[key] += 1
            if found := self._generalised(layer, tail, box, self._lemmas.setdefault(key, []), budget):
                self._lemmas[key].append(found)
                return _proved(found, "a new")
        return None

    def _generalised(
        self, layer: Apply, tail: _Tail, box: Interval, known: list[_Lemma], budget: Budget
    ) -> _Lemma | None:
        """The attack chooses the box, so that the backend is asked once."""
        # Instances of a family lie close, so a box that takes in the last one is likely to take in the next.
        seeds = [(np.minimum(box[0], lemma.box[0]), np.maximum(box[1], lemma.box[1])) for lemma in known[-1:]]
        candidates = [*product(seeds, _JOINT_GROWTHS), *product([box], _GROWTHS)]
        for seed, growth in candidates:
            if strike(tail.within(_grown(layer, seed, _SAFETY * growth)), budget).witness is None:
                proof = self.backend.solve(tail.within(wide := _grown(layer, seed, growth)), budget)
                return _Lemma(wide, proof) if proof.verdict is Verdict.HOLDS else None
        return None


def _proved(lemma: _Lemma, which: str) -> Outcome:
    note = f"proved through {which} lemma: a box around a layer of {len(lemma.box[0]):,} neurons"
    return replace(lemma.proof, abstraction=None, notes=(note, *lemma.proof.notes))


def _cuts(query: Query) -> Iterator[tuple[Apply, _Tail]]:
    """A few layers through which alone the goal reads the inputs, and after which weights follow. Late ones first.

    Their tails are the cheapest to prove, and siblings differ least there.
    """
    terms = graph.walk([query.goal])
    weighted: set[Term] = set(graph.walk(term for term in terms if isinstance(term, Dense | Conv)))

    def is_cut(term: Term) -> bool:
        return not any(isinstance(each, Input) for each in graph.walk([query.goal], {term}))

    layers = [term for term in terms if isinstance(term, Apply) and term in weighted and is_cut(term)]
    for place in np.unique(np.linspace(0, len(layers) - 1, min(len(layers), _MOST_CUTS)).round().astype(int))[::-1]:
        variable = Input("layer of the lemma", (layers[place].size,))  # No program can give an input this name.
        goal, premise = graph.substitute([query.goal, query.premise], {layers[place]: variable})
        assumed = logic.conjoin(part for part in logic.conjuncts(premise) if depends_only_on(part, variable))
        yield layers[place], _Tail(variable, assumed, goal)


def _bounds(layer: Apply, query: Query, region: Box, budget: Budget) -> Interval:
    lower, upper = survey(logic.atom(layer, strict=False), query.inputs, region, budget).bounds[layer]
    return lower, upper


def _grown(layer: Apply, box: Interval, growth: float) -> Interval:
    """Within the operator's range. A neuron that is constant here gets some room too, since a sibling may move it."""
    width, limits = box[1] - box[0], ops.traits(layer).range
    room = growth * (width + width.mean()) / 2
    lower, upper = coarsen(box[0] - room, box[1] + room)
    return np.minimum(lower.clip(min=limits.least), box[0]), np.maximum(upper.clip(max=limits.greatest), box[1])
