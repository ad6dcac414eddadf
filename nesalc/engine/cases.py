"""A formula as a bounded number of cases, each a conjunction of rows that are at most zero."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nesalc.ir import build, graph, logic
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, TRUE, And, Atom, Formula, Input, Node, Or, Select
from nesalc.ir.simplify import simplify

_MOST_CASES = 512
_MOST_REGIONS = 64


@dataclass(frozen=True, eq=False)
class Cases:
    """The formula implies that the `common` rows, and all rows in one line of `own`, are at most zero."""

    common: Array
    own: Array  # [cases, rows], padded by repetition.

    def __len__(self) -> int:
        return len(self.own)

    def rows_of(self, case: int) -> Array:
        return np.union1d(self.common, self.own[case])

    def margins(self, rows: Array) -> Array:
        """The largest of each case's rows [rows, batch], as [cases, batch]."""
        return np.asarray(np.maximum(rows[self.own].max(axis=1), rows[self.common].max(axis=0, initial=-np.inf)))

    def members(self, cases: Array, size: int) -> Array:
        """Which rows belong to these cases, as [rows, batch]."""
        mask = np.zeros((size, len(cases)), dtype=bool)
        mask[self.common] = True
        mask[self.own[cases].T, np.arange(len(cases))] = True
        return mask


def cases_of(formula: Formula) -> tuple[Node, Cases]:
    """The rows and the cases of a formula that is not `FALSE`."""
    starts: dict[Node, int] = {}
    found: dict[Formula, list[frozenset[int]]] = {}
    margins: dict[Formula, Node] = {}
    ends = [0]

    def rows(node: Node) -> range:
        if node not in starts:
            starts[node] = ends[0]
            ends[0] += node.size
        return range(starts[node], starts[node] + node.size)

    def visit(part: Formula) -> list[frozenset[int]]:
        if part not in found:
            found[part] = list(dict.fromkeys(expand(part)))
        return found[part]

    def expand(part: Formula) -> list[frozenset[int]]:
        if isinstance(part, Atom):
            return [frozenset(rows(part.node))] if part.every else [frozenset([row]) for row in rows(part.node)]
        if isinstance(part, Or):
            return [case for inner in part.parts for case in visit(inner)]
        product: list[frozenset[int]] = [frozenset()]
        shared: set[int] = set()
        for inner in sorted(part.parts, key=lambda inner: -len(visit(inner))):
            factor = visit(inner)
            if len(factor) == 1:
                shared |= factor[0]
            elif len(product) == 1 or len(product) * len(factor) <= _MOST_CASES:
                product = [a | b for a, b in itertools.product(product, factor)]
            else:
                shared.update(rows(_margin(inner, margins)))
        return [case | shared for case in product]

    cases = visit(formula) if formula != TRUE else [frozenset(rows(build.constant(Exact.of([-1]))))]
    common = frozenset.intersection(*cases)
    # A case with nothing of its own makes the others redundant.
    own = [sorted(case - common) for case in cases] if common not in cases else [[max(common)]]
    width = max(map(len, own))
    padded = np.array([case + case[:1] * (width - len(case)) for case in own])
    return build.concat(list(starts)), Cases(np.array(sorted(common), dtype=int), padded)


def _margin(formula: Formula, done: dict[Formula, Node]) -> Node:
    """One value that is at most zero wherever the formula holds. Its choices are then split like neurons."""
    if formula not in done:
        if isinstance(formula, Atom):
            values, every = formula.node, formula.every
        else:
            values, every = build.concat([_margin(part, done) for part in formula.parts]), isinstance(formula, And)
        largest = build.largest(values if every else build.negate(values), values.size)
        done[formula] = largest if every else build.negate(largest)
    return done[formula]


def regions_of(formula: Formula, inputs: tuple[Input, ...], allowance: int = _MOST_REGIONS) -> Iterator[Formula]:
    """Formulas whose disjunction is this one, without `Select` nodes, and each with a box of its own."""
    if formula == FALSE:
        return
    branches = _decide_a_condition(formula) or _choose_a_box(formula, inputs, allowance)
    if branches is None:
        yield formula
        return
    for branch in branches:
        if not split_box(branch, inputs)[0].is_empty:
            yield from regions_of(branch, inputs, allowance // len(branches))


def _decide_a_condition(formula: Formula) -> list[Formula] | None:
    # The first in the walk has no other select in its condition.
    condition = next((term.condition for term in graph.walk([formula]) if isinstance(term, Select)), None)
    if condition is None:
        return None
    return [
        simplify(logic.conjoin([assumed, *graph.substitute([formula], {condition: truth})]))
        for assumed, truth in ((condition, TRUE), (logic.negate(condition), FALSE))
    ]


def _choose_a_box(formula: Formula, inputs: tuple[Input, ...], allowance: int) -> list[Formula] | None:
    parts = logic.conjuncts(formula)
    for choice in parts:
        if not isinstance(choice, Or) or (allowance < _MOST_REGIONS and len(choice.parts) > allowance):
            continue
        if all(split_box(option, inputs)[1] != option for option in choice.parts):
            others = [part for part in parts if part is not choice]
            return [logic.conjoin([*others, option]) for option in choice.parts]
    return None
