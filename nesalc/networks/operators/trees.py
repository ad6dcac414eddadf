"""Ensembles of decision trees. No real number is missing, so where a missing value would go does not matter."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nesalc import limits, ops
from nesalc.ir import build
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Op
from nesalc.ir.tensor import Tensor
from nesalc.ir.trees import Trees
from nesalc.networks.operators.comparisons import require_defined
from nesalc.networks.operators.maps import apply
from nesalc.networks.operators.operation import (
    ML_DOMAIN,
    Constants,
    Operation,
    Operator,
    Typed,
    UnsupportedError,
    finite,
)
from nesalc.networks.operators.probabilities import softmax
from nesalc.networks.schema import attributes, proto

# In the order of their numbers in `TreeEnsemble`.
_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF")
_AT_MOST, _BELOW, _AT_LEAST, _ABOVE, _EQUAL, _UNEQUAL, _MEMBER, _LEAF = range(len(_MODES))
_SINGLE = np.dtype(np.float32)


@dataclass(frozen=True)
class _Ensemble:
    """As the model states it. `votes` has a leaf, a target and a weight for each of its entries."""

    roots: Array
    mode: Array
    feature: Array
    threshold: Array
    if_true: Array
    if_false: Array
    votes: tuple[Array, Array, Array]
    members: list[Array]  # For each node of the mode `_MEMBER`.

    def tests(self) -> Trees:
        """With only `<` and `<=`, and with zero at every leaf."""
        own, is_leaf = np.arange(len(self.mode)), self.mode == _LEAF
        is_flipped = np.isin(self.mode, (_AT_LEAST, _ABOVE))
        below, above = np.where(is_flipped, [self.if_false, self.if_true], [self.if_true, self.if_false])
        is_fixed = ~np.isfinite(self.threshold) & (self.mode < _EQUAL)
        always = np.where(np.isnan(self.threshold), self.if_false, np.where(self.threshold > 0, below, above))
        columns = [
            np.where(is_leaf, -1, self.feature),
            np.where(is_leaf | ~np.isfinite(self.threshold), 0, self.threshold),
            np.isin(self.mode, (_AT_MOST, _ABOVE)),
            *(np.where(is_leaf, own, np.where(is_fixed, always, side)) for side in (below, above)),
        ]
        sets, extra = iter(self.members), list[tuple[int, float, bool, int, int]]()
        for node in np.flatnonzero(~is_leaf & (self.mode >= _EQUAL)).tolist():
            values = np.unique(next(sets) if self.mode[node] == _MEMBER else self.threshold[node])
            inside, outside = (self.if_true[node], self.if_false[node])[:: -1 if self.mode[node] == _UNEQUAL else 1]
            rest = outside
            for value in values[np.isfinite(values)][::-1]:
                extra.append((self.feature[node], value, True, inside, rest))
                extra.append((self.feature[node], value, False, outside, len(own) + len(extra) - 1))
                rest = len(own) + len(extra) - 1
            columns[3][node] = columns[4][node] = rest
        if extra:
            columns = [np.append(old, new) for old, new in zip(columns, zip(*extra, strict=True), strict=True)]
        return Trees(self.roots, *columns)

    def sums(self, features: Tensor, targets: int) -> Tensor:
        """[rows, targets]"""
        tests, (leaves, owners, weights), width = self.tests(), self.votes, features.shape[-1]
        if not 0 <= self.feature[self.mode != _LEAF].min(initial=0) <= tests.feature.max(initial=0) < width:
            raise ValueError(f"a tree tests a feature that is not among the {width} of its input")
        if not 0 <= owners.min(initial=0) <= owners.max(initial=0) < targets or (self.mode[leaves] != _LEAF).any():
            raise ValueError("a weight belongs to no leaf, or to no output")
        finite("leaf weights", weights)
        tree_of, columns = _owners(tests), []
        for target in range(targets):
            own = (owners == target) & (weights != 0) & (tree_of[leaves] >= 0)
            if len(np.unique(leaves[own])) < own.sum():
                raise UnsupportedError("a leaf has two weights for one output")
            number = tests.number.copy()
            number[leaves[own]] = weights[own]
            trees = _part(replace(tests, number=number), tree_of, np.unique(tree_of[leaves[own]]))
            total = build.apply(Op("trees", width=width, reduces=True, trees=trees), features.node)
            rows = features.size // width
            columns.append(Tensor(ops.fold(total), (rows,)) if own.any() else Tensor.constant(np.zeros(rows)))
        return Tensor.join(columns, lambda parts: np.stack(parts, axis=1))


def _owners(trees: Trees) -> Array:
    """The tree that reaches each node, or -1. Where trees share a node, all count as the first."""
    owners, nodes, is_shared = np.full(len(trees.feature), -1), trees.roots, len(set(trees.roots)) < len(trees.roots)
    marks = np.arange(len(nodes))
    for _ in range(limits.TREE_DEPTH):
        is_shared |= bool(((owners[nodes] >= 0) & (owners[nodes] != marks)).any())
        owners[nodes] = marks
        is_shared |= bool((owners[nodes] != marks).any())
        nodes = np.unique(nodes[trees.feature[nodes] >= 0])
        if not len(nodes):
            return np.minimum(owners, 0) if is_shared else owners
        nodes, marks = np.append(trees.below[nodes], trees.above[nodes]), np.tile(owners[nodes], 2)
    raise UnsupportedError(f"a tree has a cycle, or is deeper than the limit of {limits.TREE_DEPTH:,} tests")


def _part(trees: Trees, owners: Array, chosen: Array) -> Trees:
    is_kept = np.isin(owners, chosen)
    numbers = np.cumsum(is_kept) - 1
    roots, below, above = (numbers[each] for each in (trees.roots[is_kept[trees.roots]], trees.below, trees.above))
    return Trees(roots, *(each[is_kept] for each in (trees.feature, trees.number, trees.inclusive, below, above)))


def tests_categories(node: proto.NodeProto) -> bool:
    """Against some sets of whole numbers the runtime truncates a feature, so it agrees only on whole features."""
    given = attributes(node) if node.op_type.startswith("TreeEnsemble") else {}
    return "membership_values" in given or "BRANCH_EQ" in set(given.get("nodes_modes", ()))


def _reader(operation: Operation) -> Callable[..., Array]:
    def read(name: str, dtype: type = np.int64) -> Array:
        given = operation.attributes
        return np.ravel(np.asarray(given.get(f"{name}_as_tensor", given.get(name, [])), dtype))

    return read


def _by_identifiers(operation: Operation, prefix: str) -> _Ensemble:
    """The older operators name each node by its tree and a number. A tree's first node is its root."""
    read = _reader(operation)
    trees, nodes = read("nodes_treeids"), read("nodes_nodeids")
    numbers = {name: number for number, name in enumerate(_MODES) if number != _MEMBER}
    mode = np.array([numbers[name] for name in operation.attributes["nodes_modes"]])
    keys = (trees << 32) + nodes
    order = np.argsort(keys)
    if (np.diff(keys[order]) == 0).any() or not 0 <= nodes.min() <= nodes.max() < 2**32:
        raise ValueError("two nodes of a tree have one number")

    def places(owners: Array, names: Array) -> Array:
        found = order[np.searchsorted(keys[order], (owners << 32) + names).clip(max=len(keys) - 1)]
        if (keys[found] != (owners << 32) + names).any():
            raise ValueError("it names a node that its tree does not have")
        return np.asarray(found)

    sides = (places(trees, np.where(mode == _LEAF, nodes, read(f"nodes_{side}nodeids"))) for side in ("true", "false"))
    leaves = places(read(f"{prefix}_treeids"), read(f"{prefix}_nodeids"))
    votes = leaves, read(f"{prefix}_ids"), read(f"{prefix}_weights", float)
    roots = np.sort(np.unique(trees, return_index=True)[1])
    return _Ensemble(
        roots, mode, read("nodes_featureids"), read("nodes_values", float), next(sides), next(sides), votes, []
    )


