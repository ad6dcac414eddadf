"""Choosing the partition: as coarse as the input set allows, and finer after a spurious counterexample."""

from __future__ import annotations

from bisect import bisect_left
from itertools import count

import numpy as np

from nesalc.outcome import Budget
from nesalc.passes.cegar.merge import Merged, Run
from nesalc.passes.cegar.samples import Samples
from nesalc.passes.cegar.similarity import Likeness
from nesalc.passes.cegar.split import Half, Split

# An abstraction that only just passes on the input set fails between its points, so it must keep this much margin.
_MARGIN_KEPT = 0.4


class Search:
    def __init__(self, split: Split, samples: Samples, budget: Budget) -> None:
        self._split, self._samples, self._budget = split, samples, budget
        self._likeness = {half: Likeness(half, samples) for half in split.halves}

    def coarsest(self, largest: int) -> Merged | None:
        """The smallest abstraction over all choices of the first layer to split; None if all exceed `largest`."""
        best = None
        for depth in sorted({half.layer.depth for half in self._split.halves}) or [1]:
            halves = [half for half in self._split.halves if half.layer.depth >= depth]
            best = self._merge(halves, largest if best is None else best.size - 1) or best
        return best

    def _merge(self, halves: list[Half], largest: float) -> Merged | None:
        """Make the closest merges while the input set allows. A merge only loosens, so bisection finds the last."""
        if Merged(self._split, {half: np.zeros(1, int) for half in halves}).trimmed().size > largest:
            return None
        heights = np.unique(np.concatenate([[0], *(self._likeness[half].heights for half in halves)])).tolist()

        def up_to(height: float) -> Merged:
            self._budget.check()
            return Merged(self._split, {half: self._likeness[half].groups(height) for half in halves}).trimmed()

        first = bisect_left(heights, True, key=lambda height: up_to(height).size <= largest)
        if first == len(heights) or not _keeps_margin(Run(up_to(heights[first]), self._samples), self._samples):
            return None
        end = bisect_left(
            heights, True, first + 1, key=lambda h: not _keeps_margin(Run(up_to(h), self._samples), self._samples)
        )
        return up_to(heights[end - 1])

    def refined(self, merged: Merged, spurious: Samples, largest: int) -> Merged | None:
        """Divide groups, in growing batches, until no point misleads; None once that takes more than `largest`."""
        run = Run(merged, spurious)
        for batch in count(1):
            self._budget.check()
            if not (culprits := _culprits(merged, run)[:batch]):
                break
            groups = dict(merged.groups)
            for half, twin in culprits:
                groups[half] = self._likeness[half].divided(groups[half], twin)
            merged = Merged(self._split, groups)
            if merged.trimmed().size > largest:
                break
            if _keeps_margin(run := Run(merged, spurious), spurious):
                return merged.trimmed()
        return None


def _keeps_margin(run: Run, samples: Samples) -> bool:
    return bool(run.margin.min() > max(0, _MARGIN_KEPT * samples.margin.min()))


def _culprits(merged: Merged, run: Run) -> list[tuple[Half, int]]:
    """The worst served twin of each group at the worst point, worst first. Early layers count for more here."""
    point, scored = run.margin.argmin(), []
    for half, groups in merged.groups.items():
        errors = abs(run.arguments[half] - run.value(half.argument))[:, point]
        scores = 0.5**half.layer.depth * errors * half.influence
        ranked = np.argsort(-scores)
        _, leaders, sizes = np.unique(groups[ranked], return_index=True, return_counts=True)
        scored += [(scores[twin], half, int(twin)) for twin in ranked[leaders[sizes > 1]]]
    return [(half, twin) for _, half, twin in sorted(scored, key=lambda entry: -entry[0])]
