"""The outputs of a fused model: comparisons that differ only in their constant or direction share one."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nesalc.emit.cases import Row
from nesalc.ir import build
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Node

_Form = tuple[tuple[int, int, Fraction], ...]  # For each entry of a row: its term, its column and its coefficient.


@dataclass(frozen=True)
class Limit:
    """`sign * outputs[output] <= value`."""

    output: int
    sign: int
    value: Fraction


def share_outputs(rows: Iterable[Row]) -> tuple[Node, dict[Row, Limit]]:
    """The outputs, and the limit that stands for each row. Constants stay out, so a family shares its model."""
    rows = list(dict.fromkeys(rows))
    nodes = list(dict.fromkeys(node for node, _ in rows))
    starts = dict(zip(nodes, np.cumsum([0, *(node.size for node in nodes)]).tolist(), strict=False))
    terms, offset = build.affine_parts(build.concat(nodes))
    forms, offsets = _forms(terms, offset.size), offset.fractions()
    places: dict[_Form, tuple[int, int]] = {}
    chosen: list[int] = []
    limits = {}
    for node, index in rows:
        position = starts[node] + index
        if (form := forms[position]) not in places:
            places[tuple((term, column, -value) for term, column, value in form)] = len(chosen), -1
            places[form] = len(chosen), 1
            chosen.append(position)
        limits[node, index] = Limit(*places[form], -offsets[position])
    return build.gather(build.affine(terms, Exact.zeros(offset.size)), np.array(chosen)), limits


def _forms(terms: build.Terms, height: int) -> list[_Form]:
    forms: list[list[tuple[int, int, Fraction]]] = [[] for _ in range(height)]
    for term, (matrix, _) in enumerate(terms):
        for row, column, value in zip(
            matrix.rows.tolist(), matrix.columns.tolist(), matrix.values.fractions(), strict=True
        ):
            forms[row].append((term, column, value))
    return list(map(tuple, forms))
