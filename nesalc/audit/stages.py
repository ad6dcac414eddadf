"""A graph as a list of stages. Each has an *argument*, linear in earlier results, and an operator on that.

Stage 0 holds the variables. Maxima, softmax and normalisation are taken apart here, by identities.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nesalc.audit.curves import DIFFERENCES, operator_for
from nesalc.audit.maps import Map
from nesalc.audit.operators import Operator
from nesalc.audit.records import Rejected
from nesalc.ir import build, graph
from nesalc.ir.build import MUL, RELU, SQUARE
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Input, Node, Op, Output

Link = tuple[int, Map]

_WIDEST_PAIRWISE = 64  # A softmax of differences takes the square of its width in values.


@dataclass(frozen=True, eq=False)
class Stage:
    """The argument is `bias` [size, 1] plus each map times its stage's result. It stacks the operator's operands."""

    links: tuple[Link, ...]
    bias: Array
    op: Op | None = None  # None for the identity.
    lowest: Array | float = -math.inf  # What is known of the argument from the start.
    highest: Array | float = math.inf
    twin: int | None = None  # For a difference, the stage whose argument it is added to.
    is_state: bool = False  # Of a loop. Only provers ask.
    larger_of: tuple[int, Array, Array] | None = None  # Each value is the larger of two results of that stage.
    originals: Array | None = None  # For each value, the first that is always equal to it.

    @cached_property
    def operator(self) -> Operator | None:
        if self.op is None:
            return None
        return operator_for(self.op) if self.twin is None else DIFFERENCES[self.op]

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def results(self) -> int:
        return self.size // (self.operator.operands if self.operator else 1)


class Lowering:
    def __init__(self, variables: Input, root: Node) -> None:
        """The last stage's argument is the root."""
        self.stages = [Stage((), np.zeros((variables.size, 1)))]
        self._places: dict[Node, int] = {variables: 0}
        for term in graph.walk([root]):  # Children first, so that nothing recurses deeply.
            if isinstance(term, Apply | Output) and term not in self._places:
                self._places[term] = self._apply(term) if isinstance(term, Apply) else self._state(term)
            elif isinstance(term, Dense | Conv):
                self._place(term.operand)
            elif not isinstance(term, Affine) and term != variables:
                raise Rejected(f"bounds do not know `{type(term).__name__}`")
        self._add(self._linear(root))

    def _add(self, stage: Stage) -> int:
        self.stages.append(stage)
        return len(self.stages) - 1

    def _place(self, node: Node) -> int:
        """The stage whose result is the node."""
        if node not in self._places:
            self._places[node] = self._add(self._linear(node))
        return self._places[node]

    def _state(self, node: Output) -> int:
        return self._add(replace(self._linear(node.operand), is_state=True))

    def _linear(self, node: Node, op: Op | None = None) -> Stage:
        (terms, offset), links = build.affine_parts(node), []
        for matrix, source in terms:
            if matrix.is_identity and isinstance(source, Dense | Conv):
                shape = (source.geometry, source.transposed) if isinstance(source, Conv) else (None, False)
                links.append((self._place(source.operand), Map(source.weight.floats, *shape)))
            else:
                entries = matrix.rows, matrix.columns, matrix.values.floats
                links.append((self._place(source), Map.of_entries(*entries, (matrix.height, matrix.width))))
        return Stage(tuple(links), offset.floats[:, None], op)

    def _picking(self, source: int, columns: Array, factor: float = 1.0) -> Link:
        return source, Map.picking(columns, self.stages[source].results, factor)

    def _sum(self, links: list[Link], op: Op | None = None, bias: float = 0.0) -> Stage:
        return Stage(tuple(links), np.full((links[0][1].weight.shape[0], 1), bias), op)

    def _apply(self, node: Apply) -> int:
        op, operand = node.op, node.operands[0]
        runs = np.arange(operand.size).reshape(-1, op.width)
        if op.name == "max":
            return self._maximum(operand, runs)
        if op.name in ("softmax", "log_softmax"):
            lower = self._softmax if op.width <= _WIDEST_PAIRWISE else self._wide_softmax
            return lower(self._place(operand), runs, op.name == "log_softmax")
        if op.name == "normalize":
            return self._normalize(self._place(operand), runs, float(op.parameters[0]))
        stage = self._linear(argument := build.concat(node.operands), op)
        return self._add(replace(stage, originals=_originals(argument)) if op == MUL else stage)

    def _maximum(self, operand: Node, runs: Array) -> int:
        """A tournament: max(a, b) = b + relu(a - b). The maximum of ReLUs is the ReLU of the maximum."""
        terms, offset = build.affine_parts(operand)
        if len(terms) == 1 and not offset.signs().any() and isinstance(inner := terms[0][1], Apply):
            matrix = terms[0][0]
            copies = matrix.values.is_double and (matrix.values.floats == 1).all() and (matrix.row_counts == 1).all()
            if copies and inner.op.name == "relu":
                return self._add(self._relu_of(self._rounds(self._place(inner.operands[0]), matrix.columns[runs])))
        return self._rounds(self._place(operand), runs)

    def _relu_of(self, source: int) -> Stage:
        return self._sum([self._picking(source, np.arange(self.stages[source].results))], RELU)

    def _rounds(self, source: int, field: Array) -> int:
        """`field` [runs, width] names results of the source. With an odd width, the last one plays itself."""
        while True:
            count, width = field.shape
            firsts, seconds = field[:, ::2], np.hstack([field[:, 1::2], field[:, width - width % 2 :]])
            played = np.flatnonzero(firsts != seconds)
            a, b = firsts.ravel(), seconds.ravel()
            links = [self._picking(source, b)]
            if len(played):
                gaps = [self._picking(source, a[played]), self._picking(source, b[played], -1)]
                lead = self._add(self._sum(gaps, RELU))
                links.append((lead, Map.of_entries(played, np.arange(len(played)), 1, (len(a), len(played)))))
            source = self._add(replace(self._sum(links), larger_of=(source, a, b)))
            if width <= 2:
                return source
            field = np.arange(len(a)).reshape(count, -1)

    def _softmax(self, source: int, runs: Array, is_log: bool) -> int:
        """Share i is 1 / (1 + the sum over the other j of exp(z[j] - z[i]))."""
        own, other = np.nonzero(~np.eye(runs.shape[1], dtype=bool))
        if not len(own):
            return self._add(Stage((), np.full((runs.size, 1), float(not is_log))))
        gaps = [self._picking(source, runs[:, other].ravel()), self._picking(source, runs[:, own].ravel(), -1)]
        if runs.shape[1] == 2 and not is_log:
            return self._add(self._sum([(source, -link) for _, link in gaps], Op("sigmoid")))
        powers = self._add(self._sum(gaps, Op("exp")))
        terms = self._picking(powers, np.arange(len(runs) * len(own)).reshape(runs.size, -1))
        last = self._add(replace(self._sum([terms], Op("log" if is_log else "reciprocal"), 1), lowest=1))
        return self._add(self._sum([self._picking(last, runs.ravel(), -1)])) if is_log else last

    def _wide_softmax(self, source: int, runs: Array, is_log: bool) -> int:
        """With t the values less their mean, the logarithms are t - log(sum(exp(t))). Some t is at least 0."""
        places, owners = runs.ravel(), runs.ravel() // runs.shape[1]
        means = self._add(self._sum([self._picking(source, runs, 1 / runs.shape[1])]))
        centred = [self._picking(source, places), self._picking(means, owners, -1)]
        powers = self._add(self._sum(centred, Op("exp")))
        totals = self._add(replace(self._sum([self._picking(powers, runs)], Op("log")), lowest=1))
        logarithms = self._sum([*centred, self._picking(totals, owners, -1)], None if is_log else Op("exp"))
        return self._add(replace(logarithms, highest=0))

    def _normalize(self, source: int, runs: Array, epsilon: float) -> int:
        """x · rsqrt(mean(x²) + epsilon), which never exceeds the root of the width."""
        size, width = runs.size, runs.shape[1]
        squares = self._add(self._sum([self._picking(source, runs.ravel())], SQUARE))
        means = self._sum([self._picking(squares, runs, 1 / width)], Op("rsqrt"), epsilon)
        scales = self._add(replace(means, lowest=math.nextafter(epsilon, -math.inf)))
        places = np.arange(size)
        left = Map.of_entries(places, places, 1, (2 * size, size))
        right = Map.of_entries(size + places, places // width, 1, (2 * size, len(runs)))
        products = self._add(self._sum([(source, left), (scales, right)], MUL))
        limit = math.nextafter(math.sqrt(width), math.inf) if epsilon > 0 else math.inf
        return self._add(replace(self._sum([self._picking(products, places)]), lowest=-limit, highest=limit))


def _originals(node: Node) -> Array | None:
    """A product of matrices repeats each factor many times."""
    if not (isinstance(node, Affine) and node.terms):
        return None
    matrix, firsts = node.side_by_side[0], dict[tuple[int, bytes], int]()
    entries = np.split(np.column_stack([matrix.columns, matrix.values.ranks()]), matrix.row_starts[1:-1])
    rows = zip(node.offset.ranks().tolist(), (each.tobytes() for each in entries), strict=True)
    originals = np.array([firsts.setdefault(row, place) for place, row in enumerate(rows)])
    return originals if len(firsts) < node.size else None
