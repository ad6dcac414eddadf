"""Choosing the neurons that noise cannot stand for: all give way, and those that mislead most are restored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nesalc import ops
from nesalc.analysis.evaluate import evaluate
from nesalc.bounds.gradient import Run, margin_circuit
from nesalc.bounds.query import Survey
from nesalc.ir import graph, logic
from nesalc.ir.exact import Array
from nesalc.ir.nodes import FALSE, TRUE, Formula, Input
from nesalc.ir.query import Query
from nesalc.outcome import Budget
from nesalc.passes.attack import strike
from nesalc.passes.cegar.noise import Band, Reduced, is_layer, without_decided_rows

_MARGIN_KEPT = 0.05  # Of the original's. An abstraction that only just holds is hard to prove.
_LEAST_GROWTH = 0.25  # Of the neurons kept so far, which bounds the number of attacks.
_FEW_INPUTS, _FEW_NEURONS = 10, 12
_BY_WIDTH = 0.1  # A neuron that is served well at one point may mislead at the next.


@dataclass(frozen=True, eq=False)
class Restorer:
    inputs: tuple[Input, ...]
    box: Formula
    formula: Formula  # The rest of the violation.
    bands: tuple[Band, ...]
    margin: float  # The least that is known of the original.
    budget: Budget

    @staticmethod
    def of(
        inputs: tuple[Input, ...], box: Formula, formula: Formula, known: Survey, margin: float, budget: Budget
    ) -> Restorer:
        layers = [term for term in graph.walk([formula]) if is_layer(term)]
        bands = tuple(Band.of(layer, known.bounds[layer.operand], known.slopes.get(layer)) for layer in layers)
        return Restorer(inputs, box, without_decided_rows(formula, known.bounds), bands, margin, budget)

    @property
    def unstable(self) -> int:
        return sum(int((band.width > 0).sum()) for band in self.bands)

    @property
    def _largest(self) -> float:
        """Solvers split a box of few inputs. Noise adds inputs, so there it must leave next to nothing to split."""
        is_narrow = sum(each.size for each in self.inputs) <= _FEW_INPUTS < self.unstable
        return _FEW_NEURONS if is_narrow else self.unstable

    def coarsest(self) -> Reduced | None:
        """None if noise does not pay."""
        return self._robust(Reduced.of(self.formula, self.inputs, {b: np.isinf(b.width) for b in self.bands}))

    def refined(self, reduced: Reduced, spurious: Array) -> Reduced | None:
        """`spurious` holds the abstraction's joined inputs."""
        finer = self._restored(reduced, spurious[:, None], always=True)
        return finer and self._robust(finer)

    def _robust(self, reduced: Reduced) -> Reduced | None:
        """Restore neurons until the attack finds the abstraction safe, which is far cheaper than asking the backend."""
        while reduced.size <= self._largest:
            if not reduced.noises or reduced.formula in (TRUE, FALSE):
                return reduced
            query = Query(reduced.inputs, logic.conjoin([self.box, reduced.limits]), logic.negate(reduced.formula))
            points = strike(query, self.budget).closest
            if not points.size or (finer := self._restored(reduced, points, always=False)) is None:
                return reduced
            reduced = finer
        return None

    def _restored(self, reduced: Reduced, points: Array, always: bool) -> Reduced | None:
        """With about as many neurons more as make up for the margin lost at the worst point. None if none is lost."""
        if not reduced.noises:
            return None
        run = Run.at(margin_circuit(reduced.formula, reduced.inputs), points)
        worst = np.nan_to_num(run.rows[0], nan=-np.inf).argmin()
        if (lack := _MARGIN_KEPT * self.margin - run.rows[0, worst]) <= 0 and not always:
            return None
        gains = _gains(reduced, points[:, worst], run.gradient(np.ones_like(run.rows))[:, worst])
        ranked = np.argsort(-gains, kind="stable")
        needed = int(np.searchsorted(np.cumsum(gains[ranked]), lack)) + 1
        # Gains add up only roughly, so one step takes no more than half of what is left.
        count = max(min(needed, len(gains) // 2), int(_LEAST_GROWTH * reduced.size), 1)
        chosen = np.isin(np.arange(len(gains)), ranked[:count])
        kept = {band: mask.copy() for band, mask in reduced.kept.items()}
        ends = np.cumsum([len(noise.neurons) for noise in reduced.noises])
        for noise, own in zip(reduced.noises, np.split(chosen, ends), strict=False):
            kept[noise.band][noise.neurons[own]] = True
        return Reduced.of(self.formula, self.inputs, kept)


def _gains(reduced: Reduced, point: Array, gradient: Array) -> Array:
    """For each element of the noise, how far the margin would rise if it were the neuron's true distance."""
    ends = np.cumsum([each.size for each in reduced.inputs])
    given, slopes = (dict(zip(reduced.inputs, np.split(x[:, None], ends), strict=False)) for x in (point, gradient))
    values, gains = evaluate([noise.argument for noise in reduced.noises], given), []
    for noise in reduced.noises:
        band, argument, slope = noise.band, values[noise.argument][noise.neurons], slopes[noise.variable]
        distance = ops.of(band.layer.op).value(argument) - band.slope[noise.neurons, None] * argument
        gain = (slope * (distance - given[noise.variable])).clip(min=0)
        gains.append(gain + _BY_WIDTH * abs(slope) * band.width[noise.neurons, None])
    return np.asarray(np.nan_to_num(np.concatenate(gains)[:, 0]))
