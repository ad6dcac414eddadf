"""Picking, joining and reshaping reals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nesalc import limits
from nesalc.ir import build
from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.tensor import Tensor
from nesalc.semantics.faults import Fault
from nesalc.semantics.values import (
    Real,
    Value,
    as_constant,
    as_exact,
    as_integer,
    as_tensor,
    cheapest,
    check_size,
    elements,
    shape_of,
    show_number,
    size_of,
)

_MOST_AXES = 32  # NumPy's own limit for broadcasting.


def checked_shape(shape: Shape, limit: int = limits.VARYING_ELEMENTS) -> Shape:
    if len(shape) > _MOST_AXES:
        raise Fault(f"a tensor has at most {_MOST_AXES} axes")
    if min(shape, default=1) < 1:
        raise Fault(f"every length must be at least 1, but one is {show_number(min(shape))}")
    check_size(math.prod(shape), limit)
    return shape


def subscript(value: Value, length: int) -> int | Array:
    """One position along an axis, or a vector of them."""
    constant = as_constant(value, "an index")
    if not isinstance(constant, Exact):
        return _position(constant, length)
    if len(constant.shape) > 1:
        raise Fault(f"an index is an integer or a list of them, but this has the shape {list(constant.shape)}")
    return np.array([_position(each, length) for each in elements(constant)])


def _position(value: Value, length: int) -> int:
    position = as_integer(value, "an index")
    if not -length <= position < length:
        message = f"the index {show_number(position)} is out of range for an axis of length {length}"
        raise Fault(message, f"indices run from 0 to {length - 1}")
    return position % length


def checked_slice(bounds: Sequence[int | None], length: int) -> slice:
    if bounds[2:] == [0]:
        raise Fault("the step of a slice cannot be zero")
    part = slice(*bounds)
    if not range(length)[part]:
        raise Fault(f"this slice of an axis of length {length} is empty", "anything is true of no elements")
    return part


def index(real: Real, subscripts: Sequence[Any]) -> Real:
    """The subscripts are in range, and no more than the axes."""
    assert isinstance(real, Exact | Tensor)
    lists = [(each, n) for each, n in zip(subscripts, real.shape, strict=False) if isinstance(each, np.ndarray)]
    if len(lists) > 1:
        raise Fault("only one index may be a list")
    for positions, length in lists:
        check_size(real.size // length * len(positions))
    if isinstance(real, Tensor) and all(isinstance(each, int) for each in subscripts):
        # One run of elements, found without listing the positions of the whole tensor.
        taken, shape = real.shape[: len(subscripts)], real.shape[len(subscripts) :]
        start, size = int(np.ravel_multi_index(subscripts, taken)), math.prod(shape)
        return cheapest(Tensor(build.gather(real.node, np.arange(start * size, (start + 1) * size)), shape))
    return cheapest(real[tuple(subscripts)])


def stack(parts: Sequence[Real]) -> Real:
    if not parts:
        return Exact.zeros(0)
    first = shape_of(parts[0])
    for shape in map(shape_of, parts):
        if shape != first:
            raise Fault(f"the elements of a list must have one shape, but there are {list(first)} and {list(shape)}")
    return _joined(parts, (len(parts), *first))


def concat(*parts: Real) -> Real:
    """Along the first axis. A number counts as a vector of one."""
    filled = [part for part in parts if size_of(part)]
    if not filled:
        return parts[0]
    shapes = [shape_of(part) or (1,) for part in filled]
    for shape in shapes:
        if shape[1:] != shapes[0][1:]:
            message = f"the shapes {list(shapes[0])} and {list(shape)} cannot be joined"
            raise Fault(message, "all lengths but the first must be equal")
    return _joined(filled, (sum(shape[0] for shape in shapes), *shapes[0][1:]))


def _joined(parts: Sequence[Real], shape: Shape) -> Real:
    if any(isinstance(part, Tensor) for part in parts):
        checked_shape(shape)
        return Tensor(build.concat([as_tensor(part).node for part in parts]), shape)
    checked_shape(shape, limits.TENSOR_ELEMENTS)
    if not any(isinstance(part, Exact) for part in parts):
        return Exact.of(list(parts))
    return Exact.join([as_exact(part).reshape(-1) for part in parts if not isinstance(part, Tensor)]).reshape(shape)


def reshape(real: Real, dimensions: Real) -> Real:
    """One length may be -1, for whatever is left."""
    listed = as_exact(as_constant(dimensions, "a shape", may_be_empty=True))
    if len(listed.shape) != 1:
        raise Fault("a shape must be a list of lengths", "write it like `[2, 3]`")
    asked = [as_integer(each, "a length") for each in elements(listed)]
    free = asked.index(-1) if -1 in asked else None
    known = math.prod(checked_shape(tuple(1 if i == free else n for i, n in enumerate(asked)), limits.DATA_ELEMENTS))
    shape = tuple(size_of(real) // known if i == free else n for i, n in enumerate(asked))
    if math.prod(shape) != size_of(real):
        raise Fault(f"the shape {list(shape_of(real))} cannot be reshaped to {asked}", "the sizes differ")
    return cheapest((real if isinstance(real, Tensor) else as_exact(real)).reshape(shape))
