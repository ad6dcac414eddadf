"""How the window of a convolution or a pooling slides."""

from dataclasses import dataclass, replace

import numpy as np

from nesalc.ir.exact import Array, Shape
from nesalc.networks.operators.operation import Operation

ATTRIBUTES = "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID| kernel_shape pads strides"


@dataclass(frozen=True)
class Axis:
    """How the window moves along one axis: `count` steps over `length` pixels."""

    length: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    count: int = 1

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def padded_by(self, total: int, extra_after: bool) -> "Axis":
        before = total // 2 if extra_after else total - total // 2
        return replace(self, before=before, after=total - before)

    def pixels(self) -> Array:
        """[count, kernel]; those in the padding are out of range."""
        return np.arange(self.count)[:, None] * self.stride + np.arange(self.kernel) * self.dilation - self.before


def _declared_axes(operation: Operation, kernel: Shape) -> list[Axis]:
    rank, attributes = len(kernel), operation.attributes
    pads = attributes.get("pads", [0] * 2 * rank) if _auto_pad(operation) == "NOTSET" else [0] * 2 * rank
    strides, dilations = attributes.get("strides", [1] * rank), attributes.get("dilations", [1] * rank)
    if min(*kernel, *strides, *dilations) < 1:
        raise ValueError("its kernel, strides and dilations must be positive")
    columns = operation.shape()[2:], kernel, strides, dilations, pads[:rank], pads[rank:]
    return [Axis(*row) for row in zip(*columns, strict=True)]


def _auto_pad(operation: Operation) -> str:
    return str(operation.attributes.get("auto_pad") or "NOTSET")


def sliding_axes(operation: Operation, kernel: Shape) -> list[Axis]:
    axes, mode = [], _auto_pad(operation)
    for axis in _declared_axes(operation, kernel):
        if mode.startswith("SAME"):
            covered = (axis.length - 1) // axis.stride * axis.stride + axis.reach
            axis = axis.padded_by(max(covered - axis.length, 0), mode == "SAME_UPPER")
        steps, left_over = divmod(axis.before + axis.length + axis.after - axis.reach, axis.stride)
        # A last, partial window counts unless it would start in the padding.
        if operation.attributes.get("ceil_mode"):
            steps += left_over > 0
            steps -= steps * axis.stride >= axis.before + axis.length
        if steps < 0:
            raise ValueError("its window is larger than its input")
        axes.append(replace(axis, count=steps + 1))
    return axes


def transposed_axes(operation: Operation, kernel: Shape) -> list[Axis]:
    """The axes of the convolution that this one is the adjoint of."""
    axes, mode, rank = [], _auto_pad(operation), len(kernel)
    extras, wanted = operation.attributes.get("output_padding", [0] * rank), operation.attributes.get("output_shape")
    for index, axis in enumerate(_declared_axes(operation, kernel)):
        full = (axis.length - 1) * axis.stride + axis.reach + extras[index]
        length = full - axis.before - axis.after
        if wanted or mode.startswith("SAME"):
            length = wanted[index - rank] if wanted else min(axis.length * axis.stride, full)
            axis = axis.padded_by(max(full - length, 0), mode == "SAME_UPPER")
        axes.append(replace(axis, length=length, count=axis.length))
    return axes