def _by_positions(operation: Operation) -> _Ensemble:
    read = _reader(operation)
    mode, weights = read("nodes_modes"), read("leaf_weights", float)
    count, members = len(mode), read("membership_values", float)
    sides = [(read(f"nodes_{side}nodeids"), read(f"nodes_{side}leafs") != 0) for side in ("true", "false")]
    for places, is_leaf in (*sides, (read("tree_roots"), False)):
        if ((places < 0) | (places >= np.where(is_leaf, len(weights), count))).any():
            raise ValueError("it names a node that it does not have")
    sets = np.split(members, np.flatnonzero(np.isnan(members)))
    if not 0 <= mode.min() <= mode.max() < _LEAF or len(sets) <= (mode == _MEMBER).sum():
        raise ValueError("a node has an unknown mode, or lacks its members")
    columns = read("nodes_featureids"), read("nodes_splits", float), *(places + count * leaf for places, leaf in sides)
    feature, threshold, if_true, if_false = (np.pad(each, (0, len(weights))) for each in columns)
    votes = count + np.arange(len(weights)), read("leaf_targetids"), weights
    mode = np.append(mode, np.full(len(weights), _LEAF))
    return _Ensemble(read("tree_roots"), mode, feature, threshold, if_true, if_false, votes, sets)


