"""A formula as a small condition on scalars: what would make it large is computed by ReLUs instead."""

from dataclasses import dataclass

import numpy as np

from nesalc.analysis.normal_form import Margins, Normalizer
from nesalc.ir import build
from nesalc.ir.nodes import Formula, Node
from nesalc.ir.tensor import Tensor

_MOST_ROWS = 128  # Enough for `argmax` over a hundred classes.
_MOST_COMPARISONS = 2048

Row = tuple[Node, int]  # An element of a node.
Case = tuple[Row, ...]  # Each of these is at most zero.


@dataclass(frozen=True)
class OutputCondition:
    """The common case is true, and one of the alternatives."""

    common: Case
    alternatives: tuple[Case, ...]


def as_cases(formula: Formula) -> OutputCondition:
    """The formula with every strict comparison made non-strict."""
    normalizer = Normalizer(lambda _, comparisons: comparisons <= _MOST_COMPARISONS, _MOST_ROWS, Margins(_excess))
    form = normalizer.normal_form(formula)
    rows = [(node, index) for node in form.nodes for index in range(node.size)]
    common, *alternatives = (tuple(rows[row] for row in case) for case in (form.common, *form.alternatives))
    return OutputCondition(common, tuple(alternatives))


def _excess(node: Node) -> Node:
    """The sum of the positive elements: one layer of ReLUs, where a maximum would take many."""
    terms, _ = build.affine_parts(node)
    falling = np.zeros(node.size, dtype=bool)
    for matrix, _ in terms[:1]:
        falling[matrix.rows[matrix.values.signs() < 0]] = True
    # Apart, the two halves of a norm are plain differences and need no matrix.
    halves = [build.gather(node, np.flatnonzero(half)) for half in (falling, ~falling) if half.any()]
    return build.add(*(Tensor(build.relu(half), (half.size,)).sum().node for half in halves))
