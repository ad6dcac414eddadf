"""A constraint system in doubles, shifted and scaled for solvers that work to absolute tolerances.

Each variable gets a unit, a power of two, such that it ranges over at most `REACH` units and no coefficient
exceeds 1. An error of one tolerance in any variable then moves the next by at most one tolerance.
"""

from dataclasses import dataclass

import numpy as np

from nesalc.analysis.region import coarsen
from nesalc.ir.exact import Array
from nesalc.lower.system import Condition, ConstraintSystem, LinearLayer, ReluLayer, Rows

REACH = 256.0
MARGIN = 2.0**-10  # A hundred times Marabou's coarsest tolerance, and a thousand times that of HiGHS.
NEGLIGIBLE = 2.0**-20
# Marabou fixes a variable narrower than 1e-5, and its equation would then fix the variables that it reads.
NARROWEST = 2.0**-13

_PADDING = 2.0**-4  # Keeps every solution well inside the derived bounds, and those bounds apart.
_LEAST_COEFFICIENT = 2.0**-23  # Solvers drop much smaller ones without a word.
_LEAST_UNIT = 2.0**-200
_ROUNDING = 2.0**-24  # The share of a unit that a row's rounding error may take.


class UnscalableError(ArithmeticError):
    """A variable has no bounds that doubles can hold."""


@dataclass(frozen=True, eq=False)
class Equations:
    """Each target is its row plus its offset, give or take its error. Row i has the entries from `starts[i]`."""

    targets: Array
    starts: Array
    columns: Array
    values: Array
    offsets: Array
    errors: Array


@dataclass(frozen=True, eq=False)
class Scaled:
    """The variables are those of the system, and then one for each test, which passes if it is at most zero."""

    lower: Array
    upper: Array
    centres: Array  # An input of the system is its centre plus its unit times the variable here.
    units: Array
    layers: tuple[Equations | ReluLayer, ...]
    tests: Array
    roomless: Array
    condition: Condition

    def inputs_at(self, values: Array) -> Array:
        return np.asarray(self.centres + self.units * values[: len(self.units)])


def scale(system: ConstraintSystem, plain_inputs: bool = False) -> Scaled:
    """With `plain_inputs`, inputs of an ordinary range keep their own units."""
    size, tests = system.input_count, len(system.names) + np.arange(len(system.tests.rows))
    lower, upper = _finite_bounds(system)
    assert system.is_linear
    layers = [each for each in system.layers if isinstance(each, LinearLayer | ReluLayer)]
    layers.append(LinearLayer(tests, system.tests.rows))
    with np.errstate(all="ignore"):
        centres = lower / 2 + upper / 2
        centres[tests] = 0
        for layer in layers:
            if isinstance(layer, ReluLayer):
                centres[layer.sources] = centres[layer.targets] = 0
        units = _power_above(np.maximum(upper - centres, centres - lower) / REACH)
        if plain_inputs:
            plain = np.flatnonzero(_is_ordinary(lower[:size], upper[:size]))
            centres[plain], units[plain] = 0, 1
        frame = _Frame(lower, upper, centres, units)
        scaled = tuple(frame.linear(each) if isinstance(each, LinearLayer) else frame.relu(each) for each in layers)
        low, high = (lower - centres) / units, (upper - centres) / units
    low[size:] -= _PADDING
    high[size:] += _PADDING
    for layer in layers:
        if isinstance(layer, ReluLayer):
            low[layer.targets] = 0
    return Scaled(low, high, centres[:size], units[:size], scaled, tests, system.tests.roomless, system.condition)


def _finite_bounds(system: ConstraintSystem) -> tuple[Array, Array]:
    least, greatest = coarsen(system.tests.lower, system.tests.upper)
    lower, upper = np.append(system.lower, least), np.append(system.upper, greatest)
    unbounded = ~(np.isfinite(lower) & np.isfinite(upper))
    idle = unbounded & (np.arange(len(lower)) < system.input_count)
    for matrix in system.matrices:
        idle[matrix.columns] = False
    if len(faulty := np.flatnonzero(unbounded & ~idle)):
        if faulty[0] < system.input_count:
            raise UnscalableError(f"the input `{system.names[faulty[0]]}` is unbounded")
        raise UnscalableError("some values are too large for doubles")
    lower[idle] = upper[idle] = np.clip(0, lower[idle], upper[idle])
    return lower, upper


def _is_ordinary(lower: Array, upper: Array) -> Array:
    wide_or_fixed = (upper - lower >= 1 / REACH) | (upper == lower)
    return np.asarray(wide_or_fixed & (np.maximum(-lower, upper) <= REACH))


def _power_above(values: Array) -> Array:
    mantissas, exponents = np.frexp(np.maximum(values, _LEAST_UNIT))
    return np.asarray(np.ldexp(1.0, exponents - (mantissas == 0.5)))


@dataclass(frozen=True)
class _Frame:
    """Each layer settles the units of its targets."""

    lower: Array
    upper: Array
    centres: Array
    units: Array

    def relu(self, layer: ReluLayer) -> ReluLayer:
        self.units[layer.targets] = self.units[layer.sources]
        return layer

    def linear(self, layer: LinearLayer) -> Equations:
        matrix, targets, centres = layer.rows.matrix, layer.targets, self.centres
        terms = matrix.values.floats * self.units[matrix.columns]
        rounding = self._rounding_error(layer.rows) + 2.0**-50 * abs(centres[targets])
        least = np.maximum(self.units[targets], rounding / _ROUNDING)
        np.maximum.at(least, matrix.rows, abs(terms))
        if not (least < 2.0**1000).all():
            raise UnscalableError("some values are too large for doubles")
        units = self.units[targets] = _power_above(least)
        shifts = np.bincount(matrix.rows, matrix.values.floats * centres[matrix.columns], matrix.height)
        offsets = (shifts + layer.rows.offset.floats - centres[targets]) / units
        values = terms / units[matrix.rows]
        low, high = ((side[targets] - centres[targets]) / units for side in (self.lower, self.upper))
        is_narrow = high - low < NARROWEST  # Such a target becomes any value within its bounds.
        kept = (abs(values) >= _LEAST_COEFFICIENT) & ~is_narrow[matrix.rows]
        reach = np.maximum(self.upper - centres, centres - self.lower) / self.units
        dropped = np.bincount(matrix.rows[~kept], abs(values[~kept]) * reach[matrix.columns[~kept]], matrix.height)
        starts = np.searchsorted(matrix.rows[kept], np.arange(matrix.height + 1))
        offsets = np.where(is_narrow, (low + high) / 2, offsets)
        errors = rounding / units + np.where(is_narrow, (high - low) / 2, dropped)
        return Equations(targets, starts, matrix.columns[kept], values[kept], offsets, errors)

    def _rounding_error(self, rows: Rows) -> Array:
        matrix = rows.matrix
        terms = (abs(matrix.values.floats) + 2.0**-1000) * np.maximum(-self.lower, self.upper)[matrix.columns]
        magnitude = np.bincount(matrix.rows, terms, matrix.height) + abs(rows.offset.floats)
        return np.asarray((matrix.row_counts + 4) * 2.0**-52 * magnitude)
