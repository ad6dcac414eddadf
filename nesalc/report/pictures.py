"""Tensors that look like images, as PNG files."""

import io
import math
from collections.abc import Iterator

import numpy as np

from nesalc.driver.result import Counterexample
from nesalc.ir.exact import Array

_LEAST_SIDE = 6


def as_image(values: Array) -> Array | None:
    """[height, width] or [height, width, 3]. A flat vector counts if it is one square, or three."""
    array = values.squeeze()
    if array.ndim == 1:
        planes = next((n for n in (1, 3) if math.isqrt(array.size // n) ** 2 * n == array.size), None)
        if planes is not None:
            array = array.reshape(planes, math.isqrt(array.size // planes), -1).squeeze()
    if array.ndim == 3 and array.shape[0] == 3:
        array = np.moveaxis(array, 0, -1)
    fits = array.ndim == 2 or (array.ndim == 3 and array.shape[2] == 3)
    return array if fits and min(array.shape[:2]) >= _LEAST_SIDE and np.isfinite(array).all() else None


def pictures(example: Counterexample) -> Iterator[tuple[str, bytes]]:
    """Each image input by name, then its reference and the outputs of its size, all on one scale."""
    outputs = dict(example.outputs)
    for name, values in example.inputs.items():
        if values.dtype.names:
            continue
        related = {name: values}
        if name in example.references:
            related[f"centre of the region of {name}"] = example.references[name]
        related |= {each: outputs.pop(each) for each in list(outputs) if outputs[each].size == values.size}
        images = {caption: as_image(tensor.reshape(values.shape)) for caption, tensor in related.items()}
        # The input sets the scale, with 0 and 1 where it lies between them.
        low, high = (0.0, 1.0) if values.min() >= 0 and values.max() <= 1 else (values.min(), values.max())
        yield from ((caption, _png(image, low, high)) for caption, image in images.items() if image is not None)


def _png(image: Array, low: float, high: float) -> bytes:
    from PIL import Image

    levels = np.clip((image - low) / (high - low or 1), 0, 1)
    Image.fromarray(np.rint(255 * levels).astype(np.uint8)).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()
