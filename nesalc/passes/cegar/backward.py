"""Carrying coefficients from a node back to its children. They have the axes [element, batch]."""

from collections.abc import Iterable

import numpy as np

from nesalc.ir.exact import Array
from nesalc.ir.nodes import Affine, Dense, Output, Term
from nesalc.ir.sparse import Sparse

Linear = Affine | Dense | Output


def through_linear(node: Linear, coefficients: Array) -> list[Array]:
    """The coefficients of each child."""
    if isinstance(node, Affine):
        return [_transposed_product(matrix, coefficients) for matrix, _ in node.terms]
    return [node.weight.floats.T @ coefficients if isinstance(node, Dense) else coefficients]


def _transposed_product(matrix: Sparse, coefficients: Array) -> Array:
    if matrix.is_identity:
        return coefficients
    result = np.zeros((matrix.width, coefficients.shape[1]))
    np.add.at(result, matrix.columns, matrix.values.floats[:, None] * coefficients[matrix.rows])
    return result


def hand_down(pending: dict[Term, Array], term: Term, shares: Iterable[Array]) -> None:
    """Add each share to what its child has from other parents."""
    for child, share in zip(term.children, shares, strict=False):
        pending[child] = pending[child] + share if child in pending else share
