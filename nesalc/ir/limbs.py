"""Products of long integers at the speed of floats: each is cut into limbs, whose products add up without rounding."""

from collections.abc import Callable

import numpy as np

from nesalc.ir.exact import Array, Exact

_LIMB_BYTES = 2
_LIMB_BITS = 8 * _LIMB_BYTES
_MOST_TERMS = 2 ** (53 - 2 * _LIMB_BITS)  # So many products of limbs sum to an integer that a double holds.
_FEW_WEIGHTS = 2**10
_LONGEST = 2**15  # In bits. The limbs of longer numbers would fill the memory.
_COLUMNS_AT_ONCE = 16


def layer_product(weight: Exact, vector: Exact, product: Callable[[Array, Array], Array]) -> Exact:
    """`product(weights, columns)` is linear in both, and uses no weight and no element twice in one sum."""
    (weights, weight_denominator), (values, value_denominator) = weight.integers(), vector.integers()
    terms = min(weight.size, vector.size)
    if weight.size <= _FEW_WEIGHTS or terms > _MOST_TERMS or max(_bits(weights), _bits(values)) > _LONGEST:
        return weight.bilinear(vector.reshape((-1, 1)), product).reshape(-1)
    factors, columns = _limbs(weights), _limbs(values.ravel())
    totals = None
    for place in range(factors.shape[-1]):
        factor = factors[..., place].astype(np.float64)
        for start in range(0, columns.shape[1], _COLUMNS_AT_ONCE):
            part = product(factor, columns[:, start : start + _COLUMNS_AT_ONCE].astype(np.float64))
            if totals is None:
                totals = np.zeros((len(part), factors.shape[-1] + columns.shape[1] + 4), np.int64)
            totals[:, place + start : place + start + part.shape[1]] += part.astype(np.int64)
        assert totals is not None
        if place % 256 == 255:
            _carry(totals)
    assert totals is not None
    return Exact.ratio(_joined(totals), weight_denominator * value_denominator)


def _bits(integers: Array) -> int:
    return max(int(integers.max()).bit_length(), int(integers.min()).bit_length())


def _limbs(integers: Array) -> Array:
    """On a new last axis, the least significant first. Only the last one has a sign."""
    count = _bits(integers) // _LIMB_BITS + 1
    raw = b"".join([each.to_bytes(count * _LIMB_BYTES, "little", signed=True) for each in integers.ravel().tolist()])
    limbs = np.frombuffer(raw, "<u2").reshape(*integers.shape, count).astype(np.int32)
    limbs[..., -1] = limbs[..., -1].astype(np.int16)
    return limbs


def _carry(totals: Array) -> None:
    for place in range(totals.shape[1] - 1):
        totals[:, place + 1] += totals[:, place] >> _LIMB_BITS
        totals[:, place] &= 2**_LIMB_BITS - 1


def _joined(totals: Array) -> Array:
    _carry(totals)
    raw, step = totals.astype("<u2").tobytes(), totals.shape[1] * _LIMB_BYTES
    numbers = [int.from_bytes(raw[start : start + step], "little", signed=True) for start in range(0, len(raw), step)]
    return np.array(numbers, object)
