"""Resizing. Interpolation is exact. The nearest pixel is found in float32, as the runtime does, since ties decide."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from nesalc.ir.exact import Array, Exact
from nesalc.ir.sparse import Sparse
from nesalc.networks.operators.layout import moved
from nesalc.networks.operators.maps import along
from nesalc.networks.operators.operation import Operation, Operator, Typed, Value, limited

_SLACK = 2e-3  # The runtime rounds coordinates, and so takes a little of a neighbour that has no share.

# From the new pixels, the scale and the old length to coordinates among the old pixels, in floats or in fractions.
_COORDINATES: dict[str, Callable[[Array, Any, int], Array]] = {
    "align_corners": lambda new, scale, length: new * (length - 1) / max(len(new) - 1, 1),
    "asymmetric": lambda new, scale, length: new / scale,
    "half_pixel": lambda new, scale, length: ((2 * new + 1) / scale - 1) / 2,
    "half_pixel_symmetric": lambda new, scale, length: ((2 * new + 1 - len(new)) / scale + length - 1) / 2,
    "pytorch_half_pixel": lambda new, scale, length: ((2 * new + 1) / scale - 1) / 2 if len(new) > 1 else new,
    "tf_half_pixel_for_nn": lambda new, scale, length: (2 * new + 1) / scale / 2,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda old: np.floor(old + 0.5),
    "round_prefer_floor": lambda old: np.ceil(old - 0.5),
}


def _resize(operation: Operation) -> Value | Typed:
    attributes, legacy = operation.attributes, operation.version < 11
    transform = _COORDINATES[attributes.get("coordinate_transformation_mode", "asymmetric" if legacy else "half_pixel")]
    axes = list(zip(operation.shape(), *_scales_and_sizes(operation, legacy), strict=True))

    def coordinates(new: Array, scale: Any, length: int) -> Array:
        return new if scale == 1 else transform(new, scale, length)

    if attributes.get("mode", "nearest") == "nearest":
        picks = []
        for length, scale, size in axes:
            old = coordinates(np.arange(size, dtype=np.float32), np.float32(scale), length)
            default = ("ceil" if scale < 1 else "floor") if legacy else "round_prefer_floor"
            picks.append(_ROUNDINGS[attributes.get("nearest_mode", default)](old).clip(0, length - 1).astype(int))
        return moved(operation.operand(), lambda array: array[np.ix_(*picks)])
    result = operation.tensor()
    for axis, (length, scale, size) in enumerate(axes):
        if scale != 1:
            old = coordinates(np.array(list(map(Fraction, range(size)))), scale, length)
            result = along(result, axis, _interpolation(operation, old, length))
    return result


def _scales_and_sizes(operation: Operation, legacy: bool) -> tuple[list[Fraction], tuple[int, ...]]:
    lengths, axes = np.array(operation.shape(), np.float32), operation.attributes.get("axes", slice(None))
    if given := operation.setting("scales", 1 if legacy else 2):
        scales = np.ones_like(lengths)
        scales[axes] = given
        return list(map(Fraction, scales.tolist())), limited(np.floor(scales * lengths).tolist())
    sizes = np.array(operation.shape())
    sizes[axes] = operation.array(3)
    return list(map(Fraction, sizes.tolist(), operation.shape())), limited(sizes.tolist())


def _interpolation(operation: Operation, coordinates: Array, length: int) -> Sparse:
    """A row for each coordinate. A pixel beyond the edge is the edge's own, unless such pixels are excluded."""
    cubic, slope = operation.attributes["mode"] == "cubic", operation.number("cubic_coeff_a", -0.75).item()
    reach, rows, weights = 1 + cubic, [], []
    columns: list[int] = []
    for row, place in enumerate(coordinates):
        pixels = range(math.floor(place) - reach + 1, math.floor(place) + reach + 1)
        shares = {pixel: _cubic(abs(pixel - place), slope) if cubic else 1 - abs(pixel - place) for pixel in pixels}
        if operation.attributes.get("exclude_outside"):
            shares = {pixel: share for pixel, share in shares.items() if 0 <= pixel < length}
        rows += [row] * len(shares)
        columns += shares
        weights += [share / sum(shares.values()) for share in shares.values()]
    return Sparse.of(len(coordinates), length, np.array(rows), np.clip(columns, 0, length - 1), Exact.of(weights))


def _cubic(distance: Fraction, slope: Fraction) -> Fraction:
    if distance <= 1:
        return ((slope + 2) * distance - (slope + 3)) * distance**2 + 1
    return slope * (((distance - 5) * distance + 8) * distance - 4)


OPERATORS = {
    "Resize": Operator(
        _resize,
        f"10 mode=nearest|linear; 11 mode=nearest|linear|cubic coordinate_transformation_mode={'|'.join(_COORDINATES)} "
        f"nearest_mode={'|'.join(_ROUNDINGS)} cubic_coeff_a exclude_outside? extrapolation_value; 13;"
        "18 antialias=0 axes keep_aspect_ratio_policy=stretch; 19",
        slack=_SLACK,
    ),
    "Upsample": Operator(_resize, "7 mode=nearest|linear scales; 9 -scales; 10", slack=_SLACK),
}
