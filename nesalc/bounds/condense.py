"""A smaller circuit that is equal on one box: stable neurons give way to their planes, and are multiplied out."""

from dataclasses import replace

import numpy as np

from nesalc.bounds import maps
from nesalc.bounds.backward import Band, accumulate, allowance, backward, per_result
from nesalc.bounds.circuit import Circuit, Link, Stage, first_of_equals
from nesalc.bounds.reduced import Reduced
from nesalc.bounds.sweep import Sweep
from nesalc.bounds.windows import Window, tiles
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.outcome import Budget
from nesalc.threads import parallel_map


def _kept(circuit: Circuit, unstable: dict[int, Array]) -> dict[int, Array]:
    stages = circuit.stages
    kept = {0: np.arange(stages[0].size)} | {index: neurons for index, neurons in unstable.items() if len(neurons)}
    return kept | {len(stages) - 1: np.arange(stages[-1].size)}


def condensed_weights(circuit: Circuit, unstable: dict[int, Array]) -> int:
    sizes = np.array([circuit.stages[index].arity * len(each) for index, each in _kept(circuit, unstable).items()])
    return int(sizes[1:] @ np.cumsum(sizes)[:-1])


def condense(sweep: Sweep, unstable: dict[int, Array], budget: Budget) -> Reduced:
    """The circuit of these neurons alone. The sweep is over one box, in doubles."""
    circuit, stages, kept = sweep.circuit, sweep.circuit.stages, _kept(sweep.circuit, unstable)
    elements = {index: stages[index].elements_of(neurons) for index, neurons in kept.items()}
    bands = [Band(), *(_stable_band(sweep, index, kept.get(index)) for index in range(1, len(stages) - 1))]

    def stage_for(index: int) -> Stage:
        stage, own = stages[index], elements[index]
        weights = {source: np.zeros((len(own), len(neurons))) for source, neurons in kept.items() if source < index}
        bias, noise = np.zeros((2, len(own), 1))
        groups = tiles(circuit, index, own)

        def fill(rows: Array) -> None:
            window = Window.of(circuit, index, own[rows]) if groups else None
            for chunk in np.split(rows, range(step := (window.circuit if window else circuit).chunk, len(rows), step)):
                budget.check()
                bias[chunk, 0], noise[chunk, 0] = _multiply_out(
                    sweep, window, bands, kept, index, own[chunk], weights, chunk
                )

        parallel_map(fill, groups or np.array_split(np.arange(len(own)), -(-len(own) // circuit.chunk)), budget)
        links = (Link(place, maps.from_dense(weight)) for place, weight in enumerate(weights.values()) if weight.any())
        originals = None if stage.originals is None else first_of_equals(stage.originals[own])
        labels = stage.labels[kept[index]]
        return Stage(tuple(links), bias, stage.operator, stage.twin, noise, labels, stage.is_state, originals)

    smaller = (Stage((), np.zeros((stages[0].size, 1))), *map(stage_for, list(kept)[1:]))
    bounds = [Bounds(*(circuit.arrays.get(side)[own] for side in sweep.bounds[i])) for i, own in elements.items()]
    return Reduced(replace(circuit, stages=smaller, gauges=(), arrays=Arrays()), bounds, [*kept], [*elements.values()])


def _stable_band(sweep: Sweep, index: int, kept: Array | None) -> Band:
    """One plane for each neuron that is not kept, with its distance from the function as noise."""
    arrays, stage, error = sweep.circuit.arrays, sweep.circuit.stages[index], sweep.errors[index]
    if stage.operator is None:
        return Band(offset_spread=error)
    (below, above), (lower, upper) = stage.relax(arrays, sweep.bounds[index]).planes(), sweep.bounds[index]
    slope, offset = (below.slope + above.slope) / 2, (below.offset + above.offset) / 2
    apart = per_result(abs(above.slope - below.slope) * arrays.xp.maximum(abs(lower), abs(upper)), stage.results)
    height = abs(below.offset) + abs(above.offset)
    noise = allowance(abs(slope), height, error, sweep.circuit.rounding[index], sweep.underflow)
    noise = noise + (apart + abs(above.offset - below.offset)) / 2
    if kept is not None:
        slope[arrays.put_indices(stage.elements_of(kept))] = 0
        offset[arrays.put_indices(kept)] = noise[arrays.put_indices(kept)] = 0
    return Band(slope, offset, None, noise)


def _multiply_out(
    sweep: Sweep,
    window: Window | None,
    bands: list[Band],
    kept: dict[int, Array],
    index: int,
    elements: Array,
    weights: dict[int, Array],
    rows: Array,
) -> tuple[Array, Array]:
    """Write these elements' weights on the kept neurons to the `rows` of `weights`. It gives their bias and noise."""
    circuit, arrays = window.circuit if window else sweep.circuit, sweep.circuit.arrays
    circuit.charge(len(elements), calls=25, top=index - 1)
    chosen = arrays.put_indices(np.searchsorted(window.elements[index], elements) if window else elements)
    seeds = {0: arrays.zeros(circuit.stages[0].size, len(elements))}
    for source, linear_map in circuit.stages[index].links:
        accumulate(seeds, source, linear_map.rows(chosen))

    def record(source: int, coefficients: Array) -> None:
        if window is None:
            weights[source][rows] = arrays.get(coefficients[arrays.put_indices(kept[source])]).T
            return
        _, columns, places = np.intersect1d(kept[source], window.results[source], True, return_indices=True)
        weights[source][np.ix_(rows, columns)] = arrays.get(coefficients[arrays.put_indices(places)]).T

    def band_of(source: int, coefficients: Array) -> Band:
        if source in kept:
            record(source, coefficients)
        return window.band(source, bands[source]) if window else bands[source]

    linear = backward(arrays, circuit.links, band_of, seeds, biases=[stage.bias for stage in circuit.stages])
    record(0, linear.slopes)
    bias = linear.offset + circuit.stages[index].bias[chosen, 0]
    noise = linear.slack + sweep.errors[index][arrays.put_indices(elements), 0]
    return arrays.get(bias), arrays.get(noise) * (1 + max(sweep.circuit.rounding))
