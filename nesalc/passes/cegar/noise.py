"""The second abstraction: a neuron that is nearly linear within its bounds gives way to a line plus bounded noise.

The noise is a new input, and its range holds the neuron's true distance from the line. So every counterexample of the
original, together with those distances, is one of the abstraction.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeGuard

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import Interval
from nesalc.analysis.region import coarsen
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, Apply, Atom, Formula, Input, Node, Term
from nesalc.ops.definition import Domain, Primitive

_ROUNDING = 2.0**-48  # Relative to the terms of a distance; far more than its few operations lose.
_TINY = 2.0**-1000
_SLOPE_BITS = 12  # Short numbers survive float32, and are kind to exact solvers.


def is_layer(term: Term) -> TypeGuard[Apply]:
    """Whether it applies one function, which is defined everywhere, to each element."""
    if not isinstance(term, Apply) or not isinstance(ops.of(term.op), Primitive):
        return False
    return ops.traits(term).arity == 1 and ops.traits(term).domain is Domain.ALL


@dataclass(frozen=True, eq=False)
class Band:
    """Within the bounds, `result - slope * argument` lies from `lower` to `upper`, for each neuron of a layer."""

    layer: Apply
    slope: Array
    lower: Array
    upper: Array

    @staticmethod
    def of(layer: Apply, argument: Interval, wanted: Array | None = None) -> Band:
        """With about the `wanted` slopes, or else narrow. A neuron without finite bounds gets an endless band."""
        low, high = argument
        is_known = np.isfinite(low) & np.isfinite(high) & (low <= high)
        low, high = np.where(is_known, low, 0), np.where(is_known, high, 0)
        slope, lower, upper = (_of_rectifier if ops.is_rectifier(layer) else _of_curve)(layer, low, high, wanted)
        is_known &= np.isfinite([slope, lower, upper]).all(axis=0)
        lower, upper = np.where(lower == upper, [lower, upper], coarsen(lower, upper))
        return Band(
            layer, np.where(is_known, slope, 0), np.where(is_known, lower, 0), np.where(is_known, upper, np.inf)
        )

    @cached_property
    def width(self) -> Array:
        return np.asarray(self.upper - self.lower)


def _short(slope: Array) -> Array:
    mantissa, exponent = np.frexp(np.where(abs(slope) < 2.0**-_SLOPE_BITS, 0, slope).astype(np.float64))
    return np.asarray(np.ldexp(np.round(mantissa * 2**_SLOPE_BITS), exponent - _SLOPE_BITS))


def _of_rectifier(_: Apply, low: Array, high: Array, wanted: Array | None) -> tuple[Array, Array, Array]:
    """Any slope from 0 to 1 keeps the line below. The chord's gives the narrowest band."""
    is_open = (low < 0) & (high > 0)
    wanted = high / (high - low) if wanted is None else wanted
    slope = np.where(is_open, _short(np.nan_to_num(wanted).clip(0, 1)), low >= 0)
    gap = np.maximum(-slope * low, (1 - slope) * high) * (1 + _ROUNDING) + _TINY
    return slope, np.zeros(len(low)), np.where(is_open, gap, 0)


def _of_curve(layer: Apply, low: Array, high: Array, wanted: Array | None) -> tuple[Array, Array, Array]:
    """The narrower of a band around the operator's planes and a flat one, which suits a saturated neuron."""
    operator, ends = ops.primitive(layer.op), np.stack([low, high], axis=1)
    below, above = operator.relax(Arrays(), Bounds(low[:, None], high[:, None])).planes()
    slope = _short(((below.slope + above.slope) / 2 if wanted is None else wanted[:, None]) + np.zeros((len(low), 1)))

    def farthest(sign: int, own_slope: Array, offset: Array) -> Array:
        error = _ROUNDING * ((abs(own_slope) + abs(slope)) * abs(ends) + abs(offset)) + _TINY
        return np.asarray(sign * (sign * ((own_slope - slope) * ends + offset) + error).max(axis=1))

    lower, upper = farthest(-1, *below), farthest(1, *above)
    least, greatest = (side[:, 0] for side in operator.interval(Bounds(low[:, None], high[:, None])))
    is_flat = ~(upper - lower < greatest - least)
    return np.where(is_flat, 0, slope[:, 0]), np.where(is_flat, least, lower), np.where(is_flat, greatest, upper)


def without_decided_rows(formula: Formula, bounds: Mapping[Term, Interval]) -> Formula:
    """The same within the bounds, less the comparisons that they show to be false."""
    atoms: dict[Term, Formula] = {}
    for atom in (term for term in graph.walk([formula]) if isinstance(term, Atom)):
        if (is_false := bounds[atom.node][0] > 0).any():
            is_settled = atom.every or is_false.all()
            rest = None if is_settled else build.gather(atom.node, np.flatnonzero(~is_false))
            atoms[atom] = FALSE if rest is None else logic.atom(rest, atom.strict, every=False)
    return graph.substitute([formula], atoms)[0]


@dataclass(frozen=True, eq=False)
class Noise:
    """The input that stands for some neurons of a band, and the layer's argument in the abstraction."""

    band: Band
    neurons: Array
    variable: Input
    argument: Node


@dataclass(frozen=True, eq=False)
class Reduced:
    """A formula in which only the neurons `kept` are left."""

    inputs: tuple[Input, ...]  # The original ones, and then the noise.
    limits: Formula  # On the noise.
    formula: Formula
    kept: Mapping[Band, Array]  # Masks.
    noises: Sequence[Noise]

    @staticmethod
    def of(formula: Formula, inputs: tuple[Input, ...], kept: Mapping[Band, Array]) -> Reduced:
        """`kept` has the bands in the order in which their layers run, and keeps each neuron of endless width."""
        replacements: dict[Term, Term] = {}
        noises: list[Noise] = []
        stem = "noise"
        while any(each.name.startswith(stem) for each in inputs):
            stem += "_"
        for band, mask in kept.items():
            if mask.all():
                continue
            [argument] = graph.substitute([band.layer.operand], replacements)
            is_noisy = ~mask & (band.width > 0)
            parts = [
                build.scale(argument, Exact(np.where(mask, 0, band.slope))),
                build.constant(Exact(np.where(mask | is_noisy, 0, band.lower))),
            ]
            if mask.any():
                parts.append(_spread(build.apply(band.layer.op, build.gather(argument, np.flatnonzero(mask))), mask))
            if is_noisy.any():
                variable = Input(f"{stem}{len(noises) + 1}", (int(is_noisy.sum()),))
                noises.append(Noise(band, np.flatnonzero(is_noisy), variable, argument))
                parts.append(_spread(variable, is_noisy))
            replacements[band.layer] = build.add(*parts)
        limits = logic.conjoin(map(_limits, noises))
        [reduced] = graph.substitute([formula], replacements)
        return Reduced((*inputs, *(noise.variable for noise in noises)), limits, reduced, kept, noises)

    @property
    def size(self) -> int:
        return sum(int(mask.sum()) for mask in self.kept.values())


def _spread(node: Node, mask: Array) -> Node:
    """Its elements at the places of the mask, and zero elsewhere."""
    return build.gather(node, np.where(mask, np.cumsum(mask) - 1, -1))


def _limits(noise: Noise) -> Formula:
    lower, upper = (build.constant(Exact(side[noise.neurons])) for side in (noise.band.lower, noise.band.upper))
    return logic.conjoin([logic.less(lower, noise.variable, False), logic.less(noise.variable, upper, False)])
