"""An explanation of an image, as a picture."""

import io
import math

import numpy as np

from nesalc.ir.exact import Array, Shape

_FREE_COLOUR = (70, 130, 200)
_SIDE = 256  # Small images are enlarged to about this many pixels.


def is_image(shape: Shape) -> bool:
    return _as_image(np.zeros(shape)) is not None


def draw(values: Array, fixed: Array, shape: Shape) -> bytes:
    """A PNG of the image and, beside it, of its fixed pixels alone, with the free ones in blue."""
    from PIL import Image

    image, kept = _as_image(values.reshape(shape)), _as_image(fixed.reshape(shape))
    assert image is not None and kept is not None
    pixels = np.broadcast_to(255 * (image - image.min()) / (np.ptp(image) or 1), (*image.shape[:2], 3))
    gap = np.full((len(pixels), max(1, pixels.shape[1] // 16), 3), 255)
    both = np.hstack([pixels, gap, np.where(kept.any(axis=2, keepdims=True), pixels, _FREE_COLOUR)])
    zoom = max(1, _SIDE // len(pixels))
    stream = io.BytesIO()
    Image.fromarray(both.repeat(zoom, axis=0).repeat(zoom, axis=1).round().astype(np.uint8)).save(stream, "PNG")
    return stream.getvalue()


def _as_image(tensor: Array) -> Array | None:
    """The tensor as [row, column, channel], if its shape is that of an image."""
    tensor = tensor.squeeze()
    side = math.isqrt(tensor.size)
    if tensor.ndim == 1 and side >= 4 and side * side == tensor.size:
        tensor = tensor.reshape(side, side)
    if tensor.ndim == 3 and 3 in (tensor.shape[0], tensor.shape[2]):
        return tensor if tensor.shape[2] == 3 else np.moveaxis(tensor, 0, 2)
    return tensor[:, :, None] if tensor.ndim == 2 else None
