"""The backward pass: from coefficients on some stages to a linear function of the variables.

Multiplying coefficients c by a stage's matrix in floats is exact for some matrix close to it, which changes the
function by at most |c| times the stage's *error* (see `Sweep`). `allowance` charges that to the stage's planes, so
the pass itself needs no care.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np

from nesalc import work
from nesalc.floats.arrays import Arrays
from nesalc.ir.exact import Array
from nesalc.ops.definition import Plane

_WORTH_FUSING, _WORK_TO_COMPILE = 2**14, 0.06


class Pullable(Protocol):
    def pull(self, columns: Array) -> Array:
        """The product with the transposed matrix."""
        ...


class Band(NamedTuple):
    """A stage's results lie within `slope * argument + offset`, give or take the same of the spreads.

    Arrays are [elements, batch]. An absent slope is 1, and any other absent part is 0.
    """

    slope: Array | None = None
    offset: Array | None = None
    slope_spread: Array | None = None
    offset_spread: Array | None = None

    @classmethod
    def between(cls, below: Plane, above: Plane, allowance: Array) -> "Band":
        (slope, offset), (slope_spread, offset_spread) = (
            [(high + sign * low) / 2 for low, high in zip(below, above, strict=True)] for sign in (1, -1)
        )
        return cls(slope, offset, slope_spread, offset_spread + allowance)


class Linear(NamedTuple):
    """What the coefficients weigh is at least `slopes` [variables, columns] times the variables, plus `offset`,
    minus `slack`."""

    slopes: Array
    offset: Array
    slack: Array


def allowance(steepest: Array, height: Array, error: Array, rounding: float, underflow: Array) -> Array:
    """For each result, what a pass can lose on planes whose slopes and offsets are at most of these sizes."""
    return per_result(steepest * error, len(height)) + 2 * rounding * height + underflow


def per_result(values: Array, results: int) -> Array:
    """From the elements of an argument to the sum over each result's operands."""
    return values if len(values) in (results, 1) else values.reshape(-1, results, values.shape[1]).sum(0)


def accumulate(pending: dict[int, Array], index: int, coefficients: Array) -> None:
    if index in pending:
        pending[index] += coefficients
    else:
        pending[index] = coefficients


def backward(
    arrays: Arrays,
    links: Sequence[Sequence[tuple[int, Pullable]]],
    band_of: Callable[[int, Array], Band],
    on_results: dict[int, Array],
    on_arguments: Mapping[int, Array] | None = None,
    biases: Sequence[Array] | None = None,
) -> Linear:
    """Coefficients are [elements, columns], and `on_results` is used up. Each box of a batch has every batch-th column.

    `band_of` is asked at each stage that has coefficients, which it sees. Without `biases`, the bands include them.
    """
    on_arguments = on_arguments or {}
    columns = next(iter((on_results or on_arguments).values())).shape[1]
    offset, slack = arrays.zeros(columns), arrays.zeros(columns)
    for index in range(max([*on_results, *on_arguments]), 0, -1):
        if index in on_results:
            coefficients = on_results.pop(index)
            coefficients = _cross(arrays, band_of(index, coefficients), coefficients, offset, slack)
            if index in on_arguments:
                coefficients += on_arguments[index]
        elif index in on_arguments:
            coefficients = on_arguments[index]
        else:
            continue
        if biases is not None:
            offset += (biases[index].T @ coefficients)[0]
        for source, linear_map in links[index]:
            accumulate(on_results, source, linear_map.pull(coefficients))
    return Linear(on_results[0] if on_results else arrays.zeros(1, columns), offset, slack)


def _cross(arrays: Arrays, band: Band, coefficients: Array, offset: Array, slack: Array) -> Array:
    """From a stage's results to its argument. The coefficients are changed only by a band with a spread of slopes."""
    if arrays.device == "cpu" and coefficients.size >= _WORTH_FUSING and (parts := _for_fusing(band, coefficients)):
        from nesalc.compiled.crossing import cross

        cross(coefficients, parts, offset, slack)
        return coefficients
    if band.offset is not None:
        offset += weigh(arrays, coefficients, band.offset)
    if band.offset_spread is not None:
        sizes = abs(coefficients)
        slack += weigh(arrays, sizes, band.offset_spread)
    if band.slope is None:
        return coefficients
    arity = len(band.slope) // len(coefficients) if len(coefficients) else 1
    shape = len(coefficients), coefficients.shape[1] // band.slope.shape[1], band.slope.shape[1]
    if band.slope_spread is None or arity > 1:
        crossed = coefficients.reshape(shape) * band.slope.reshape(arity, shape[0], 1, shape[2])
        if band.slope_spread is not None:
            crossed -= sizes.reshape(shape) * band.slope_spread.reshape(arity, shape[0], 1, shape[2])
        return crossed.reshape(len(band.slope), coefficients.shape[1])
    crossed, sizes = coefficients.reshape(shape), sizes.reshape(shape)
    crossed *= band.slope[:, None]
    sizes *= band.slope_spread[:, None]
    crossed -= sizes
    return crossed.reshape(coefficients.shape)


def _for_fusing(band: Band, coefficients: Array) -> list[Array]:
    """The band's parts, if the compiled loop can take them and the work so far is worth compiling it."""
    parts = [part for part in band if part is not None]
    if len(parts) < len(band) or work.spent() < _WORK_TO_COMPILE or not coefficients.flags.c_contiguous:
        return []
    elements, batch = shape = parts[0].shape
    is_even = elements == len(coefficients) and all(p.shape == shape and p.dtype == coefficients.dtype for p in parts)
    fills_a_vector = (batch if batch > 1 else coefficients.shape[1]) >= 16
    return list(map(np.ascontiguousarray, parts)) if is_even and fills_a_vector else []


def weigh(arrays: Arrays, coefficients: Array, values: Array) -> Array:
    """For each column, the sum of its coefficients times its box's values [elements, batch]."""
    batch, columns = values.shape[1], coefficients.shape[1]
    if len(values) != len(coefficients):
        return cast(Array, (coefficients.sum(0).reshape(-1, batch) * values.sum(0)).reshape(columns))
    if batch == 1:
        return values[:, 0] @ coefficients
    shaped = coefficients.reshape(len(values), columns // batch, batch)
    return arrays.xp.einsum("nkb,nb->kb", shaped, values).reshape(columns)
