"""The invariants of a query. A breach is a fault of the code that built it, never of the user."""

import math
from collections.abc import Iterator

import numpy as np

from nesalc.ir import graph
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Input, Node, Select, Term
from nesalc.ir.query import Query
from nesalc.ir.sparse import Sparse


class MalformedQueryError(ValueError):
    pass


def validate(query: Query) -> None:
    if faults := list(_faults(query)):
        raise MalformedQueryError("; ".join(faults))


def _faults(query: Query) -> Iterator[str]:
    if len({each.name for each in query.inputs}) < len(query.inputs):
        yield "two inputs have one name"
    for call in query.calls:
        if [node.size for node in call.arguments] != [each.size for each in call.network.inputs]:
            yield f"the arguments of `{call.name}` do not fit its network"
    for name, tensor in query.outputs.items():
        if math.prod(tensor.shape) != tensor.size:
            yield f"the shape of `{name}` does not fit its node"
    for term in graph.walk([query.precondition, query.premise, query.goal]):
        if isinstance(term, Input) and term not in query.inputs:
            yield f"the input `{term.name}` is not declared"
        elif isinstance(term, Node) and not term.size:
            yield f"{term} is empty"
        elif not _fits_its_operands(term):
            yield f"{term} does not fit its operands"


def _fits_its_operands(term: Term) -> bool:
    match term:
        case Affine():
            return all(_is_matrix(matrix, term.size, source.size) for matrix, source in term.terms)
        case Dense():
            return term.weight.shape[1:] == (term.operand.size,)
        case Conv():
            shape = term.geometry
            filters = (shape.target[0], shape.source[0] // shape.groups, *shape.kernel)
            image = shape.target if term.transposed else shape.source
            return term.weight.shape == filters and math.prod(image) == term.operand.size
        case Apply():
            return len({each.size for each in term.operands}) == 1 and term.operands[0].size % term.op.width == 0
        case Select():
            return term.then.size == term.otherwise.size
    return True


def _is_matrix(matrix: Sparse, height: int, width: int) -> bool:
    inside = (matrix.rows >= 0) & (matrix.rows < height) & (matrix.columns >= 0) & (matrix.columns < width)
    ordered = np.diff(matrix.rows * width + matrix.columns) > 0
    return (matrix.height, matrix.width) == (height, width) and bool(
        inside.all() and ordered.all() and matrix.values.signs().all()
    )
