"""Reading a goal as a claim about the Jacobian, which must be true all along the way from one argument to the other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nesalc import ops
from nesalc.floats.rounding import DOUBLE, Bounds
from nesalc.ir import build, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Apply, Atom, Formula, Node, Op
from nesalc.ir.sparse import Sparse

Direction = tuple[tuple[bytes, int, Fraction], ...]  # A linear form, divided by its first factor.


class Row(NamedTuple):
    direction: Direction
    factor: Fraction
    offset: Fraction  # Divided by the factor too.


def rows_of(node: Node) -> Iterator[Row | None]:
    """None for a constant."""
    terms, offset = build.affine_parts(node)
    entries: list[list[tuple[bytes, int, Fraction]]] = [[] for _ in range(node.size)]
    for matrix, source in terms:
        for row, column, value in zip(matrix.rows, matrix.columns.tolist(), matrix.values.fractions(), strict=True):
            entries[row].append((source.key, column, value))
    for own, shift in zip(entries, offset.fractions(), strict=True):
        lead = own[0][2] if own else None
        yield None if lead is None else Row(tuple((key, at, v / lead) for key, at, v in own), lead, shift / lead)


@dataclass(frozen=True)
class Monotone:
    """Every element of `change` is at most zero."""

    change: Node
    may_rise: Array  # For each element of the argument that moves.
    may_fall: Array

    def excess(self, jacobian: Bounds) -> Array:
        """From [rows, moving, batch] to [batch]. The claim is true where this is at most zero."""
        worst = np.concatenate([jacobian.upper[:, self.may_rise], -jacobian.lower[:, self.may_fall]], axis=1)
        return np.asarray(worst.max(axis=(0, 1)))

    def worst_move(self, jacobian: Array) -> Array:
        """For one Jacobian, [rows, moving]."""
        gains = np.concatenate([jacobian * self.may_rise, -jacobian * self.may_fall], axis=1).max(axis=0)
        rises, falls = np.split(1.0 * (np.arange(len(gains)) == gains.argmax()), 2)
        return np.asarray(rises - falls)


@dataclass(frozen=True)
class Lipschitz:
    """The norm of `change` is at most that of a vector whose elements, times `factors`, are the argument's moves."""

    change: Node
    factors: Array
    inner: float  # The order of the vector's norm.
    outer: float

    def excess(self, jacobian: Bounds) -> Array:
        sizes = np.maximum(-jacobian.lower, jacobian.upper) * self.factors[:, None]
        if self.inner == 1:
            gain = np.linalg.norm(sizes, self.outer, axis=0).max(axis=0)
        else:
            gain = np.linalg.norm(np.linalg.norm(sizes, 1 if self.inner == np.inf else 2, axis=1), self.outer, axis=0)
        error = DOUBLE.of_sum(4 * (len(sizes) + len(self.factors)))
        if self.inner == self.outer == 2:
            # The spectral norm of M is at most the root of the Frobenius norm of M M'.
            middle, radius = (each * self.factors[:, None] for each in (jacobian.middle, jacobian.width / 2))
            gram = np.linalg.norm(np.einsum("ijb,kjb->ikb", middle, middle), axis=(0, 1)) + error * gain**2
            gain = np.fmin(gain, np.sqrt(gram) + np.linalg.norm(radius, axis=(0, 1)) + error * gain)
        return np.asarray(gain * (1 + error * len(sizes)) - 1)

    def worst_move(self, jacobian: Array) -> Array:
        scaled = jacobian * self.factors
        row = scaled[np.linalg.norm(scaled, axis=1).argmax()]
        along = {1: np.sign(row) * (np.arange(len(row)) == abs(row).argmax()), 2: row, np.inf: np.sign(row)}
        return np.asarray(along[self.inner] * self.factors)


Claim = Monotone | Lipschitz


def claim_of(goal: Formula, moves: Node, box: Bounds, placed: Callable[[Node], Node]) -> Claim | None:
    """`moves` is affine in the variables of the flat `box`, and `placed` writes a node of the goal in those."""
    atoms = [part for part in logic.conjuncts(goal) if isinstance(part, Atom) and part.every and not part.strict]
    if not atoms or len(atoms) < len(logic.conjuncts(goal)):
        return None
    terms, offset = build.affine_parts(build.concat([atom.node for atom in atoms]))
    if (offset.signs() > 0).any():
        return None
    if not any(isinstance(source, Apply) for _, source in terms):
        change = build.affine(terms, Exact.zeros(offset.size))
        return Monotone(change, _may_be_positive(moves, box), _may_be_positive(build.negate(moves), box))
    if offset.size > 1 or len(terms) != 2:
        return None
    above, below = sorted(terms, key=lambda term: -term[0].values.signs()[0])
    outer, inner = _norm(*above), _norm(Sparse.diagonal(Exact.of([-1])) @ below[0], below[1])
    if outer is None or inner is None or (factors := _factors(moves, placed(inner[1]))) is None:
        return None
    return Lipschitz(outer[1], factors, inner[0], outer[0])


def _may_be_positive(moves: Node, box: Bounds) -> Array:
    terms, offset = build.affine_parts(moves)
    found: Array = offset.signs() > 0
    for matrix, _ in terms:
        is_rising = np.where(matrix.values.signs() > 0, box.upper[matrix.columns] > 0, box.lower[matrix.columns] < 0)
        found[matrix.rows[is_rising]] = True
    return found


def _norm(weights: Sparse, node: Node) -> tuple[float, Node] | None:
    """The order and the vector, if this row of weights times the node is a norm."""
    if not isinstance(node, Apply) or (weights.values.signs() <= 0).any():
        return None
    if (vector := _within_abs(node)) is not None:
        return 1, build.scale(build.gather(vector, weights.columns), weights.values)
    if node.size == 1 and ops.is_maximum(node) and (vector := _within_abs(node.operand)) is not None:
        return np.inf, build.scale(vector, weights.values)
    if node.size == 1 and node.op == Op("sqrt"):
        ((matrix, squares), *others), offset = build.affine_parts(node.operand)
        is_sum = not (others or offset.signs().any() or (matrix.values - Exact.of(1)).signs().any())
        if is_sum and isinstance(squares, Apply) and squares.op == build.SQUARE:
            return 2, build.scale(build.gather(squares.operand, matrix.columns), weights.values)
    return None


def _within_abs(node: Node) -> Node | None:
    if not (isinstance(node, Apply) and ops.is_maximum(node) and node.op.width == 2):
        return None
    first, second = (build.gather(node.operand, np.arange(side, node.operand.size, 2)) for side in (0, 1))
    return first if first == build.negate(second) else None


def _factors(moves: Node, vector: Node) -> Array | None:
    """Each move must be a multiple of an element of its own."""
    unused = {(row.direction, row.offset): row.factor for row in rows_of(vector) if row is not None}
    factors = []
    for row in rows_of(moves):
        if row is None or (factor := unused.pop((row.direction, row.offset), None)) is None:
            return None
        factors.append(abs(row.factor / factor))
    return Exact.of(factors).rounded_up()
