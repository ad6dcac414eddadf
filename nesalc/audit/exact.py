"""Proofs in rationals, for ties and unbounded inputs: case splits, and sums of inequalities that contradict themselves.

The *unknowns* are the elements of inputs, of operators' results and of `if`s. All else is linear in them.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nesalc.audit.operators import INCREASING
from nesalc.audit.records import (
    MOST_EXACT_BYTES,
    Reader,
    Record,
    Rejected,
    distinct_indices,
    index,
    indices,
    rationals,
    require,
)
from nesalc.audit.rules import range_of
from nesalc.ir import graph, logic
from nesalc.ir.build import MUL, SQUARE
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, And, Apply, Atom, Conv, Dense, Formula, Input, Node, Op, Output, Select

# The coefficient of each unknown that has one, and the constant term under `ONE`.
Form = dict[int, Fraction]
ONE = -1

_SIGNS = (-1, 0, 1)


@dataclass(frozen=True, eq=False)
class Row:
    """The form is below zero (`strict`) or at most zero."""

    form: Form
    strict: bool = False


@dataclass(frozen=True, eq=False)
class Choice:
    """All facts of at least one option hold."""

    options: list[list[Fact]]


Fact = Row | Choice


def combination(terms: Iterable[tuple[Fraction | int, Form]]) -> Form:
    total: Form = {}
    for factor, form in terms:
        for unknown, value in form.items():
            total[unknown] = total.get(unknown, 0) + factor * value
    return {unknown: value for unknown, value in total.items() if value}


def opposite(row: Row) -> Row:
    """Just one of the two is true."""
    return Row(combination([(-1, row.form)]), not row.strict)


def _bytes_of(fact: Fact) -> int:
    """Roughly what it takes in memory."""
    if isinstance(fact, Choice):
        return sum(_bytes_of(inner) for option in fact.options for inner in option)
    return 300 + sum(
        160 + (each.numerator.bit_length() + each.denominator.bit_length()) // 8 for each in fact.form.values()
    )


def _constant(value: float) -> Form:
    return {ONE: Fraction(value)}


def _sum(left: Form, right: Form) -> Form:
    return combination([(1, left), (1, right)])


def _less(left: Form, right: Form) -> Form:
    return combination([(1, left), (-1, right)])


def _at_most(left: Form, right: Form, strict: bool = False) -> Row:
    return Row(_less(left, right), strict)


def _equal(left: Form, right: Form) -> list[Fact]:
    return [_at_most(left, right), _at_most(right, left)]


class Theory:
    """The facts of one formula. Forms are worked out on demand, so a proof pays only for the layers that it reads."""

    def __init__(self, formula: Formula) -> None:
        self._nodes = [term for term in graph.walk([formula]) if isinstance(term, Input | Apply | Select)]
        self._starts = np.cumsum([0, *(node.size for node in self._nodes)]).tolist()
        self._start_of: dict[Node, int] = dict(zip(self._nodes, self._starts, strict=False))
        self._forms: dict[tuple[Node, int], Form] = {}
        self._facts: dict[Formula, list[Fact]] = {}
        self._definitions: dict[int, list[Fact]] = {}
        self._bytes = 0  # Of the forms.
        self.unknowns: int = self._starts[-1]

    def form(self, node: Node, element: int) -> Form:
        if node in self._start_of:
            return {self._start_of[node] + element: Fraction(1)}
        if (node, element) not in self._forms:
            parts = [(node.offset[element].item(), _constant(1))] if isinstance(node, Affine) else []
            for source, columns, values in _row_of(node, element):
                entries = zip(values.fractions(), columns.tolist(), strict=True)
                parts += [(value, self.form(source, column)) for value, column in entries if value]
            self._forms[node, element] = combination(parts)
            self._bytes += _bytes_of(Row(self._forms[node, element]))
            require(self._bytes <= MOST_EXACT_BYTES, "there are too many facts")
        return self._forms[node, element]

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

    def _element(self, unknown: int) -> tuple[Node, int]:
        place = bisect.bisect_right(self._starts, unknown) - 1
        return self._nodes[place], unknown - self._starts[place]

    def is_result(self, unknown: int) -> bool:
        return not isinstance(self._element(unknown)[0], Input)

    def definition(self, unknown: int) -> list[Fact]:
        """What is true of this unknown at every input."""
        if unknown not in self._definitions:
            self._definitions[unknown] = self._define(*self._element(unknown))
        return self._definitions[unknown]

    def _define(self, node: Node, element: int) -> list[Fact]:
        own = self.form(node, element)
        if isinstance(node, Select):
            sides = ((node.condition, node.then), (logic.negate(node.condition), node.otherwise))
            return [Choice([self.facts(side) + _equal(own, self.form(value, element)) for side, value in sides])]
        if not isinstance(node, Apply):
            return []
        name, width, span = node.op.name, node.op.width, range_of(node)
        if name in ("max", "relu"):
            members = [self.form(node.operands[0], element * width + each) for each in range(width)]
            members += [{}] if name == "relu" else []
            return [*(_at_most(each, own) for each in members), Choice([[_at_most(own, each)] for each in members])]
        facts: list[Fact] = []
        if math.isfinite(span.lowest):
            facts.append(_at_most(_constant(span.lowest), own, span.is_open))
        if math.isfinite(span.highest):
            facts.append(_at_most(own, _constant(span.highest), span.is_open))
        return facts + self._further_facts(node, element)

    def _further_facts(self, node: Apply, element: int) -> list[Fact]:
        name, own, argument = node.op.name, self.form(node, element), self.form(node.operands[0], element)
        if name == "softmax":
            first = element - element % node.op.width
            return _equal(
                combination((1, self.form(node, first + each)) for each in range(node.op.width)), _constant(1)
            )
        if name == "sign":
            return [Choice([_has_sign(argument, sign) + _equal(own, _constant(sign)) for sign in _SIGNS])]
        if name in ("floor", "round"):
            start = _sum(own, _constant(0 if name == "floor" else -0.5))
            return [_at_most(start, argument), _at_most(argument, _sum(start, _constant(1)), strict=name == "floor")]
        if (at_zero := INCREASING.get(name)) is not None:
            return [_same_signs(argument, _less(own, _constant(at_zero)))]
        return []

    def operation(self, unknown: int) -> tuple[Op | None, list[Form]]:
        """The operator of which the unknown is a result, and its operands at the same place."""
        node, element = self._element(unknown)
        if not isinstance(node, Apply) or node.op.width != 1:
            return None, []
        return node.op, [self.form(operand, element) for operand in node.operands]

    def comparison(self, first: int, second: int) -> Choice:
        """Two results of a strictly increasing operator compare as their arguments do."""
        (op, one), (other_op, other) = self.operation(first), self.operation(second)
        require(op is not None and op == other_op and INCREASING.get(op.name) is not None, "they do not compare")
        return _same_signs(_less(one[0], other[0]), _less({first: Fraction(1)}, {second: Fraction(1)}))

    def product(self, unknown: int, p: Fraction, q: Fraction) -> Choice:
        """If the unknown is a b, then (a - p)(b - q) is linear in it, and has the sign of its factors' product."""
        op, operands = self.operation(unknown)
        require(op in (MUL, SQUARE), "the unknown is no product")
        a, b = _less(operands[0], {ONE: p}), _less(operands[-1], {ONE: q})
        whole = combination([(1, {unknown: Fraction(1)}), (-q, a), (-p, b), (-p * q, _constant(1))])
        signs = [(s, t) for s in (-1, 1) for t in (-1, 1)]
        zeros = [_has_sign(factor, 0) + _has_sign(whole, 0) for factor in (a, b)]
        return Choice(zeros + [_has_sign(a, s) + _has_sign(b, t) + _has_sign(whole, s * t) for s, t in signs])

    def gap(self, unknown: int, number: Fraction) -> Choice:
        """A result of `floor` or `round` is whole, so it is not between two neighbouring whole numbers."""
        (op, operands), own, below = self.operation(unknown), {unknown: Fraction(1)}, Fraction(math.floor(number))
        require(op is not None and op.name in ("floor", "round"), "the unknown is not known to be whole")
        low: list[Fact] = [_at_most(own, {ONE: below})]
        high: list[Fact] = [_at_most({ONE: below + 1}, own)]
        if op == Op("round"):  # The half between them goes to the even one.
            half = {ONE: below + Fraction(1, 2)}
            low.append(_at_most(operands[0], half, strict=below % 2 == 1))
            high.append(_at_most(half, operands[0], strict=below % 2 == 0))
        return Choice([low, high])


