"""Reading and writing elements by their indices, which are constants except in `Gather`."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nesalc.ir.exact import Array
from nesalc.networks.operators.categories import looked_up
from nesalc.networks.operators.layout import combined, moving
from nesalc.networks.operators.maps import scatter
from nesalc.networks.operators.operation import Constants, Operation, Operator, Typed, limited


def _gather(operation: Operation, array: Array) -> Any:
    indices, axis = operation.array(1), operation.attributes.get("axis", 0)
    limited([indices.size, array.size // array.shape[axis]])
    return np.take(array, indices, axis)


def _gather_elements(operation: Operation, array: Array) -> Array:
    indices = operation.array(1)
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    coordinates[operation.attributes.get("axis", 0)] = indices
    return array[tuple(coordinates)]


def _gather_nd(operation: Operation, array: Array) -> Array:
    indices = operation.array(1)
    limited([*indices.shape[:-1], *array.shape[indices.shape[-1] :]])
    batch = np.indices(indices.shape[:-1], sparse=True)[: operation.attributes.get("batch_dims", 0)]
    return np.asarray(array[(*batch, *np.moveaxis(indices, -1, 0))])


def _compress(operation: Operation, array: Array) -> Array:
    return np.compress(operation.array(1), array, operation.attributes.get("axis"))


def _scatter(gather: Callable[[Operation, Array], Array], operation: Operation) -> Typed:
    """It writes where the gather of the same kind reads."""
    shape = operation.shape()
    targets = gather(operation, np.arange(math.prod(shape)).reshape(shape))
    if operation.attributes.get("reduction") == "add":
        return Typed(operation.tensor(0) + scatter(operation.tensor(2), targets, shape), operation.dtype())

    def assign(pair: list[Array]) -> Array:
        result = pair[0].flatten()
        result[targets.ravel()] = pair[1].ravel()
        return result.reshape(shape)

    return combined([operation.operand(0), operation.operand(2)], assign)


def _scattering(gather: Callable[[Operation, Array], Array], signature: str) -> Operator:
    return Operator(functools.partial(_scatter, gather), signature, weights=(0, 2), constants=Constants.NONE)


def _triangle(operation: Operation) -> Typed:
    [offset], zero = operation.setting("k", 1, [0]), np.zeros((), operation.dtype())
    kept = (np.triu if operation.attributes.get("upper", 1) else np.tril)(np.ones(operation.shape()[-2:], bool), offset)
    return combined([operation.operand(), Typed(zero, zero.dtype)], lambda pair: np.where(kept, *pair))


_GATHER = moving(_gather, "1 axis; 11; 13")


def _gather_anywhere(operation: Operation) -> Any:
    if operation.operand(1).known is not None:
        return _GATHER.translate(operation)
    return looked_up(operation, operation.attributes.get("axis", 0))


OPERATORS = {
    "Compress": moving(_compress, "9 axis; 11; 28"),
    "Gather": replace(_GATHER, translate=_gather_anywhere),
    "GatherElements": moving(_gather_elements, "11 axis; 13"),
    "GatherND": moving(_gather_nd, "11; 12 batch_dims; 13"),
    "Scatter": _scattering(_gather_elements, "9 axis; 11"),
    "ScatterElements": _scattering(_gather_elements, "11 axis; 13; 16 reduction=none|add; 18"),
    "ScatterND": _scattering(_gather_nd, "11; 13; 16 reduction=none|add; 18"),
    "Trilu": Operator(_triangle, "14 upper?", weights=(0,), constants=Constants.ANY),
}
