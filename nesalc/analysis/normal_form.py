"""A formula as one value, its margin, and as a bounded number of cases. Both read strict comparisons as non-strict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from nesalc.ir import build, logic
from nesalc.ir.nodes import And, Atom, Formula, Node

Case = tuple[int, ...]  # Each of these rows is at most zero.


def largest_of(node: Node) -> Node:
    return build.largest(node, node.size)


@dataclass
class Margins:
    """A margin is a scalar that is at most zero just where its formula is true."""

    conjunction: Callable[[Node], Node] = largest_of  # A scalar that is at most zero just where all elements are.
    _done: dict[Formula, Node] = field(default_factory=dict)

    def of(self, formula: Formula) -> Node:
        if formula not in self._done:
            if isinstance(formula, Atom):
                values, every = formula.node, formula.every
            else:
                values, every = build.concat([self.of(part) for part in formula.parts]), isinstance(formula, And)
            is_conjunction = every and values.size > 1
            least = None if is_conjunction else build.negate(largest_of(build.negate(values)))
            self._done[formula] = least or self.conjunction(values)
        return self._done[formula]


@dataclass(frozen=True)
class NormalForm:
    """The common case is true, and one of the alternatives. Rows are numbered through the nodes."""

    nodes: tuple[Node, ...]
    common: Case
    alternatives: tuple[Case, ...]


class Normalizer:
    """What would make more cases or comparisons than `fits` allows becomes one row, its margin."""

    def __init__(self, fits: Callable[[int, int], bool], most_rows: float, margins: Margins) -> None:
        self._fits, self._most_rows, self._margins = fits, most_rows, margins
        self._rows: dict[Node, Case] = {}
        self._count = 0
        self._cases: dict[Formula, list[Case]] = {}

    def normal_form(self, formula: Formula) -> NormalForm:
        common: list[int] = []
        alternatives: list[Case] = [()]
        # A plain conjunction multiplies no cases, and its rows bound far better than its margin.
        parts = logic.conjuncts(formula)
        factors = [[self._rows_of(p.node)] if isinstance(p, Atom) and p.every else self._cases_of(p) for p in parts]
        widest = max(factors, key=len, default=None)
        for part, cases in sorted(zip(parts, factors, strict=True), key=lambda pair: pair[1] is not widest):
            if len(cases) == 1:
                common += cases[0]
            elif (product := self._product(alternatives, cases)) is not None:
                alternatives = product
            else:
                common += self._rows_of(self._margins.of(part))
        return NormalForm(tuple(self._rows), _distinct(common), tuple(dict.fromkeys(alternatives)))

    def _rows_of(self, node: Node) -> Case:
        if node not in self._rows:
            self._rows[node] = tuple(range(self._count, self._count + node.size))
            self._count += node.size
        return self._rows[node]

    def _cases_of(self, formula: Formula) -> list[Case]:
        if formula not in self._cases:
            cases = self._expand(formula)
            self._cases[formula] = [self._rows_of(self._margins.of(formula))] if cases is None else cases
        return self._cases[formula]

    def _expand(self, formula: Formula) -> list[Case] | None:
        if isinstance(formula, Atom):
            if formula.node.size > self._most_rows:
                return None
            rows = self._rows_of(formula.node)
            return [rows] if formula.every else [(row,) for row in rows]
        if not isinstance(formula, And):
            return self._product([()], [case for part in formula.parts for case in self._cases_of(part)])
        cases: list[Case] = [()]
        for part in formula.parts:
            factor = self._cases_of(part)
            product = self._product(cases, factor)
            if product is None and len(factor) > 1:
                product = self._product(cases, [self._rows_of(self._margins.of(part))])
            if product is None:
                return None
            cases = product
        return cases

    def _product(self, left: list[Case], right: list[Case]) -> list[Case] | None:
        new_cases = len(left) * len(right) if min(len(left), len(right)) > 1 else 0
        if not self._fits(new_cases, len(left) * sum(map(len, right)) + len(right) * sum(map(len, left))):
            return None
        return [_distinct(first + second) for first in left for second in right]


def _distinct(rows: Iterable[int]) -> Case:
    return tuple(dict.fromkeys(rows))
