"""A decision tree as plain arrays, so that storing and asking one needs neither pickle nor scikit-learn."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from nesalc.ir.exact import Array
from nesalc.rules.rule import Condition, tightest

LEAF = -1
MOST_NEURONS = 65_536  # A tree sorts every neuron at every node, so a wider layer is narrowed first.
_SCORED_AT_ONCE = 2**22
_LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True, eq=False)
class Tree:
    """Each array has an element for each node. The root is node 0, and children come after their parent."""

    neuron: Array  # `LEAF` at a leaf.
    threshold: Array
    below: Array  # The child for `<= threshold`.
    above: Array
    label: Array  # The commonest among the node's training inputs.
    pure: Array
    support: Array

    @classmethod
    def fit(cls, activations: Array, labels: Array, on_off: bool, seed: int) -> Self:
        """An unpruned tree over `activations` [input, neuron]."""
        from sklearn.tree import DecisionTreeClassifier

        features = activations > 0 if on_off else activations
        neurons = _most_telling(features, labels) if features.shape[1] > MOST_NEURONS else np.arange(features.shape[1])
        # The splitter reads one neuron at a time, so column order keeps it in the cache.
        features = np.asfortranarray(features[:, neurons].clip(-_LARGEST, _LARGEST), dtype=np.float32)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "Many classes for few samples."
            classifier = DecisionTreeClassifier(random_state=seed).fit(features, labels)
        nodes = classifier.tree_
        is_leaf, shares = nodes.children_left < 0, nodes.value[:, 0]
        return cls(
            neuron=np.where(is_leaf, LEAF, neurons[nodes.feature.clip(min=0)]),
            threshold=np.where(is_leaf | on_off, 0.0, nodes.threshold),
            below=nodes.children_left.copy(),
            above=nodes.children_right.copy(),
            label=classifier.classes_[shares.argmax(axis=1)],
            pure=np.count_nonzero(shares, axis=1) == 1,
            support=nodes.n_node_samples.copy(),
        )

    def leaves_of(self, activations: Array) -> Array:
        """The leaf that each row reaches."""
        nodes = np.zeros(len(activations), dtype=int)
        rows = np.arange(len(activations))
        while len(rows := rows[self.neuron[nodes[rows]] != LEAF]):
            here = nodes[rows]
            is_above = activations[rows, self.neuron[here]] > self.threshold[here]
            nodes[rows] = np.where(is_above, self.above[here], self.below[here])
        return nodes

    def pure_paths(self) -> Iterator[tuple[int, tuple[Condition, ...]]]:
        """Each pure leaf, with the conditions that lead to it."""
        pending: list[tuple[int, tuple[Condition, ...]]] = [(0, ())]
        while pending:
            node, path = pending.pop()
            if self.neuron[node] != LEAF:
                for above, children in ((True, self.above), (False, self.below)):
                    step = Condition(int(self.neuron[node]), above, float(self.threshold[node]))
                    pending.append((int(children[node]), (*path, step)))
            elif self.pure[node]:
                yield node, tightest(path)


def _most_telling(features: Array, labels: Array) -> Array:
    """The neurons whose means differ most between the labels, by the F statistic."""
    from sklearn.feature_selection import f_classif

    blocks = np.array_split(features, features.size // _SCORED_AT_ONCE + 1, axis=1)
    with warnings.catch_warnings(action="ignore"):  # A constant neuron scores NaN, which sorts last.
        scores = np.concatenate([f_classif(block.astype(np.float64), labels)[0] for block in blocks])
    return np.sort(np.argsort(-scores, kind="stable")[:MOST_NEURONS])
