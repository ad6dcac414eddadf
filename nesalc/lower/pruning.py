"""Dropping the neurons that no test depends on. Each ReLU among them would cost a solver a case split."""

from dataclasses import replace

import numpy as np

from nesalc.ir.exact import Array
from nesalc.lower.system import ConstraintSystem, Layer, LinearLayer, ProductLayer, ReluLayer, Rows


def prune(system: ConstraintSystem) -> ConstraintSystem:
    """Every input stays."""
    needed = _needed(system)
    if needed.all():
        return system
    numbers = np.cumsum(needed) - 1
    layers: list[Layer] = []
    for layer in system.layers:
        if len(kept := np.flatnonzero(needed[layer.targets])):
            targets = numbers[layer.targets[kept]]
            if isinstance(layer, ReluLayer):
                layers.append(ReluLayer(targets, numbers[layer.sources[kept]]))
            elif isinstance(layer, ProductLayer):
                layers.append(ProductLayer(targets, numbers[layer.factors[:, kept]]))
            else:
                layers.append(LinearLayer(targets, _renumbered(layer.rows.take(kept), numbers)))
    return replace(
        system,
        names=tuple(system.names[variable] for variable in np.flatnonzero(needed)),
        lower=system.lower[needed],
        upper=system.upper[needed],
        layers=tuple(layers),
        tests=replace(system.tests, rows=_renumbered(system.tests.rows, numbers)),
    )


def _needed(system: ConstraintSystem) -> Array:
    needed = np.arange(len(system.names)) < system.input_count
    needed[system.tests.rows.matrix.columns] = True
    for layer in reversed(system.layers):
        live = needed[layer.targets]
        if isinstance(layer, ReluLayer):
            needed[layer.sources[live]] = True
        elif isinstance(layer, ProductLayer):
            needed[layer.factors[:, live]] = True
        else:
            matrix = layer.rows.matrix
            needed[matrix.columns[live[matrix.rows]]] = True
    return needed


def _renumbered(rows: Rows, numbers: Array) -> Rows:
    return Rows(replace(rows.matrix, columns=numbers[rows.matrix.columns]), rows.offset)
