"""The pass from a query to a sequence of smaller ones, each of which holds only if the original does."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nesalc.analysis.region import enclosing_box
from nesalc.analysis.simplify import violation
from nesalc.bounds.query import Survey, survey
from nesalc.ir import graph, logic
from nesalc.ir.box import Box, split_box
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Formula
from nesalc.ir.query import Point, Query
from nesalc.outcome import Budget
from nesalc.passes.attack import strike
from nesalc.passes.cegar.condense import condensed
from nesalc.passes.cegar.layers import find_stack, is_relu
from nesalc.passes.cegar.margin import atoms_of
from nesalc.passes.cegar.merge import Merged
from nesalc.passes.cegar.noise import Reduced, is_layer
from nesalc.passes.cegar.restoring import Restorer
from nesalc.passes.cegar.samples import InputSet, Samples, ascend, collect
from nesalc.passes.cegar.search import Search
from nesalc.passes.cegar.split import Split, split
from nesalc.replay.confirm import witness_near

_STEPS_FROM_SPURIOUS = np.geomspace(0.05, 0.005, 8)
_ATTACK_ROUNDS = 3
_MOST_TIGHTENING = 4e9  # In the units of `Root.tightening_cost`.
_LOG = logging.getLogger(__name__)


class NoAbstraction(Exception):
    """The original query is the better one to solve. The message says why."""


def count_relus(query: Query) -> int:
    return sum(term.size for term in graph.walk([violation(query)]) if is_relu(term))


@dataclass(eq=False)
class Abstractor:
    """Each step raises `NoAbstraction` if it cannot help, and `TimeoutError` at the end of its budget."""

    query: Query
    box: Box  # Around every counterexample. An abstraction need be valid only there.
    samples: Samples  # The newest: the input set at first, then the points around each spurious counterexample.
    budget: Budget
    found: Point | None = None  # By the engine's attack.
    current: Merged | Reduced | None = None
    _spurious: Point | None = None

    @staticmethod
    def of(query: Query, input_set: InputSet, budget: Budget) -> Abstractor:
        _, formula = split_box(violation(query), query.inputs)
        if not any(map(is_layer, graph.walk([formula]))):
            raise NoAbstraction("there is no layer of neurons to abstract")
        box = enclosing_box(violation(query), query.inputs)
        if box.is_empty or not np.isfinite(box.upper - box.lower).all():
            raise NoAbstraction("the region of the inputs is empty or unbounded")
        if input_set is InputSet.RANDOM:
            return Abstractor(query, box, collect(formula, query.inputs, box, input_set, budget), budget)
        found, seeds = strike(query, budget, _ATTACK_ROUNDS)
        if found is not None:
            return Abstractor(query, box, Samples(formula, query.inputs, seeds), budget, found)
        return Abstractor(query, box, collect(formula, query.inputs, box, input_set, budget, seeds), budget)

    def witness(self) -> Point | None:
        """A confirmed counterexample of the original among the newest samples."""
        if self.found is not None or not self.samples.margin.min() <= 0:
            return self.found
        stated, _ = split_box(violation(self.query), self.query.inputs)
        return witness_near(self.query, stated, self.samples.worst)

    def mislead(self, spurious: Point) -> None:
        """Take note of a point that violates the abstract query alone. A real counterexample is often near."""
        self._spurious, joined = spurious, np.concatenate([spurious[each.name].floats for each in self.query.inputs])
        self.samples = ascend(self.samples.at(joined[:, None]), self.box, _STEPS_FROM_SPURIOUS, self.budget)

    def next_query(self) -> Query:
        if not self.samples.margin.min() > 0:
            raise NoAbstraction("the property has no margin to spare")
        failure = "too few neurons are alike or nearly linear" if self.current is None else "refinement no longer pays"
        self.current = self._coarsest() if self.current is None else self._refined(self.current)
        if self.current is None or self.share_kept >= 1:
            raise NoAbstraction(failure)
        _LOG.info("cegar: %s", self.summary)
        abstract = self.query_of(self.current)
        if isinstance(self.current, Merged) and count_relus(abstract) >= count_relus(self.query):
            raise NoAbstraction("the abstraction leaves the query no smaller")
        return abstract

    def _coarsest(self) -> Merged | Reduced | None:
        """Whichever of the two abstractions keeps fewer neurons."""
        reduced = self.restorer.coarsest()
        rival = self.unstable if reduced is None else reduced.size
        merged = self._merging.coarsest(rival - 1) if rival and self._merging else None
        return merged or reduced

    def _refined(self, current: Merged | Reduced) -> Merged | Reduced | None:
        if isinstance(current, Merged):
            return self._merging.refined(current, self.samples, self.unstable - 1) if self._merging else None
        assert self._spurious is not None
        joined: Array = np.concatenate([self._spurious[each.name].floats for each in current.inputs])
        return self.restorer.refined(current, joined)

    @property
    def unstable(self) -> int:
        """The neurons that are not linear within the engine's bounds."""
        return self.restorer.unstable

    @property
    def share_kept(self) -> float:
        """Of the unstable neurons, in the newest query."""
        return 1.0 if self.current is None else self.current.size / max(1, self.unstable)

    @property
    def summary(self) -> str:
        method = "merging" if isinstance(self.current, Merged) else "noise"
        return f"{method} leaves {self.current.size if self.current else 0:,} of {self.unstable:,} unstable neurons"

    def query_of(self, abstraction: Merged | Reduced) -> Query:
        if isinstance(abstraction, Reduced):
            box = logic.conjoin([self._stated_box, abstraction.limits])
            formula = condensed(abstraction.formula, abstraction.inputs, box, self.budget)
            return Query(abstraction.inputs, box, logic.negate(formula))
        return Query(self.query.inputs, self._stated_box, logic.negate(abstraction.formula(self.samples.formula)))

    @cached_property
    def _stated_box(self) -> Formula:
        replaced = set(logic.conjuncts(self.samples.formula))
        return logic.conjoin(part for part in logic.conjuncts(violation(self.query)) if part not in replaced)

    @cached_property
    def known(self) -> Survey:
        return survey(self.samples.formula, self.query.inputs, self.box, self.budget, _MOST_TIGHTENING)

    @cached_property
    def twins(self) -> Split | None:
        """None if no layer can be merged."""
        stack = find_stack(atoms_of(self.samples.formula), self.known.bounds, self.budget)
        return split(stack) if stack else None

    @cached_property
    def _merging(self) -> Search | None:
        return Search(self.twins, self.samples, self.budget) if self.twins else None

    @cached_property
    def restorer(self) -> Restorer:
        formula, margin = self.samples.formula, float(self.samples.margin.min())
        return Restorer.of(self.query.inputs, self._stated_box, formula, self.known, margin, self.budget)
