"""A formula as a small condition on scalars: what would make it large is computed by ReLUs instead."""

from dataclasses import dataclass

import numpy as np

from nesalc.ir import build, logic
from nesalc.ir.nodes import And, Atom, Formula, Node
from nesalc.ir.tensor import Tensor

_MOST_ROWS = 128  # Enough for `argmax` over a hundred classes.
_MOST_COMPARISONS = 2048

Row = tuple[Node, int]  # An element of a node.
Case = tuple[Row, ...]  # Each of these is at most zero.


@dataclass(frozen=True)
class Cases:
    """The common case is true, and one of the alternatives."""

    common: Case
    alternatives: tuple[Case, ...]


def as_cases(formula: Formula) -> Cases:
    """The formula with every strict comparison made non-strict."""
    folder = _Folder()
    common: list[Row] = []
    alternatives: list[Case] = [()]
    for part in logic.conjuncts(formula):
        # A plain conjunction multiplies no cases, and solvers fare far better with its rows than with their ReLUs.
        cases = [_rows(part.node)] if isinstance(part, Atom) and part.every else folder.cases(part)
        if len(cases) == 1:
            common += cases[0]
        elif (product := _product(alternatives, cases)) is not None:
            alternatives = product
        else:
            common += _rows(folder.value(part))
    return Cases(tuple(dict.fromkeys(common)), tuple(alternatives))


def _rows(node: Node) -> Case:
    return tuple((node, index) for index in range(node.size))


def _product(left: list[Case], right: list[Case]) -> list[Case] | None:
    if len(left) * sum(map(len, right)) + len(right) * sum(map(len, left)) > _MOST_COMPARISONS:
        return None
    return [tuple(dict.fromkeys(first + second)) for first in left for second in right]


class _Folder:
    def __init__(self) -> None:
        self._cases: dict[Formula, list[Case]] = {}
        self._values: dict[Formula, Node] = {}

    def cases(self, formula: Formula) -> list[Case]:
        """The disjunctive normal form if that is small, and else one comparison of the formula's value."""
        if formula not in self._cases:
            cases = self._expand(formula)
            self._cases[formula] = [_rows(self.value(formula))] if cases is None else cases
        return self._cases[formula]

    def _expand(self, formula: Formula) -> list[Case] | None:
        if isinstance(formula, Atom):
            if formula.node.size > _MOST_ROWS:
                return None
            rows = _rows(formula.node)
            return [rows] if formula.every else [(row,) for row in rows]
        if not isinstance(formula, And):
            return _product([()], [case for part in formula.parts for case in self.cases(part)])
        cases: list[Case] = [()]
        for part in formula.parts:
            if (product := _product(cases, self.cases(part))) is None:
                return None
            cases = product
        return cases

    def value(self, formula: Formula) -> Node:
        """A scalar that is at most zero just where the formula is true."""
        if formula not in self._values:
            if isinstance(formula, Atom):
                every, node = formula.every, formula.node
            else:
                every, node = isinstance(formula, And), build.concat([self.value(part) for part in formula.parts])
            least = build.negate(build.largest(build.negate(node), node.size))
            self._values[formula] = _excess(node) if every and node.size > 1 else least
        return self._values[formula]


def _excess(node: Node) -> Node:
    """The sum of the positive elements: one layer of ReLUs, where a maximum would take many."""
    terms, _ = build.affine_parts(node)
    falling = np.zeros(node.size, dtype=bool)
    for matrix, _ in terms[:1]:
        falling[matrix.rows[matrix.values.signs() < 0]] = True
    # Apart, the two halves of a norm are plain differences and need no matrix.
    halves = [build.gather(node, np.flatnonzero(half)) for half in (falling, ~falling) if half.any()]
    return build.add(*(Tensor(build.relu(half), (half.size,)).sum().node for half in halves))