def _totals(operation: Operation, ensemble: _Ensemble, targets: int, averages: bool = False) -> Tensor:
    require_defined(operation, 0)
    sums = ensemble.sums(operation.tensor(), targets)
    return sums * Exact.of(len(ensemble.roots)).reciprocal() if averages else sums


def _with_base(operation: Operation, sums: Tensor) -> Tensor:
    base = _reader(operation)("base_values", float)
    return sums + Tensor.constant(finite("base_values", base)) if len(base) else sums


def _transformed(scores: Tensor, name: str) -> Tensor:
    """The runtime leaves a lone score as it is."""
    if name == "NONE" or scores.shape[1] == 1:
        return scores
    return softmax(scores) if name == "SOFTMAX" else apply("sigmoid", scores)


def _regressor(operation: Operation) -> Typed:
    given, ensemble = operation.attributes, _by_identifiers(operation, "target")
    sums = _totals(operation, ensemble, given["n_targets"], given.get("aggregate_function") == "AVERAGE")
    return Typed(_transformed(_with_base(operation, sums), given.get("post_transform", "NONE")), _SINGLE)


def _classifier(operation: Operation) -> list[Typed | None]:
    given, ensemble = operation.attributes, _by_identifiers(operation, "class")
    classes = len(given.get("classlabels_int64s") or given["classlabels_strings"])
    (leaves, owners, weights), transform = ensemble.votes, given.get("post_transform", "NONE")
    bases = len(_reader(operation)("base_values", float))
    if classes == 2 and not owners.any() and bases < 2 and transform != "SOFTMAX":
        # The weights stand under the first class, but their sum is the score of the second.
        score = _with_base(operation, _totals(operation, ensemble, 1))
        is_share = transform == "LOGISTIC" or bool((weights >= 0).all())
        score = apply("sigmoid", score) if transform == "LOGISTIC" else score
        return [None, Typed(score * Exact.of([-1, 1]) + Tensor.constant([int(is_share), 0]), _SINGLE)]
    # What the runtime does with two classes depends on whether the leaves reached have a weight for the second.
    if classes == 2 and (bases or len(np.unique(leaves[owners == 1])) < (ensemble.mode == _LEAF).sum()):
        raise UnsupportedError(
            "the standard and ONNX Runtime give these scores of two classes different meanings",
            "export the model's raw scores, as a regressor",
        )
    sums = _with_base(operation, _totals(operation, ensemble, classes))
    return [None, Typed(_transformed(sums, transform), _SINGLE)]


def _ensemble(operation: Operation) -> Tensor:
    given = operation.attributes
    if given.get("post_transform"):
        raise UnsupportedError(
            "the standard and ONNX Runtime number the kinds of `post_transform` differently",
            "export the model with version 3 of the opset `ai.onnx.ml`",
        )
    return _totals(operation, _by_positions(operation), given["n_targets"], given.get("aggregate_function", 1) == 0)


def _older(prefix: str, own: str) -> str:
    nodes = "falsenodeids featureids hitrates missing_value_tracks_true nodeids treeids truenodeids values"
    first = [f"nodes_{name}" for name in nodes.split()] + [
        f"{prefix}_{n}" for n in ("ids", "nodeids", "treeids", "weights")
    ]
    tensors = [f"{name}_as_tensor" for name in ("base_values", "nodes_hitrates", "nodes_values", f"{prefix}_weights")]
    shared = "base_values nodes_modes post_transform=NONE|SOFTMAX|LOGISTIC"
    return f"1 {own} {shared} {' '.join(first)}; 3 {' '.join(tensors)}; 5"


_NEWER = (
    "5 aggregate_function=0|1 leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
    "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes nodes_splits "
    "nodes_trueleafs nodes_truenodeids post_transform tree_roots"
)

OPERATORS = {
    name: Operator(translate, signature, constants=Constants.NONE, domain=ML_DOMAIN)
    for name, translate, signature in (
        ("TreeEnsemble", _ensemble, _NEWER),
        ("TreeEnsembleClassifier", _classifier, _older("class", "classlabels_int64s classlabels_strings")),
        ("TreeEnsembleRegressor", _regressor, _older("target", "aggregate_function=SUM|AVERAGE n_targets")),
    )
}
