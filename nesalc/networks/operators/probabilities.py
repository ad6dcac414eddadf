"""Softmax, and what can be written with it, such as a classifier's probabilities divided by their sum."""

import functools

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from nesalc.ir import build
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Apply, Node, Op
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.maps import apply, from_runs, in_runs, scatter
from nesalc.networks.operators.operation import Operation, Operator, Typed, UnsupportedError, as_tensor

_FAINT = 500  # How far a mask must lower a score for the exponential of the gap to be near overflow.


def softmax(tensor: Tensor, log: bool = False) -> Tensor:
    """Along the last axis."""
    return apply("log_softmax" if log else "softmax", tensor, width=tensor.shape[-1])


def masked_softmax(tensor: Tensor, kept: Array, log: bool = False) -> Tensor:
    """Along the last axis, among the elements that are kept. The others are zero."""
    if kept.all():
        return softmax(tensor, log)
    counts = kept.sum(axis=-1, keepdims=True)
    # The runs that keep equally many elements make one node.
    groups = [tensor.positions()[kept & (counts == count)].reshape(-1, count) for count in np.unique(counts) if count]
    if not groups:
        return Tensor.constant(np.zeros(tensor.shape))
    sources, places = np.concatenate([group.ravel() for group in groups]), np.full(tensor.size, -1)
    places[sources] = np.arange(len(sources))
    parts = [softmax(tensor.reshape((-1,))[group], log) for group in groups]
    result = Tensor.join(parts, lambda _: places.reshape(tensor.shape))
    # What is undefined stays so when minus infinity is added to it, and so does its run.
    return result + (tensor * Exact.of(0)).sum([-1])[..., None] if tensor.node.partial else result


def attention_shares(scores: Tensor, kept: Array) -> Tensor:
    """`masked_softmax`, for a mask that may also be written as a huge negative number.

    Such a score keeps its tiny share, as a multiple of a leader's: the leader's ratio to it would overflow any bound.
    """
    offsets = np.where(kept, build.affine_parts(scores.node)[1].floats.reshape(scores.shape), -np.inf)
    faint = kept & (offsets < offsets.max(axis=-1, keepdims=True) - _FAINT)
    if not faint.any():
        return masked_softmax(scores, kept)
    strong = masked_softmax(scores, kept & ~faint)
    leaders = np.take_along_axis(scores.positions(), offsets.argmax(axis=-1, keepdims=True), -1)
    leader = np.broadcast_to(leaders, scores.shape)[faint]
    ratios = apply("exp", scores[faint] - scores.reshape((-1,))[leader])
    rest = scatter(apply("mul", ratios, strong.reshape((-1,))[leader]), np.flatnonzero(faint), scores.shape)
    factor = apply("reciprocal", rest.sum([-1]) + Tensor.constant(1), parameters=[1])
    return apply("mul", strong + rest, factor[..., None])


def is_total_of(total: Tensor, tensor: Tensor) -> bool:
    """Whether `total` is the sum, or the L1 norm, along the tensor's last axis."""
    if not tensor.shape or total.shape != (*tensor.shape[:-1], 1):
        return False
    return total.node in (tensor.sum([-1]).node, abs(tensor).sum([-1]).node)


def shares(tensor: Tensor) -> Tensor | None:
    """If these are probabilities or exponentials, each over their sum along the last axis."""
    if isinstance(tensor.node, Apply) and tensor.node.op == Op("softmax", width=tensor.shape[-1]):
        return tensor
    terms, offset = build.affine_parts(tensor.node)
    one_each = np.all(sum(matrix.row_counts for matrix, _ in terms) == 1)
    if not one_each or offset.signs().any() or any((matrix.values - Exact.of(1)).signs().any() for matrix, _ in terms):
        return None
    logarithms = [(matrix, logarithm) for matrix, node in terms if (logarithm := _logarithm(node)) is not None]
    return softmax(Tensor(build.affine(logarithms, offset), tensor.shape)) if len(logarithms) == len(terms) else None


def _logarithm(node: Node) -> Node | None:
    match node:
        case Apply(op=Op(name="exp")):
            return node.operand
        case Apply(op=Op(name="softmax", width=width)):
            return softmax(Tensor(node.operand, (node.size // width, width)), log=True).node
        case Apply(op=Op(name="sigmoid")):
            # The sigmoid of z is the softmax of z against 0.
            pairs = Tensor(node.operand, (node.size,)).rearrange(lambda p: np.stack([p, np.full_like(p, -1)], axis=-1))
            return softmax(pairs, log=True)[:, 0].node
    return None


def _softmax(operation: Operation, log: bool) -> Typed:
    value, infinite = operation.extended()
    tensor, modern = as_tensor(value), operation.version >= 13
    axis = normalize_axis_index(operation.attributes.get("axis", -1 if modern else 1), len(tensor.shape))
    axes = [axis] if modern else range(axis, len(tensor.shape))  # Once, all the axes from this one on counted as one.
    kept = in_runs(infinite, axes) == 0
    if (infinite > 0).any() or not kept.any(axis=1).all():
        raise UnsupportedError("a row is all minus infinity, or holds plus infinity, so its result is not a number")
    runs = tensor.rearrange(lambda positions: in_runs(positions, axes))
    # A classifier's softmax stays one operator, which is known to keep order.
    runs = attention_shares(runs, kept) if len(tensor.shape) > 2 and not log else masked_softmax(runs, kept, log)
    return Typed.extended(from_runs(runs, tensor, axes), operation.dtype(), infinite * log)


OPERATORS = {
    "LogSoftmax": Operator(functools.partial(_softmax, log=True), "1 axis; 11; 13"),
    "Softmax": Operator(functools.partial(_softmax, log=False), "1 axis; 11; 13"),
}
