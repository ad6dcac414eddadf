"""Assertions as formulas. The comparisons under one connective become the rows of one atom."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from nesalc.data.decimals import exact_decimals
from nesalc.ir import logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Formula
from nesalc.ir.sparse import Sparse
from nesalc.vnnlib.arithmetic import Arithmetic, negated, total
from nesalc.vnnlib.reader import Form, Group, Run, RunOf, Text, Word
from nesalc.vnnlib.variables import CONSTANT, Linear, UnknownVariableError, Variables

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "=": "!=", "!=": "=="}


@dataclass
class _Junction:
    """An `and` (`every`) or an `or` while its members are being read."""

    every: bool
    rows: list[tuple[Linear, bool]] = field(default_factory=list)  # Below zero if strict, else at most zero.
    parts: list[Formula] = field(default_factory=list)
    inner: list[_Junction] = field(default_factory=list)

    def of_kind(self, every: bool) -> _Junction:
        """Where the members of a connective go that stands under this one."""
        if every == self.every:
            return self
        self.inner.append(_Junction(every))
        return self.inner[-1]


class Conditions:
    def __init__(self, text: Text, variables: Variables) -> None:
        self._text, self._variables = text, variables
        self._arithmetic = Arithmetic(text, variables)

    def conjunction(self, forms: Iterable[Form]) -> Formula:
        junction = _Junction(every=True)
        for form in forms:
            self._add(junction, form, True)
        return self._formula(junction)

    def _add(self, junction: _Junction, form: Form, truth: bool) -> None:
        """Add the form, or its negation if `truth` is false."""
        if isinstance(form, Run) and form.kind is not RunOf.DECLARATIONS:
            self._add_bounds(junction, form, truth)
        elif isinstance(form, Word) and form.text in ("true", "false"):
            junction.of_kind((form.text == "true") == truth)
        elif isinstance(form, Group) and form.head in _OPPOSITES:
            self._add_comparison(junction, form, truth)
        elif isinstance(form, Group) and form.head in ("and", "or", "not", "=>"):
            self._add_connective(junction, form, truth)
        else:
            raise self._text.error(form, "expected a comparison such as `(<= a b)`, or `and` or `or` of comparisons")

    def _add_connective(self, junction: _Junction, form: Group, truth: bool) -> None:
        operands = form.operands
        if form.head in ("and", "or"):
            alone = len(operands) == 1 and not isinstance(operands[0], Run)
            target = junction if alone else junction.of_kind((form.head == "and") == truth)
            for operand in operands:
                self._add(target, self._member(operand), truth)
        elif len(operands) != (count := 1 if form.head == "not" else 2) or any(isinstance(o, Run) for o in operands):
            raise self._text.error(form, f"`{form.head}` takes {'one operand' if count == 1 else 'two operands'}")
        elif form.head == "not":
            self._add(junction, operands[0], not truth)
        else:
            target = junction.of_kind(not truth)
            self._add(target, operands[0], not truth)
            self._add(target, operands[1], truth)

    def _member(self, form: Form) -> Form:
        if isinstance(form, Run) and form.kind is RunOf.ASSERTED_BOUNDS:
            raise self._text.error(form, "`assert` cannot stand inside a formula", "a `)` may be missing before it")
        return form

    def _add_comparison(self, junction: _Junction, form: Group, truth: bool) -> None:
        sides = list(map(self._arithmetic.for_type_of(form.operands).linear, form.operands))
        if len(sides) < 2 or (len(sides) > 2 and form.head == "!="):
            raise self._text.error(form, f"`{form.head}` compares two values")
        relation = form.head if truth else _OPPOSITES[form.head]
        chain = junction if len(sides) == 2 else junction.of_kind(truth)
        for left, right in itertools.pairwise(sides):
            difference = total([right, negated(left)] if relation[0] == ">" else [left, negated(right)])
            if relation[0] in "<>":
                chain.rows.append((difference, len(relation) == 1))
            else:
                differs = relation == "!="
                chain.of_kind(not differs).rows += [(difference, differs), (negated(difference), differs)]

    def _add_bounds(self, junction: _Junction, run: Run, truth: bool) -> None:
        words = self._text.words(run)
        relations, names, numbers = words[::3], words[1::3], words[2::3]
        columns = None
        with suppress(UnknownVariableError):
            columns = np.array(list(map(self._variables.__getitem__, names)))
        if columns is None or self._variables.formats:
            for form in self._text.one_by_one(run):  # This finds the place of a fault, and the type of a literal.
                assert isinstance(form, Group)
                self._add(junction, form if run.kind is RunOf.BOUNDS else form.items[1], truth)
            return
        marks = np.array(relations, "S2").view(np.uint8).reshape(-1, 2)
        signs = np.where((marks[:, 0] == ord("<")) == truth, 1, -1)
        strict = (marks[:, 1] != ord("=")) == truth
        matrix = Sparse(len(columns), self._variables.count, np.arange(len(columns)), columns, Exact(signs))
        numerators, denominator = exact_decimals(numbers)
        offset = Exact.ratio(np.array(numerators, object) * -signs, denominator)
        junction.parts += self._variables.atoms(matrix, offset, strict, junction.every)

    def _formula(self, junction: _Junction) -> Formula:
        parts = [*junction.parts, *self._atoms(junction), *map(self._formula, junction.inner)]
        return logic.conjoin(parts) if junction.every else logic.disjoin(parts)

    def _atoms(self, junction: _Junction) -> list[Formula]:
        if not junction.rows:
            return []
        forms, strict = zip(*junction.rows, strict=True)
        entries = [(row, column) for row, form in enumerate(forms) for column in form if column != CONSTANT]
        rows, columns = np.array(entries, np.int64).reshape(-1, 2).T
        factors = Exact.of([forms[row][column] for row, column in entries])
        matrix = Sparse.of(len(forms), self._variables.count, rows, columns, factors)
        offset = Exact.of([form.get(CONSTANT, 0) for form in forms])
        return self._variables.atoms(matrix, offset, np.array(strict), junction.every)
