"""A formula as a bounded number of cases, each a conjunction of rows that are at most zero."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from nesalc.analysis.normal_form import Margins, NormalForm, Normalizer
from nesalc.analysis.simplify import simplify
from nesalc.ir import build, graph, logic
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, TRUE, Atom, Formula, Input, Node, Or, Select

_MOST_CASES = 512
_MOST_REGIONS = 64


@dataclass(frozen=True, eq=False)
class Cases:
    """The formula implies that the `common` rows, and all rows in one line of `own`, are at most zero."""

    common: Array
    own: Array  # [cases, rows], padded by repetition.
    # For `nesalc.ranges`: the rows whose ceilings fall from zero between the turns of a search, and all ceilings.
    falling: Array = field(default_factory=lambda: np.zeros(0, int))
    ceilings: Array = field(default_factory=lambda: np.zeros((1, 1), np.float32))

    def __len__(self) -> int:
        return len(self.own)

    def rows_of(self, case: int) -> Array:
        return np.union1d(self.common, self.own[case])

    def excess(self, rows: Array, chosen: Array | slice = slice(None)) -> Array:
        """Of the values of the chosen rows, over their ceilings."""
        return rows - self.ceilings[chosen] if len(self.falling) else rows

    def margins(self, rows: Array) -> Array:
        """The largest of each case's rows [rows, batch], as [cases, batch]."""
        rows = self.excess(rows)
        return np.asarray(np.maximum(rows[self.own].max(axis=1), rows[self.common].max(axis=0, initial=-np.inf)))

    def members(self, cases: Array, size: int) -> Array:
        """Which rows belong to these cases, as [rows, batch]."""
        mask = np.zeros((size, len(cases)), dtype=bool)
        mask[self.common] = True
        mask[self.own[cases].T, np.arange(len(cases))] = True
        return mask


def cases_of(formula: Formula) -> tuple[Node, Cases]:
    """The rows and the cases of a formula that is not `FALSE`."""
    form = normal_form_of(formula, Margins())
    return build.concat(form.nodes), cases_in(form)


def normal_form_of(formula: Formula, margins: Margins) -> NormalForm:
    normalizer = Normalizer(lambda cases, _: cases <= _MOST_CASES, np.inf, margins)
    return normalizer.normal_form(formula if formula != TRUE else Atom(build.constant(Exact.of([-1])), False))


def cases_in(form: NormalForm) -> Cases:
    common = frozenset(form.common) | frozenset.intersection(*map(frozenset, form.alternatives))
    own = [sorted(set(case) - common) for case in form.alternatives]
    own = own if all(own) else [[max(common)]]  # A case with nothing of its own makes the others redundant.
    width = max(map(len, own))
    padded = np.array([case + case[:1] * (width - len(case)) for case in own])
    return Cases(np.array(sorted(common), dtype=int), padded)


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
