"""Operators on whole numbers that depend on the input. A string is the whole number that `strings.py` gives it."""

import numpy as np

from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import multiply
from nesalc.networks.operators.maps import apply, is_positive, truncated
from nesalc.networks.operators.operation import (
    ML_DOMAIN,
    Constants,
    Operation,
    Operator,
    Typed,
    UnsupportedError,
    as_tensor,
    finite,
    limited,
)

_SINGLE, _WHOLE = np.dtype(np.float32), np.dtype(np.int64)
_HALF = Exact.of(0.5)


def equals(tensor: Tensor, keys: Array, is_whole: bool) -> Tensor:
    """1 or 0, along a new last axis with a place for each key."""
    limited([tensor.size, 2 * len(keys)])
    if not is_whole:
        return Tensor.constant(1) - abs(apply("sign", tensor[..., None] - Tensor.constant(keys)))
    # Steps halfway between whole numbers are never at a tie, and neighbours share them.
    edges, places = np.unique([keys.astype(np.int64), keys.astype(np.int64) + 1], return_inverse=True)
    signs = apply("sign", tensor[..., None] - Tensor.constant(Exact.of(edges) - _HALF))
    starts, ends = places.reshape(2, -1)
    return (signs[..., starts] - signs[..., ends]) * _HALF


def _whole_numbers(operation: Operation, index: int = 0) -> Tensor:
    return truncated(operation.tensor(index)) if operation.dtype(index).kind == "f" else operation.tensor(index)


def _at_positions(indices: Tensor, count: int) -> Tensor:
    """A negative index counts from the end."""
    both = equals(indices, np.arange(-count, count), is_whole=True)
    return both[..., :count] + both[..., count:]


def looked_up(operation: Operation, axis: int) -> Tensor:
    """`Gather`, where the indices depend on the input. One that is out of range gives zeros."""
    table, indices = operation.value(0), operation.tensor(1)
    axis, count = axis % len(table.shape), table.shape[axis]
    limited([table.size, indices.size])
    before, after = table.shape[:axis], table.shape[axis + 1 :]
    choices = _at_positions(indices.reshape((-1,)), count).reshape((1, -1, count, 1))
    products = multiply(choices, table.reshape((int(np.prod(before)), 1, count, -1)))
    return as_tensor(products).sum([2]).reshape((*before, *indices.shape, *after))


def _one_hot(operation: Operation) -> Typed:
    indices, (off, on) = _whole_numbers(operation), operation.constant(2).fractions()
    marks = _at_positions(indices, int(operation.array(1).item())) * Exact.of(on - off) + Tensor.constant(off)
    return Typed(
        marks.rearrange(lambda p: np.moveaxis(p, -1, operation.attributes.get("axis", -1))), operation.dtype(2)
    )


def _one_hot_encoder(operation: Operation) -> Typed:
    if "cats_int64s" not in operation.attributes:
        raise UnsupportedError("its categories must be numbers, or strings that come from an input")
    return Typed(equals(_whole_numbers(operation), np.array(operation.attributes["cats_int64s"]), True), _SINGLE)


def _label_encoder(operation: Operation) -> Typed:
    def listed(role: str) -> Array:
        given = operation.attributes
        kinds = (("tensor", None), ("int64s", _WHOLE), ("floats", _SINGLE))
        lists = [
            np.ravel(np.asarray(given[f"{role}_{kind}"], dtype)) for kind, dtype in kinds if f"{role}_{kind}" in given
        ]
        if not lists:
            raise UnsupportedError(f"its {role} must be numbers, or strings that come from an input")
        return lists[0]

    keys, values, given = listed("keys"), listed("values"), operation.attributes
    fallback = given.get("default_float", 0.0) if values.dtype.kind == "f" else given.get("default_int64", -1)
    default = finite("default", np.asarray(given.get("default_tensor", fallback), values.dtype).reshape(()))
    # The first of equal keys counts.
    kept = np.intersect1d(np.unique(keys, return_index=True)[1], np.flatnonzero(np.isfinite(keys)))
    marks = equals(operation.tensor(), keys[kept], operation.dtype().kind != "f")
    return Typed(
        (marks * (finite("values", values[kept]) - default)).sum([-1]) + Tensor.constant(default), values.dtype
    )


def _binarizer(operation: Operation) -> Tensor:
    return is_positive(operation.tensor() - Tensor.constant(operation.number("threshold", 0)))


def _extreme_position(operation: Operation, sign: int) -> Typed:
    """It lies beyond k where the best of the later elements beats the best of those up to k."""
    axis = operation.attributes.get("axis", 0)
    scores = (operation.tensor() * Exact.of(sign)).rearrange(lambda positions: np.moveaxis(positions, axis, -1))
    count, position = scores.shape[-1], scores[..., 0] * Exact.of(0)
    limited([scores.size, 2 * count])
    if count > 1:
        ends, places = np.arange(count - 1)[:, None], np.arange(count - 1)
        earlier, later = (
            scores[..., each].max([-1]) for each in (np.minimum(places, ends), np.maximum(places, ends) + 1)
        )
        takes_last = operation.attributes.get("select_last_index")
        beyond = Tensor.constant(1) - is_positive(earlier - later) if takes_last else is_positive(later - earlier)
        position = beyond.sum([-1])
    keeps = operation.attributes.get("keepdims", 1)
    return Typed(position.rearrange(lambda p: np.expand_dims(p, axis)) if keeps else position, _WHOLE)


_POSITION = "1 axis keepdims?; 11; 12 select_last_index?; 13"
_LABELS = (
    "2 default_float default_int64 default_string keys_floats keys_int64s keys_strings values_floats values_int64s "
    "values_strings; 4 default_tensor keys_tensor values_tensor"
)

OPERATORS = {
    "ArgMax": Operator(lambda operation: _extreme_position(operation, 1), _POSITION, constants=Constants.NONE),
    "ArgMin": Operator(lambda operation: _extreme_position(operation, -1), _POSITION, constants=Constants.NONE),
    "Binarizer": Operator(_binarizer, "1 threshold", constants=Constants.NONE, domain=ML_DOMAIN),
    "LabelEncoder": Operator(_label_encoder, _LABELS, constants=Constants.NONE, domain=ML_DOMAIN),
    "OneHot": Operator(_one_hot, "11 axis; 28", constants=Constants.NONE),
    "OneHotEncoder": Operator(
        _one_hot_encoder, "1 cats_int64s cats_strings zeros?", constants=Constants.NONE, domain=ML_DOMAIN
    ),
}
