"""Constructors of vector nodes. They fold constants and flatten nested affine maps, all exactly."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Array, Exact
from nesalc.ir.limbs import layer_product
from nesalc.ir.nodes import FALSE, TRUE, Affine, Apply, Conv, Dense, Formula, Input, Node, Op, Select
from nesalc.ir.sparse import Sparse

Terms = tuple[tuple[Sparse, Node], ...]

# The operators that these constructors fold. `abs`, `min` and max pooling are built from a maximum.
RELU, MUL = Op("relu"), Op("mul")
SQUARE = Op("power", (Fraction(2),))

_FEW_TERMS = 32


def constant(value: Exact) -> Node:
    return Affine((), value.reshape(-1))


def value_of(node: Node) -> Exact | None:
    """The node's value, if it is a constant."""
    return node.offset if isinstance(node, Affine) and not node.terms else None


def affine_parts(node: Node) -> tuple[Terms, Exact]:
    """Any node as terms and an offset."""
    if isinstance(node, Affine):
        return node.terms, node.offset
    return ((Sparse.identity(node.size), node),), Exact.zeros(node.size)


def affine(terms: Iterable[tuple[Sparse, Node]], offset: Exact) -> Node:
    by_source: dict[Node, list[Sparse]] = {}
    for matrix, node in terms:
        if isinstance(node, Affine) and (products := _products(matrix, node)) is not None:
            if node.offset.signs().any():
                offset = offset + matrix.apply(node.offset)
            for product, source in products:
                by_source.setdefault(source, []).append(product)
        else:
            by_source.setdefault(node, []).append(matrix)
    summed = ((Sparse.total(parts), source) for source, parts in by_source.items())
    kept = sorted((term for term in summed if term[0].count), key=lambda term: term[1].key)
    if len(kept) == 1 and kept[0][0].is_identity and not offset.signs().any():
        return kept[0][1]
    return Affine(tuple(kept), offset)


def _products(matrix: Sparse, node: Affine) -> Terms | None:
    """The matrix times each term. None where that would square the size, as in `x - mean(x)`."""
    if matrix.is_identity:
        return node.terms
    is_wide = len(node.terms) > _FEW_TERMS
    inners = [node.side_by_side[0]] if is_wide else [inner for inner, _ in node.terms]
    size = sum(int(inner.row_counts[matrix.columns].sum()) for inner in inners)
    if size > 4096 + 4 * (matrix.count + sum(inner.count for inner in inners)):
        return None
    if not is_wide:
        return tuple((matrix @ inner, source) for inner, source in node.terms)
    # One product for all, so that picking a state out of a loop's costs no more than that state.
    whole, starts = matrix @ inners[0], node.side_by_side[1]
    owners = np.searchsorted(starts, whole.columns, "right") - 1
    order = np.argsort(owners, kind="stable")
    present, firsts = np.unique(owners[order], return_index=True)
    products = []
    for owner, own in zip(present, np.split(order, firsts[1:]), strict=False):
        source, columns = node.terms[owner][1], whole.columns[own] - starts[owner]
        products.append((Sparse(matrix.height, source.size, whole.rows[own], columns, whole.values[own]), source))
    return tuple(products)


def linear(matrix: Sparse, node: Node) -> Node:
    return affine([(matrix, node)], Exact.zeros(matrix.height))


def gather(node: Node, indices: Array) -> Node:
    """The elements at these positions; a negative position gives zero."""
    return linear(Sparse.selection(indices, node.size), node)


def scale(node: Node, factors: Exact) -> Node:
    """Multiply by one factor, or by one for each element."""
    spread = factors.reshape(-1).rearrange(lambda values: np.broadcast_to(values, node.size))
    return linear(Sparse.diagonal(spread), node)


def negate(node: Node) -> Node:
    terms, offset = affine_parts(node)
    flipped = [(Sparse(m.height, m.width, m.rows, m.columns, -m.values), source) for m, source in terms]
    return affine(flipped, -offset)


def add(*nodes: Node) -> Node:
    identity = Sparse.identity(nodes[0].size)
    return affine([(identity, node) for node in nodes], Exact.zeros(identity.height))


def subtract(left: Node, right: Node) -> Node:
    return add(left, negate(right))


def concat(nodes: Sequence[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    height, start = sum(node.size for node in nodes), 0
    terms, offsets = [], []
    for node in nodes:
        own_terms, offset = affine_parts(node)
        terms += [(Sparse(height, m.width, m.rows + start, m.columns, m.values), n) for m, n in own_terms]
        offsets.append(offset)
        start += node.size
    return affine(terms, Exact.join(offsets))


def dense(weight: Exact, node: Node) -> Node:
    value = value_of(node)
    return Dense(node, weight) if value is None else constant(layer_product(weight, value, np.matmul))


def conv(weight: Exact, geometry: Geometry, node: Node, transposed: bool = False) -> Node:
    value = value_of(node)
    if value is None:
        return Conv(node, weight, geometry, transposed)
    product = geometry.adjoint if transposed else geometry.apply
    return constant(layer_product(weight, value, product))


def apply(op: Op, *operands: Node) -> Node:
    if op == MUL:
        return multiply(*operands)
    value = value_of(operands[0])
    if op == RELU and value is not None:
        return constant(value.maximum(Exact.zeros(1)))
    return largest(operands[0], op.width) if op.name == "max" else Apply(op, operands)


def relu(node: Node) -> Node:
    return apply(RELU, node)


def multiply(left: Node, right: Node) -> Node:
    """Element by element."""
    for factor, other in ((left, right), (right, left)):
        if (value := value_of(factor)) is not None:
            return scale(other, value)
    return Apply(SQUARE, (left,)) if left == right else Apply(MUL, (left, right))


def largest(node: Node, width: int) -> Node:
    """The maximum of each run of `width` elements."""
    value = value_of(node)
    if value is not None:
        return constant(value.reshape((-1, width)).max(axis=1))
    return node if width == 1 else Apply(Op("max", width=width, reduces=True), (node,))


def maximum(left: Node, right: Node) -> Node:
    interleaved = np.arange(2 * left.size).reshape(2, -1).T.ravel()
    return largest(gather(concat([left, right]), interleaved), 2)


def select(condition: Formula, then: Node, otherwise: Node) -> Node:
    if condition == TRUE or then == otherwise:
        return then
    return otherwise if condition == FALSE else Select(condition, then, otherwise)


def joined_input(inputs: Sequence[Input]) -> tuple[Input, dict[Input, Node]]:
    """One nameless input that holds these in order, and each of them as a part of it."""
    owners = np.repeat(np.arange(len(inputs)), [each.size for each in inputs])
    joined = Input("", (max(len(owners), 1),))
    return joined, {each: gather(joined, np.flatnonzero(owners == place)) for place, each in enumerate(inputs)}
