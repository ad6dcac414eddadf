"""Reading bounds on single inputs out of a formula."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from nesalc.ir import build, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Atom, Formula, Input, Node, Term
from nesalc.ir.sparse import Sparse


@dataclass(frozen=True, eq=False)
class Limits:
    """Exact upper limits for some elements of a vector."""

    values: Exact  # Zero where there is none.
    present: Array
    strict: Array

    @classmethod
    def tightest(cls, size: int, positions: Array, values: Exact, strict: Array) -> Self:
        """The least of the limits given for each position."""
        order = np.argsort(~strict, kind="stable")
        if len(np.unique(positions)) < len(positions):
            order = order[values[order].argsort()]
        bounded, first = np.unique(positions[order], return_index=True)
        chosen = np.full(size, len(positions))
        chosen[bounded] = order[first]
        padded = Exact.join([values, Exact.zeros(1)])
        return cls(padded[chosen], chosen < len(positions), np.append(strict, False)[chosen])

    @cached_property
    def outward(self) -> Array:
        limits = np.where(self.present, self.values.rounded_up(), np.inf)
        limits.setflags(write=False)
        return limits


@dataclass(frozen=True, eq=False)
class Box:
    """Bounds on all inputs, flattened and joined in order."""

    below: Limits  # On the negated inputs.
    above: Limits

    @property
    def lower(self) -> Array:
        """Rounded outward, and infinite where there is no bound."""
        return -self.below.outward

    @property
    def upper(self) -> Array:
        return self.above.outward

    @cached_property
    def is_empty(self) -> bool:
        room = (self.above.values + self.below.values).signs()
        closed = (room < 0) | ((room == 0) & (self.above.strict | self.below.strict))
        return bool((closed & self.above.present & self.below.present).any())

    def excludes(self, other: Self) -> bool:
        return Box(self.below, other.above).is_empty or Box(other.below, self.above).is_empty


def input_rows(node: Node, inputs: tuple[Input, ...]) -> tuple[Sparse, Exact]:
    """The node as a matrix over the joined inputs and an offset; rows that involve anything else are empty."""
    terms, offset = build.affine_parts(node)
    starts = dict(zip(inputs, np.cumsum([0, *(each.size for each in inputs)]).tolist(), strict=False))
    width = sum(each.size for each in inputs)
    pure = np.ones(node.size, dtype=bool)
    for matrix, source in terms:
        if source not in starts:
            pure[matrix.rows] = False
    parts = [Sparse.selection(np.full(node.size, -1), width)]
    for matrix, source in terms:
        if isinstance(source, Input) and (kept := pure[matrix.rows]).any():
            columns = matrix.columns[kept] + starts[source]
            parts.append(Sparse(node.size, width, matrix.rows[kept], columns, matrix.values[kept]))
    return Sparse.total(parts[1:] or parts), offset


@lru_cache(maxsize=8)  # The driver and each route ask about the same formulas.
def split_box(formula: Formula, inputs: tuple[Input, ...]) -> tuple[Box, Formula]:
    """The bounds that the formula's conjuncts put on single inputs, and the rest: together they are the formula."""
    size = sum(each.size for each in inputs)
    positions, values, strict, rest = [np.zeros(0, int)], [Exact.zeros(0)], [np.zeros(0, bool)], []
    for part in logic.conjuncts(formula):
        if not (isinstance(part, Atom) and part.every):
            rest.append(part)
            continue
        matrix, offset = input_rows(part.node, inputs)
        single = matrix.row_counts == 1
        if single.any():
            entries = matrix.row_starts[:-1][single]
            factors = matrix.values[entries]
            signs = factors.signs()
            positions.append(matrix.columns[entries] + size * (signs > 0))
            values.append(-offset[single] / (factors * Exact(signs)))
            strict.append(np.full(len(entries), part.strict))
        if not single.all():
            others = build.gather(part.node, np.flatnonzero(~single)) if single.any() else part.node
            rest.append(Atom(others, part.strict))
    both = Limits.tightest(2 * size, np.concatenate(positions), Exact.join(values), np.concatenate(strict))
    below, above = (Limits(both.values[h], both.present[h], both.strict[h]) for h in (np.s_[:size], np.s_[size:]))
    return Box(below, above), logic.conjoin(rest)


def elements_read(terms: Iterable[Term], source: Input) -> Array:
    """Which elements of the input some of these terms have as a child."""
    read = np.zeros(source.size, bool)
    for term in terms:
        if source in term.children:
            read[term.terms[term.children.index(source)][0].columns if isinstance(term, Affine) else slice(None)] = True
    return read
