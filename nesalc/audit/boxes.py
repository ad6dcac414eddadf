"""A disjunction of options that differ only in their constants, such as thousands of boxes, as branches of one model.

Each row's constant becomes a variable. An option is then nothing but a box, on the old variables and the new.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nesalc.audit.formulas import linear_rows, variables_of
from nesalc.audit.records import MOST_ELEMENTS, Rejected, require
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import And, Atom, Formula, Input, Or

_DEEPEST = 4


def shape_of(option: Formula, depth: int = 0) -> tuple[object, ...]:
    """All that a formula says, but for its atoms' constants and strictness."""
    if isinstance(option, Atom):
        terms, offset = build.affine_parts(option.node)
        return option.every, offset.size, *((matrix.key, source) for matrix, source in terms)
    require(depth < _DEEPEST, "the options are nested too deeply")
    return type(option), *(shape_of(part, depth + 1) for part in option.parts)


def as_boxes(formula: Formula, conjunct: int) -> tuple[Formula, Array]:
    """The new formula, and its boxes as [options, 2, variables]: lower ends, and negated upper ends."""
    parts, variables = list(logic.conjuncts(formula)), variables_of(formula)
    if not isinstance(choice := parts.pop(conjunct), Or):
        raise Rejected("the conjunct is no disjunction")
    require(len(set(map(shape_of, choice.parts))) == 1, "the options differ in more than constants")
    require(variables.size * len(choice.parts) <= MOST_ELEMENTS, "there are too many boxes")
    boxes = {variables: np.full((2, variables.size, len(choice.parts)), -np.inf)}

    def lifted(alike: Sequence[Any], is_asserted: bool) -> Formula:
        """`alike` has the same part of each option."""
        if not isinstance(first := alike[0], Atom):
            inner = zip(*(each.parts for each in alike), strict=True)
            if isinstance(first, And):
                return logic.conjoin([lifted(each, is_asserted) for each in inner])
            return logic.disjoin([lifted(each, False) for each in inner])
        offsets = Exact.join([build.affine_parts(each.node)[1] for each in alike], np.column_stack)
        matrix, offset = linear_rows(first, variables)
        is_limit = (matrix.row_counts == 1) & (is_asserted and first.every)
        if (alone := is_limit[matrix.rows]).any():
            # a x + b <= 0 says that b / |a| is at most x if a is negative, and at most -x if it is positive.
            factors = matrix.values[alone]
            ends = (offsets[is_limit] / factors.maximum(-factors).reshape((-1, 1))).rounded_down()
            np.maximum.at(boxes[variables], ((factors.signs() > 0).astype(int), matrix.columns[alone]), ends)
        if not len(others := np.flatnonzero(~is_limit)):
            return And(())
        constants = Input(f"{variables.name}+{len(boxes)}", others.shape)
        lowered = offsets[others].rounded_down()  # A lower constant only adds solutions.
        require(np.isfinite(lowered).all(), "a constant is too large")
        boxes[constants] = np.array([lowered, -lowered])
        rows = build.gather(build.subtract(first.node, build.constant(offset)), others)
        return logic.atom(build.add(rows, constants), False, first.every)

    formula = logic.conjoin([*parts, lifted(choice.parts, True)])
    (formula,) = graph.substitute([formula], build.joined_input(list(boxes))[1])
    return formula, np.concatenate(list(boxes.values()), axis=1).transpose(2, 0, 1)
