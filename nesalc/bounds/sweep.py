"""Linear bound propagation over a batch of boxes. docs/soundness.md has the argument for its rounding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nesalc.bounds.arrays import Values
from nesalc.bounds.circuit import Circuit, Link, Stage
from nesalc.bounds.operators import Matrix
from nesalc.bounds.relaxations import Relaxation, relax
from nesalc.outcome import Budget
from nesalc.threads import parallel_map


class Bounds(NamedTuple):
    lower: Values
    upper: Values


class Linear(NamedTuple):
    """`slopes` [variables, rows, batch] times the variables plus `offset` [rows, batch] is at most each row."""

    slopes: Values
    offset: Values
    least: Values  # The minimum of that over the box.


@dataclass(frozen=True)
class _Layer:
    """A stage's lines for the backward pass, as [neurons, batch], with its bias and rounding errors folded in."""

    links: tuple[Link, ...]
    slope: Values
    slope_spread: Values  # The upper line has the sum of slope and spread, and the lower one their difference.
    offset: Values
    offset_spread: Values
    alive: Values | None  # The neurons kept, if some are zero in the whole batch.


def pull_back(links: Sequence[tuple[Link, ...]], pending: dict[int, Values]) -> Iterator[tuple[int, Values]]:
    """Walk from the last pending stage to the first, yielding the coefficients [size, columns] on each result.

    The caller turns them, in place, into coefficients on the stage's argument.
    """
    for index in range(max(pending, default=-1), -1, -1):
        if index in pending:
            coefficients = pending.pop(index)
            yield index, coefficients
            for source, operator in links[index]:
                accumulate(pending, source, operator.pull(coefficients))


def accumulate(pending: dict[int, Values], index: int, coefficients: Values) -> None:
    if index in pending:
        pending[index] += coefficients
    else:
        pending[index] = coefficients


