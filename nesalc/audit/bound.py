"""The one bound on which every numeric proof rests.

Each stage has an equation z = W f + b between its argument z and earlier results f. Take any multipliers λ for
these equations, and let c = Wᵀλ be what they put on the results. Then at every point

    0 = Σ λ·(W f + b - z) = Σ λ·b + Σ (c·f(z) - λ·z) + c₀·x.

With λ = s c + p, each middle term is c (f(z) - s z) - p z, and has a least value on the interval of z. If the sum
of the least values is above zero, there is no such point. Adding ±1 to the multiplier of one value bounds that value.
Any slopes s and pushes p will do, so hints need no trust.

Rounding. Every computed number is a sum of products, with fewer terms than the model has values and links, of which
each factor is exact or rounded once. So it is off by a 32nd of `Model.rounding` times the sum of the terms'
magnitudes, at most. Each term of the bound has a magnitude within (|s c| + |p|) m, where m = |W| |f| + |b| ≥ |z|, or is
itself an offset or a limit times its coefficient. `rounding` times these magnitudes is subtracted. Magnitudes above
2²⁰⁰ count as infinite, so that `_TINY` covers every underflow, and a result that is not finite bounds nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nesalc.audit.model import Model
from nesalc.ir.exact import Array

_TINY, _HUGE = 2.0**-500, 2.0**200

# Called with each stage that a pass reaches, and the coefficients on its results. Only provers need it.
Observer = Callable[[int, Array], None]


@dataclass(frozen=True)
class Hints:
    """By stage: positions, and for each an array [columns, branches]."""

    turns: Mapping[int, tuple[Array, Array]] = field(default_factory=dict)  # Added to slopes; first axis: operands.
    pushes: Mapping[int, tuple[Array, Array]] = field(default_factory=dict)
    horizon: int = 0  # Up to this stage, a pass takes what shortcuts there are.


class Lines(NamedTuple):
    """A line below each result and one above, as their mean and half their difference, with bias and errors."""

    slope: Array  # [operands, results, 1, branches]
    slope_spread: Array
    offset: Array  # [results, branches]
    offset_spread: Array


class Linear(NamedTuple):
    """A function of the variables: `slopes` [variables, columns, branches] and `offset` [columns, branches]."""

    slopes: Array
    offset: Array


def _dot(coefficients: Array, values: Array) -> Array:
    if values.shape[1] == 1:
        return np.asarray(coefficients[:, :, 0].T @ values)
    return np.asarray(np.einsum("nkb,nb->kb", coefficients, values))


def _magnitude(lower: Array, upper: Array) -> Array:
    sizes = np.maximum(abs(lower), abs(upper))
    return np.where(sizes <= _HUGE, sizes, np.inf)


class Intervals:
    """For some branches, the interval of every value, as [values, branches]. They only ever shrink."""

    def __init__(self, model: Model, lower: Array, upper: Array) -> None:
        self.model, self.count, self._rounding = model, lower.shape[1], model.rounding
        self.lower, self.upper = (np.split(side, model.starts[1:-1]) for side in (lower, upper))
        self._images: dict[int, tuple[Array, Array, Array]] = {}
        self._errors: dict[int, Array] = {}
        self._lines: dict[int, Lines] = {}
        self._shortcuts: dict[int, Linear] = {}

    def shrink(self, place: int, lower: Array | float, upper: Array | float) -> None:
        """A NaN changes nothing."""
        np.fmax(self.lower[place], lower, out=self.lower[place])
        np.fmin(self.upper[place], upper, out=self.upper[place])
        if place == 0 and (is_whole := self.model.is_whole).any():
            self.lower[0][is_whole], self.upper[0][is_whole] = (
                np.ceil(self.lower[0][is_whole]),
                np.floor(self.upper[0][is_whole]),
            )
        self._images.pop(place, None)
        self._lines.pop(place, None)

    def domain(self, place: int) -> tuple[Array, Array]:
        """The intervals of a stage's operands, and then of its twin, as [operands, results, branches]."""
        stage = self.model.stages[place]
        lower, upper = (
            side[place] if stage.twin is None else np.vstack([side[place], side[stage.twin]])
            for side in (self.lower, self.upper)
        )
        return lower.reshape(-1, stage.results, self.count), upper.reshape(-1, stage.results, self.count)

    def image(self, place: int) -> tuple[Array, Array, Array]:
        """The least and the greatest that each result can be, and its magnitude."""
        if place not in self._images:
            operator = self.model.stages[place].operator
            ends = operator.image(*self.domain(place)) if operator else (self.lower[place], self.upper[place])
            self._images[place] = *ends, _magnitude(*ends)
        return self._images[place]

    def error(self, place: int) -> Array:
        """What rounding may cost for each unit of a value's multiplier."""
        if place not in self._errors:
            stage = self.model.stages[place]
            sizes = abs(stage.bias).sum(1, keepdims=True) + np.zeros(self.count)
            for source, link in stage.links:
                sizes += link.magnitude.push(self.image(source)[2])
            self._errors[place] = self._rounding * np.where(sizes <= _HUGE, sizes, np.inf) + _TINY
        return self._errors[place]

    def propagate(self, place: int) -> None:
        """Interval arithmetic, which is the bound with no multipliers on earlier stages."""
        stage = self.model.stages[place]
        self._errors.pop(place, None)
        middle, radius = stage.bias.sum(1, keepdims=True), self.error(place)
        for source, link in stage.links:
            lower, upper, _ = self.image(source)
            middle, radius = middle + link.push((lower + upper) / 2), radius + link.absolute.push((upper - lower) / 2)
        self.shrink(place, _lower_bound(middle - radius), -_lower_bound(-middle - radius))
        if stage.larger_of is not None:
            source, first, second = stage.larger_of
            self.shrink(place, *(np.maximum(ends[first], ends[second]) for ends in self.image(source)[:2]))

    def _offset(self, place: int, sign: int, slopes: Array, chosen: Array | slice) -> Array:
        """A lower bound on sign · (f(z) - s·(z - b)), less what rounding may cost. Axes end in [columns, branches]."""
        stage = self.model.stages[place]
        assert stage.operator is not None
        least = stage.operator.least(sign, slopes, *(side[:, chosen, None] for side in self.domain(place)))
        bias = stage.bias.sum(1).reshape(len(slopes), -1, 1, 1)[:, chosen]
        error = self.error(place).reshape(len(slopes), -1, 1, self.count)[:, chosen]
        return np.asarray(least - self._rounding * abs(least) + (sign * slopes * bias - abs(slopes) * error).sum(0))

    def lines(self, place: int) -> Lines:
        if place not in self._lines:
            operator = self.model.stages[place].operator
            assert operator is not None
            below, above = (slopes[:, :, None] for slopes in operator.slopes(*self.domain(place)))
            low, high = self._offset(place, 1, below, slice(None)), -self._offset(place, -1, above, slice(None))
            # Forming the mean and the spread mixes the two lines' magnitudes.
            error = self.error(place).reshape(len(below), -1, 1, self.count)
            mixing = ((abs(below) + abs(above)) * error).sum(0) + self._rounding * (abs(low) + abs(high))
            offsets = ((low + high) / 2)[:, 0], ((high - low) / 2 + mixing)[:, 0]
            self._lines[place] = Lines((below + above) / 2, (above - below) / 2, *offsets)
        return self._lines[place]

    def bound(
        self, columns: int, hints: Hints, goal: tuple[int, Array] | None = None, observe: Observer | None = None
    ) -> Linear:
        """For each column, a linear function that is at most the goal, or else at most zero.

        The goal is a stage and positions [columns, branches] in its argument followed by its negated argument.
        """
        stages, shape = self.model.stages, (columns, self.count)
        offset, pending = np.full(shape, -_TINY), dict[int, Array]()

        def hand_back(source: int, coefficients: Array) -> None:
            coefficients = coefficients.reshape(-1, *shape)
            if source in pending:
                pending[source] += coefficients
            elif not hints.pushes or coefficients.any():  # A push on one row must not wake all that the others read.
                pending[source] = coefficients

        if goal is not None:
            place, stage = goal[0], stages[goal[0]]
            signs, chosen = np.where(goal[1] < stage.size, 1.0, -1.0), goal[1] % stage.size
            offset += signs * stage.bias.sum(1)[chosen] - self.error(place)[chosen, np.arange(self.count)]
            for source, link in stage.links:
                rows = link.rows(chosen.ravel(), stage.size)
                hand_back(source, np.multiply(rows, signs.ravel(), out=rows))
        for place in range(max([0, *pending, *hints.pushes]), 0, -1):
            if place <= hints.horizon and place in self._shortcuts and place in pending and place not in hints.pushes:
                shortcut, coefficients = self._shortcuts[place], pending.pop(place)
                weights = np.concatenate([coefficients, -coefficients]).clip(min=0)
                offset += _dot(weights, shortcut.offset)
                hand_back(0, np.einsum("vnb,nkb->vkb", shortcut.slopes, weights))
            elif place in pending or place in hints.pushes:
                coefficients = pending.pop(place) if place in pending else np.zeros((stages[place].results, *shape))
                if observe is not None:
                    observe(place, coefficients)
                multipliers = self._multipliers(place, coefficients, hints, offset)
                for source, link in stages[place].links:
                    hand_back(source, link.pull(multipliers.reshape(len(multipliers), -1)))
        slopes = pending[0] if 0 in pending else np.zeros((stages[0].size, *shape))
        return Linear(slopes, offset - self._rounding * _dot(abs(slopes), self.image(0)[2]))

    def remember(self, place: int, linear: Linear) -> None:
        """Bounds on all values of an identity stage, and then on their negations, can stand in for all before it."""
        sizes = abs(linear.offset) + _dot(abs(linear.slopes), self.image(0)[2])
        self._shortcuts[place] = Linear(linear.slopes, linear.offset - self._rounding * sizes)

    def _multipliers(self, place: int, coefficients: Array, hints: Hints, offset: Array) -> Array:
        """A stage's λ. Its terms of the bound are added to `offset`, and `coefficients` is used up."""
        stage = self.model.stages[place]
        if stage.operator is None:
            multipliers = coefficients
            offset += np.tensordot(stage.bias.sum(1), coefficients, 1) - _dot(abs(coefficients), self.error(place))
        else:
            lines = self.lines(place)
            if place in hints.turns:
                chosen, turns = hints.turns[place]
                own = coefficients[chosen]
                slopes = lines.slope[:, chosen] - np.sign(own) * lines.slope_spread[:, chosen] + turns
                least = (self._offset(place, sign, slopes, chosen) for sign in (1, -1))
                offset += (abs(own) * np.where(own > 0, *least)).sum(0)
                coefficients[chosen] = 0
            sizes = abs(coefficients)
            offset += _dot(coefficients, lines.offset) - _dot(sizes, lines.offset_spread)
            in_place = len(lines.slope) == 1
            multipliers = np.multiply(lines.slope, coefficients, out=coefficients[None] if in_place else None)
            multipliers -= np.multiply(lines.slope_spread, sizes, out=sizes[None] if in_place else None)
            if place in hints.turns:
                multipliers[:, chosen] = slopes * own
            multipliers = multipliers.reshape(stage.size, *offset.shape)
        if place in hints.pushes:
            chosen, pushes = hints.pushes[place]
            ends = np.where(pushes > 0, self.upper[place][chosen, None], self.lower[place][chosen, None])
            costs = self.error(place)[chosen, None] + self._rounding * abs(ends)
            terms = pushes * (stage.bias.sum(1)[chosen, None, None] - ends) - abs(pushes) * costs
            offset += np.where(pushes == 0, 0, terms).sum(0)
            multipliers[chosen] += pushes
        return multipliers

    def least(self, linear: Linear) -> Array:
        """The least value of each function on its box. The offset already allows for the rounding here."""
        lower, upper = self.lower[0], self.upper[0]
        spread = _dot(abs(linear.slopes), (upper - lower) / 2)
        return _lower_bound(linear.offset + _dot(linear.slopes, (lower + upper) / 2) - spread)


def _lower_bound(values: Array) -> Array:
    return np.where(np.isfinite(values), values, -np.inf)
