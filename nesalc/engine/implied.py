"""Bounds on single variables that a formula implies but does not state."""

import numpy as np

from nesalc import ops
from nesalc.ir import build, logic
from nesalc.ir.nodes import Apply, Atom, Formula, Node


def with_norm_boxes(formula: Formula) -> Formula:
    """Beside `norm_1(t) <= r`, also say `-r <= t <= r`."""
    extra = []
    for part in logic.conjuncts(formula):
        if isinstance(part, Atom) and part.node.size == 1:
            terms, offset = build.affine_parts(part.node)
            if all(_is_absolute(node) and (matrix.values.signs() > 0).all() for matrix, node in terms):
                for matrix, node in terms:
                    assert isinstance(node, Apply)
                    sides = (2 * matrix.columns[:, None] + np.arange(2)).ravel()
                    limits = (-offset / matrix.values).rearrange(lambda values: values.repeat(2))
                    inner = build.gather(node.operand, sides)
                    extra.append(logic.less(inner, build.constant(limits), part.strict))
    return logic.conjoin([formula, *extra])


def _is_absolute(node: Node) -> bool:
    if not (ops.is_maximum(node) and node.op.width == 2):
        return False
    first = 2 * np.arange(node.size)
    total = build.value_of(build.add(build.gather(node.operand, first), build.gather(node.operand, first + 1)))
    return total is not None and not total.signs().any()
