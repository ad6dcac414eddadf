"""Under which condition each element of a graph is defined.

Conditions are numbered, and refer to earlier ones, so that a loop's steps cost the same however many came before.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from nesalc import ops
from nesalc.analysis.signs import SIGNS
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Affine, And, Apply, Atom, Conv, Dense, Formula, Node, Output, Select, Term

ALWAYS = 0


@dataclass(frozen=True)
class AllOf:
    parts: frozenset[int]


@dataclass(frozen=True)
class AnyOf:
    parts: frozenset[int]


@dataclass(frozen=True)
class HasSign:
    """An element lies in an operator's domain."""

    node: Node
    index: int
    signs: tuple[int, ...]


# A formula here is read with two values: whatever stands beside it says that it is defined.
Condition = AllOf | AnyOf | HasSign | Formula


def hazards(roots: Iterable[Term]) -> list[Apply]:
    """The operators that are undefined for some arguments."""
    return [term for term in graph.walk(roots, _Total()) if isinstance(term, Apply) and term.op.is_partial]


class _Total:
    def __init__(self, done: Container[Term] = ()) -> None:
        self._done = done

    def __contains__(self, term: object) -> bool:
        return not (isinstance(term, Term) and term.partial) or term in self._done


class Definedness:
    def __init__(self, signs: Mapping[Term, Array]) -> None:
        """`signs` has the possible signs of each hazard's operand."""
        self.conditions: list[Condition] = [AllOf(frozenset())]
        self._numbers: dict[Condition, int] = {self.conditions[ALWAYS]: ALWAYS}
        self._signs = signs
        self._of: dict[Term, Array] = {}

    def of(self, root: Term) -> Array:
        """A condition for each element of a node, or one under which a formula is either true or false."""
        for term in graph.walk([root], _Total(self._of)):
            if term.partial and term not in self._of:
                self._of[term] = self._node(term) if isinstance(term, Node) else np.array([self._formula(term)])
        return self._known(root)

    def row_groups(self, atom: Atom) -> list[tuple[Formula, int]]:
        """The atom in parts whose elements share their condition."""
        numbers = self.of(atom.node)
        if len(distinct := np.unique(numbers).tolist()) == 1:
            return [(atom, distinct[0])]
        rows = (build.gather(atom.node, np.flatnonzero(numbers == number)) for number in distinct)
        return [(logic.atom(node, atom.strict, atom.every), n) for node, n in zip(rows, distinct, strict=True)]

    def all_of(self, numbers: Iterable[int]) -> int:
        parts = frozenset(numbers) - {ALWAYS}
        return next(iter(parts)) if len(parts) == 1 else self._number(AllOf(parts))

    def _any_of(self, numbers: Iterable[int]) -> int:
        parts = frozenset(numbers)
        return min(parts) if ALWAYS in parts or len(parts) == 1 else self._number(AnyOf(parts))

    def _number(self, condition: Condition) -> int:
        if condition not in self._numbers:
            self._numbers[condition] = len(self.conditions)
            self.conditions.append(condition)
        return self._numbers[condition]

    def _known(self, term: Term) -> Array:
        return self._of[term] if term.partial else np.zeros(term.size if isinstance(term, Node) else 1, int)

    def _node(self, node: Node) -> Array:
        match node:
            case Affine():
                partial = [(matrix, source) for matrix, source in node.terms if source.partial]
                numbers = np.concatenate([self._of[source][matrix.columns] for matrix, source in partial])
                return self._per_row(node.size, np.concatenate([matrix.rows for matrix, _ in partial]), numbers)
            case Conv() if self._of[node.operand].any():
                rows, columns, _ = node.geometry.entries()
                rows, columns = (columns, rows) if node.transposed else (rows, columns)
                return self._per_row(node.size, rows, self._of[node.operand][columns])
            case Dense() | Conv():
                return np.full(node.size, self.all_of(self._of[node.operand].tolist()))
            case Apply():
                return self._operator(node)
            case Output():
                return self._of[node.operand]
            case Select():
                return self._select(node)
        raise TypeError(node)

    def _operator(self, node: Apply) -> Array:
        layers, width = [self._known(each) for each in node.operands], node.op.width
        if node.op.is_partial:
            layers.append(self._in_domain(node.operand, ops.traits(node).domain.value))
        size = node.operands[0].size
        runs = self._per_row(size // width, np.tile(np.arange(size) // width, len(layers)), np.concatenate(layers))
        return runs if node.op.reduces else runs.repeat(width)

    def _in_domain(self, operand: Node, domain: tuple[int, ...]) -> Array:
        possible, admitted = self._signs[operand], np.isin(SIGNS, domain)
        numbers = np.zeros(operand.size, int)
        for index in np.flatnonzero(possible[~admitted].any(axis=0)).tolist():
            # Of a divisor that cannot be negative, ask only that it is positive.
            signs = tuple(SIGNS[admitted & possible[:, index]].tolist()) if 0 not in domain else domain
            numbers[index] = self._number(HasSign(operand, index, signs))
        return numbers

    def _select(self, node: Select) -> Array:
        decided = int(self._known(node.condition)[0])
        pairs, places = np.unique([self._known(node.then), self._known(node.otherwise)], axis=1, return_inverse=True)
        taken, not_taken = self._number(node.condition), self._number(logic.negate(node.condition))
        numbers = [
            self.all_of([decided, a] if a == b else [decided, self._any_of([not_taken, a]), self._any_of([taken, b])])
            for a, b in pairs.T.tolist()
        ]
        return np.array(numbers)[places.ravel()]

    def _formula(self, formula: Term) -> int:
        """Kleene's logic: all parts are decided, or one that is decided settles the whole."""
        assert isinstance(formula, Formula)
        if isinstance(formula, Atom):
            every, parts = formula.every, self.row_groups(formula)
        else:
            every, parts = isinstance(formula, And), [(part, int(self._known(part)[0])) for part in formula.parts]
        whole = self.all_of(number for _, number in parts)
        settling = [
            self.all_of([number, self._number(logic.negate(part) if every else part)])
            for part, number in parts
            if number != whole
        ]
        return self._any_of([whole, *settling])

    def _per_row(self, height: int, rows: Array, numbers: Array) -> Array:
        """For each row, the conjunction of the conditions listed for it."""
        result, base = np.zeros(height, int), len(self.conditions)
        rows, numbers = np.divmod(np.unique((rows * base + numbers)[numbers != ALWAYS]), base)
        result[rows] = numbers
        starts = np.searchsorted(rows, np.arange(height + 1))
        for row in np.flatnonzero(np.diff(starts) > 1).tolist():
            result[row] = self.all_of(numbers[starts[row] : starts[row + 1]].tolist())
        return result