class Sweep:
    """Bounds the argument of every stage, front to back. Arrays are [size, batch]."""

    def __init__(
        self, circuit: Circuit, box: Bounds, budget: Budget, known: Sequence[Bounds] | None = None, tighten: bool = True
    ) -> None:
        """`known` holds bounds that are already established. Without `tighten`, only intervals add to them."""
        self.circuit, self._budget, self._tightens = circuit, budget, tighten
        arrays = circuit.arrays
        lower, upper = arrays.put(box.lower), arrays.put(box.upper)
        self.batch = lower.shape[1]
        self.bounds = [Bounds(lower, upper)]
        self.errors: list[Values] = [None]  # For each stage, what rounding may do to its argument.
        self.shares: dict[int, tuple[Values, Values]] = {}  # Neurons bounded again, and their slopes' sizes.
        self.relaxations: list[Relaxation] = [relax(None, arrays, lower, upper)]
        self._layers = [_Layer((), None, None, None, None, None)]
        self._balls = [self._ball(lower, upper)]
        self._underflow = arrays.tiny * (1 + self._balls[0][2].sum(0))
        middle, radius, magnitude = self._balls[0]
        self._middle, self._radius = middle, radius + circuit.rounding[0] * magnitude + arrays.tiny
        for index, stage in enumerate(circuit.stages[1:], 1):
            self._advance(index, stage, None if known is None else known[index])

    def _ball(self, lower: Values, upper: Values) -> tuple[Values, Values, Values]:
        middle, radius = (lower + upper) / 2, (upper - lower) / 2
        return middle, radius, abs(middle) + radius

    def _advance(self, index: int, stage: Stage, known: Bounds | None) -> None:
        arrays, xp = self.circuit.arrays, self.circuit.arrays.xp
        links = self._live_links(stage)
        middle = stage.bias + arrays.zeros(1, self.batch)
        radius, magnitude = 0, 2 * abs(middle)
        for source, operator in links:
            source_middle, source_radius, source_magnitude = self._balls[source]
            middle = middle + operator.push(source_middle)
            radius = radius + operator.magnitude.push(source_radius)
            magnitude = magnitude + operator.magnitude.push(source_magnitude)
        error = self.circuit.rounding[index] * magnitude + (stage.noise + self._underflow)
        radius = radius + error
        lower, upper = arrays.as_lower_bound(middle - radius), -arrays.as_lower_bound(-middle - radius)
        if known is not None:
            lower, upper = xp.maximum(lower, known.lower), xp.minimum(upper, known.upper)
        self.errors.append(error)
        twin = None if stage.twin is None else self.relaxations[stage.twin]
        # Intervals are already exact for a stage that reads only the variables.
        if self._tightens and stage.function is not None and any(source for source, _ in links):
            self._tighten(index, links, lower, upper, relax(stage.function, arrays, lower, upper, twin).doubt())
        relaxation = relax(stage.function, arrays, lower, upper, twin)
        self.bounds.append(Bounds(relaxation.lower, relaxation.upper))
        self.relaxations.append(relaxation)
        if index < len(self.circuit.stages) - 1:
            self._add_layer(index, stage, links, relaxation)

    def _live_links(self, stage: Stage) -> tuple[Link, ...]:
        return tuple(
            Link(source, Matrix(operator.weight[:, alive]))
            if (alive := self._layers[source].alive) is not None and isinstance(operator, Matrix)
            else Link(source, operator)
            for source, operator in stage.links
        )

    def _add_layer(self, index: int, stage: Stage, links: tuple[Link, ...], relaxation: Relaxation) -> None:
        xp = self.circuit.arrays.xp
        low_slope, low_offset, high_slope, high_offset = relaxation.lines()
        steepest = xp.maximum(abs(low_slope), abs(high_slope))
        error = steepest * self.errors[index] + 2 * self.circuit.rounding[index] * (abs(low_offset) + abs(high_offset))
        slope, spread = (high_slope + low_slope) / 2, (high_slope - low_slope) / 2
        offset = slope * stage.bias + (high_offset + low_offset) / 2
        parts = [slope, spread, offset, spread * stage.bias + (high_offset - low_offset) / 2 + error]
        ball, alive = self._ball(*relaxation.image()), None
        if self.circuit.all_dense and stage.function is not None:
            alive = xp.where((ball[2] != 0).any(1))[0]
            parts, ball = [part[alive] for part in parts], (ball[0][alive], ball[1][alive], ball[2][alive])
            links = tuple(Link(s, Matrix(op.weight[alive])) for s, op in links if isinstance(op, Matrix))
        self._layers.append(_Layer(links, parts[0], parts[1], parts[2], parts[3], alive))
        self._balls.append(ball)
        self._underflow = self._underflow + self.circuit.arrays.tiny * (ball[2] + abs(parts[3])).sum(0)

    def _tighten(self, index: int, links: tuple[Link, ...], lower: Values, upper: Values, doubt: Values) -> None:
        """Replace the intervals of the doubtful neurons by back-substituted bounds."""
        arrays, xp = self.circuit.arrays, self.circuit.arrays.xp
        counts = np.sort(arrays.get((doubt > 0).sum(0)))
        count = int(counts[int(0.8 * self.batch)])  # All boxes bound equally many; a few keep some intervals.
        chosen = xp.argsort(-doubt, 0)[:count]
        boxes = arrays.put_indices(np.arange(self.batch))

        def bound(neurons: Values) -> Values:
            self._budget.check()
            both = self._substitute(index, links, neurons, both_sides=True)
            half = len(neurons)
            lower[neurons, boxes] = xp.maximum(lower[neurons, boxes], both.least[:half])
            upper[neurons, boxes] = xp.minimum(upper[neurons, boxes], -both.least[half:])
            return abs(both.slopes[:, :half] - both.slopes[:, half:]) if self.batch > 1 else None

        step = max(8, self.circuit.chunk // (2 * self.batch))
        slopes = parallel_map(bound, [chosen[start : start + step] for start in range(0, count, step)], self._budget)
        if slopes and self.batch > 1:
            self.shares[index] = chosen, xp.concatenate(slopes, 1)

    def rows(self, chosen: Values, losses: dict[int, Values] | None = None) -> Linear:
        """Lower bounds on the rows `chosen` [count, batch].

        `losses` receives what each neuron's relaxation costs each row, as [neurons, count, batch].
        """
        last = len(self.circuit.stages) - 1
        return self._substitute(last, self._live_links(self.circuit.stages[last]), chosen, False, losses)

    def _substitute(
        self,
        index: int,
        links: tuple[Link, ...],
        neurons: Values,
        both_sides: bool,
        losses: dict[int, Values] | None = None,
    ) -> Linear:
        arrays, xp = self.circuit.arrays, self.circuit.arrays.xp
        bias = self.circuit.stages[index].bias[neurons, 0]
        error = self.errors[index][neurons, arrays.put_indices(np.arange(self.batch))]
        offset = xp.concatenate([bias - error, -bias - error]) if both_sides else bias - error
        pending = {0: arrays.zeros(len(self._middle), len(offset) * self.batch)} if not links else {}
        for source, operator in links:
            rows = operator.rows(neurons.reshape(-1))
            seed = arrays.zeros(len(rows), 1 + both_sides, rows.shape[1])
            seed[:, 0] = rows
            if both_sides:
                xp.negative(seed[:, 0], out=seed[:, 1])
            accumulate(pending, source, seed.reshape(len(rows), len(offset) * self.batch))
        slopes = arrays.zeros(len(self._middle), *offset.shape)
        for source, flat in pull_back([layer.links for layer in self._layers], pending):
            coefficients, layer = flat.reshape(len(flat), *offset.shape), self._layers[source]
            if source == 0:
                slopes = coefficients
                continue
            sizes = abs(coefficients)
            if losses is not None:
                losses[source] = self._losses(source, sizes)
            offset += self._dot(coefficients, layer.offset) - self._dot(sizes, layer.offset_spread)
            if self.circuit.stages[source].function is not None:
                coefficients *= layer.slope[:, None]
                sizes *= layer.slope_spread[:, None]
                coefficients -= sizes
        least = offset + self._dot(slopes, self._middle) - self._dot(abs(slopes), self._radius)
        return Linear(slopes, offset, arrays.as_lower_bound(least))

    def _dot(self, coefficients: Values, values: Values) -> Values:
        if self.batch == 1:
            return coefficients[:, :, 0].T @ values
        return self.circuit.arrays.xp.einsum("nkb,nb->kb", coefficients, values)

    def _losses(self, index: int, sizes: Values) -> Values:
        layer, (lower, upper) = self._layers[index], self.bounds[index]
        alive = slice(None) if layer.alive is None else layer.alive
        gap = layer.slope_spread * ((lower + upper) / 2 - self.circuit.stages[index].bias)[alive] + layer.offset_spread
        losses = self.circuit.arrays.zeros(len(lower), *sizes.shape[1:])
        losses[alive] = sizes * (2 * gap)[:, None]
        return losses
