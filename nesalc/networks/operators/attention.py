"""Scaled dot-product attention, and rotary positions."""

from fractions import Fraction

import numpy as np

from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import multiply
from nesalc.networks.operators.maps import apply
from nesalc.networks.operators.normalization import over_root
from nesalc.networks.operators.operation import Operation, Operator, Typed, UnsupportedError, Value, as_tensor, limited
from nesalc.networks.operators.probabilities import attention_shares
from nesalc.networks.operators.products import matmul, transposed


def _in_heads(operation: Operation, index: int, count: str) -> Tensor:
    """[batch, heads, sequence, head size]"""
    tensor = operation.tensor(index)
    if len(tensor.shape) == 4:
        return tensor
    split = tensor.reshape((*tensor.shape[:2], operation.attributes[count], -1))
    return split.rearrange(lambda positions: positions.swapaxes(1, 2))


def _like_first(operation: Operation, heads: Tensor) -> Tensor:
    if len(operation.shape()) == 4:
        return heads
    return heads.rearrange(lambda positions: positions.swapaxes(1, 2)).reshape((*operation.shape()[:2], -1))


def _attention(operation: Operation) -> list[Value | Typed]:
    query = _in_heads(operation, 0, "q_num_heads")
    key, value = (_with_past(operation, _in_heads(operation, index, "kv_num_heads"), index + 3) for index in (1, 2))
    repeats, attributes = query.shape[1] // key.shape[1], operation.attributes
    keys, values = (each.rearrange(lambda positions: positions.repeat(repeats, axis=1)) for each in (key, value))
    default = Exact.of(over_root(Fraction(1), Fraction(query.shape[3])))
    scale = operation.number("scale", 0) if "scale" in attributes else default
    raw = capped = as_tensor(matmul(query, transposed(keys))) * scale
    if attributes.get("softcap", 0) > 0:
        cap = operation.number("softcap", 0)
        capped = apply("tanh", raw * cap.reciprocal()) * cap
    biased, kept = _masked(operation, capped)
    kept = kept & _visible(operation, *raw.shape[2:])
    shares = attention_shares(biased, kept)
    stages = raw, capped, Typed.extended(biased, operation.dtype(), kept.astype(np.int8) - 1), shares
    result = _like_first(operation, as_tensor(matmul(shares, values)))
    return [result, key, Typed(value, operation.dtype(2)), stages[attributes.get("qk_matmul_output_mode", 0)]]


def _with_past(operation: Operation, present: Tensor, index: int) -> Tensor:
    if not operation.has(index):
        return present
    return Tensor.join([operation.tensor(index), present], lambda parts: np.concatenate(parts, axis=2))


def _masked(operation: Operation, scores: Tensor) -> tuple[Tensor, Array]:
    """The scores with the mask's bias, and which of them it keeps. It does not keep those beyond its end."""
    if not operation.has(3):
        return scores, np.ones(scores.shape, bool)
    margins = [(0, 0)] * (len(operation.shape(3)) - 1) + [(0, scores.shape[3] - operation.shape(3)[-1])]
    if operation.dtype(3).kind == "b":
        return scores, np.broadcast_to(np.pad(operation.array(3), margins), scores.shape)
    bias, infinite = operation.extended(3)
    if (infinite > 0).any():
        raise UnsupportedError("its mask holds plus infinity")
    padded = as_tensor(bias).rearrange(lambda positions: np.pad(positions, margins, constant_values=-1))
    return scores + padded, np.broadcast_to(np.pad(infinite == 0, margins), scores.shape)


def _visible(operation: Operation, queries: int, keys: int) -> Array:
    """[batch, 1, queries, keys]: which keys the causal mask, the window and the padding leave to each query."""
    lengths = operation.array(6).reshape(-1, 1, 1, 1) if operation.has(6) else keys
    offset = operation.shape(4)[2] if operation.has(4) else lengths - queries if operation.has(6) else 0
    ahead = np.arange(keys) - np.arange(queries)[:, None] - offset
    left, right = (operation.attributes.get(f"{side}_window_size", -1) for side in ("left", "right"))
    right = 0 if operation.attributes.get("is_causal") else right
    return np.asarray((np.arange(keys) < lengths) & ((left < 0) | (-ahead <= left)) & ((right < 0) | (ahead <= right)))


def _rotary_embedding(operation: Operation) -> Tensor:
    heads = _in_heads(operation, 0, "num_heads")
    width = operation.attributes.get("rotary_embedding_dim") or heads.shape[3]
    tables = [operation.value(index) for index in (1, 2)]
    if operation.has(3):
        limited([*operation.shape(3), width])
        tables = [table[operation.array(3)] for table in tables]
    cosine, sine = (table[:, None] for table in tables)
    places = np.arange(width)
    pairs = places.reshape(-1, 2).T if operation.attributes.get("interleaved") else places.reshape(2, -1)
    x, y = heads[..., pairs[0]], heads[..., pairs[1]]
    real = as_tensor(multiply(x, cosine)) - as_tensor(multiply(y, sine))
    imaginary = as_tensor(multiply(x, sine)) + as_tensor(multiply(y, cosine))
    order = np.argsort(np.append(pairs, np.arange(width, heads.shape[3])))
    parts = [real, imaginary, *([heads[..., width:]] if width < heads.shape[3] else [])]
    return _like_first(operation, Tensor.join(parts, lambda positions: np.concatenate(positions, -1)[..., order]))


OPERATORS = {
    "Attention": Operator(
        _attention,
        "23 is_causal? kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision=1|10|11;"
        "24; 25 left_window_size right_window_size",
        weights=(0, 1, 2, 4, 5),
    ),
    "RotaryEmbedding": Operator(_rotary_embedding, "23 interleaved? num_heads rotary_embedding_dim", weights=(1, 2)),
}
