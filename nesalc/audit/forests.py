"""Sums of decision trees as variables of a numeric proof.

The formula gains a whole variable for the rank of each axis, and one for each sum. A later sum of the same trees is the
first plus a variable for their difference, whose *leaves* are the pairs of leaves that one point can reach. Each leaf
is a box of ranks. A sum lies between the totals of each tree's least and greatest leaf that a branch's box meets.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from nesalc.audit.axes import Axes, Placed, Use
from nesalc.audit.bound import Intervals
from nesalc.audit.formulas import linear_rows, variables_of
from nesalc.audit.records import MOST_ELEMENTS, require
from nesalc.audit.whole import is_whole, whole_variables
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Apply, Atom, Formula, Input, Node, Term

_MOST_LEAF_RANKS, _MOST_MASK_BYTES = 2**26, 2**29
_BITS = (np.arange(256)[:, None] >> np.arange(8)) & 1
_LOWEST_BIT = np.where(_BITS.any(1), _BITS.argmax(1), 2**30).astype(np.int32)
_HIGHEST_BIT = np.where(_BITS.any(1), 7 - _BITS[:, ::-1].argmax(1), -(2**30)).astype(np.int32)


def _taken(chosen: Array, *arrays: Array) -> list[Array]:
    return [each[..., chosen] for each in arrays]


class Forests:
    def __init__(self, formula: Formula) -> None:
        """The variables of `self.formula` are the old ones, the sums and the ranks. `watched` has the other axes."""
        old, uses = variables_of(formula), list[Use]()
        count = sum(term.size for term in graph.walk([formula]) if isinstance(term, Apply) and term.op.trees)
        sums, self._firsts = Input(f"{old.name} sums", (max(count, 1),)), list[int]()

        def as_sums(term: Term) -> Term:
            if not (isinstance(term, Apply) and term.op.trees):
                return term
            parts = []
            for run in np.arange(term.operand.size).reshape(term.size, -1):
                uses.append(Use(term.op.trees, build.gather(term.operand, run)))
                self._firsts.append([use.trees for use in uses].index(term.op.trees))
                parts += [build.add(*(build.gather(sums, np.array([at])) for at in {self._firsts[-1], len(uses) - 1}))]
            return build.concat(parts)

        (formula,) = graph.rewrite([formula], as_sums)
        self.has_twins = self._firsts != list(range(len(uses)))
        require(uses, "there are no trees")
        axes = Axes(uses, formula, old, whole_variables(formula, old))
        pairs = {
            pair
            for later, first in enumerate(self._firsts)
            for one, other in np.unique([axes.placed[later].axis, axes.placed[first].axis], axis=1).T.tolist()
            for pair in ((one, other), (other, one))
            if one != other
        }
        self._orders = [(*pair, table) for pair in sorted(pairs) if (table := axes.ceilings(*pair)) is not None]
        ends = [Exact.of([Fraction(0), *(value for value, _ in cuts)]) for cuts in axes.cuts]
        self._cuts = [(each.rounded_down()[1:], each.rounded_up()[1:]) for each in ends]
        self._root = axes.ranks()
        self._pack(
            [
                self._leaves(uses[later], axes.placed[first], axes.placed[later])
                for later, first in enumerate(self._firsts)
            ]
        )

        ranks = Input(f"{old.name} ranks", (len(axes.cuts),))
        least, most = np.nan_to_num(self._totals(*self.extremes(*(side[:, None] for side in self._root))[:2])[:, :, 0])
        for node, lower, upper in ((ranks, *self._root), (build.gather(sums, np.arange(len(uses))), least, most)):
            lower, upper = (build.constant(Exact(side.astype(float))) for side in (lower, upper))
            formula = logic.conjoin([formula, logic.less(lower, node, False), logic.less(node, upper, False)])
        variables, parts = build.joined_input([old, sums, ranks])
        (self.formula,) = graph.substitute([logic.conjoin([formula, is_whole(ranks)])], parts)
        (values,) = graph.substitute([build.concat(axes.nodes)], parts)
        self.sums, self.ranks = old.size + np.arange(len(uses)), old.size + sums.size + np.arange(ranks.size)
        matrix = linear_rows(Atom(values, False), variables)[0]
        self.variables = np.full(ranks.size, -1)  # Of the axes that are plain variables.
        self.variables[matrix.row_counts == 1] = matrix.columns[matrix.row_counts[matrix.rows] == 1]
        self.watched: Node = build.gather(values, np.flatnonzero(self.variables < 0))

    def _order(self, first: Array, last: Array) -> None:
        for low, high, ceilings in self._orders:
            last[high] = np.minimum(last[high], ceilings[last[low].clip(min=0)])
            first[low] = np.maximum(first[low], np.searchsorted(ceilings, first[high]))

    def _leaves(self, use: Use, earlier: Placed, own: Placed) -> list[Array]:
        """Each one's tree, value, and least and greatest ranks. A difference walks the earlier trees, then its own."""
        roots, count = use.trees.roots, len(own.axis)
        axis, cut = np.append(own.axis, earlier.axis), np.append(own.cut, earlier.cut)
        children = np.hstack([[own.below, own.above], np.array([earlier.below, earlier.above]) + count])
        tree: Array = np.arange(len(roots))
        value: Array = np.zeros(len(roots))
        node: Array = roots + count * (earlier is not own)
        first, last = (np.asarray(side[:, None].repeat(len(roots), axis=1), np.int32) for side in self._root)
        found, size = [], 0
        while len(node):
            turns = (axis[node] < 0) & (node >= count)
            value, node = np.where(turns, -use.trees.number[node % count], value), np.where(turns, roots[tree], node)
            done = axis[node] < 0
            found.append((tree[done], value[done] + use.trees.number[node[done]], first[:, done], last[:, done]))
            size += len(first) * int(done.sum())
            require(size + 2 * first.size <= _MOST_LEAF_RANKS, "the trees have too many paths")
            twice = np.flatnonzero(~done).repeat(2)
            tree, value, node, first, last = _taken(twice, tree, value, node, first, last)
            low, high = np.arange(len(node)).reshape(-1, 2).T
            last[axis[node[low]], low] = np.minimum(last[axis[node[low]], low], cut[node[low]])
            first[axis[node[high]], high] = np.maximum(first[axis[node[high]], high], cut[node[high]] + 1)
            node = children[np.arange(len(node)) % 2, node]
            self._order(first, last)
            kept = np.flatnonzero((first <= last).all(0))
            tree, value, node, first, last = _taken(kept, tree, value, node, first, last)
        return [*(np.concatenate(part, axis=-1) for part in zip(*found, strict=True)), np.arange(len(roots))]

    def _pack(self, sums: list[list[Array]]) -> None:
        """Each tree gets whole bytes, with a bit for each leaf in the order of their values. Spare bits meet no box."""
        self.starts = np.cumsum([0, *(len(each[4]) for each in sums)])  # The first tree of each sum.
        tree = np.concatenate([each[0] + start for each, start in zip(sums, self.starts, strict=False)])
        value, first, last = (np.concatenate([each[part] for each in sums], axis=-1) for part in (1, 2, 3))
        counts, order = np.bincount(tree, minlength=self.starts[-1]), np.lexsort((value, tree))
        lengths = counts // 8 + 1
        self._bytes, self.size = np.cumsum(lengths) - lengths, int(lengths.sum())
        slots = np.arange(len(tree)) + (8 * self._bytes - np.cumsum(counts) + counts)[tree[order]]
        self.values, (self.first, self.last) = (
            np.zeros(8 * self.size),
            np.full((2, len(first), 8 * self.size), -1, np.int32),
        )
        self.values[slots], self.first[:, slots], self.last[:, slots] = value[order], first[:, order], last[:, order]
        require(
            2 * self.size * sum(len(cuts) + 1 for cuts, _ in self._cuts) <= _MOST_MASK_BYTES, "the trees are too large"
        )
        self._masks = [
            np.array([np.packbits([starts <= rank, ends >= rank], 1, "little") for rank in range(len(cuts) + 1)])
            for (cuts, _), starts, ends in zip(self._cuts, self.first, self.last, strict=True)
        ]

    def extremes(self, first: Array, last: Array) -> tuple[Array, Array, Array]:
        """The least and the greatest leaf as [boxes, trees], and the boxes in which every tree has one."""
        require(first.shape[1] * self.size <= MOST_ELEMENTS or first.shape[1] == 1, "the step is too large")
        reach = np.full((first.shape[1], self.size), 255, np.uint8)
        for masks, low, high in zip(self._masks, first, last, strict=True):
            reach &= masks[high.clip(0, len(masks) - 1), 0] & masks[low.clip(0, len(masks) - 1), 1]
        places = 8 * np.arange(self.size, dtype=np.int32)
        lowest = np.minimum.reduceat(places + _LOWEST_BIT[reach], self._bytes, axis=1)
        highest = np.maximum.reduceat(places + _HIGHEST_BIT[reach], self._bytes, axis=1)
        is_met = np.asarray((lowest <= highest).all(1) & (first <= last).all(0))
        return lowest * is_met[:, None], highest * is_met[:, None], is_met

    def _totals(self, lowest: Array, highest: Array) -> Array:
        """[2, sums, boxes], rounded outward."""
        values = self.values[[lowest, highest]]
        total, size = (np.add.reduceat(each, self.starts[:-1], axis=2) for each in (values, abs(values)))
        require(np.isfinite(2 * size).all(), "a sum is too large")
        error = 2.0**-50 * (self.starts[-1] + 4) * size + 2.0**-500
        return np.asarray((total + np.array([-1, 1])[:, None, None] * error).transpose(0, 2, 1))

    def narrow(self, boxes: Intervals) -> tuple[Array, Array]:
        """Ranks and axes narrow each other, and then the sums. Returns the extreme leaves."""
        model, (lower, upper) = boxes.model, (side[0].copy() for side in (boxes.lower, boxes.upper))
        first, last = (side[self.ranks].clip(-1, 2**30).astype(int) for side in (lower, upper))
        ends = np.array(
            [
                np.where(model.is_idle[:, None], side * np.inf, each)[self.variables]
                for side, each in ((-1, lower), (1, upper))
            ]
        )
        ends[:, self.variables < 0] = [side[model.rows][-self.watched.size :] for side in (boxes.lower, boxes.upper)]
        for axis, (down, up) in enumerate(self._cuts):
            first[axis] = np.maximum(first[axis], np.searchsorted(up, ends[0, axis], "left"))
            last[axis] = np.minimum(last[axis], np.searchsorted(down, ends[1, axis], "right"))
        self._order(first, last)
        for axis, (down, up) in enumerate(self._cuts):
            if (variable := self.variables[axis]) >= 0 and not model.is_idle[variable]:
                lower[variable] = np.append(-np.inf, down)[first[axis].clip(0, len(down))]
                upper[variable] = np.append(up, np.inf)[last[axis].clip(0, len(up))]
        lowest, highest, is_met = self.extremes(first, last)
        lower[self.sums], upper[self.sums] = self._totals(lowest, highest)
        lower[self.ranks], upper[self.ranks] = first, np.where(is_met, last, -1)
        boxes.shrink(0, lower, upper)
        return lowest, highest
