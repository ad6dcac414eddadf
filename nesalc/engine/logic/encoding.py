"""A formula as clauses. Results of operators are free *unknowns* until they are defined, and so are closed layers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nesalc import ops, work
from nesalc.engine.logic.learning import Learner
from nesalc.ir import logic
from nesalc.ir.box import Box
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Affine, And, Apply, Atom, Dense, Formula, Input, Node, Output, Select
from nesalc.lp.rational import ONE, Form
from nesalc.ops.definition import Domain

_MOST_UNKNOWNS = 2**30
_MOST_ENTRIES = 200_000
_WORK_PER_ENTRY, _WORK_PER_FORM = 3e-6, 3e-5


class TooLargeError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Row:
    form: Form
    strict: bool = False


@dataclass(frozen=True, eq=False)
class Choice:
    options: Sequence[Sequence[Fact]]


Fact = Row | Choice


def combined(*terms: tuple[Fraction | int, Form]) -> Form:
    total: Form = {}
    for factor, form in terms:
        for unknown, value in form.items():
            total[unknown] = total.get(unknown, 0) + factor * value
    return {unknown: value for unknown, value in total.items() if value}


def constant(value: Fraction | float) -> Form:
    return {ONE: Fraction(value)}


def at_most(left: Form, right: Form, strict: bool = False) -> Row:
    return Row(combined((1, left), (-1, right)), strict)


def _equal(left: Form, right: Form) -> list[Fact]:
    return [at_most(left, right), at_most(right, left)]


class Encoding:
    def __init__(self, inputs: tuple[Input, ...], box: Box, opens_layers: bool) -> None:
        self.learner, self.box, self._opens_layers = Learner(_MOST_UNKNOWNS), box, opens_layers
        self._starts: dict[Node, int] = dict(
            zip(inputs, np.cumsum([0, *(each.size for each in inputs)]).tolist(), strict=False)
        )
        self.elements: list[tuple[Node, int]] = []  # Of each unknown.
        self.positions: dict[int, int] = {}  # Of the unknowns that are inputs, among the joined inputs.
        self._forms: dict[tuple[Node, int], Form] = {}
        self._facts: dict[Formula, list[Fact]] = {}
        self._literals: dict[object, int] = {}
        self._defined = self._entries = 0

    def form(self, node: Node, element: int) -> Form:
        if (node, element) not in self._forms:
            self._forms[node, element] = form = self._new_form(node, element)
            self._count(len(form))
        return self._forms[node, element]

    def _count(self, entries: int) -> None:
        work.charge(_WORK_PER_FORM + _WORK_PER_ENTRY * entries)
        self._entries += entries + 10
        if self._entries > _MOST_ENTRIES:
            raise TooLargeError

    def _new_form(self, node: Node, element: int) -> Form:
        if isinstance(node, Output):
            return self.form(node.operand, element)
        if isinstance(node, Affine):
            terms = [(node.offset[element].item(), constant(1))]
            for matrix, source in node.terms:
                own = slice(*matrix.row_starts[element : element + 2])
                terms += self._terms(source, matrix.columns[own].tolist(), matrix.values[own])
            return combined(*terms)
        if isinstance(node, Dense) and self._opens_layers:
            columns = np.flatnonzero((weights := node.weight[element]).signs())
            return combined(*self._terms(node.operand, columns.tolist(), weights[columns]))
        own_form = {len(self.elements): Fraction(1)}
        if node in self._starts:
            self.positions[len(self.elements)] = position = self._starts[node] + element
            for limits, sign in ((self.box.below, -1), (self.box.above, 1)):
                if limits.present[position]:
                    limit = constant(limits.values[position].item())
                    self.add([at_most(combined((sign, own_form)), limit, bool(limits.strict[position]))])
        self.elements.append((node, element))
        return own_form

    def _terms(self, source: Node, columns: list[int], values: Exact) -> list[tuple[Fraction, Form]]:
        factors = values.fractions() if columns else []
        terms = [(factor, self.form(source, column)) for factor, column in zip(factors, columns, strict=True)]
        self._count(sum(len(form) for _, form in terms))
        return terms

    def facts(self, formula: Formula) -> list[Fact]:
        if formula not in self._facts:
            options: list[list[Fact]]
            if isinstance(formula, Atom):
                options = [[Row(self.form(formula.node, each), formula.strict)] for each in range(formula.node.size)]
            else:
                options = [self.facts(part) for part in formula.parts]
            every = formula.every if isinstance(formula, Atom) else isinstance(formula, And)
            self._facts[formula] = [fact for option in options for fact in option] if every else [Choice(options)]
        return self._facts[formula]

    def add(self, facts: Iterable[Fact], unless: Sequence[int] = ()) -> None:
        for fact in facts:
            options = fact.options if isinstance(fact, Choice) else [[fact]]
            self.learner.add_clause([*unless, *map(self._literal, options)])

    def _literal(self, option: Sequence[Fact]) -> int:
        """One that implies all the facts."""
        row = option[0] if len(option) == 1 and isinstance(option[0], Row) else None
        key = tuple(option) if row is None else (frozenset(row.form.items()), row.strict)
        if key not in self._literals:
            self._count(0 if row is None else len(row.form))
            self._literals[key] = 2 * self.learner.add_variable(row)
            self.add(option if row is None else (), unless=[self._literals[key] + 1])
        return self._literals[key]

    def define_more(self) -> bool:
        """Add what is always true of the unknowns that have turned up since the last time, if anything."""
        fresh, self._defined = self.elements[self._defined :], len(self.elements)
        self.add(facts := [fact for node, element in fresh for fact in self._definition(node, element)])
        return bool(facts)

    def _definition(self, node: Node, element: int) -> list[Fact]:
        own = self.form(node, element)
        if isinstance(node, Select):
            sides = ((node.condition, node.then), (logic.negate(node.condition), node.otherwise))
            return [Choice([self.facts(side) + _equal(own, self.form(value, element)) for side, value in sides])]
        if not isinstance(node, Apply):
            return []
        traits, width = ops.traits(node), node.op.width
        if traits.takes_largest or traits.rectifies:
            members = [self.form(node.operand, element * width + each) for each in range(width)]
            members += [{}] * traits.rectifies
            return [*(at_most(each, own) for each in members), Choice([[at_most(own, each)] for each in members])]
        least, greatest, is_open = traits.range
        facts: list[Fact] = [at_most(constant(least), own, is_open)] if math.isfinite(least) else []
        facts += [at_most(own, constant(greatest), is_open)] if math.isfinite(greatest) else []
        if node.op.name == "softmax":
            run = range(element - element % width, element - element % width + width)
            facts += _equal(combined(*((1, self.form(node, each)) for each in run)), constant(1))
        elif traits.keeps_order and width == 1 and traits.domain is Domain.ALL:
            facts += self._signs(node, element)
        return facts

    def _signs(self, node: Apply, element: int) -> list[Fact]:
        """An increasing curve is above its value at zero just where its argument is positive."""
        if (at_zero := ops.of(node.op).exact(Exact.zeros(1))) is None:
            return []
        pairs = [(self.form(node.operand, element), constant(0)), (self.form(node, element), constant(at_zero.item()))]
        below = [at_most(value, level, strict=True) for value, level in pairs]
        above = [at_most(level, value, strict=True) for value, level in pairs]
        return [Choice([below, [fact for pair in pairs for fact in _equal(*pair)], above])]
