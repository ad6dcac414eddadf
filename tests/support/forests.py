"""Random trees as nested tuples, with a meaning of their own in fractions."""

from fractions import Fraction

import numpy as np

from nesalc.ir import build
from nesalc.ir.nodes import Op
from nesalc.ir.trees import Trees


def random_tree(random, features, depth, thresholds):
    """A leaf's value, or (feature, threshold, inclusive, below, above)."""
    if depth == 0 or random.random() < 0.08:
        return float(np.float32(random.normal()))
    children = [random_tree(random, features, depth - 1, thresholds) for _ in range(2)]
    return int(random.integers(features)), float(random.choice(thresholds)), bool(random.integers(2)), *children


def total(forest, features):
    def walk(tree):
        while isinstance(tree, tuple):
            feature, threshold, inclusive, below, above = tree
            tree = below if features[feature] < threshold or (inclusive and features[feature] == threshold) else above
        return Fraction(tree)

    return sum(map(walk, forest))


def as_trees(forest):
    rows = []

    def add(tree):
        is_leaf = not isinstance(tree, tuple)
        rows.append((-1, tree, False, len(rows), len(rows)) if is_leaf else (*tree[:3], *map(add, tree[3:])))
        return len(rows) - 1

    roots = np.array([add(tree) for tree in forest])
    return Trees(roots, *map(np.array, zip(*rows, strict=True)))


def tree_sum(forest, features):
    return build.apply(Op("trees", width=features.size, reduces=True, trees=as_trees(forest)), features)
