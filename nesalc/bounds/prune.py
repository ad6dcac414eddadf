"""A smaller circuit of ReLUs that is equal on one box: neurons that are off go, and those that are on turn linear.

Nothing is multiplied out, so convolutions stay as sparse as they are.
"""

from dataclasses import replace

import numpy as np

from nesalc import work
from nesalc.bounds import maps
from nesalc.bounds.circuit import Link, Stage
from nesalc.bounds.reduced import Reduced
from nesalc.bounds.sweep import Sweep
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

_WORK_PER_WEIGHT = 6e-8


def _are_alive(sweep: Sweep) -> list[Array]:
    pairs = zip(sweep.circuit.stages, sweep.bounds, strict=True)
    return [~(stage.rectifies & (bounds.upper[:, 0] <= 0)) for stage, bounds in pairs]


def pruned_weights(sweep: Sweep) -> float:
    """An estimate."""
    shares = [alive.mean() for alive in _are_alive(sweep)]
    links = enumerate(sweep.circuit.links)
    return float(sum(shares[index] * shares[source] * each.weights for index, own in links for source, each in own))


def prune(sweep: Sweep, unstable: dict[int, Array], budget: Budget) -> Reduced:
    """The sweep is over one box, in NumPy doubles."""
    circuit, are_alive = sweep.circuit, _are_alive(sweep)
    stages = [circuit.stages[0]]
    # For each old stage, the new ones that it has become, with their neurons.
    parts = [{0: np.arange(stages[0].size)}]
    for index, stage in enumerate(circuit.stages[1:], 1):
        budget.check()
        bent = unstable.get(index, np.zeros(0, int))
        straight = np.setdiff1d(np.flatnonzero(are_alive[index]), bent)
        matrices = [(source, each.as_sparse(stage.size, circuit.stages[source].size)) for source, each in stage.links]
        work.charge(_WORK_PER_WEIGHT * sum(matrix.nnz for _, matrix in matrices))
        parts.append({})
        for neurons, operator in ((bent, stage.operator), (straight, None)):
            if not len(neurons):
                continue
            pieces = [
                (place, rows[:, columns])
                for source, rows in ((source, matrix[neurons]) for source, matrix in matrices)
                for place, columns in parts[source].items()
            ]
            links = tuple(Link(place, maps.in_blocks(piece)) for place, piece in pieces if piece.nnz)
            parts[index][len(stages)] = neurons
            labels = stage.labels[neurons]
            # The stage's error includes its noise and its gauges.
            stages.append(Stage(links, stage.bias[neurons], operator, None, sweep.errors[index][neurons], labels))
    places = [index for index, own in enumerate(parts) for _ in own]
    elements = [neurons for own in parts for neurons in own.values()]
    bounds = [Bounds(*(side[at] for side in sweep.bounds[place])) for place, at in zip(places, elements, strict=True)]
    return Reduced(replace(circuit, stages=tuple(stages), gauges=()), bounds, places, elements)
