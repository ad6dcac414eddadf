"""What an operator must state. Nothing has a default: what an operator does not state, it does not have."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import ClassVar, NamedTuple

import numpy as np

from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Node


class Domain(Enum):
    """The signs that the first operand may have. Elsewhere the result is some number that no formula depends on."""

    ALL = (-1, 0, 1)
    NOT_NEGATIVE = (0, 1)
    POSITIVE = (1,)
    NOT_ZERO = (-1, 1)

    def admits(self, signs: Array) -> Array:
        return np.isin(signs, self.value)


class Range(NamedTuple):
    least: float
    greatest: float
    is_open: bool  # Neither end is reached.


ANY_NUMBER = Range(-np.inf, np.inf, False)


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What passes ask, in place of an operator's name."""

    arity: int
    domain: Domain
    range: Range
    keeps_order: bool  # Two results, of one run if it has runs, compare as their arguments do.
    steepest: float  # No result moves by more than this times the largest move of an argument.
    piecewise_linear: bool  # And continuous: it can be written with ReLUs.
    rectifies: bool  # It is max(z, 0).
    takes_largest: bool  # Of each run.
    onnx: str | None  # The operator of opset 13 that is the same without attributes.


class Definition(ABC):
    """Operands are NumPy arrays [size, batch], or flat exact vectors."""

    traits: Traits

    @abstractmethod
    def value(self, *operands: Array) -> Array:
        """Rounded, in the operands' type."""

    @abstractmethod
    def exact(self, *operands: Exact) -> Exact | None:
        """None unless the result is known to be rational."""

    @abstractmethod
    def preimage(self, result: Fraction) -> Fraction | None:
        """The argument that gives this result, if it is rational and the operator increases element by element."""

    @abstractmethod
    def interval(self, *operands: Bounds) -> Bounds:
        """In doubles, rounded outward. Any bound may be infinite."""


class Composite(Definition):
    """Its gradient, planes and split points are those of its expansion."""

    @abstractmethod
    def expansion(self, *operands: Node) -> Node:
        """The same function in affine maps and primitive operators."""


class Primitive(Definition):
    """It acts element by element. Its *argument* is its operands, one above the other: [arity * size, batch]."""

    @abstractmethod
    def gradient(self, argument: Array, blur: Array | None) -> Array:
        """The result's slope in each element of the argument or, where that is no guide, its trend.

        A corner may be rounded off over the distance `blur`.
        """

    @abstractmethod
    def relax(self, arrays: Arrays, argument: Bounds) -> Relaxation: ...

    @abstractmethod
    def relax_difference(self, twin: Enclosure, change: Bounds) -> Enclosure:
        """Of `f(a + change) - f(a)`, where `twin` relaxes `f(a)`. Only asked if `steepest` is finite."""


class Plane(NamedTuple):
    slope: Array  # On the argument.
    offset: Array  # On the results.


@dataclass(eq=False)
class Enclosure(ABC):
    """What is true of a function while its argument lies within bounds, rounding included. NaN states nothing."""

    arrays: Arrays
    argument: Bounds

    @abstractmethod
    def image(self) -> Bounds:
        """Bounds on the results."""

    @abstractmethod
    def instability(self) -> Array:
        """For each result: positive where it is not linear, and larger where tighter bounds would gain more.

        It only guides the searches. No proof rests on it.
        """

    @abstractmethod
    def planes(self) -> tuple[Plane, Plane]:
        """One below the function and one above."""


class Relaxation(Enclosure):
    """Planes that an ascent can tilt, with a *tilt* from 0 to 1 for each result. Every tilt gives a valid plane."""

    stride: ClassVar[float] = 1.0  # Of an ascent, relative to that for a ReLU, whose best tilts are mostly 0 or 1.

    @abstractmethod
    def first_tilts(self) -> Array: ...

    @abstractmethod
    def tilted(self, tilts: Array, below: Array, is_rough: bool) -> tuple[Plane, Array | None]:
        """A plane below where `below` is 1 and above where it is 0, and what `tilt_gradient` needs of it.

        A rough one may cross the function slightly.
        """

    @abstractmethod
    def tilt_gradient(self, coefficients: Array, argument: Array, pivot: Array | None) -> Array:
        """How a tilt changes the coefficients times the plane at this argument, up to a positive factor."""

    @abstractmethod
    def split_points(self) -> Array:
        """Where to split each element of the argument. One that is not strictly inside its bounds means: do not."""

    @abstractmethod
    def split_scores(self, coefficients: Array, plane: Plane, argument: Array) -> tuple[Array, Array]:
        """Two estimates, for each element of the argument, of what splitting it would gain a bound."""
