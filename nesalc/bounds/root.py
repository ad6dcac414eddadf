"""The bounds of one whole box, made tighter step by step, on the cheapest circuit that is equal there."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from nesalc import work
from nesalc.bounds.circuit import Circuit
from nesalc.bounds.condense import condense, condensed_weights
from nesalc.bounds.cuts import STAGE, Cuts, FirstLayer
from nesalc.bounds.dual import Dual, Pace
from nesalc.bounds.maps import BLOCK_COST
from nesalc.bounds.prune import prune, pruned_weights
from nesalc.bounds.reduced import Reduced
from nesalc.bounds.sweep import Sweep
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.outcome import Budget
from nesalc.threads import parallel_map

if TYPE_CHECKING:
    from nesalc.bounds.layout import Layout

# A condensed circuit has fewer arrays to keep for each branch, so it may cost a little more for a pass.
_DEAREST_CONDENSED = 1.5
_MOST_WEIGHTS = 2**25
_LARGEST_MAP = 2**24  # Listing the entries of one takes about a gigabyte.
_FEW_WEIGHTS = 2**18  # Up to here, a condensed circuit is as quick as any.
# Compiling takes a moment, which must be earned: by a circuit's `tightening_cost`, or by the work so far.
_WORTH_COMPILING, _LONG_SEARCH = 1e8, 0.5


def _suits_blocks(circuit: Circuit) -> bool:
    return circuit.only_rectifies and all(link.map.weights <= _LARGEST_MAP for each in circuit.links for link in each)


def reduced(sweep: Sweep, unstable: dict[int, Array], budget: Budget) -> Reduced | None:
    """Pruned or condensed, whichever makes the cheaper passes; or None if neither pays."""
    circuit, weights = sweep.circuit, condensed_weights(sweep.circuit, unstable)
    can_prune = weights > _FEW_WEIGHTS and circuit.arrays.device == "cpu" and _suits_blocks(circuit)
    if can_prune and BLOCK_COST * pruned_weights(sweep) < min(weights, _MOST_WEIGHTS):
        return prune(sweep, unstable, budget)
    smaller = condense(sweep, unstable, budget) if weights <= _MOST_WEIGHTS else None
    return smaller if smaller and smaller.circuit.cost <= _DEAREST_CONDENSED * circuit.cost else None


@dataclass(frozen=True, eq=False)
class Root:
    circuit: Circuit  # In NumPy doubles.
    sweep: Sweep  # Of that circuit on the device.
    _own: threading.local = field(default_factory=threading.local)

    @staticmethod
    def of(
        circuit: Circuit,
        box: Bounds,
        device: str,
        budget: Budget,
        known: list[Bounds] | None = None,
        tighten: bool = True,
    ) -> Root:
        arrays = Arrays(device)
        known = known and [Bounds(*map(arrays.put, each)) for each in known]
        return Root(circuit, Sweep(circuit.to(arrays), box, budget, known, tighten))

    @cached_property
    def bounds(self) -> list[Bounds]:
        return [Bounds(*map(self.sweep.circuit.arrays.get, bounds)) for bounds in self.sweep.bounds]

    @cached_property
    def fast(self) -> Circuit:
        return self.circuit.to(Arrays(self.sweep.circuit.arrays.device, single=True))

    @cached_property
    def _layout(self) -> Layout | None:
        circuit = self.circuit
        if self.fast.arrays.device != "cpu" or circuit.ball is not None or not _suits_blocks(circuit):
            return None
        if sum(link.map.weights for links in circuit.links for link in links) > _MOST_WEIGHTS:
            return None
        from nesalc.bounds.layout import Layout

        return Layout(circuit)

    def rough_dual(
        self,
        bounds: Sequence[Bounds],
        sides: Mapping[int, Array],
        objective: Mapping[int, Array],
        cuts: Sequence[tuple[Cuts, Array]] = (),
    ) -> Dual:
        """In single precision, for ascents."""
        is_earned = self.tightening_cost > _WORTH_COMPILING or work.spent() > _LONG_SEARCH
        if not is_earned or self._layout is None:
            return Dual(self.fast, bounds, sides, objective, cuts)
        from nesalc.bounds.compiled_dual import CompiledDual
        from nesalc.bounds.tile import Tile

        if not hasattr(self._own, "tile"):
            self._own.tile = Tile(self._layout)
        return CompiledDual(self._own.tile, self.fast, bounds, sides, objective, cuts)

    @cached_property
    def unstable(self) -> dict[int, Array]:
        """For each stage with an operator, the neurons that are not linear on the box."""
        get = self.sweep.circuit.arrays.get
        return {index: np.flatnonzero(~get(each.instability() <= 0)) for index, each in self.sweep.enclosures.items()}

    @cached_property
    def first_layer(self) -> FirstLayer | None:
        """Its unstable neurons, if cuts would bound them better."""
        if STAGE not in self.unstable or self.circuit.ball is not None:
            return None
        errors = self.sweep.circuit.arrays.get(self.sweep.errors[STAGE])
        return FirstLayer.of(self.circuit, self.unstable[STAGE], self.bounds[0], errors)

    @property
    def unstable_count(self) -> int:
        return sum(map(len, self.unstable.values()))

    @cached_property
    def tightening_cost(self) -> int:
        """A pass for each unstable neuron that intervals do not bound exactly, in multiplications."""
        return self.circuit.cost * sum(len(self._elements(index)) for index in list(self.unstable)[1:])

    def _elements(self, index: int) -> Array:
        stage = self.circuit.stages[index]
        return stage.distinct(stage.elements_of(self.unstable[index]))

    def row_bounds(self, budget: Budget) -> Array:
        """Lower bounds on the rows, as a column."""
        arrays, everything = self.sweep.circuit.arrays, np.arange(self.circuit.stages[-1].size)[:, None]

        def bound(start: int) -> Array:
            budget.check()
            return arrays.get(self.sweep.rows(arrays.put_indices(everything[start : start + self.circuit.chunk])).least)

        parts = parallel_map(bound, range(0, len(everything), self.circuit.chunk), budget)
        return np.vstack(parts).clip(min=self.bounds[-1].lower)

    def _with(self, circuit: Circuit, bounds: list[Bounds], budget: Budget) -> Root:
        return Root.of(circuit, bounds[0], self.sweep.circuit.arrays.device, budget, bounds, tighten=False)

    def condensed(self, budget: Budget) -> Root:
        """Without operators for its stable neurons."""
        smaller = reduced(self.sweep, self.unstable, budget)
        return self if smaller is None else self._with(smaller.circuit, smaller.bounds, budget)

    def tightened(self, pace: Pace, budget: Budget) -> Root:
        """With each unstable neuron bounded again by planes tilted for it alone."""
        bounds = [Bounds(lower.copy(), upper.copy()) for lower, upper in self.bounds]
        for index in list(self.unstable)[1:]:
            step, neurons = max(8, self.circuit.chunk // 4), self._elements(index)
            chunks = [neurons[start : start + step] for start in range(0, len(neurons), step)]
            parallel_map(partial(self._tighten, bounds, index, pace, budget), chunks, budget)
            self.circuit.stages[index].share_bounds(Arrays(), bounds[index])
        return self._with(self.circuit, bounds, budget)

    def both_signs(self, index: int, neurons: Array) -> Array:
        """Objectives on a stage: a column for each of these neurons, and then one for each negated."""
        objective = np.zeros((self.circuit.stages[index].size, 2 * len(neurons)))
        objective[np.tile(neurons, 2), np.arange(2 * len(neurons))] = np.repeat([1, -1], len(neurons))
        return objective

    def _tighten(self, bounds: list[Bounds], index: int, pace: Pace, budget: Budget, neurons: Array) -> None:
        budget.check()
        count, objective = len(neurons), {index: self.both_signs(index, neurons)}
        fast = self.rough_dual(bounds, {}, objective)
        setting, _ = fast.ascend(fast.first_setting(), pace)
        exact = self.sweep.circuit
        least = exact.arrays.get(Dual(exact, bounds, {}, objective).certify(setting, self.sweep))[:, None]
        lower, upper = bounds[index]
        lower[neurons], upper[neurons] = (
            np.maximum(lower[neurons], least[:count]),
            np.minimum(upper[neurons], -least[count:]),
        )
