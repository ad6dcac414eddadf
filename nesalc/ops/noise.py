"""What floating point adds to a real result. A proof must hold for every value that it can take.

The parameters are `relative`, `absolute`, `limit` and one more. For an argument z, the result is some number of at
most `relative * |z| + absolute` in size. That is true of a runtime only while |z| stays below `limit`, unless that is
zero: `analysis/overflow.py` turns the limits into a part of the query.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import TypeGuard

import numpy as np

from nesalc.floats.arrays import Arrays
from nesalc.floats.formats import Format
from nesalc.floats.rounding import DOUBLE, Bounds, Precision, as_bounds
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Apply, Op, Term
from nesalc.ops.definition import ANY_NUMBER, Domain, Enclosure, Primitive, Relaxation, Traits
from nesalc.ops.residue import Level


@dataclass(frozen=True)
class Noise(Primitive):
    """Its last parameter is a label: only terms with one label and one argument are known to be equal."""

    relative: float
    absolute: float
    limit: float
    traits = Traits(
        arity=1, domain=Domain.ALL, range=ANY_NUMBER, keeps_order=False, steepest=np.inf, piecewise_linear=False,
        rectifies=False, takes_largest=False, onnx=None,
    )  # fmt: skip

    def reach(self, size: Array, precision: Precision) -> Array:
        """For arguments of at most this size."""
        return precision.raised(self.relative * size + (self.absolute + precision.tiny))

    def value(self, *operands: Array) -> Array:
        return np.zeros_like(operands[0])

    def exact(self, *operands: Exact) -> Exact | None:
        return None

    def preimage(self, result: Fraction) -> None:
        return None

    def interval(self, *operands: Bounds) -> Bounds:
        reach = self.reach(np.maximum(-operands[0].lower, operands[0].upper), DOUBLE)
        return as_bounds(-reach, reach)

    def gradient(self, argument: Array, blur: Array | None) -> Array:
        return np.zeros_like(argument)

    def relax(self, arrays: Arrays, argument: Bounds) -> Relaxation:
        return _Reach(arrays, argument, self)

    def relax_difference(self, twin: Enclosure, change: Bounds) -> Enclosure:
        raise NotImplementedError("two errors have nothing in common")


@dataclass(frozen=True)
class Rounding(Noise):
    """The nearest float, less the argument. Its last parameter is the width of that float in bits."""

    target: Format

    def value(self, *operands: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            moves: Array = operands[0].astype(self.target.dtype).astype(operands[0].dtype) - operands[0]
        return np.where(np.isfinite(moves), moves, 0)

    def exact(self, *operands: Exact) -> Exact | None:
        """A subnormal number may also be flushed."""
        sizes = abs(operands[0].floats[operands[0].signs() != 0])
        if not ((sizes > self.target.least) & (sizes < self.limit)).all():
            return None
        return self.target.nearest(operands[0]) - operands[0]


@dataclass(eq=False)
class _Reach(Level):
    noise: Noise

    def image(self) -> Bounds:
        reach = self.noise.reach(
            self.arrays.xp.maximum(-self.argument.lower, self.argument.upper), self.arrays.precision
        )
        return as_bounds(-reach, reach)


def noise(relative: float, absolute: float, limit: float, label: int) -> Op:
    return Op("noise", (*map(Fraction, (relative, absolute, limit)), Fraction(label)))


def rounding(target: Format) -> Op:
    return Op("rounding", tuple(map(Fraction, (target.unit, target.least, target.limit, target.bits))))


def is_noise(term: Term) -> TypeGuard[Apply]:
    return isinstance(term, Apply) and term.op.name in OPERATORS


def _sizes(op: Op) -> tuple[float, float, float]:
    relative, absolute, limit, _ = op.parameters
    return float(relative), float(absolute), float(limit)


OPERATORS = {
    "noise": lambda op: Noise(*_sizes(op)),
    "rounding": lambda op: Rounding(*_sizes(op), Format(np.dtype(f"float{op.parameters[3]}"))),
}
