"""The terms of the IR: flat real vectors (`Node`) and truth values (`Formula`).

Terms compare by a digest of their content, so equal subgraphs are one in any set or walk.
Make them with `build` and `logic`, which keep them in normal form.
"""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Array, Exact
from nesalc.ir.sparse import Sparse
from nesalc.ir.trees import Trees


class Term:
    key: bytes
    partial: bool  # It reads an operator that is undefined for some arguments.
    varies: bool  # It reads an input.

    @property
    def children(self) -> tuple[Term, ...]:
        return ()

    def attributes(self) -> tuple[object, ...]:
        """What tells this term from another of its class with the same children."""
        return ()

    def __post_init__(self) -> None:
        digest = hashlib.sha256(repr((type(self).__name__, self.attributes())).encode())
        partial, varies = isinstance(self, Apply) and self.op.is_partial, isinstance(self, Input)
        for child in self.children:
            digest.update(child.key)
            partial, varies = partial or child.partial, varies or child.varies
        vars(self).update(key=digest.digest(), partial=partial, varies=varies)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.key[:4].hex()}>"


class Node(Term):
    @property
    def size(self) -> int:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class Input(Node):
    name: str
    shape: tuple[int, ...]
    whole: bool = False  # It takes only whole numbers. To ignore that keeps a proof sound, but not a witness.
    one_hot: bool = False  # Of a category. The precondition says so too.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def attributes(self) -> tuple[object, ...]:
        return (self.name, self.shape, self.whole, self.one_hot) if self.whole else (self.name, self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Affine(Node):
    """The offset plus each matrix times its node. Without terms it is a constant."""

    terms: tuple[tuple[Sparse, Node], ...]
    offset: Exact

    @property
    def size(self) -> int:
        return self.offset.size

    @property
    def children(self) -> tuple[Node, ...]:
        return tuple(node for _, node in self.terms)

    def attributes(self) -> tuple[object, ...]:
        return self.offset.key, *(matrix.key for matrix, _ in self.terms)

    @cached_property
    def side_by_side(self) -> tuple[Sparse, Array]:
        """All the matrices as one, and the column at which each starts."""
        matrices = [matrix for matrix, _ in self.terms]
        starts = np.cumsum([0, *(each.width for each in matrices)])
        rows = np.concatenate([each.rows for each in matrices])
        columns = np.concatenate([each.columns + start for each, start in zip(matrices, starts, strict=False)])
        values = Exact.join([each.values for each in matrices])
        return Sparse.of(self.size, int(starts[-1]), rows, columns, values), starts


@dataclass(frozen=True, eq=False, repr=False)
class Unary(Node):
    operand: Node

    @property
    def size(self) -> int:
        return self.operand.size

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False, repr=False)
class Dense(Unary):
    """`weight @ operand`."""

    weight: Exact

    @property
    def size(self) -> int:
        return self.weight.shape[0]

    def attributes(self) -> tuple[object, ...]:
        return (self.weight.key,)

    def product(self, weight: Array, columns: Array) -> Array:
        """With floats in place of the weights."""
        return np.asarray(weight @ columns)


@dataclass(frozen=True, eq=False, repr=False)
class Conv(Unary):
    """A convolution from the geometry's source to its target or, if `transposed`, its adjoint."""

    weight: Exact
    geometry: Geometry
    transposed: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.geometry.source if self.transposed else self.geometry.target)

    def attributes(self) -> tuple[object, ...]:
        return self.weight.key, self.geometry, self.transposed

    def product(self, weight: Array, columns: Array) -> Array:
        return np.asarray((self.geometry.adjoint if self.transposed else self.geometry.apply)(weight, columns))


@dataclass(frozen=True)
class Op:
    """The name and exact attributes of an operator. What it means is in `nesalc.ops`."""

    name: str
    parameters: tuple[Fraction, ...] = ()
    width: int = 1  # It acts on each run of so many elements.
    reduces: bool = False  # A run gives one result, and not one for each of its elements.
    trees: Trees | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", tuple(map(Fraction, self.parameters)))

    @property
    def is_partial(self) -> bool:
        """Constructors must know this without `nesalc.ops`. A parameter promises an argument within the domain."""
        return self.name in ("log", "sqrt", "rsqrt", "reciprocal") and not self.parameters


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Node):
    op: Op
    operands: tuple[Node, ...]  # All of one size.

    @property
    def operand(self) -> Node:
        (only,) = self.operands
        return only

    @cached_property
    def size(self) -> int:
        return self.operands[0].size // (self.op.width if self.op.reduces else 1)

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    def attributes(self) -> tuple[object, ...]:
        op = self.op
        return op.name, op.parameters, int(op.width), op.reduces, *([op.trees.key] if op.trees else [])


@dataclass(frozen=True, eq=False, repr=False)
class Output(Unary):
    """The operand itself, marked as a network's result, which replay may replace."""


@dataclass(frozen=True, eq=False, repr=False)
class State(Output):
    """The operand itself, marked as a loop's state: all that later steps need of the earlier ones."""


@dataclass(frozen=True, eq=False, repr=False)
class Select(Node):
    condition: Formula
    then: Node
    otherwise: Node

    @property
    def size(self) -> int:
        return self.then.size

    @property
    def children(self) -> tuple[Term, ...]:
        return self.condition, self.then, self.otherwise


@dataclass(frozen=True, eq=False, repr=False)
class Atom(Term):
    """Every element of the node, or else some element, is below zero (`strict`) or at most zero."""

    node: Node
    strict: bool
    every: bool = True

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.node,)

    def attributes(self) -> tuple[object, ...]:
        return self.strict, self.every


@dataclass(frozen=True, eq=False, repr=False)
class Junction(Term):
    parts: tuple[Formula, ...]

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.parts


@dataclass(frozen=True, eq=False, repr=False)
class And(Junction):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Or(Junction):
    pass


# Always in negation normal form.
Formula = Atom | And | Or

TRUE: Formula = And(())
FALSE: Formula = Or(())
