"""Bounds on single variables that a formula implies but does not state."""

import numpy as np

from nesalc.bounds.sweep import Bounds
from nesalc.engine.chart import Chart
from nesalc.ir import build, logic
from nesalc.ir.nodes import Atom, Formula, Max, Node

_ROUNDS = 4
_SAFETY = 2.0**-30


def with_norm_boxes(formula: Formula) -> Formula:
    """Beside `norm_1(t) <= r`, also say `-r <= t <= r`."""
    extra = []
    for part in logic.conjuncts(formula):
        if isinstance(part, Atom) and part.node.size == 1:
            terms, offset = build.affine_parts(part.node)
            if all(_is_absolute(node) and (matrix.values.signs() > 0).all() for matrix, node in terms):
                for matrix, node in terms:
                    assert isinstance(node, Max)
                    sides = (2 * matrix.columns[:, None] + np.arange(2)).ravel()
                    limits = (-offset / matrix.values).rearrange(lambda values: values.repeat(2))
                    inner = build.gather(node.operand, sides)
                    extra.append(logic.less(inner, build.constant(limits), part.strict))
    return logic.conjoin([formula, *extra])


def _is_absolute(node: Node) -> bool:
    if not (isinstance(node, Max) and node.width == 2):
        return False
    first = 2 * np.arange(node.size)
    total = build.value_of(build.add(build.gather(node.operand, first), build.gather(node.operand, first + 1)))
    return total is not None and not total.signs().any()


def implied_box(chart: Chart) -> Bounds:
    """The chart's box, with infinite sides closed by its linear rows where they can be, as in `sum(x) <= 1`."""
    lower, upper = chart.box.lower.copy(), chart.box.upper.copy()
    for _ in range(_ROUNDS):
        if np.isfinite([lower, upper]).all():
            break
        for matrix, offset, _ in chart.linear_rows():
            rows, columns, values = matrix.rows, matrix.columns, matrix.values.floats
            least = values * np.where(values > 0, lower[columns], upper[columns])
            endless = ~np.isfinite(least)
            least[endless] = 0
            total, size, open_ends = (np.bincount(rows, part, matrix.height) for part in (least, abs(least), endless))
            room = (_SAFETY * (size + abs(offset.floats)) + 1e-300 - offset.floats - total)[rows] + least
            limits = room / values
            usable = (open_ends[rows] == endless) & np.isfinite(limits) & (abs(values) > 1e-300)
            np.minimum.at(upper, columns[usable & (values > 0)], limits[usable & (values > 0)])
            np.maximum.at(lower, columns[usable & (values < 0)], limits[usable & (values < 0)])
    return Bounds(np.minimum(lower, upper), upper)
