"""A sum of decision trees, which makes one number of each run of features."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nesalc.floats.rounding import DOUBLE, Bounds, as_bounds
from nesalc.ir import build
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Node, Op
from nesalc.ir.sparse import Sparse
from nesalc.ir.trees import Trees
from nesalc.ops.definition import ANY_NUMBER, Composite, Domain, Traits


@dataclass(frozen=True)
class TreeSum(Composite):
    trees: Trees
    width: int
    traits = Traits(
        arity=1, domain=Domain.ALL, range=ANY_NUMBER, keeps_order=False, steepest=np.inf, piecewise_linear=False,
        rectifies=False, takes_largest=False, onnx=None,
    )  # fmt: skip

    def _columns(self, operand: Array) -> Array:
        """From [runs * width, batch] to [width, runs * batch]."""
        return operand.reshape(-1, self.width, operand.shape[1]).swapaxes(0, 1).reshape(self.width, -1)

    def _leaves(self, rounded_down: Array, rounded_up: Array) -> Array:
        """The values [trees, columns] that features [width, columns] reach. No double lies between the roundings."""
        trees, count = self.trees, rounded_down.shape[1]
        nodes = trees.roots.repeat(count)
        moving = np.flatnonzero(trees.feature[nodes] >= 0)
        while len(moving):
            at = nodes[moving]
            places, thresholds = (trees.feature[at], moving % count), trees.number[at]
            is_below = np.where(
                trees.inclusive[at], rounded_up[places] <= thresholds, rounded_down[places] < thresholds
            )
            nodes[moving] = at = np.where(is_below, trees.below[at], trees.above[at])
            moving = moving[trees.feature[at] >= 0]
        return np.asarray(trees.number[nodes].reshape(-1, count))

    def value(self, *operands: Array) -> Array:
        features = self._columns(operands[0])
        totals: Array = self._leaves(features, features).sum(axis=0)
        return totals.reshape(-1, operands[0].shape[1]).astype(operands[0].dtype)

    def exact(self, *operands: Exact) -> Exact:
        sides = (self._columns(side[:, None]) for side in (operands[0].rounded_down(), operands[0].rounded_up()))
        values = self._leaves(*sides)
        return Exact(values.ravel()).sum_into(np.arange(values.size) % values.shape[1], values.shape[1])

    def preimage(self, result: Fraction) -> None:
        return None

    def interval(self, *operands: Bounds) -> Bounds:
        """The sums of each tree's least and greatest leaf within reach."""
        trees, (lower, upper) = self.trees, map(self._columns, operands[0])
        count = lower.shape[1]
        nodes = trees.roots.repeat(count)
        slots, least, greatest = np.arange(len(nodes)), np.full(len(nodes), np.inf), np.full(len(nodes), -np.inf)
        while len(nodes):
            done = trees.feature[nodes] < 0
            np.minimum.at(least, slots[done], trees.number[nodes[done]])
            np.maximum.at(greatest, slots[done], trees.number[nodes[done]])
            nodes, slots = nodes[~done], slots[~done]
            places, thresholds = (trees.feature[nodes], slots % count), trees.number[nodes]
            below = ~np.where(trees.inclusive[nodes], lower[places] > thresholds, lower[places] >= thresholds)
            above = ~np.where(trees.inclusive[nodes], upper[places] <= thresholds, upper[places] < thresholds)
            nodes = np.concatenate([trees.below[nodes[below]], trees.above[nodes[above]]])
            slots = np.concatenate([slots[below], slots[above]])
            if trees.shares_nodes:
                slots, nodes = np.divmod(np.unique(slots * len(trees.feature) + nodes), len(trees.feature))
        ends = np.reshape([least, greatest], (2, len(trees.roots), -1, operands[0].lower.shape[1]))
        totals, errors = ends.sum(axis=1), DOUBLE.of_sum(len(trees.roots)) * abs(ends).sum(axis=1)
        return as_bounds(totals[0] - errors[0], totals[1] + errors[1])

    def expansion(self, *operands: Node) -> Node:
        runs = np.arange(operands[0].size).reshape(-1, self.width)
        return build.concat([self._one_sum(build.gather(operands[0], run)) for run in runs])

    def _one_sum(self, features: Node) -> Node:
        """A path counts 1 if none of its tests goes the other way, and else 0."""
        trees = self.trees
        leaves, paths, tests, goes_above = _paths(trees)
        values = Exact(trees.number[leaves][None])
        if not len(tests):
            return build.dense(values, build.constant(Exact(np.ones(len(leaves)))))
        keys = np.stack([trees.feature[tests], trees.number[tests], trees.inclusive[tests]], axis=1)
        distinct, columns = np.unique(keys, axis=0, return_inverse=True)
        gaps = build.subtract(build.gather(features, distinct[:, 0].astype(int)), build.constant(Exact(distinct[:, 1])))
        # 1 where the feature is on the side that leaves out the threshold.
        is_beyond = build.relu(build.apply(Op("sign"), build.scale(gaps, Exact(2 * distinct[:, 2] - 1))))
        wants_beyond = goes_above == trees.inclusive[tests]
        matches = Sparse.of(len(leaves), len(distinct), paths, columns.ravel(), Exact(2.0 * wants_beyond - 1))
        offset = Exact(1 - np.bincount(paths, wants_beyond, len(leaves)))
        return build.dense(values, build.relu(build.affine([(matches, is_beyond)], offset)))


def _paths(trees: Trees) -> tuple[Array, Array, Array, Array]:
    """The leaf of each path and, for every test on every path: the path, the node, and whether it goes above."""
    nodes, steps = trees.roots, np.zeros((len(trees.roots), 0), int)
    leaves, paths, taken, count = [], [], [], 0
    while len(nodes):
        done = trees.feature[nodes] < 0
        leaves.append(nodes[done])
        paths.append(np.arange(count, count := count + len(leaves[-1])).repeat(steps.shape[1]))
        taken.append(steps[done].ravel())
        nodes, steps = nodes[~done], steps[~done]
        steps = np.vstack([np.column_stack([steps, 2 * nodes + side]) for side in (0, 1)])
        nodes = np.concatenate([trees.below[nodes], trees.above[nodes]])
    tests, sides = np.divmod(np.concatenate(taken), 2)
    return np.concatenate(leaves), np.concatenate(paths), tests, sides > 0


def _define(op: Op) -> TreeSum:
    assert op.trees is not None
    return TreeSum(op.trees, op.width)


OPERATORS = {"trees": _define}
