"""A query's violation, with new inputs in place of the nodes that linear rows and ReLUs cannot define."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import Interval
from nesalc.analysis.region import coarsen, enclosing_box
from nesalc.analysis.simplify import simplify, violation
from nesalc.bounds.query import node_bounds
from nesalc.ir import build, graph, logic
from nesalc.ir.box import Box, split_box
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, Apply, Formula, Input, Node, Select, Term
from nesalc.ir.query import Query
from nesalc.ops.encodings import Unknowns, encoded, is_product
from nesalc.ops.envelopes import Envelopes


@dataclass(frozen=True, eq=False)
class SolverQuery:
    """Do any values of the inputs satisfy the formula? The query's own inputs come first."""

    inputs: tuple[Input, ...]
    formula: Formula
    labels: Mapping[Node, str] = field(default_factory=dict)  # The source's names for nodes.
    has_products: bool = False  # The solver takes products, so they are no curves.
    whole: frozenset[Input] = frozenset()  # Inputs whose elements are whole numbers.

    @staticmethod
    def of(query: Query) -> SolverQuery:
        labels: dict[Node, str] = {result: call.name for call in query.calls for result in call.results}
        labels |= {tensor.node: name for name, tensor in query.outputs.items()}
        whole = frozenset(each for each in query.inputs if each.whole)
        return SolverQuery(query.inputs, violation(query), labels, whole=whole)

    @cached_property
    def enclosure(self) -> Box:
        return enclosing_box(self.formula, self.inputs)

    @cached_property
    def is_plainly_false(self) -> bool:
        return self.formula == FALSE or self.enclosure.is_empty or split_box(self.formula, self.inputs)[0].is_empty

    @cached_property
    def bounds(self) -> dict[Term, Interval]:
        """On every term, where the formula is true. Not for one that is plainly false."""
        return node_bounds(self.formula, self.inputs, self.enclosure)

    @cached_property
    def curves(self) -> list[Apply]:
        """The nodes that the solver cannot be told exactly."""
        applied = (term for term in graph.walk([self.formula]) if isinstance(term, Apply))
        curved = (node for node in applied if not ops.traits(node).piecewise_linear)
        return [node for node in curved if not (self.has_products and is_product(node))]

    def without_selects(self, bounded: bool) -> SolverQuery:
        """An equivalent problem in which each `if` is an input that equals the branch taken."""
        selects = [term for term in graph.walk([self.formula]) if isinstance(term, Select)]
        if not selects:
            return self
        stand_ins = _stand_ins(dict.fromkeys(selects, "if"), 0)
        facts = [_takes_a_branch(stand_ins[select], select) for select in selects]
        return self._replace(stand_ins, facts + (self._ranges(stand_ins) if bounded else []))

    def with_encodings(self, bounded: bool) -> SolverQuery:
        """An equivalent problem for a solver that takes products and whole numbers."""
        if not self.curves:
            return self
        unknowns, images = Unknowns(), dict[Node, Node]()
        done: dict[Term, Any] = {}
        for term in graph.walk([self.formula]):
            rebuilt = graph.with_children(term, [done[child] for child in term.children])
            done[term] = encoded(rebuilt, unknowns)
            if isinstance(term, Node) and done[term] is not rebuilt and isinstance(done[term], Input):
                images[term] = done[term]
        formula = logic.conjoin([done[self.formula], *unknowns.facts, *(self._ranges(images) if bounded else [])])
        named = [done.get(node, node) for node in self.labels]
        problem = self._rebuilt((*self.inputs, *unknowns.inputs), formula, named)
        return replace(problem, has_products=True, whole=self.whole.union(unknowns.whole))

    def without_curves(self) -> SolverQuery:
        """A relaxation in which each curve is an input anywhere within its bounds."""
        stand_ins = _stand_ins({node: node.op.name for node in self.curves}, len(self.inputs))
        return self._replace(stand_ins, self._ranges(stand_ins)) if stand_ins else self

    def with_envelopes(self, pieces: int) -> SolverQuery:
        """A relaxation in which each curve that has an envelope is known to within about 1 / pieces²."""
        envelopes = Envelopes(pieces)
        (formula,) = graph.rewrite([self.formula], envelopes)
        formula = simplify(logic.conjoin([formula, *envelopes.facts]))
        return replace(self, inputs=(*self.inputs, *envelopes.errors), formula=formula, labels={})

    def without_maxima(self) -> SolverQuery:
        roots: list[Term] = [self.formula, *self.labels]
        formula, *named = graph.rewrite(roots, ops.expand_maxima)
        return self._rebuilt(self.inputs, formula, named)

    def _ranges(self, stand_ins: Mapping[Node, Node]) -> list[Formula]:
        if self.is_plainly_false:
            return [FALSE]
        facts = []
        for node, stand_in in stand_ins.items():
            lower, upper = coarsen(*self.bounds[node])
            for side, limits in ((build.negate(stand_in), -lower), (stand_in, upper)):
                finite = np.flatnonzero(np.isfinite(limits))
                facts.append(logic.less(build.gather(side, finite), build.constant(Exact(limits[finite])), False))
        return facts

    def _replace(self, stand_ins: Mapping[Node, Input], facts: list[Formula]) -> SolverQuery:
        roots: list[Term] = [logic.conjoin([self.formula, *facts]), *self.labels]
        formula, *named = graph.substitute(roots, stand_ins)
        return self._rebuilt((*self.inputs, *stand_ins.values()), formula, named)

    def _rebuilt(self, inputs: tuple[Input, ...], formula: Term, named: list[Term]) -> SolverQuery:
        assert isinstance(formula, Formula)
        pairs = zip(named, self.labels.values(), strict=True)
        labels = {node: label for node, label in pairs if isinstance(node, Node)}
        return replace(self, inputs=inputs, formula=simplify(formula), labels=labels)


def _stand_ins(kinds: Mapping[Node, str], taken: int) -> dict[Node, Input]:
    """No input of a query has a space in its name. Numbers up to `taken` may be in use."""
    return {
        node: Input(f"{kind} {number}", (node.size,)) for number, (node, kind) in enumerate(kinds.items(), taken + 1)
    }


def _takes_a_branch(value: Input, select: Select) -> Formula:
    branches = (select.condition, select.then), (logic.negate(select.condition), select.otherwise)
    return logic.disjoin(logic.conjoin([guard, logic.equal(value, node)]) for guard, node in branches)
