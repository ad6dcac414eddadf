"""Softmax, and what can be written with it, such as a classifier's probabilities divided by their sum."""

import numpy as np

from nesalc.ir import build
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Apply, Node, Op
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.operation import UnsupportedError

_ONLY_PROBABILITIES = "only a classifier's probabilities can be divided by their sum"


def softmax(tensor: Tensor, log: bool = False) -> Tensor:
    """Along the last axis."""
    return tensor.apply(Op("log_softmax" if log else "softmax", width=tensor.shape[-1]))


def log_sigmoid(scores: Tensor) -> Tensor:
    """The sigmoid of z is the softmax of z against 0."""
    pairs = Tensor.join([scores, scores * Exact.of(0)], lambda pair: np.stack(pair, axis=-1))
    return softmax(pairs, log=True)[..., 0]


def is_total_of(total: Tensor, tensor: Tensor) -> bool:
    """Whether `total` is the sum, or the L1 norm, along the tensor's last axis."""
    if not tensor.shape or total.shape != (*tensor.shape[:-1], 1):
        return False
    return total.node in (tensor.sum([-1]).node, abs(tensor).sum([-1]).node)


def shares(tensor: Tensor) -> Tensor:
    """Probabilities over their sum along the last axis: the softmax of their logarithms."""
    if isinstance(tensor.node, Apply) and tensor.node.op == Op("softmax", width=tensor.shape[-1]):
        return tensor
    terms, offset = build.affine_parts(tensor.node)
    one_each = np.all(sum(matrix.row_counts for matrix, _ in terms) == 1)
    if not one_each or offset.signs().any() or any((matrix.values - Exact.of(1)).signs().any() for matrix, _ in terms):
        raise UnsupportedError(_ONLY_PROBABILITIES)
    return softmax(Tensor(build.affine([(matrix, _logarithm(node)) for matrix, node in terms], offset), tensor.shape))


def _logarithm(node: Node) -> Node:
    match node:
        case Apply(op=Op("softmax")):
            return Apply(Op("log_softmax", width=node.op.width), node.operands)
        case Apply(op=Op("sigmoid")):
            return log_sigmoid(Tensor(node.operand, (node.size,))).node
    raise UnsupportedError(_ONLY_PROBABILITIES)
