"""Lower bounds from optimised slopes and multipliers, for a batch of independent columns.

Any setting gives a valid bound, so the ascent runs in single precision with no care for rounding,
and only `certify` has to be sound.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nesalc.bounds.arrays import Arrays, Values
from nesalc.bounds.circuit import Circuit
from nesalc.bounds.cuts import STAGE as CUT_STAGE
from nesalc.bounds.cuts import Cuts
from nesalc.bounds.relaxations import Line, Relaxation, relax
from nesalc.bounds.sweep import Bounds, accumulate, pull_back


class Setting(NamedTuple):
    """By stage, as [size, batch]."""

    knobs: dict[int, Values]  # From 0 to 1.
    multipliers: dict[int, Values]  # At least 0.


@dataclass
class Trace:
    """One backward pass."""

    value: Values
    coefficients: dict[int, Values] = field(default_factory=dict)  # On each stage's result.
    lines: dict[int, Line] = field(default_factory=dict)
    cut: list[tuple[Cuts, Values]] = field(default_factory=list)  # The coefficients that went to each set of cuts.


class Pace(NamedTuple):
    steps: int
    knobs: float = 0.3
    multipliers: float = 0.05
    decay: float = 0.92


class _Directions:
    """Each gradient divided by its running size. Momentum would only overshoot in so few steps."""

    def __init__(self, arrays: Arrays) -> None:
        self._xp = arrays.xp
        self._powers: dict[int, Values] = {}

    def __call__(self, index: int, gradient: Values) -> Values:
        square = gradient * gradient
        power = self._powers.get(index, square)
        self._powers[index] = power = power + 0.1 * (square - power)
        return gradient / self._xp.sqrt(power + 1e-30)


class Dual:
    """Each column minimises `objective`, a sum over stages' arguments, within its own bounds.

    Where `sides` is 1 an argument's upper bound is a constraint with a multiplier, and where it is -1 the lower.
    With no objective, a positive value shows that the constraints cannot be met.
    """

    def __init__(
        self,
        circuit: Circuit,
        bounds: Sequence[Bounds],
        sides: Mapping[int, Values],
        objective: Mapping[int, Values],
        cuts: Sequence[tuple[Cuts, Values]] = (),
    ) -> None:
        """Each of `cuts` comes with the columns that use it in place of chords. No column uses two."""
        self._circuit, put, xp = circuit, circuit.arrays.put, circuit.arrays.xp
        self._links = [stage.links for stage in circuit.stages]
        self._sides = {index: put(side) for index, side in sides.items()}
        self._objective = {index: put(weights) for index, weights in objective.items()}
        self._batch = next(iter({**sides, **objective}.values())).shape[1]
        self._top = max([*sides, *objective])
        bounds = [Bounds(put(lower), put(upper)) for lower, upper in bounds[: self._top + 1]]
        self._middle, self._radius = (bounds[0].lower + bounds[0].upper) / 2, (bounds[0].upper - bounds[0].lower) / 2
        self._edges = {
            index: xp.where(side == 0, 0, xp.where(side > 0, bounds[index].upper, bounds[index].lower))
            for index, side in self._sides.items()
        }
        self.relaxations: dict[int, Relaxation] = {
            index: relax(stage.function, circuit.arrays, *bounds[index])
            for index, stage in enumerate(circuit.stages[: self._top])
            if stage.function is not None
        }
        self._cuts = [
            (each, each.present * put(columns) * put(self.relaxations[CUT_STAGE].doubt() > 0)) for each, columns in cuts
        ]

    def default_setting(self) -> Setting:
        zero = self._circuit.arrays.zeros(1, self._batch)
        knobs = {index: relaxation.default_knobs() + zero for index, relaxation in self.relaxations.items()}
        return Setting(knobs, {index: 0 * side for index, side in self._sides.items()})

    def trace(self, setting: Setting, errors: Sequence[Values] | None = None) -> Trace:
        """With a sweep's `errors`, the value is rounded down by all that rounding could have added."""
        arrays, stages, rounding = self._circuit.arrays, self._circuit.stages, self._circuit.rounding
        xp, trace = arrays.xp, Trace(arrays.zeros(self._batch))
        pending = {index: arrays.zeros(stages[index].size, self._batch) for index in {*self._sides, *self._objective}}
        for index, weights in pull_back(self._links, pending):
            if index == 0:
                trace.coefficients[0] = weights
                radius = self._radius
                if errors is not None:
                    radius = radius + rounding[0] * (abs(self._middle) + radius) + arrays.tiny
                trace.value += (self._middle.T @ weights - radius.T @ abs(weights))[0]
                continue
            size = offsets = 0
            if index in self.relaxations:
                line = self.relaxations[index].line(setting.knobs[index], arrays.put(weights > 0))
                trace.lines[index], trace.coefficients[index] = line, weights * 1
                if index == CUT_STAGE:
                    self._divert(weights, trace, pending)
                offsets = weights * line.offset
                trace.value += offsets.sum(0)
                weights *= line.slope
            if errors is not None:
                size, offsets = abs(weights), abs(offsets)
            if index in self._objective:
                weights += self._objective[index]
            if index in self._sides:
                push = self._sides[index] * setting.multipliers[index]
                weights += push
                trace.value -= xp.einsum("nb,nb->b", push, self._edges[index])
                if errors is not None:
                    offsets = offsets + abs(push * self._edges[index])
            trace.value += (stages[index].bias.T @ weights)[0]
            if errors is not None:
                trace.value -= ((size + abs(weights) + 1) * errors[index] * 2 + rounding[index] * offsets).sum(0)
        trace.value = arrays.as_lower_bound(trace.value)
        return trace

    def _divert(self, weights: Values, trace: Trace, pending: dict[int, Values]) -> None:
        """Move the negative coefficients of neurons that have a cut onto the variables."""
        for cuts, usable in self._cuts:
            taken = weights.clip(max=0) * usable
            weights -= taken
            accumulate(pending, 0, cuts.slopes.pull(taken))
            trace.value += (cuts.offset.T @ taken)[0]
            trace.cut.append((cuts, taken))

    def certify(self, setting: Setting, errors: Sequence[Values]) -> Values:
        put = self._circuit.arrays.put
        knobs = {index: put(values).clip(0, 1) for index, values in setting.knobs.items()}
        multipliers = {index: put(values).clip(min=0) for index, values in setting.multipliers.items()}
        return self.trace(Setting(knobs, multipliers), errors).value

    def minimiser(self, trace: Trace) -> list[Values]:
        """The variables and each stage's argument where the traced bound is attained. They give its gradient."""
        arrays = self._circuit.arrays
        slopes = trace.coefficients.get(0, arrays.zeros(1, self._batch))
        arguments = [self._middle - arrays.xp.sign(slopes) * self._radius]
        results = arguments[:]
        for index in range(1, self._top + 1):
            argument, line = self._circuit.stages[index].argument(results), trace.lines.get(index)
            arguments.append(argument)
            results.append(argument if line is None else line.slope * argument + line.offset)
            for cuts, taken in trace.cut if index == CUT_STAGE else ():
                results[index] = arrays.xp.where(taken < 0, cuts.slopes.push(results[0]) + cuts.offset, results[index])
        return arguments

    def ascend(self, start: Setting, pace: Pace, enough: float = np.inf) -> tuple[Setting, Values]:
        """The best setting found for each column, and its value. It stops when all exceed `enough`."""
        arrays = self._circuit.arrays
        setting, best = _copy(start, arrays), _copy(start, arrays)
        best_value, directions = arrays.zeros(self._batch) - np.inf, (_Directions(arrays), _Directions(arrays))
        for step in range(pace.steps + 1):
            trace = self.trace(setting)
            if step:
                _keep(best, setting, arrays.put(trace.value > best_value))
            best_value = arrays.xp.maximum(best_value, trace.value)
            if step == pace.steps or (best_value > enough).all():
                break
            arguments, scale = self.minimiser(trace), pace.decay**step
            self._turn_knobs(setting.knobs, trace, arguments, directions[0], scale * pace.knobs)
            self._move_multipliers(setting.multipliers, arguments, directions[1], scale * pace.multipliers)
        return best, best_value

    def _turn_knobs(
        self, knobs: dict[int, Values], trace: Trace, arguments: list[Values], direction: _Directions, rate: float
    ) -> None:
        for index, line in trace.lines.items():
            gradient = self.relaxations[index].leverage(trace.coefficients[index]) * (arguments[index] - line.pivot)
            knobs[index] = (knobs[index] + rate * direction(index, gradient)).clip(0, 1)

    def _move_multipliers(
        self, multipliers: dict[int, Values], arguments: list[Values], direction: _Directions, rate: float
    ) -> None:
        for index, side in self._sides.items():
            current, gradient = multipliers[index], side * (arguments[index] - self._edges[index])
            if self._objective or index != self._top:
                multipliers[index] = (current + rate * direction(index, gradient)).clip(min=0)
                continue
            # Without an objective the bound is homogeneous, so the rows' multipliers are held to a sum of 1.
            gradient = abs(side) * (gradient - (current * gradient).sum(0))
            moved = (current + rate * direction(index, gradient)).clip(min=0) + 1e-12 * current
            multipliers[index] = moved / moved.sum(0)


def _copy(setting: Setting, arrays: Arrays) -> Setting:
    return Setting(*({index: arrays.put(values) * 1 for index, values in part.items()} for part in setting))


def _keep(best: Setting, current: Setting, is_better: Values) -> None:
    for kept, found in zip(best, current, strict=True):
        for index in kept:
            kept[index] += is_better * (found[index] - kept[index])
