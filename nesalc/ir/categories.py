"""A function of one category is a table, and so it is linear in the category's one-hot vector."""

from collections.abc import Callable

import numpy as np

from nesalc.ir import build
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input, Node
from nesalc.ir.sparse import Sparse


def tabulated(node: Node, function: Callable[[Exact], Exact | None]) -> Node | None:
    """The function of each element, if none reads more than one one-hot input, and all results are rational."""
    terms, offset = build.affine_parts(node)
    if not terms or not all(isinstance(source, Input) and source.one_hot for _, source in terms):
        return None
    readers = np.sum([matrix.row_counts > 0 for matrix, _ in terms], axis=0)
    fixed = function(offset) if readers.max() == 1 else None
    if fixed is None:
        return None
    tables = []
    for matrix, source in terms:
        changed = function(offset[matrix.rows] + matrix.values)
        if changed is None:
            return None
        tables.append(
            (Sparse.of(node.size, source.size, matrix.rows, matrix.columns, changed - fixed[matrix.rows]), source)
        )
    return build.affine(tables, fixed)
