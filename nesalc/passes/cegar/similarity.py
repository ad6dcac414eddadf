"""Which twins are alike: by their intervals, their values on the input set and their weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nesalc.ir.exact import Array
from nesalc.passes.cegar.samples import Samples
from nesalc.passes.cegar.split import Half


@dataclass(frozen=True, eq=False)
class Likeness:
    half: Half
    samples: Samples

    @cached_property
    def distances(self) -> Array:
        """One over the similarity of each pair. Late layers count as closer: their errors pass through fewer layers."""
        from scipy.spatial.distance import pdist, squareform

        layer, neurons, argument = self.half.layer, self.half.neurons, self.half.argument
        values = layer.result.value(self.samples.values)[neurons] / len(self.samples.margin)
        # A weight matters as much as its source can vary.
        weights = [weight * source.extent for source, weight in argument.weights.items()]
        differences = squareform(pdist(np.column_stack([values, *weights, argument.bias]), "cityblock"))
        # The interval of an unstable ReLU starts at zero, so the smaller is the intersection and the larger the union.
        tops = layer.result.extent[neurons]
        overlap = np.minimum.outer(tops, tops) / np.maximum.outer(tops, tops)
        return np.asarray(np.nan_to_num(differences / overlap * 0.5**layer.depth).clip(max=1e300))

    @cached_property
    def _tree(self) -> Array:
        """The merges in order, closest first: two clusters, their distance and their joint size."""
        from scipy.cluster.hierarchy import linkage

        count = len(self.distances)
        return linkage(self.distances[np.triu_indices(count, 1)], "complete") if count > 1 else np.zeros((0, 4))

    @property
    def heights(self) -> Array:
        """The distance at which each merge is made."""
        return self._tree[:, 2]

    def groups(self, height: float) -> Array:
        """The partition after all merges up to this distance."""
        from scipy.cluster.hierarchy import fcluster

        return np.asarray(fcluster(self._tree, height, "distance") - 1) if len(self._tree) else np.zeros(1, int)

    def divided(self, groups: Array, twin: int) -> Array:
        """The twin leaves its group, with the members that are closer to it than to the member least like it."""
        members = np.flatnonzero((groups == groups[twin]) & (np.arange(len(groups)) != twin))
        opposite = members[self.distances[twin, members].argmax()]
        followers = members[self.distances[twin, members] < self.distances[opposite, members]]
        divided = groups.copy()
        divided[[twin, *followers]] = groups.max() + 1
        return divided
