"""Whole numbers. A formula says that t is whole by the conjunct `t - floor(t) <= 0`."""

import numpy as np

from nesalc.ir import build, logic
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Apply, Atom, Formula, Input, Node, Op


def is_whole(node: Node) -> Formula:
    return logic.atom(build.subtract(node, Apply(Op("floor"), (node,))), False)


def whole_node(part: Formula) -> Node | None:
    """What the conjunct says to be whole, if it says that."""
    sources = [source for _, source in build.affine_parts(part.node)[0]] if isinstance(part, Atom) else []
    return next(
        (s.operand for s in sources if isinstance(s, Apply) and s.op.name == "floor" and is_whole(s.operand) == part),
        None,
    )


def whole_variables(formula: Formula, variables: Input) -> Array:
    """If a whole sum has whole terms but for one, and that is plus or minus a variable, the variable is whole."""
    found, rows = np.zeros(variables.size, bool), []
    for node in filter(None, map(whole_node, logic.conjuncts(formula))):
        terms, offset = build.affine_parts(node)
        if len(terms) == 1 and terms[0][1] == variables:
            matrix = terms[0][0]
            entries = list(zip(matrix.columns.tolist(), matrix.values.fractions(), strict=True))
            ends = zip(matrix.row_starts[:-1], matrix.row_starts[1:], offset.fractions(), strict=True)
            rows += [entries[start:end] for start, end, shift in ends if shift.denominator == 1]
    for row in rows * 2:
        others = [(column, factor) for column, factor in row if not (found[column] and factor.denominator == 1)]
        if len(others) == 1 and abs(others[0][1]) == 1:
            found[others[0][0]] = True
    return found
