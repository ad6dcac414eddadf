"""Lower bounds from optimised tilts and multipliers, for a batch of independent columns.

Any setting gives a valid bound, so the ascent runs in single precision with no care for rounding,
and only `certify` has to be sound.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nesalc.bounds.backward import Band, Linear, accumulate, allowance, backward, per_result
from nesalc.bounds.circuit import Circuit
from nesalc.bounds.cuts import STAGE as CUT_STAGE
from nesalc.bounds.cuts import Cuts
from nesalc.bounds.inputs import Inputs
from nesalc.bounds.sweep import Sweep
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.ops.definition import Plane


class Setting(NamedTuple):
    """By stage, as [size, batch]."""

    tilts: dict[int, Array]  # From 0 to 1.
    multipliers: dict[int, Array]  # At least 0.


@dataclass
class Trace:
    """One backward pass."""

    value: Array
    coefficients: dict[int, Array] = field(default_factory=dict)  # On each stage's results.
    planes: dict[int, Plane] = field(default_factory=dict)
    pivots: dict[int, Array | None] = field(default_factory=dict)
    cut: list[tuple[Cuts, Array]] = field(default_factory=list)  # The coefficients that went to each set of cuts.


class Pace(NamedTuple):
    steps: int
    tilts: float = 0.3
    multipliers: float = 0.05
    decay: float = 0.92
    least_gain: float = 0.0  # It ends when two steps add less than this share to the gain of all columns.


TIGHTENING_PACE = Pace(steps=24, tilts=0.4, decay=0.86, least_gain=0.025)

POWER_RATE = 0.1  # Of a gradient's running size.


class _Directions:
    """Each gradient divided by its running size. Momentum would only overshoot in so few steps."""

    def __init__(self, arrays: Arrays) -> None:
        self._xp = arrays.xp
        self._powers: dict[int, Array] = {}

    def __call__(self, index: int, gradient: Array, rate: float) -> Array:
        """The step, in the gradient's place."""
        square = gradient * gradient
        if index in self._powers:
            square -= self._powers[index]
            square *= POWER_RATE
        accumulate(self._powers, index, square)
        gradient /= self._xp.sqrt(self._powers[index] + 1e-30)
        gradient *= rate
        return gradient


