"""A smaller circuit that is equal on one box: neurons that the bounds decide are multiplied out."""

import numpy as np

from nesalc.bounds import operators
from nesalc.bounds.arrays import Values
from nesalc.bounds.circuit import Circuit, Link, Stage
from nesalc.bounds.relaxations import relax
from nesalc.bounds.sweep import Bounds, Sweep, accumulate, pull_back
from nesalc.ir.exact import Array
from nesalc.outcome import Budget
from nesalc.threads import parallel_map

_MOST_WEIGHTS = 2**25


def condense(sweep: Sweep, budget: Budget) -> tuple[Circuit, list[Bounds]] | None:
    """The circuit of the undecided neurons and its bounds, in NumPy, or None if it would be too large.

    The sweep is over one box, in doubles, and has no differences.
    """
    circuit, get = sweep.circuit, sweep.circuit.arrays.get
    kept: dict[int, Array] = {0: np.arange(circuit.stages[0].size)}
    passing: dict[int, Values] = {}
    for index, stage in enumerate(circuit.stages[1:], 1):
        undecided = relax(stage.function, circuit.arrays, *sweep.bounds[index]).doubt() > 0
        if stage.function is not None:
            passing[index] = circuit.arrays.put(~undecided & (sweep.bounds[index].lower >= 0))
        if undecided.any():
            kept[index] = np.flatnonzero(get(undecided))
    kept[len(circuit.stages) - 1] = np.arange(circuit.stages[-1].size)
    sizes = np.array([len(neurons) for neurons in kept.values()])
    if sizes[1:] @ np.cumsum(sizes)[:-1] > _MOST_WEIGHTS:
        return None

    def stage_for(index: int) -> Stage:
        neurons = kept[index]
        chunks = [neurons[start : start + circuit.chunk] for start in range(0, len(neurons), circuit.chunk)]
        parts = parallel_map(lambda chunk: _multiply_out(sweep, index, chunk, kept, passing, budget), chunks, budget)
        weights, biases, noises = zip(*parts, strict=True)
        links = []
        for place, source in enumerate(kept):
            if source in weights[0] and (weight := np.vstack([chunk[source] for chunk in weights])).any():
                links.append(Link(place, operators.from_dense(weight)))
        bias, noise = np.vstack(biases), np.vstack(noises)
        return Stage(
            tuple(links), bias, circuit.stages[index].function, noise=noise, kin=circuit.stages[index].labels[neurons]
        )

    stages = [Stage((), np.zeros((sizes[0], 1))), *map(stage_for, list(kept)[1:])]
    bounds = [Bounds(*(get(side)[neurons] for side in sweep.bounds[index])) for index, neurons in kept.items()]
    return Circuit(tuple(stages)), bounds


def _multiply_out(
    sweep: Sweep, index: int, neurons: Array, kept: dict[int, Array], passing: dict[int, Values], budget: Budget
) -> tuple[dict[int, Array], Array, Array]:
    """These neurons' weights on the kept neurons of each stage, their bias, and the rounding error of both."""
    budget.check()
    stages, arrays = sweep.circuit.stages, sweep.circuit.arrays
    chosen = arrays.put_indices(neurons)
    bias, noise = stages[index].bias[chosen], sweep.errors[index][chosen]
    pending: dict[int, Values] = {}
    for source, operator in stages[index].links:
        accumulate(pending, source, operator.rows(chosen))
    weights = {}
    for source, coefficients in pull_back([stage.links for stage in stages], pending):
        if source in kept:
            weights[source] = arrays.get(coefficients[arrays.put_indices(kept[source])]).T
        if source in passing:
            coefficients *= passing[source]
        if source:
            bias = bias + coefficients.T @ stages[source].bias
            noise = noise + abs(coefficients).T @ sweep.errors[source]
    return weights, arrays.get(bias), 2 * arrays.get(noise)  # Doubled for the rounding of this very sum.