def _has_sign(form: Form, sign: int) -> list[Fact]:
    return [Row(combination([(-sign, form)]), strict=True)] if sign else _equal(form, {})


def _same_signs(one: Form, other: Form) -> Choice:
    return Choice([_has_sign(one, sign) + _has_sign(other, sign) for sign in _SIGNS])


def _row_of(node: Node, element: int) -> list[tuple[Node, Array, Exact]]:
    """The nodes that an element of a linear node reads, each with the positions and their weights."""
    if isinstance(node, Affine):
        parts = [(source, matrix, slice(*matrix.row_starts[element : element + 2])) for matrix, source in node.terms]
        return [(source, matrix.columns[entries], matrix.values[entries]) for source, matrix, entries in parts]
    if isinstance(node, Dense):
        return [(node.operand, np.arange(node.operand.size), node.weight[element])]
    if isinstance(node, Output):
        return [(node.operand, np.array([element]), Exact.of([1]))]
    if not isinstance(node, Conv):
        raise Rejected(f"the auditor does not know `{type(node).__name__}`")
    rows, columns, taps = node.geometry.entries(None if node.transposed else np.array([element]))
    if node.transposed:
        columns, taps = rows[columns == element], taps[columns == element]
    return [(node.operand, columns, node.weight.reshape(-1)[taps])]


