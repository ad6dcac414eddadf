"""The rows and cases of a formula, with their strictness, and with what two calls add to them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from nesalc import ops
from nesalc.analysis.normal_form import Margins
from nesalc.bounds.twins import with_differences
from nesalc.engine.cases import Cases, cases_in, normal_form_of
from nesalc.ir import build, graph
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Apply, Atom, Formula, Node, Op, Term
from nesalc.ir.sparse import Sparse

_MOST_PAIRS = 4096


@dataclass
class _RecordedMargins(Margins):
    nodes: set[Node] = field(default_factory=set)

    def of(self, formula: Formula) -> Node:
        self.nodes.add(margin := super().of(formula))
        return margin


@dataclass(frozen=True)
class Rows:
    node: Node  # In primitive operators.
    stated: int  # So many rows are the formula's. The same with twins paired may follow, and then sums of two.
    cases: Cases
    is_strict: Array  # A solution has this row below zero.
    is_difference: Array  # Nothing is left in the row but what tells two calls apart.

    @staticmethod
    def of(formula: Formula, variables: Node, as_twins: Mapping[Node, Node] | None, gaps: Array) -> Rows:
        """`as_twins` writes some variables as others plus the variables `gaps`. With None, no calls are paired."""
        margins = _RecordedMargins()
        form = normal_form_of(formula, margins)
        weak = {t.node for t in graph.walk([formula]) if isinstance(t, Atom) and not t.strict}
        strict = {t.node for t in graph.walk([formula]) if isinstance(t, Atom) and t.strict} - weak - margins.nodes
        is_strict = np.repeat([node in strict for node in form.nodes], [node.size for node in form.nodes])
        (plain,), cases = graph.rewrite([build.concat(form.nodes)], expand_for_twins), cases_in(form)
        shifted = plain if as_twins is None else graph.substitute([plain], as_twins)[0]
        paired = plain if as_twins is None else with_differences(shifted) or shifted
        if paired == plain:
            return Rows(plain, plain.size, cases, is_strict, np.zeros(plain.size, bool))
        count, shared = plain.size, _shared_parts(paired, variables, gaps)
        pairs = _cancelling_pairs(cases, shared)
        sums = Sparse.of(len(pairs), count, np.arange(len(pairs)).repeat(2), pairs.ravel())
        lines = [
            [*own, *(own + count), *(2 * count + np.flatnonzero(np.isin(pairs, cases.rows_of(case)).all(axis=1)))]
            for case, own in enumerate(cases.own)
        ]
        width = max(map(len, lines))
        own = np.array([line + line[:1] * (width - len(line)) for line in lines])
        return Rows(
            build.concat([plain, paired, *([build.linear(sums, paired)] if len(pairs) else [])]),
            count,
            Cases(np.append(cases.common, cases.common + count), own),
            np.concatenate([is_strict, is_strict, is_strict[pairs].any(axis=1)]),
            np.concatenate([np.zeros(count, bool), [not part for part in shared], np.ones(len(pairs), bool)]),
        )


def expand_for_twins(term: Term) -> Term:
    """Two shares are a sigmoid and its complement, whose twins have a difference."""
    if not (isinstance(term, Apply) and term.op == Op("softmax", width=2)):
        return ops.expand(term)
    first, second = (build.gather(term.operand, np.arange(side, term.size, 2)) for side in (0, 1))
    share = build.apply(Op("sigmoid"), build.subtract(second, first))
    both = build.concat([build.subtract(build.constant(Exact(np.ones(share.size))), share), share])
    return build.gather(both, np.arange(term.size).reshape(2, -1).T.ravel())


def _shared_parts(rows: Node, variables: Node, gaps: Array) -> list[frozenset[tuple[bytes, int, float]]]:
    """The entries of each row that are no difference. They only choose what is tried."""
    terms, _ = build.affine_parts(rows)
    parts: list[set[tuple[bytes, int, float]]] = [set() for _ in range(rows.size)]
    for matrix, source in terms:
        if source == variables or _reads_an_operator(source):
            kept = ~np.isin(matrix.columns, gaps if source == variables else [])
            for row, column, value in zip(
                matrix.rows[kept], matrix.columns[kept], matrix.values.floats[kept], strict=True
            ):
                parts[row].add((source.key, column, value))
    return list(map(frozenset, parts))


def _reads_an_operator(node: Term) -> bool:
    """Other than as the twin of a difference."""
    while len(node.children) == 1 and not isinstance(node, Apply):
        node = node.children[0]
    return isinstance(node, Apply) or (isinstance(node, Affine) and any(map(_reads_an_operator, node.children)))


def _cancelling_pairs(cases: Cases, shared: list[frozenset[tuple[bytes, int, float]]]) -> Array:
    """Rows of one case whose sum is a difference, as in `f(a) <= 0 and f(b) > 0`."""
    opposites = [frozenset((key, column, -value) for key, column, value in part) for part in shared]
    pairs: set[tuple[int, int]] = set()
    for case in range(len(cases)):
        rows = [row for row in cases.rows_of(case).tolist() if shared[row]]
        if len(rows) ** 2 <= _MOST_PAIRS:
            pairs.update((a, b) for a, b in combinations(rows, 2) if shared[a] == opposites[b])
    return np.array(sorted(pairs), int).reshape(-1, 2)
