"""Exact proofs by learning from conflicts. Each clause that the refutation needs becomes a lemma."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import pairwise, product

import numpy as np

from nesalc.audit.exact import ONE, Choice, Fact, Form, Row, Theory, combination, opposite
from nesalc.audit.formulas import variables_of
from nesalc.certify.exact import ExactSearch, write_proof
from nesalc.certify.script import Attempt, Script, stored_rationals
from nesalc.engine.logic import encoding
from nesalc.engine.logic.learning import Clause, Learner
from nesalc.engine.logic.parts import Part, parts_of
from nesalc.ir.box import split_box
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Formula

_MOST_CLAUSES = 64  # For one choice whose options have several rows.
_Steps = Generator[float, None, None]


def prove_by_learning(formula: Formula) -> Attempt:
    proof = _Lemmas(Theory(formula), formula)
    try:
        yield from proof.limit_parts(formula)
    except encoding.TooLargeError:
        return None
    for _ in proof.learner.solve():
        yield 0.0
    if proof.learner.refutation is None:
        return None
    yield from proof.derive(proof.learner.refutation)
    return proof.script


class _Lemmas:
    """The script, and the facts of its main branch. A literal is a place in the auditor's table of rows."""

    def __init__(self, theory: Theory, formula: Formula) -> None:
        self._theory, self.script, self.learner = theory, Script(), Learner(theory.unknowns)
        self._table: list[Row] = []
        self._literals: dict[object, int] = {}
        self._declared = 0
        results = [unknown for unknown in range(theory.unknowns) if theory.is_result(unknown)]
        self.script.write("exact")
        self.script.write("define", unknowns=np.array(results, int))
        self._facts = [*theory.facts(formula), *(fact for each in results for fact in theory.definition(each))]
        self._places = {fact: place for place, fact in enumerate(self._facts)}
        self._proved: dict[Clause, tuple[int, list[int]]] = {}  # Its place among the facts, and its literals.
        self._sources: dict[Clause, tuple[Fact, Sequence[Row]]] = {}
        for fact in self._facts:
            options = fact.options if isinstance(fact, Choice) else [[fact]]
            rows = [[each for each in option if isinstance(each, Row)] for option in options]
            for picked in product(*rows) if math.prod(map(len, rows)) <= _MOST_CLAUSES else ():
                self._sources[self.learner.add_clause(list(map(self._literal, picked)))] = fact, picked

    def _literal(self, row: Row) -> int:
        if (key := (frozenset(row.form.items()), row.strict)) not in self._literals:
            self._literals[key] = 2 * self.learner.add_variable(row := Row(row.form, row.strict))
            self._table += [row, opposite(row)]
        return self._literals[key]

    def _suppose(self, literals: list[int]) -> dict[int, int]:
        """Open the branch in which all are false. Returns the place of each fact that this adds, by its literal."""
        for row in self._table[self._declared :: 2]:
            unknowns = sorted(row.form.keys() - {ONE})
            numbers = stored_rationals(Exact.of([row.form.get(each, 0) for each in (*unknowns, ONE)]))
            self.script.write("row", unknowns=np.array(unknowns, int), numbers=numbers, strict=row.strict)
        self._declared = len(self._table)
        self.script.write("suppose", rows=np.array(literals, int))
        return {each ^ 1: len(self._facts) + at for at, each in enumerate(literals)}

    def _conclude(self, literals: list[int]) -> int:
        self._facts.append(Choice([[self._table[each]] for each in literals]))
        return len(self._facts) - 1

    def _sum(self, terms: Iterable[tuple[int, Fraction | int]]) -> None:
        places, factors = zip(*terms, strict=True)
        whole = Exact(Exact.of(factors).integers()[0], 1)
        self.script.write("sum", facts=np.array(places), multipliers=stored_rationals(whole))

    def derive(self, last: Clause) -> _Steps:
        stack = [last]
        while stack:
            if missing := [each for each in stack[-1].antecedents if each not in self._proved]:
                stack += missing
            elif (clause := stack.pop()) not in self._proved:
                self._prove(clause)
                yield 0.5
        self.script.write("choose", fact=self._proved[last][0])

    def _prove(self, clause: Clause) -> None:
        literals = list(clause.literals)
        true = self._suppose(literals)
        if clause.multipliers is not None:
            self._sum((true[2 * variable], factor) for variable, factor in clause.multipliers.items())
        elif clause in self._sources:
            fact, picked = self._sources[clause]
            self._restate(fact, picked, true)
        for place, own in (self._proved[each] for each in reversed(clause.antecedents)):
            left = [each for each in own if each ^ 1 not in true]
            self.script.write("choose", fact=place)
            if not left:
                break
            true[left[0]] = -1
        self._proved[clause] = self._conclude(literals), literals

    def _restate(self, fact: Fact, picked: Sequence[Row], true: dict[int, int]) -> None:
        """In each option, the picked row contradicts its opposite."""
        places = [self._places[fact]]
        if isinstance(fact, Choice):
            self.script.write("choose", fact=places[0])
            start = len(self._facts) + len(true)
            places = [start + option.index(row) for option, row in zip(fact.options, picked, strict=True)]
        for place, row in zip(places, picked, strict=True):
            self._sum([(place, 1), (true[self._literal(row) ^ 1], 1)])

    def limit_parts(self, formula: Formula) -> _Steps:
        """The engine's limits on the parts of a sum, each proved from the few facts that concern it."""
        inputs = (variables_of(formula),)
        box, rest = split_box(formula, inputs)
        own = encoding.Encoding(inputs, box, opens_layers=True)

        def translated(form: Form) -> Form:
            forms = {
                each: {ONE: Fraction(1)} if each == ONE else self._theory.form(*own.elements[each]) for each in form
            }
            return combination((factor, forms[each]) for each, factor in form.items())

        for row in own.facts(rest):
            if isinstance(row, encoding.Row) and (found := parts_of(own, row)) and found[1] >= 0:
                parts = [
                    each._replace(form=translated(each.form), watched=translated(each.watched)) for each in found[0]
                ]
                form = translated(row.form)
                total = next(each for each in self._facts if isinstance(each, Row) and each.form == form)
                yield from self._limit(total, parts, found[1])

    def _limit(self, total: Row, parts: list[Part], room: Fraction) -> _Steps:
        limits: dict[int, list[Fact]] = {}
        for fact in self._facts:
            if isinstance(fact, Row) and len(read := fact.form.keys() - {ONE}) == 1:
                limits.setdefault(read.pop(), []).append(fact)
        concerns, floors = [], []
        for part in parts:
            unknowns = (part.form.keys() | (part.watched.keys() if len(part.watched) == 1 else set())) - {ONE}
            concerns.append(
                [fact for each in unknowns for fact in (self._theory.definition(each) or limits.get(each, []))]
            )
            floor = self._literal(Row(combination([(-1, part.form), (part.least, {ONE: Fraction(1)})])))
            yield from self._search([floor], concerns[-1])
            floors.append(self._as_row(floor))
        for at, (part, facts) in enumerate(zip(parts, concerns, strict=True)):
            ceiling = self._literal(Row(combination([(1, part.form), (-part.least - room, {ONE: Fraction(1)})])))
            places = [self._places[total], *floors[:at], *floors[at + 1 :], *self._suppose([ceiling]).values()]
            self._sum((place, 1) for place in places)
            self._conclude([ceiling])
            facts = [*facts, self._facts[self._as_row(ceiling)]]
            for rows in _clauses_of(part):
                literals = list(dict.fromkeys(map(self._literal, rows)))
                yield from self._search(literals, facts)
                self._proved[self.learner.add_clause(literals)] = len(self._facts) - 1, literals

    def _as_row(self, literal: int) -> int:
        """The last fact has this one option. Returns the place of its row."""
        self.script.write("choose", fact=len(self._facts) - 1)
        self._facts.append(self._table[literal])
        return len(self._facts) - 1

    def _search(self, literals: list[int], facts: list[Fact]) -> _Steps:
        false: list[Fact] = [self._table[each ^ 1] for each in literals]
        search = ExactSearch(self._theory).refute([*facts, *false], [], frozenset(range(self._theory.unknowns)), 0)
        try:
            while True:
                next(search)
        except StopIteration as end:
            if end.value is None:
                raise encoding.TooLargeError from None
            self._suppose(literals)
            write_proof(end.value[0], [*self._facts, *false], self.script)
        self._conclude(literals)
        yield 0.0


def _clauses_of(part: Part) -> Iterator[list[Row]]:
    """Its watched form lies in one of its spans."""

    def beyond(side: int, end: Fraction) -> Row:
        return Row(combination([(side, part.watched), (-side * end, {ONE: Fraction(1)})]))

    if (start := part.spans[0][0]) is not None:
        yield [beyond(-1, start)]
    yield [beyond(1, part.spans[-1][1])]
    for (_, end), (start, _) in pairwise(part.spans):
        assert start is not None
        yield [beyond(1, end), beyond(-1, start)]
