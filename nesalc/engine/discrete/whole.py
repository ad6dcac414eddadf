"""Exact rewrites for inputs that take only whole numbers, or only a few values."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from nesalc.analysis.evaluate import evaluate_exactly
from nesalc.ir import build, graph, logic
from nesalc.ir.box import input_rows
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, And, Atom, Formula, Input, Node, Or, Term
from nesalc.ir.query import Point, Query
from nesalc.ir.sparse import Sparse

_MOST_STEPS = 2**20  # From the least value of a set to its greatest.


def rounded(formula: Formula, inputs: tuple[Input, ...]) -> Formula:
    """Each comparison of whole inputs alone becomes weak and tight: `2n < 5` is `n <= 2`."""
    whole = tuple(each for each in inputs if each.whole)
    if not whole:
        return formula
    return graph.rewrite([formula], lambda term: _rounded(term, whole) if isinstance(term, Atom) else term)[0]


def _rounded(atom: Atom, whole: tuple[Input, ...]) -> Formula:
    matrix, offset = input_rows(atom.node, whole)
    rows = np.flatnonzero(matrix.row_counts)
    if not len(rows):
        return atom
    numerators, denominator = matrix.values.integers()
    divisors = np.gcd.reduceat(abs(numerators), matrix.row_starts[rows])
    limits = [-each * denominator / divisor for each, divisor in zip(offset[rows].fractions(), divisors, strict=True)]
    tight = Exact.of([1 - math.ceil(limit) if atom.strict else -math.floor(limit) for limit in limits])
    lines = np.searchsorted(rows, matrix.rows)
    factors = Sparse(len(rows), matrix.width, lines, matrix.columns, Exact.ratio(numerators // divisors[lines], 1))
    own = logic.atom(build.affine([(factors, build.concat(whole))], tight), False, atom.every)
    others = logic.atom(build.gather(atom.node, np.flatnonzero(matrix.row_counts == 0)), atom.strict, atom.every)
    return (logic.conjoin if atom.every else logic.disjoin)([own, others])


@dataclass(frozen=True)
class Counted:
    """A query in which each input that `or` confines to a finite set is a whole number of steps."""

    query: Query
    originals: dict[Input, Node]  # In terms of the new inputs.

    @staticmethod
    def of(formula: Formula, inputs: tuple[Input, ...]) -> "Counted | None":
        kinds = np.repeat([each.whole for each in inputs], [each.size for each in inputs])
        sets: dict[int, list[Fraction]] = {}
        rest = []
        for part in logic.conjuncts(formula):
            position, values = _finite_set(part, inputs) or (-1, [])
            if values and not kinds[position] and _step(values) * _MOST_STEPS >= values[-1] - values[0]:
                sets[position], kinds[position] = values, True
            else:
                rest.append(part)
        if not sets:
            return None
        rest += [_is_among(build.gather(build.concat(inputs), np.array([at])), sets[at]) for at in sets]
        scales = {at: (values[0], _step(values)) for at, values in sets.items()}
        new = tuple(Input(str(kind), (int(n),), kind) for kind in (True, False) if (n := (kinds == kind).sum()))
        starts, steps = zip(*(scales.get(at, (0, 1)) for at in range(len(kinds))), strict=True)
        places = np.argsort(np.argsort(~kinds, kind="stable"))
        joined = build.affine(
            [(Sparse.diagonal(Exact.of(steps)), build.gather(build.concat(new), places))], Exact.of(starts)
        )
        owners = np.repeat(np.arange(len(inputs)), [each.size for each in inputs])
        originals = {each: build.gather(joined, np.flatnonzero(owners == at)) for at, each in enumerate(inputs)}
        return Counted(Query(new, graph.substitute([logic.conjoin(rest)], originals)[0], FALSE), originals)

    def original(self, point: Point) -> Point:
        values: dict[Term, Any] = {each: point[each.name] for each in self.query.inputs}
        evaluate_exactly(self.originals.values(), values)
        return {each.name: values[node] for each, node in self.originals.items()}


def _finite_set(formula: Formula, inputs: tuple[Input, ...]) -> tuple[int, list[Fraction]] | None:
    """The position among the joined inputs, and the values in order, of `x == a or x == b or ...`."""
    if not isinstance(formula, Or):
        return None
    equations = set()
    for option in formula.parts:
        if not isinstance(option, And) or len(option.parts) != 2:
            return None
        sides = sorted(side for part in option.parts for side in _limit(part, inputs))
        if len(sides) != 2 or sides[0][:2] != sides[1][:2] or sides[0][2] == sides[1][2]:
            return None
        equations.add(sides[0][:2])
    positions = {position for position, _ in equations}
    return (positions.pop(), sorted(value for _, value in equations)) if len(positions) == 1 else None


def _limit(formula: Formula, inputs: tuple[Input, ...]) -> Iterator[tuple[int, Fraction, bool]]:
    """The position, the value and whether it is an upper one, if the formula is one weak limit."""
    if isinstance(formula, Atom) and formula.node.size == 1 and not formula.strict:
        matrix, offset = input_rows(formula.node, inputs)
        if matrix.count == 1:
            yield int(matrix.columns[0]), -offset.item() / matrix.values.item(), matrix.values.item() > 0


def _step(values: list[Fraction]) -> Fraction:
    numerators, denominator = Exact.of([value - values[0] for value in values]).integers()
    return Fraction(math.gcd(*numerators), denominator) or Fraction(1)


def _is_among(scalar: Node, values: list[Fraction]) -> Formula:
    """For a scalar that lies on the values' grid: it is within their range, and in none of their gaps."""
    step = _step(values)

    def compared(value: Fraction, sign: int) -> Formula:
        return logic.atom(build.scale(build.subtract(scalar, build.constant(Exact.of(value))), Exact.of(sign)), False)

    gaps = [
        logic.disjoin([compared(low, 1), compared(high, -1)]) for low, high in pairwise(values) if high - low > step
    ]
    return logic.conjoin([compared(values[0], -1), compared(values[-1], 1), *gaps])


def whole_variables(inputs: Node, is_whole_input: Array, variables: Input) -> Array:
    """Which variables must be whole, given the inputs as an affine function of them."""
    matrix, offset = input_rows(inputs, (variables,))
    is_whole = np.zeros(variables.size, bool)
    numerators, denominator = matrix.values.integers()
    is_unit, is_fraction = abs(numerators) == denominator, numerators % denominator != 0
    usable = is_whole_input & np.array([each.denominator == 1 for each in offset.fractions()])
    while True:
        is_doubtful = is_fraction | ~is_whole[matrix.columns]
        is_last = usable & (np.bincount(matrix.rows, is_doubtful, matrix.height) == 1)
        if not len(found := matrix.columns[is_doubtful & is_unit & is_last[matrix.rows]]):
            return is_whole
        is_whole[found] = True
