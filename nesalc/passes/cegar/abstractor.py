"""The pass from a query to a sequence of smaller ones, each of which holds only if the original does."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nesalc.analysis.region import enclosing_box
from nesalc.analysis.simplify import violation
from nesalc.bounds.query import node_bounds
from nesalc.ir import graph, logic
from nesalc.ir.box import Box, split_box
from nesalc.ir.query import Point, Query
from nesalc.outcome import Budget
from nesalc.passes.cegar.layers import find_stack, is_relu, mergeable
from nesalc.passes.cegar.margin import atoms_of
from nesalc.passes.cegar.merge import Merged
from nesalc.passes.cegar.samples import InputSet, Samples, ascend, collect
from nesalc.passes.cegar.search import Search
from nesalc.passes.cegar.split import Split, split
from nesalc.replay.confirm import witness_near

_STEPS_FROM_SPURIOUS = np.geomspace(0.05, 0.005, 8)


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
    merged: Merged | None = None

    @staticmethod
    def of(query: Query, input_set: InputSet, budget: Budget) -> Abstractor:
        _, formula = split_box(violation(query), query.inputs)
        if not mergeable(atoms_of(formula)):
            raise NoAbstraction("there is no dense ReLU layer to merge")
        box = enclosing_box(violation(query), query.inputs)
        if box.is_empty or not np.isfinite(box.upper - box.lower).all():
            raise NoAbstraction("the region of the inputs is empty or unbounded")
        return Abstractor(query, box, collect(formula, query.inputs, box, input_set, budget), budget)

    def witness(self) -> Point | None:
        """A confirmed counterexample of the original among the newest samples."""
        if not self.samples.margin.min() <= 0:
            return None
        stated, _ = split_box(violation(self.query), self.query.inputs)
        return witness_near(self.query, stated, self.samples.worst)

    def mislead(self, spurious: Point) -> None:
        """Take note of a point that violates the abstract query alone. A real counterexample is often near."""
        joined = np.concatenate([spurious[each.name].floats for each in self.query.inputs])
        self.samples = ascend(self.samples.at(joined[:, None]), self.box, _STEPS_FROM_SPURIOUS, self.budget)

    def next_query(self) -> Query:
        if not self.samples.margin.min() > 0:
            raise NoAbstraction("the property has no margin to spare")
        if self.merged is None:
            self.merged, failure = self._search.coarsest(), "too few neurons are alike"
        else:
            self.merged, failure = self._search.refined(self.merged, self.samples), "refinement no longer pays"
        if self.merged is None:
            raise NoAbstraction(failure)
        abstract = self.query_of(self.merged)
        if count_relus(abstract) >= count_relus(self.query):
            raise NoAbstraction("merging leaves the query no smaller")
        return abstract

    @property
    def share_kept(self) -> float:
        """Of the unstable ReLUs, in the newest query."""
        return 1.0 if self.merged is None else self.merged.size / max(1, self.twins.stack.unstable)

    def query_of(self, merged: Merged) -> Query:
        replaced = set(logic.conjuncts(self.samples.formula))
        box = logic.conjoin(part for part in logic.conjuncts(violation(self.query)) if part not in replaced)
        return Query(self.query.inputs, box, logic.negate(merged.formula(self.samples.formula)))

    @cached_property
    def twins(self) -> Split:
        formula = self.samples.formula
        stack = find_stack(atoms_of(formula), node_bounds(formula, self.query.inputs, self.box), self.budget)
        if stack is None:
            raise NoAbstraction("the layers have no finite bounds")
        return split(stack)

    @cached_property
    def _search(self) -> Search:
        return Search(self.twins, self.samples, self.budget)
