"""Linear bound propagation over a batch of boxes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nesalc.bounds.backward import Band, Pullable, accumulate, allowance, backward, per_result
from nesalc.bounds.circuit import Circuit, Link, Stage
from nesalc.bounds.inputs import Inputs
from nesalc.bounds.maps import Matrix
from nesalc.bounds.shortcuts import Shortcut
from nesalc.bounds.windows import Window, tiles
from nesalc.floats.rounding import Bounds, as_bounds
from nesalc.ir.exact import Array
from nesalc.ops.definition import Enclosure
from nesalc.outcome import Budget
from nesalc.threads import parallel_map

_HORIZON = 32  # The steps of a loop through which a state's own bound goes back.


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


class _Route(NamedTuple):
    """How passes go back from the stage `top` of a circuit or of a window, as far as the stage `bottom`."""

    circuit: Circuit
    top: int
    first: tuple[Link, ...]
    links: Sequence[Sequence[tuple[int, Pullable]]]
    bands: Sequence[Band]
    inputs: Inputs
    bottom: int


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
        self._shortcuts: dict[int, Shortcut] = {}
        self._results = [self._summary(self.bounds[0], False)]
        # Anything that is lost to an underflow is multiplied by one of the values summed here.
        self.underflow = arrays.precision.tiny * (1 + self._results[0].magnitude.sum(0))
        circuit.charge(4 * self.batch, calls=350)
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
        if stage.is_state:
            self._add_shortcut(index, links)
        if stage.operator is None:
            self._add(Band(None, stage.bias, None, self.errors[index]), links, self._summary(argument, False))
            return
        # Intervals are already exact for a stage that reads only a box.
        if self._tightens and not self.circuit.reads_a_box[index]:
            self._tighten(index, links, stage.enclose(arrays, argument, self.enclosures).instability())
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

    def _add_shortcut(self, index: int, links: tuple[Link, ...]) -> None:
        xp, (lower, upper) = self._arrays.xp, self.bounds[index]
        everything = self._arrays.put_indices(np.arange(len(lower))[:, None].repeat(self.batch, axis=1))
        slopes, offset, least = self._substitute(self._route(index, links, _HORIZON), everything, everything, (1, -1))
        lower[:], upper[:] = xp.maximum(lower, least[: len(lower)]), xp.minimum(upper, -least[len(lower) :])
        rounding = max(self.circuit.rounding[0], self.circuit.rounding[index])
        self._shortcuts[index] = Shortcut.of(slopes, offset, self._inputs, rounding, self.underflow)

    def _tighten(self, index: int, links: tuple[Link, ...], instability: Array) -> None:
        """Replace the intervals of the unstable neurons by back-substituted bounds."""
        arrays, xp, stage = self._arrays, self._arrays.xp, self.circuit.stages[index]
        if stage.arity > 1:
            instability = xp.concatenate([instability] * stage.arity)
        if stage.originals is not None:
            highest = np.zeros((stage.size, self.batch))
            np.fmax.at(highest, stage.originals, arrays.get(instability))
            instability = arrays.put(highest)
        counts = np.sort(arrays.get((instability > 0).sum(0)))
        count = int(counts[int(0.8 * self.batch)])  # All boxes bound equally many; a few keep some intervals.
        chosen = xp.argsort(-instability, 0)[:count]
        groups = None if self.batch > 1 or self._shortcuts else tiles(self.circuit, index, arrays.get(chosen)[:, 0])
        if groups is not None:
            parallel_map(
                partial(self._tighten_tile, index), [chosen[arrays.put_indices(g)] for g in groups], self._budget
            )
        elif count:
            route, step = self._route(index, links, 0), max(8, self.circuit.chunk // (2 * self.batch))
            chunks = [chosen[start : start + step] for start in range(0, count, step)]
            slopes = parallel_map(lambda chunk: self._narrow(route, chunk, chunk), chunks, self._budget)
            if self.batch > 1:
                self.slopes[index] = chosen, xp.concatenate(slopes, 1)
        stage.share_bounds(arrays, self.bounds[index])

    def _tighten_tile(self, index: int, neurons: Array) -> None:
        flat = self._arrays.get(neurons)[:, 0]
        window = Window.of(self.circuit, index, flat)
        part, places = window.circuit, self._arrays.put_indices(np.searchsorted(window.elements[index], flat)[:, None])
        bands = [window.band(place, band) for place, band in enumerate(self._bands)]
        route = _Route(
            part, index, part.links[index], part.links, bands, Inputs(part, window.bounds(0, self.bounds[0])), 0
        )
        step = max(8, part.chunk // 2)
        for start in range(0, len(flat), step):
            self._narrow(route, neurons[start : start + step], places[start : start + step])

    def _narrow(self, route: _Route, neurons: Array, places: Array) -> Array:
        """With several boxes it gives the sizes of the neurons' slopes."""
        self._budget.check()
        xp, boxes, (lower, upper), half = self._arrays.xp, self._boxes, self.bounds[route.top], len(neurons)
        both = self._substitute(route, neurons, places, (1, -1))
        lower[neurons, boxes] = xp.maximum(lower[neurons, boxes], both.least[:half])
        upper[neurons, boxes] = xp.minimum(upper[neurons, boxes], -both.least[half:])
        return abs(both.slopes[:, :half] - both.slopes[:, half:]) if self.batch > 1 else neurons

    def rows(self, chosen: Array, losses: dict[int, Array] | None = None) -> RowBounds:
        """Lower bounds on the rows `chosen` [count, batch].

        `losses` receives what each neuron's planes cost each row, as [neurons, count, batch].
        """
        return self._substitute(
            self._route(len(self._links) - 1, self._links[-1], len(self._shortcuts)), chosen, chosen, (1,), losses
        )

    def _route(self, index: int, first: tuple[Link, ...], steps: int) -> _Route:
        """It goes back through so many steps of a loop, and then takes a shortcut."""
        links: list[Sequence[tuple[int, Pullable]]] = list(self._links)
        bands, taken = list(self._bands), list(self._shortcuts)[: max(len(self._shortcuts) - steps, 0)]
        for place in taken:
            links[place], bands[place] = self._shortcuts[place]
        return _Route(self.circuit, index, first, links, bands, self._inputs, max(taken, default=0))

    def _substitute(
        self,
        route: _Route,
        neurons: Array,
        places: Array,
        signs: tuple[int, ...],
        losses: dict[int, Array] | None = None,
    ) -> RowBounds:
        """`places` are those of the neurons in the route's circuit."""
        arrays, xp, shape = self._arrays, self._arrays.xp, (len(signs) * len(neurons), self.batch)
        index, columns, variables = route.top, shape[0] * shape[1], route.circuit.stages[0].size
        route.circuit.charge(columns * (0.6 if self.circuit.all_dense else 1), 40, index - 1, route.bottom)
        seeds = {} if route.first else {0: arrays.zeros(variables, columns)}
        for source, linear_map in route.first:
            rows = linear_map.rows(places.reshape(-1))
            seed = arrays.zeros(len(rows), len(signs), rows.shape[1])
            seed[:, 0] = rows
            if len(signs) > 1:
                xp.negative(seed[:, 0], out=seed[:, 1])
            accumulate(seeds, source, seed.reshape(len(rows), columns))

        def band_of(place: int, coefficients: Array) -> Band:
            if losses is not None:
                losses[place] = self._losses(place, coefficients)
            return route.bands[place]

        linear = backward(arrays, route.links, band_of, seeds)
        bias, error = self.circuit.stages[index].bias[neurons, 0], self.errors[index][neurons, self._boxes]
        linear.offset[:] += xp.concatenate([sign * bias - error for sign in signs]).reshape(-1)
        slopes = xp.broadcast_to(linear.slopes, (variables, columns)).reshape(variables, *shape)
        offset, least = linear.offset - linear.slack, route.inputs.least(linear)
        return RowBounds(slopes, offset.reshape(shape), least.reshape(shape))

    def _losses(self, index: int, coefficients: Array) -> Array:
        band, stage, alive = self._bands[index], self.circuit.stages[index], self._results[index].alive
        kept, gap = slice(None) if alive is None else alive, band.offset_spread
        assert gap is not None
        if band.slope_spread is not None:
            gap = gap + per_result(band.slope_spread * (self.bounds[index].middle - stage.bias)[kept], len(gap))
        losses = self._arrays.zeros(stage.results, coefficients.shape[1] // self.batch, self.batch)
        losses[kept] = abs(coefficients).reshape(len(gap), *losses.shape[1:]) * (2 * gap)[:, None]
        return losses
