"""Rewrites of `Max`, `Softmax` and `Output` into affine maps and activations, for consumers that know only those."""

from collections.abc import Callable

import numpy as np

from nesalc.ir import build
from nesalc.ir.nodes import Activation, Function, Max, Node, Output, Softmax, Term
from nesalc.ir.tensor import Tensor


def expand(term: Term) -> Term:
    """A rule for `graph.rewrite`."""
    match term:
        case Output():
            return term.operand
        case Max():
            return max_as_relus(term)
        case Softmax():
            return _softmax_as_activations(term)
    return term


def max_as_relus(node: Max) -> Node:
    return _tournament(node, lambda first, second: second + (first - second).apply(Function.RELU))


def max_as_pairs(node: Max) -> Node:
    """The same tournament as that of `max_as_relus`, with each round left as a maximum of two."""
    return _tournament(node, lambda first, second: Tensor.join([first, second], np.dstack).max([2]))


def _tournament(node: Max, larger: Callable[[Tensor, Tensor], Tensor]) -> Node:
    terms, offset = build.affine_parts(node.operand)
    if len(terms) == 1 and not offset.signs().any():
        matrix, source = terms[0]
        copies = matrix.values.is_double and (matrix.row_counts == 1).all() and (matrix.values.floats == 1).all()
        if copies and isinstance(source, Activation) and source.function is Function.RELU:
            # Pooling first leaves one ReLU for each window in place of one for each pixel.
            return build.relu(_tournament(Max(build.linear(matrix, source.operand), node.width), larger))
    field = Tensor(node.operand, (node.size, node.width))
    while (width := field.shape[1]) > 1:
        winners = larger(field[:, : width - 1 : 2], field[:, 1::2])
        field = Tensor.join([winners, field[:, -1:]], np.hstack) if width % 2 else winners
    return field.node


def _softmax_as_activations(node: Softmax) -> Node:
    """Element i is 1 / sum(exp(z[j] - z[i])). Differences bound far better than a quotient of two sums."""
    logits = Tensor(node.operand, (-1,)).reshape((-1, node.width))
    total = (logits[:, None, :] - logits[:, :, None]).apply(Function.EXP).sum([2])
    return (-total.apply(Function.LOG) if node.log else total.apply(Function.RECIPROCAL)).node
