"""Freeing the features of an input, cheapest first, while a rule still provably matches."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from nesalc.bounds.circuit import Circuit
from nesalc.bounds.gradient import Run
from nesalc.bounds.routes import RowBounds
from nesalc.bounds.sweep import Sweep
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.outcome import Budget, Outcome, Verdict

_PRICING_SHARE, _BOUNDS_SHARE = 0.3, 0.6  # Of the time left, at most.
_FIRST_PATIENCE = 1 / 20  # The share of the time left that one query may take in the first round.
_FINEST_BLOCK = 0.003  # Of the features. The bounds stop at a smaller block.
_PROBES, _PRICED = 256, 32  # Points, and boxes, in one batch.
_CLEARLY = 1e-9  # A probe breaks the rule if a row is this far below zero, relative to its size.

Forces = Callable[[Array, Budget], Outcome]  # Whether the rule follows with this mask of fixed features.


class Freeing:
    """The rule matches where all rows of the circuit are positive, and does not where one is negative."""

    def __init__(self, circuit: Circuit, values: Array, lower: Array, upper: Array, forces: Forces) -> None:
        self._circuit, self._values, self._lower, self._upper, self._forces = circuit, values, lower, upper, forces
        self.fixed = lower < upper
        self.waiting = np.flatnonzero(self.fixed)  # Fixed, and not known to be needed. The cheapest come first.

    def run(self, budget: Budget) -> None:
        with np.errstate(all="ignore"):
            moves = self._probe(self._values)
            self.waiting = self.waiting[np.argsort(abs(moves).sum(axis=(0, 1)), kind="stable")]
            with suppress(TimeoutError):
                self._by_bounds(budget.capped(_BOUNDS_SHARE * budget.remaining))
            self._by_backend(budget)

    def _by_bounds(self, budget: Budget) -> None:
        """Free as many features as fit in the room that the rows have left, for as long as one pass proves it."""
        bound = self._bound(self.fixed[:, None], budget)
        prices = self._prices(bound.least, budget.capped(_PRICING_SHARE / _BOUNDS_SHARE * budget.remaining))
        most, fitting = len(self.waiting), self._reorder(bound.least, prices)
        while len(self.waiting) and (bound.least > 0).all() and most >= max(1, _FINEST_BLOCK * len(self._values)):
            count = min(max(fitting, math.ceil(2 * _FINEST_BLOCK * len(self._values))), most)
            trial = self._without(self.waiting[:count])
            if ((wider := self._bound(trial[:, None], budget)).least > 0).all():
                self.fixed, self.waiting, bound = trial, self.waiting[count:], wider
                fitting = self._reorder(bound.least, prices)
            else:
                most = count // 2
        self._probe(np.where(bound.slopes[:, bound.least.argmin(), 0] > 0, self._lower, self._upper))

    def _bound(self, fixed: Array, budget: Budget, tighten: bool = True) -> RowBounds:
        """For a batch of masks [feature, box]."""
        budget.check()
        box = Bounds(*(np.where(fixed, self._values[:, None], side[:, None]) for side in (self._lower, self._upper)))
        rows = np.tile(np.arange(self._circuit.stages[-1].size)[:, None], fixed.shape[1])
        return Sweep(self._circuit, box, budget, tighten=tighten).rows(rows)

    def _prices(self, least: Array, budget: Budget) -> Array:
        """[row, feature]: what the row's bound loses when that feature alone is freed. Endless if time ran out."""
        prices = np.full((len(least), len(self._values)), np.inf)
        with suppress(TimeoutError):
            for features in (self.waiting[at : at + _PRICED] for at in range(0, len(self.waiting), _PRICED)):
                masks = np.arange(len(self._values))[:, None] != features
                prices[:, features] = np.fmax(least - self._bound(masks, budget, tighten=False).least, 0)
        return prices

    def _reorder(self, least: Array, prices: Array) -> int:
        """Sort by the share of each row's room that a feature takes. Returns how many of the first fit in it."""
        room = np.where(least > 0, least, np.max(least, initial=0, where=least > 0) / 100 or 1)
        shares = prices[:, self.waiting] / room
        order = np.argsort(shares.sum(axis=0), kind="stable")
        self.waiting = self.waiting[order]
        return int((shares[:, order].cumsum(axis=1).max(axis=0) <= 1).sum())

    def _by_backend(self, budget: Budget) -> None:
        """Blocks double on success, and halve down to the one feature that is needed."""
        patience, postponed, step = (
            _FIRST_PATIENCE * budget.remaining,
            np.zeros(0, int),
            max(len(self.waiting) // 16, 1),
        )
        while len(self.waiting) and budget.remaining > 0:
            block = self.waiting[:step]
            outcome = self._forces(trial := self._without(block), budget.capped(patience))
            if outcome.verdict is Verdict.HOLDS:
                self.fixed, self.waiting, step = trial, self.waiting[step:], 2 * step
            elif len(block) > 1:
                step = len(block) // 2
            else:
                if outcome.verdict is Verdict.UNKNOWN:  # The features after it are dearer still.
                    postponed, patience = np.append(postponed, block), 2 * patience
                self.waiting, step = self.waiting[1:], 1
            if outcome.witness is not None:
                self._probe(outcome.witness["x"].floats)
            if not len(self.waiting) and patience < budget.remaining:
                self.waiting, postponed = postponed, postponed[:0]
        self.waiting = np.append(self.waiting, postponed)

    def _probe(self, hard: Array) -> Array:
        """How far each waiting feature alone moves the rows from this point in the proved box, as [end, row, feature].

        A feature that thereby breaks the rule is needed, and waits no longer.
        """
        base, count = np.where(self.fixed, self._values, hard), len(self.waiting)
        start = Run.at(self._circuit, base[:, None]).rows
        features, ends = (
            np.tile(self.waiting, 2),
            np.concatenate([self._lower[self.waiting], self._upper[self.waiting]]),
        )
        rows, moving = np.tile(start, 2 * count), np.flatnonzero(ends != base[features])
        for batch in (moving[at : at + _PROBES] for at in range(0, len(moving), _PROBES)):
            probes = np.tile(base[:, None], len(batch))
            probes[features[batch], np.arange(len(batch))] = ends[batch]
            rows[:, batch] = Run.at(self._circuit, probes).rows
        rows = np.stack([rows[:, :count], rows[:, count:]])
        is_open = ~(rows < -_CLEARLY * (1 + abs(start))).any(axis=(0, 1))
        self.waiting = self.waiting[is_open]
        return np.asarray(np.nan_to_num(rows[:, :, is_open] - start))

    def _without(self, block: Array) -> Array:
        fixed = self.fixed.copy()
        fixed[block] = False
        return fixed
