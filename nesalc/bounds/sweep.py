"""Linear bound propagation over a batch of boxes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nesalc.bounds.backward import Band, Pullable, allowance, per_result
from nesalc.bounds.circuit import Circuit, Link, Stage
from nesalc.bounds.forward import MOST_VARIABLES, Forms
from nesalc.bounds.gauges import Gauges
from nesalc.bounds.inputs import Inputs
from nesalc.bounds.maps import Matrix
from nesalc.bounds.routes import Route, RowBounds
from nesalc.bounds.shortcuts import Shortcut
from nesalc.bounds.windows import Window, tiles
from nesalc.floats.rounding import Bounds, as_bounds
from nesalc.ir.exact import Array
from nesalc.ops.definition import Enclosure
from nesalc.outcome import Budget
from nesalc.threads import parallel_map

_HORIZON = 32  # The steps of a loop through which a state's own bound goes back.
FORWARD_COST = 10**6  # In a cheaper circuit, backward passes cost little more than forward forms.
_LOOSE = 0.03  # A forward form whose remainder is a smaller share of its reach is as good as a backward pass.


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
        self._shortcuts: dict[int, Shortcut] = {}
        self._results = [self._summary(self.bounds[0], False)]
        # Anything that is lost to an underflow is multiplied by one of the values summed here.
        self.underflow = arrays.precision.tiny * (1 + self._results[0].magnitude.sum(0))
        carries = (
            tighten and circuit.ball is None and (circuit.cost >= FORWARD_COST or len(box.lower) > 2 * MOST_VARIABLES)
        )
        start = Forms.of_box(arrays, self.bounds[0]) if carries else None
        self._forms = [start[0]] if start else []  # Of the results that are alive.
        self.free = start[1] if start else None
        # With one or two free variables, halving a box gains more than backward passes do.
        self._tightens &= not (start and len(start[1]) <= 2 and self.batch > 1)
        self.forms: dict[int, Forms] = {}  # Of the operators' arguments.
        circuit.charge((4 + (len(start[1]) + 2 if start else 0)) * self.batch, calls=450 if start else 350)
        gauges = Gauges(circuit, self._sums)
        for index, stage in enumerate(circuit.stages[1:], 1):
            self._advance(index, stage, None if known is None else known[index], gauges)

    def _summary(self, image: Bounds, drops_zeros: bool) -> _Results:
        alive = self._arrays.xp.where(((image.lower != 0) | (image.upper != 0)).any(1))[0] if drops_zeros else None
        image = image if alive is None else Bounds(image.lower[alive], image.upper[alive])
        middle, radius = image.middle, image.width / 2 + self._arrays.precision.tiny
        return _Results(middle, radius, abs(middle) + radius, alive)

    def _sums(self, stage: Stage, links: Sequence[Link] | None = None) -> tuple[Array, Array, Array]:
        middle = stage.bias + self._arrays.zeros(1, self.batch)
        radius, magnitude = self._arrays.zeros(1, 1), 2 * abs(middle)
        for source, linear_map in self._live_links(stage) if links is None else links:
            results = self._results[source]
            middle = middle + linear_map.push(results.middle)
            radius = radius + linear_map.magnitude.push(abs(results.radius))
            magnitude = magnitude + linear_map.magnitude.push(results.magnitude)
        return middle, radius, magnitude

    def _advance(self, index: int, stage: Stage, known: Bounds | None, gauges: Gauges) -> None:
        arrays, xp, links = self._arrays, self._arrays.xp, self._live_links(stage)
        middle, radius, magnitude = self._sums(stage, links)
        self.underflow = self.underflow + arrays.precision.tiny * magnitude.sum(0)
        self.errors.append(self.circuit.rounding[index] * magnitude + (stage.noise + self.underflow))
        if stage.noises:
            self.errors[index] = self.errors[index] + gauges.total(stage.noises, self.underflow)
        radius = radius + self.errors[index]
        argument = as_bounds(middle - radius, middle + radius)
        if known is not None:
            argument = Bounds(xp.fmax(argument.lower, known.lower), xp.fmin(argument.upper, known.upper))
        forms = None
        if self._forms:
            error, rounding = self.errors[index], self.circuit.rounding[index]
            forms = Forms.of_argument(self._forms, links, stage.bias, error, rounding, arrays)
            lower, upper = forms.bounds(arrays)
            argument = Bounds(xp.fmax(argument.lower, lower), xp.fmin(argument.upper, upper))
        self.bounds.append(argument)
        if stage.is_state:
            self._add_shortcut(index, links)
        if stage.operator is None:
            self._add(Band(None, stage.bias, None, self.errors[index]), links, self._summary(argument, False))
            self._forms += [forms] if forms else []
            return
        # Intervals are already exact for a stage that reads only a box.
        if self._tightens and not self.circuit.reads_a_box[index]:
            instability = stage.enclose(arrays, argument, self.enclosures).instability()
            instability = xp.concatenate([instability] * stage.arity) if stage.arity > 1 else instability
            if forms is not None:
                instability = xp.where((forms.remainder < _LOOSE * forms.reach) | (forms.reach == 0), 0, instability)
            self._tighten(index, links, instability)
        if forms is not None:
            self.forms[index] = forms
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
        slope, offset, slope_spread, offset_spread = band = Band.between(below, above, error)
        assert slope is not None and slope_spread is not None
        offset = offset + per_result(slope * stage.bias, stage.results)
        parts = [slope, offset, slope_spread, offset_spread + per_result(slope_spread * stage.bias, stage.results)]
        results = self._summary(enclosure.image(), self.circuit.all_dense and stage.arity == 1)
        if (alive := results.alive) is not None:
            parts = [part[alive] for part in parts]
            links = tuple(Link(s, Matrix(each.weight[alive])) for s, each in links if isinstance(each, Matrix))
        self._add(Band(*parts), links, results)
        if self._forms:
            self._forms.append(self.forms[index].through(band, enclosure.argument, self._arrays).only(alive))

    def _add(self, band: Band, links: tuple[Link, ...], results: _Results) -> None:
        self._bands.append(band)
        self._links.append(links)
        self._results.append(results)
        self.underflow = self.underflow + self._arrays.precision.tiny * results.magnitude.sum(0)

    def _add_shortcut(self, index: int, links: tuple[Link, ...]) -> None:
        xp, (lower, upper) = self._arrays.xp, self.bounds[index]
        everything = self._arrays.put_indices(np.arange(len(lower))[:, None].repeat(self.batch, axis=1))
        slopes, offset, least = self._route(index, links, _HORIZON).bound(everything, (1, -1))
        lower[:], upper[:] = xp.maximum(lower, least[: len(lower)]), xp.minimum(upper, -least[len(lower) :])
        rounding = max(self.circuit.rounding[0], self.circuit.rounding[index])
        self._shortcuts[index] = Shortcut.of(slopes, offset, self._inputs, rounding, self.underflow)

    def _tighten(self, index: int, links: tuple[Link, ...], instability: Array) -> None:
        """Replace the intervals of the unstable neurons by back-substituted bounds."""
        arrays, xp, stage = self._arrays, self._arrays.xp, self.circuit.stages[index]
        if stage.originals is not None:
            highest = np.zeros((stage.size, self.batch))
            np.fmax.at(highest, stage.originals, arrays.get(instability))
            instability = arrays.put(highest)
        counts = np.sort(arrays.get((instability > 0).sum(0)))
        count = int(counts[int(0.8 * self.batch)])  # All boxes bound equally many; a few keep some intervals.
        chosen = xp.argsort(-instability, 0)[:count]
        if count:
            self._narrow_all(index, links, chosen)
        stage.share_bounds(arrays, self.bounds[index])

    def _narrow_all(self, index: int, links: tuple[Link, ...], neurons: Array) -> None:
        arrays, is_plain = self._arrays, self.batch == 1 and not self._shortcuts
        if is_plain and (groups := tiles(self.circuit, index, arrays.get(neurons)[:, 0])) is not None:
            parts = [neurons[arrays.put_indices(group)] for group in groups]
            parallel_map(partial(self._narrow_tile, index), parts, self._budget)
            return
        route, step = self._route(index, links, 0), max(8, self.circuit.chunk // (2 * self.batch))
        chunks = [neurons[start : start + step] for start in range(0, len(neurons), step)]
        slopes = parallel_map(lambda chunk: self._narrow(route, chunk, chunk), chunks, self._budget)
        if self.batch > 1:
            self.slopes[index] = neurons, arrays.xp.concatenate(slopes, 1)

    def _narrow_tile(self, index: int, neurons: Array) -> None:
        flat, put = self._arrays.get(neurons)[:, 0], self._arrays.put_indices
        window = Window.of(self.circuit, index, flat)
        part, places = window.circuit, put(np.searchsorted(window.elements[index], flat)[:, None])
        bands = [window.band(place, band) for place, band in enumerate(self._bands)]
        error, inputs = self.errors[index][put(window.elements[index])], Inputs(part, window.bounds(0, self.bounds[0]))
        route, step = (
            Route(part, index, part.links[index], error, part.links, bands, inputs, 0),
            max(8, part.chunk // 2),
        )
        for start in range(0, len(flat), step):
            self._narrow(route, neurons[start : start + step], places[start : start + step])

    def _narrow(self, route: Route, neurons: Array, places: Array) -> Array:
        """`places` are those of the neurons in the route's circuit. With several boxes it gives their slopes' sizes."""
        self._budget.check()
        xp, boxes, (lower, upper), half = self._arrays.xp, self._boxes, self.bounds[route.top], len(neurons)
        both = route.bound(places, (1, -1))
        lower[neurons, boxes] = xp.maximum(lower[neurons, boxes], both.least[:half])
        upper[neurons, boxes] = xp.minimum(upper[neurons, boxes], -both.least[half:])
        return abs(both.slopes[:, :half] - both.slopes[:, half:]) if self.batch > 1 else neurons

    def rows(self, chosen: Array, losses: dict[int, Array] | None = None) -> RowBounds:
        """Lower bounds on the rows `chosen` [count, batch].

        `losses` receives what each neuron's planes cost each row, as [neurons, count, batch].
        """
        route = self._route(len(self._links) - 1, self._links[-1], len(self._shortcuts))
        return route.bound(chosen, (1,), None if losses is None else partial(self._note_losses, losses))

    def _route(self, index: int, first: tuple[Link, ...], steps: int) -> Route:
        """It goes back through so many steps of a loop, and then takes a shortcut."""
        links: list[Sequence[tuple[int, Pullable]]] = list(self._links)
        bands, taken = list(self._bands), list(self._shortcuts)[: max(len(self._shortcuts) - steps, 0)]
        for place in taken:
            links[place], bands[place] = self._shortcuts[place]
        return Route(self.circuit, index, first, self.errors[index], links, bands, self._inputs, max(taken, default=0))

    def _note_losses(self, found: dict[int, Array], index: int, coefficients: Array) -> None:
        band, stage, alive = self._bands[index], self.circuit.stages[index], self._results[index].alive
        kept, gap = slice(None) if alive is None else alive, band.offset_spread
        assert gap is not None
        if band.slope_spread is not None:
            gap = gap + per_result(band.slope_spread * (self.bounds[index].middle - stage.bias)[kept], len(gap))
        losses = self._arrays.zeros(stage.results, coefficients.shape[1] // self.batch, self.batch)
        losses[kept] = abs(coefficients).reshape(len(gap), *losses.shape[1:]) * (2 * gap)[:, None]
        found[index] = losses
