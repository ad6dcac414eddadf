"""Resizing to the nearest pixel. Coordinates are computed in float32, as the runtime does, since ties decide."""

from collections.abc import Callable

import numpy as np

from nesalc.ir.exact import Array
from nesalc.networks.operators.operation import Operation, Operator, UnsupportedError, Value, limited

# From the new pixels, the scale and the old length to coordinates among the old pixels.
_COORDINATES: dict[str, Callable[[Array, np.float32, int], Array]] = {
    "align_corners": lambda new, scale, length: new * (length - 1) / max(len(new) - 1, 1),
    "asymmetric": lambda new, scale, length: new / scale,
    "half_pixel": lambda new, scale, length: (new + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda new, scale, length: (new + 0.5) / scale - 0.5 if len(new) > 1 else new,
    "tf_half_pixel_for_nn": lambda new, scale, length: (new + 0.5) / scale,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda old: np.floor(old + 0.5),
    "round_prefer_floor": lambda old: np.ceil(old - 0.5),
}


def _resize(operation: Operation) -> Value:
    attributes, legacy = operation.attributes, operation.model.opset < 11
    transformation = attributes.get("coordinate_transformation_mode", "asymmetric" if legacy else "half_pixel")
    if attributes.get("mode", "nearest") != "nearest":
        raise UnsupportedError(f"the mode `{attributes['mode']}` is not supported, only `nearest`")
    if transformation not in _COORDINATES or attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise UnsupportedError("its coordinate transformation or aspect ratio policy is not supported")
    scales, sizes = _scales_and_sizes(operation, legacy)
    picks = []
    for length, scale, size in zip(operation.shape(), scales, limited(sizes.tolist()), strict=True):
        new = np.arange(size, dtype=np.float32)
        old = new if scale == 1 else _COORDINATES[transformation](new, scale, length)
        default = ("ceil" if scale < 1 else "floor") if legacy else "round_prefer_floor"
        picks.append(_ROUNDINGS[attributes.get("nearest_mode", default)](old).clip(0, length - 1).astype(int))
    return operation.value()[np.ix_(*picks)]


def _scales_and_sizes(operation: Operation, legacy: bool) -> tuple[Array, Array]:
    lengths = np.array(operation.shape(), np.float32)
    axes = operation.attributes.get("axes", slice(None))
    if given := operation.setting("scales", 1 if legacy else 2):
        scales = np.ones_like(lengths)
        scales[axes] = given
        return scales, np.floor(scales * lengths)
    sizes = lengths.copy()
    sizes[axes] = operation.array(3)
    return sizes / lengths, sizes


OPERATORS: dict[str, Operator] = {"Resize": _resize, "Upsample": _resize}