def lemma(theory: Theory, record: Record) -> list[Fact]:
    """Facts that are true at every input."""
    unknowns = distinct_indices(record["unknowns"], theory.unknowns).tolist()
    match record["step"]:
        case "define":
            return [fact for unknown in unknowns for fact in theory.definition(unknown)]
        case "compare":
            first, second = unknowns
            return [theory.comparison(first, second)]
        case "multiply":
            return [theory.product(unknowns[0], *rationals(record["numbers"], 2).fractions())]
        case "whole":
            return [theory.gap(unknowns[0], *rationals(record["numbers"], 1).fractions())]
    raise Rejected("there is no such step")


def check(formula: Formula, reader: Reader) -> None:
    """Each open branch has the number of current facts that it shares, its option's facts, and its lemmas' bytes."""
    theory, facts, places = Theory(formula), list[Fact](), dict[Fact, int]()
    table, opposites, table_size = list[Row](), dict[Fact, Row](), 0
    branches = [(0, theory.facts(formula), 0)]

    def is_refuted(fact: Fact) -> bool:
        other = opposites.get(fact)
        return other in places and facts[places[other] : places[other] + 1] == [other]

    while branches:
        shared, added, size = branches.pop()
        facts[shared:] = added
        places.update((fact, shared + at) for at, fact in enumerate(added))
        while (record := next(reader))["step"] not in ("choose", "suppose", "sum"):
            if record["step"] == "row":
                table += [row := _stated_row(theory, record), other := opposite(row)]
                opposites |= {row: other, other: row}
                table_size += 2 * _bytes_of(row)
            else:
                facts += (added := lemma(theory, record))
                # A definition is made once, and its choices may share their parts.
                size += 8 * len(added) if record["step"] == "define" else sum(map(_bytes_of, added))
            require(size + table_size <= MOST_EXACT_BYTES, "there are too many facts")
        if record["step"] == "sum":
            rows = [facts[position] for position in indices(record["facts"], len(facts))]
            _check_sum(rows, rationals(record["multipliers"], len(rows)).fractions())
            continue
        options: list[list[Fact]]
        if record["step"] == "suppose":  # All these rows are false, or else one of them is true.
            chosen = [table[each] for each in indices(record["rows"], len(table))]
            options, size = (
                [[opposites[row] for row in chosen], [Choice([[row] for row in chosen])]],
                size + 100 * len(chosen),
            )
        elif isinstance(choice := facts[index(record["fact"], len(facts))], Choice):
            options = [option for option in choice.options if not any(map(is_refuted, option))]
        else:
            raise Rejected("the fact is no choice")
        size += sum(100 + 8 * len(option) for option in options)
        require(size + table_size <= MOST_EXACT_BYTES, "there are too many facts")
        branches += [(len(facts), option, size) for option in reversed(options)]


def _stated_row(theory: Theory, record: Record) -> Row:
    unknowns = [*distinct_indices(record["unknowns"], theory.unknowns).tolist(), ONE]
    form = dict(zip(unknowns, rationals(record["numbers"], len(unknowns)).fractions(), strict=True))
    return Row(combination([(1, form)]), record["strict"] is True)


def _check_sum(facts: list[Fact], multipliers: list[Fraction]) -> None:
    rows = [fact for fact in facts if isinstance(fact, Row)]
    require(len(rows) == len(facts) and min(multipliers) > 0, "only rows can be added, with positive multipliers")
    longest = max(each.numerator.bit_length() + each.denominator.bit_length() for each in multipliers) // 8
    require(
        longest * len({unknown for row in rows for unknown in row.form}) <= MOST_EXACT_BYTES, "the sum is too large"
    )
    total = combination(zip(multipliers, (row.form for row in rows), strict=True))
    constant = total.pop(ONE, 0)
    require(not total, "the unknowns do not cancel")
    require(constant > 0 or (constant == 0 and any(row.strict for row in rows)), "the sum is no contradiction")