class Dual:
    """Each column minimises `objective`, a sum over stages' arguments, within its own bounds.

    Where `sides` is 1 an argument's upper bound is a constraint with a multiplier, and where it is -1 the lower.
    With no objective, a positive value shows that the constraints cannot be met.
    """

    def __init__(
        self,
        circuit: Circuit,
        bounds: Sequence[Bounds],
        sides: Mapping[int, Array],
        objective: Mapping[int, Array],
        cuts: Sequence[tuple[Cuts, Array]] = (),
    ) -> None:
        """Each of `cuts` comes with the columns that use it in place of chords. No column uses two."""
        self._circuit, put = circuit, circuit.arrays.put
        self._biases = [stage.bias for stage in circuit.stages]
        self._sides = {index: put(side) for index, side in sides.items()}
        self._objective = {index: put(weights) for index, weights in objective.items()}
        self._batch = next(iter({**sides, **objective}.values())).shape[1]
        self._top = max([*sides, *objective])
        self._bounds = bounds = [Bounds(put(lower), put(upper)) for lower, upper in bounds[: self._top + 1]]
        self.relaxations = {
            index: stage.relax(circuit.arrays, bounds[index])
            for index, stage in enumerate(circuit.stages[: self._top])
            if stage.operator is not None
        }
        self._cuts = cuts

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self._circuit, self._bounds[0])

    @cached_property
    def _edges(self) -> dict[int, Array]:
        return {index: self._edge(index) for index in self._sides}

    @cached_property
    def _usable(self) -> list[Array]:
        put, is_unstable = self._circuit.arrays.put, self.relaxations[CUT_STAGE].instability() > 0
        return [each.present * put(columns) * put(is_unstable) for each, columns in self._cuts]

    def _edge(self, index: int) -> Array:
        """The bounds that are constraints, and zero elsewhere."""
        arrays, (lower, upper) = self._circuit.arrays, self._bounds[index]
        side = self._sides.get(index, arrays.zeros(1, 1))
        return arrays.xp.where(side == 0, 0, arrays.xp.where(side > 0, upper, lower))

    def first_setting(self) -> Setting:
        zero = self._circuit.arrays.zeros(1, self._batch)
        tilts = {index: relaxation.first_tilts() + zero for index, relaxation in self.relaxations.items()}
        return Setting(tilts, {index: 0 * side for index, side in self._sides.items()})

    def trace(self, setting: Setting, sweep: Sweep | None = None) -> Trace:
        """With the sweep of a box around all columns, the value is rounded down by all that rounding could add."""
        circuit, arrays = self._circuit, self._circuit.arrays
        circuit.charge(2 * self._batch, calls=60, top=self._top)
        trace, on_arguments = Trace(arrays.zeros(self._batch)), dict(self._objective)
        on_results: dict[int, Array] = {}
        for index, side in self._sides.items():
            push = side * setting.multipliers[index]
            trace.value -= arrays.xp.einsum("nb,nb->b", push, self._edges[index])
            if sweep is not None:
                height = abs(self._edges[index])
                error = allowance(abs(side), height, sweep.errors[index], circuit.rounding[index], sweep.underflow)
                trace.value -= (abs(push) * error).sum(0)
            on_arguments[index] = push + on_arguments[index] if index in on_arguments else push
        if sweep is not None:
            trace.value -= sum((abs(each) * sweep.errors[index]).sum(0) for index, each in self._objective.items())

        def band_of(index: int, coefficients: Array) -> Band:
            if index not in self.relaxations:
                return Band(offset_spread=None if sweep is None else sweep.errors[index])
            below = arrays.put(coefficients > 0)
            plane, trace.pivots[index] = self.relaxations[index].tilted(setting.tilts[index], below, sweep is None)
            trace.planes[index], trace.coefficients[index] = plane, coefficients
            if index == CUT_STAGE and self._cuts:
                trace.coefficients[index] = 1 * coefficients
                self._divert(coefficients, trace, on_results)
            if sweep is None:
                return Band(*plane)
            sizes = abs(plane.slope), abs(plane.offset)
            return Band(*plane, None, allowance(*sizes, sweep.errors[index], circuit.rounding[index], sweep.underflow))

        slopes, offset, slack = backward(arrays, circuit.links, band_of, on_results, on_arguments, self._biases)
        trace.coefficients[0] = slopes
        slack = slack if sweep is None else slack + sweep.underflow
        trace.value = self._inputs.least(Linear(slopes, offset + trace.value, slack))
        return trace

    def _divert(self, coefficients: Array, trace: Trace, on_results: dict[int, Array]) -> None:
        """Move the negative coefficients of neurons that have a cut onto the variables."""
        for (cuts, _), usable in zip(self._cuts, self._usable, strict=True):
            taken = coefficients.clip(max=0) * usable
            coefficients -= taken
            accumulate(on_results, 0, cuts.slopes.pull(taken))
            trace.value += (cuts.offset.T @ taken)[0]
            trace.cut.append((cuts, taken))

    def certify(self, setting: Setting, sweep: Sweep) -> Array:
        put = self._circuit.arrays.put
        tilts = {index: put(values).clip(0, 1) for index, values in setting.tilts.items()}
        multipliers = {index: put(values).clip(min=0) for index, values in setting.multipliers.items()}
        return self.trace(Setting(tilts, multipliers), sweep).value

    def inspect(self, setting: Setting) -> tuple[Trace, Mapping[int, Array]]:
        """The operators' coefficients and planes, and their arguments and the variables where the bound is attained."""
        trace = self.trace(setting)
        return trace, dict(enumerate(self._minimiser(trace)))

    def _minimiser(self, trace: Trace) -> list[Array]:
        """The variables and each stage's argument where the traced bound is attained. They give its gradient."""
        self._circuit.charge(4 * self._batch, calls=80, top=self._top)  # With the step that follows.
        arguments = [self._inputs.minimiser(trace.coefficients[0])]
        results = arguments[:]
        for index, stage in enumerate(self._circuit.stages[1 : self._top + 1], 1):
            arguments.append(result := stage.argument(results))
            if index in trace.planes:
                result = per_result(trace.planes[index].slope * result, stage.results)
                result += trace.planes[index].offset
            for cuts, taken in trace.cut if index == CUT_STAGE else ():
                result = self._circuit.arrays.xp.where(taken < 0, cuts.slopes.push(results[0]) + cuts.offset, result)
            results.append(result[: stage.results])
        return arguments

    def ascend(self, start: Setting, pace: Pace, enough: float = np.inf) -> tuple[Setting, Array]:
        """The best setting found for each column, and its value. It stops when all exceed `enough`."""
        arrays = self._circuit.arrays
        setting, best = _copy(start, arrays), _copy(start, arrays)
        best_value, directions = arrays.zeros(self._batch) - np.inf, (_Directions(arrays), _Directions(arrays))
        totals = []
        for step in range(pace.steps + 1):
            trace = self.trace(setting)
            if step:
                _keep(best, setting, trace.value > best_value, arrays)
            best_value = arrays.xp.maximum(best_value, trace.value)
            if pace.least_gain:
                totals.append(float(best_value.sum()))
            if step == pace.steps or (best_value > enough).all() or has_levelled(totals, pace.least_gain):
                break
            arguments, scale = self._minimiser(trace), pace.decay**step
            for index, pivot in trace.pivots.items():
                relaxation = self.relaxations[index]
                gradient = relaxation.tilt_gradient(trace.coefficients[index], arguments[index], pivot)
                moved = directions[0](index, gradient, scale * pace.tilts * relaxation.stride)
                moved += setting.tilts[index]
                setting.tilts[index] = moved.clip(0, 1)
            self._move_multipliers(setting.multipliers, arguments, directions[1], scale * pace.multipliers)
        return best, best_value

    def _move_multipliers(
        self, multipliers: dict[int, Array], arguments: list[Array], direction: _Directions, rate: float
    ) -> None:
        for index, side in self._sides.items():
            current, gradient = multipliers[index], side * (arguments[index] - self._edges[index])
            if self._objective or index != self._top:
                multipliers[index] = (current + direction(index, gradient, rate)).clip(min=0)
                continue
            # Without an objective the bound is homogeneous, so the rows' multipliers are held to a sum of 1.
            gradient = abs(side) * (gradient - (current * gradient).sum(0))
            moved = (current + direction(index, gradient, rate)).clip(min=0) + 1e-12 * current
            multipliers[index] = moved / moved.sum(0)


def has_levelled(totals: Sequence[float], least_gain: float) -> bool:
    """The first steps can overshoot, so no gain at all says little until a few more have passed."""
    patience = 2 if totals and totals[-1] > totals[0] else 6
    return len(totals) > patience + 1 and not totals[-1] - totals[-3] > least_gain * (totals[-1] - totals[0])


def _copy(setting: Setting, arrays: Arrays) -> Setting:
    """Its arrays are shared, since none is ever changed in place."""
    return Setting(*({index: arrays.put(values) for index, values in part.items()} for part in setting))


def _keep(best: Setting, current: Setting, is_better: Array, arrays: Arrays) -> None:
    everywhere = bool(is_better.all())
    for kept, found in zip(best, current, strict=True) if is_better.any() else ():
        for index in kept:
            kept[index] = found[index] if everywhere else arrays.xp.where(is_better, found[index], kept[index])
