"""Bounds on single variables that a formula implies but does not state."""

import numpy as np

from nesalc import ops
from nesalc.ir import build, logic
from nesalc.ir.box import Box, split_box
from nesalc.ir.nodes import Apply, Atom, Formula, Input, Node, Or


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


def without_excluded_options(formula: Formula, box: Box, variables: Input) -> Formula:
    """Drop each disjunct that the box rules out exactly, as `x > 0` does `x <= 0`. Floats would call that a tie."""

    def is_excluded(option: Formula) -> bool:
        reads = any(
            isinstance(each, Atom) and each.node.children in ((), (variables,)) for each in logic.conjuncts(option)
        )
        return reads and box.excludes(split_box(option, (variables,))[0])

    def pruned(part: Formula) -> Formula:
        return logic.disjoin(each for each in part.parts if not is_excluded(each)) if isinstance(part, Or) else part

    return logic.conjoin(map(pruned, logic.conjuncts(formula)))
