"""Dropping the neurons that no test depends on. Each ReLU among them would cost a solver a case split."""

from dataclasses import replace

import numpy as np

from nesalc.ir.exact import Array
from nesalc.lower.circuit import Circuit, Linear, Relu, Rows


def prune(circuit: Circuit) -> Circuit:
    """Every input stays."""
    needed = _needed(circuit)
    if needed.all():
        return circuit
    numbers = np.cumsum(needed) - 1
    layers: list[Linear | Relu] = []
    for layer in circuit.layers:
        if len(kept := np.flatnonzero(needed[layer.targets])):
            targets = numbers[layer.targets[kept]]
            if isinstance(layer, Relu):
                layers.append(Relu(targets, numbers[layer.sources[kept]]))
            else:
                layers.append(Linear(targets, _renumbered(layer.rows.take(kept), numbers)))
    return replace(
        circuit,
        names=tuple(circuit.names[variable] for variable in np.flatnonzero(needed)),
        lower=circuit.lower[needed],
        upper=circuit.upper[needed],
        layers=tuple(layers),
        tests=replace(circuit.tests, rows=_renumbered(circuit.tests.rows, numbers)),
    )


def _needed(circuit: Circuit) -> Array:
    needed = np.arange(len(circuit.names)) < circuit.input_count
    needed[circuit.tests.rows.matrix.columns] = True
    for layer in reversed(circuit.layers):
        live = needed[layer.targets]
        if isinstance(layer, Relu):
            needed[layer.sources[live]] = True
        else:
            matrix = layer.rows.matrix
            needed[matrix.columns[live[matrix.rows]]] = True
    return needed


def _renumbered(rows: Rows, numbers: Array) -> Rows:
    return Rows(replace(rows.matrix, columns=numbers[rows.matrix.columns]), rows.offset)
