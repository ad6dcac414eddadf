"""A smaller circuit that is equal on one box: stable neurons give way to their planes, and are multiplied out."""

from dataclasses import replace
from functools import partial

import numpy as np

from nesalc.bounds import maps
from nesalc.bounds.backward import Band, accumulate, allowance, backward, per_result
from nesalc.bounds.circuit import Circuit, Link, Stage
from nesalc.bounds.sweep import Sweep
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.outcome import Budget
from nesalc.threads import parallel_map

_MOST_WEIGHTS = 2**25


def condense(sweep: Sweep, unstable: dict[int, Array], budget: Budget) -> tuple[Circuit, list[Bounds]] | None:
    """The circuit of these neurons alone and its bounds, in NumPy, or None if it would be too large.

    The sweep is over one box, in doubles.
    """
    circuit, stages = sweep.circuit, sweep.circuit.stages
    kept = {0: np.arange(stages[0].size)} | {index: neurons for index, neurons in unstable.items() if len(neurons)}
    kept[len(stages) - 1] = np.arange(stages[-1].size)
    elements = {index: stages[index].elements_of(neurons) for index, neurons in kept.items()}
    sizes = np.array([len(each) for each in elements.values()])
    if sizes[1:] @ np.cumsum(sizes)[:-1] > _MOST_WEIGHTS:
        return None
    bands = [Band(), *(_stable_band(sweep, index, kept.get(index)) for index in range(1, len(stages) - 1))]

    def stage_for(index: int) -> Stage:
        chunks = np.split(elements[index], range(circuit.chunk, len(elements[index]), circuit.chunk))
        parts = parallel_map(partial(_multiply_out, sweep, bands, kept, budget, index), chunks, budget)
        weights, biases, noises = zip(*parts, strict=True)
        links = []
        for place, source in enumerate(kept):
            if source in weights[0] and (weight := np.vstack([chunk[source] for chunk in weights])).any():
                links.append(Link(place, maps.from_dense(weight)))
        bias, noise, labels = np.hstack(biases)[:, None], np.hstack(noises)[:, None], stages[index].labels[kept[index]]
        return replace(stages[index], links=tuple(links), bias=bias, noise=noise, twin_labels=labels)

    smaller = (Stage((), np.zeros((sizes[0], 1))), *map(stage_for, list(kept)[1:]))
    bounds = [Bounds(*(circuit.arrays.get(side)[own] for side in sweep.bounds[i])) for i, own in elements.items()]
    return replace(circuit, stages=smaller, arrays=Arrays()), bounds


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
    sweep: Sweep, bands: list[Band], kept: dict[int, Array], budget: Budget, index: int, elements: Array
) -> tuple[dict[int, Array], Array, Array]:
    """These elements' weights on the kept neurons of each stage, their bias, and the error of both."""
    budget.check()
    circuit, arrays, chosen = sweep.circuit, sweep.circuit.arrays, sweep.circuit.arrays.put_indices(elements)
    circuit.charge(len(elements), calls=25, top=index - 1)
    seeds, weights = {0: arrays.zeros(circuit.stages[0].size, len(elements))}, {}
    for source, linear_map in circuit.stages[index].links:
        accumulate(seeds, source, linear_map.rows(chosen))

    def band_of(source: int, coefficients: Array) -> Band:
        if source in kept:
            weights[source] = arrays.get(coefficients[arrays.put_indices(kept[source])]).T
        return bands[source]

    linear = backward(arrays, circuit.links, band_of, seeds, biases=[stage.bias for stage in circuit.stages])
    weights[0] = arrays.get(linear.slopes).T
    bias, noise = linear.offset + circuit.stages[index].bias[chosen, 0], linear.slack + sweep.errors[index][chosen, 0]
    return weights, arrays.get(bias), arrays.get(noise) * (1 + max(circuit.rounding))
