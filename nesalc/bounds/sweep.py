"""Linear bound propagation over a batch of boxes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nesalc.bounds.backward import Band, accumulate, allowance, backward, per_result
from nesalc.bounds.circuit import Circuit, Link, Stage
from nesalc.bounds.inputs import Inputs
from nesalc.bounds.maps import Matrix
from nesalc.floats.rounding import Bounds, as_bounds
from nesalc.ir.exact import Array
from nesalc.ops.definition import Enclosure
from nesalc.outcome import Budget
from nesalc.threads import parallel_map


class RowBounds(NamedTuple):
    """`slopes` [variables, rows, batch] times the variables plus `offset` [rows, batch] is at most each row."""

    slopes: Array
    offset: Array
    least: Array  # The minimum of that over the box.


class _Results(NamedTuple):
    """Of the neurons `alive`, if some are zero in the whole batch."""

    middle: Array
    radius: Array
    magnitude: Array
    alive: Array | None


class Sweep:
    """Bounds the argument of every stage, front to back. Arrays are [size, batch].

    A stage's *error* is what rounding can do to its argument, in a product with its matrix from either side.
    """

    def __init__(
        self, circuit: Circuit, box: Bounds, budget: Budget, known: Sequence[Bounds] | None = None, tighten: bool = True
    ) -> None:
        """`known` holds bounds that are already established. Without `tighten`, only intervals add to them."""
        self.circuit, self._budget, self._tightens = circuit, budget, tighten
        self._arrays = arrays = circuit.arrays
        self.bounds = [arrays.put_bounds(box)]
        self.batch = box.lower.shape[1]
        self._boxes = arrays.put_indices(np.arange(self.batch))
        self._inputs = Inputs(circuit, self.bounds[0])
        self.errors = [arrays.zeros(1, 1)]
        self.enclosures: dict[int, Enclosure] = {}
        self.slopes: dict[int, tuple[Array, Array]] = {}  # Neurons bounded again, and their slopes' sizes.
        self._links: list[tuple[Link, ...]] = [()]  # Between the neurons that are alive.
        self._bands = [Band()]  # With each stage's bias and error.
        self._results = [self._summary(self.bounds[0], False)]
        # Anything that is lost to an underflow is multiplied by one of the values summed here.
        self.underflow = arrays.precision.tiny * (1 + self._results[0].magnitude.sum(0))
        circuit.charge(4 * self.batch, calls=220)
        for index, stage in enumerate(circuit.stages[1:], 1):
            self._advance(index, stage, None if known is None else known[index])

    def _summary(self, image: Bounds, drops_zeros: bool) -> _Results:
        alive = self._arrays.xp.where(((image.lower != 0) | (image.upper != 0)).any(1))[0] if drops_zeros else None
        image = image if alive is None else Bounds(image.lower[alive], image.upper[alive])
        middle, radius = image.middle, image.width / 2 + self._arrays.precision.tiny
        return _Results(middle, radius, abs(middle) + radius, alive)

    def _advance(self, index: int, stage: Stage, known: Bounds | None) -> None:
        arrays, xp, links = self._arrays, self._arrays.xp, self._live_links(stage)
        middle = stage.bias + arrays.zeros(1, self.batch)
        radius, magnitude = arrays.zeros(1, 1), 2 * abs(middle)
        for source, linear_map in links:
            results = self._results[source]
            middle = middle + linear_map.push(results.middle)
            radius = radius + linear_map.magnitude.push(abs(results.radius))
            magnitude = magnitude + linear_map.magnitude.push(results.magnitude)
        self.underflow = self.underflow + arrays.precision.tiny * magnitude.sum(0)
        self.errors.append(self.circuit.rounding[index] * magnitude + (stage.noise + self.underflow))
        radius = radius + self.errors[index]
        argument = as_bounds(middle - radius, middle + radius)
        if known is not None:
            argument = Bounds(xp.fmax(argument.lower, known.lower), xp.fmin(argument.upper, known.upper))
        self.bounds.append(argument)
        if stage.operator is None:
            self._add(Band(None, stage.bias, None, self.errors[index]), links, self._summary(argument, False))
            return
        # Intervals are already exact for a stage that reads only the variables.
        if self._tightens and any(source for source, _ in links):
            instability = stage.enclose(arrays, argument, self.enclosures).instability()
            self._tighten(
                index, links, instability if stage.arity == 1 else xp.concatenate([instability] * stage.arity)
            )
        enclosure = self.enclosures[index] = stage.enclose(arrays, argument, self.enclosures)
        self.bounds[index] = enclosure.argument
        self._add_operator(index, stage, links, enclosure)

    def _live_links(self, stage: Stage) -> tuple[Link, ...]:
        return tuple(
            Link(source, Matrix(linear_map.weight[:, alive]))
            if (alive := self._results[source].alive) is not None and isinstance(linear_map, Matrix)
            else Link(source, linear_map)
            for source, linear_map in stage.links
        )

    def _add_operator(self, index: int, stage: Stage, links: tuple[Link, ...], enclosure: Enclosure) -> None:
        below, above = enclosure.planes()
        steepest = self._arrays.xp.maximum(abs(below.slope), abs(above.slope))
        height = abs(below.offset) + abs(above.offset)
        error = allowance(steepest, height, self.errors[index], self.circuit.rounding[index], self.underflow)
        slope, offset, slope_spread, offset_spread = Band.between(below, above, error)
        assert slope is not None and slope_spread is not None
        offset = offset + per_result(slope * stage.bias, stage.results)
        parts = [slope, offset, slope_spread, offset_spread + per_result(slope_spread * stage.bias, stage.results)]
        results = self._summary(enclosure.image(), self.circuit.all_dense and stage.arity == 1)
        if (alive := results.alive) is not None:
            parts = [part[alive] for part in parts]
            links = tuple(Link(s, Matrix(each.weight[alive])) for s, each in links if isinstance(each, Matrix))
        self._add(Band(*parts), links, results)

    def _add(self, band: Band, links: tuple[Link, ...], results: _Results) -> None:
        self._bands.append(band)
        self._links.append(links)
        self._results.append(results)
        self.underflow = self.underflow + self._arrays.precision.tiny * results.magnitude.sum(0)

    def _tighten(self, index: int, links: tuple[Link, ...], instability: Array) -> None:
        """Replace the intervals of the unstable neurons by back-substituted bounds."""
        xp, boxes, (lower, upper) = self._arrays.xp, self._boxes, self.bounds[index]
        counts = np.sort(self._arrays.get((instability > 0).sum(0)))
        count = int(counts[int(0.8 * self.batch)])  # All boxes bound equally many; a few keep some intervals.
        chosen = xp.argsort(-instability, 0)[:count]

        def bound(neurons: Array) -> Array:
            self._budget.check()
            both, half = self._substitute(index, links, neurons, (1, -1)), len(neurons)
            lower[neurons, boxes] = xp.maximum(lower[neurons, boxes], both.least[:half])
            upper[neurons, boxes] = xp.minimum(upper[neurons, boxes], -both.least[half:])
            return abs(both.slopes[:, :half] - both.slopes[:, half:]) if self.batch > 1 else neurons

        step = max(8, self.circuit.chunk // (2 * self.batch))
        slopes = parallel_map(bound, [chosen[start : start + step] for start in range(0, count, step)], self._budget)
        if slopes and self.batch > 1:
            self.slopes[index] = chosen, xp.concatenate(slopes, 1)

    def rows(self, chosen: Array, losses: dict[int, Array] | None = None) -> RowBounds:
        """Lower bounds on the rows `chosen` [count, batch].

        `losses` receives what each neuron's planes cost each row, as [neurons, count, batch].
        """
        return self._substitute(len(self._links) - 1, self._links[-1], chosen, (1,), losses)

    def _substitute(
        self,
        index: int,
        links: tuple[Link, ...],
        neurons: Array,
        signs: tuple[int, ...],
        losses: dict[int, Array] | None = None,
    ) -> RowBounds:
        arrays, xp, shape = self._arrays, self._arrays.xp, (len(signs) * len(neurons), self.batch)
        self.circuit.charge(shape[0] * shape[1] * (0.6 if self.circuit.all_dense else 1), calls=25, top=index - 1)
        seeds = {} if links else {0: arrays.zeros(len(self.bounds[0].lower), shape[0] * shape[1])}
        for source, linear_map in links:
            rows = linear_map.rows(neurons.reshape(-1))
            seed = arrays.zeros(len(rows), len(signs), rows.shape[1])
            seed[:, 0] = rows
            if len(signs) > 1:
                xp.negative(seed[:, 0], out=seed[:, 1])
            accumulate(seeds, source, seed.reshape(len(rows), shape[0] * shape[1]))
        linear = backward(arrays, self._links, partial(self._band, losses), seeds)
        bias, error = self.circuit.stages[index].bias[neurons, 0], self.errors[index][neurons, self._boxes]
        linear.offset[:] += xp.concatenate([sign * bias - error for sign in signs]).reshape(-1)
        slopes = xp.broadcast_to(linear.slopes, (len(self.bounds[0].lower), len(linear.offset))).reshape(-1, *shape)
        offset, least = linear.offset - linear.slack, self._inputs.least(linear)
        return RowBounds(slopes, offset.reshape(shape), least.reshape(shape))

    def _band(self, losses: dict[int, Array] | None, index: int, coefficients: Array) -> Band:
        band, stage, alive = self._bands[index], self.circuit.stages[index], self._results[index].alive
        if losses is not None and band.offset_spread is not None:
            kept, gap = slice(None) if alive is None else alive, band.offset_spread
            if band.slope_spread is not None:
                gap = gap + per_result(band.slope_spread * (self.bounds[index].middle - stage.bias)[kept], len(gap))
            losses[index] = self._arrays.zeros(stage.results, coefficients.shape[1] // self.batch, self.batch)
            losses[index][kept] = abs(coefficients).reshape(len(gap), *losses[index].shape[1:]) * (2 * gap)[:, None]
        return band
