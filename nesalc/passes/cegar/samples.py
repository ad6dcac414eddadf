"""The input set: points at which an abstraction must not report a violation."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.bounds.gradient import Run, margin_circuit
from nesalc.ir.box import Box
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Atom, Formula, Input, Term
from nesalc.outcome import Budget
from nesalc.passes.cegar.margin import atoms_of, margins

_STARTS = 12
_STEPS = np.geomspace(0.25, 0.01, 20)  # Shares of each input's range.


class InputSet(StrEnum):
    GRADIENT = "gradient"
    RANDOM = "random"


@dataclass(frozen=True, eq=False)
class Samples:
    """Points [joined inputs, batch], and what the original networks make of them."""

    formula: Formula
    inputs: tuple[Input, ...]
    points: Array

    @cached_property
    def values(self) -> dict[Term, Array]:
        parts = np.split(self.points, np.cumsum([each.size for each in self.inputs]))
        return evaluate([self.formula], dict(zip(self.inputs, parts, strict=False)))

    @cached_property
    def rows(self) -> dict[Atom, Array]:
        return {atom: self.values[atom.node] for atom in atoms_of(self.formula)}

    @cached_property
    def margins(self) -> dict[Term, Array]:
        return margins(self.formula, self.rows)

    @property
    def margin(self) -> Array:
        return self.margins[self.formula]

    @property
    def worst(self) -> Array:
        return np.asarray(self.points[:, self.margin.argmin()])

    def at(self, points: Array) -> Samples:
        return Samples(self.formula, self.inputs, points)


def collect(
    formula: Formula, inputs: tuple[Input, ...], box: Box, kind: InputSet, budget: Budget, seeds: Array | None = None
) -> Samples:
    """Both kinds of set have as many points. Gradient ascent starts from the `seeds`, and the worst random ones."""
    shares = np.random.default_rng(0).random((len(box.lower), _STARTS * (len(_STEPS) + 1)))
    uniform = Samples(formula, inputs, box.lower[:, None] + shares * (box.upper - box.lower)[:, None])
    if kind is InputSet.RANDOM:
        return uniform
    starts = np.hstack([*([] if seeds is None else [seeds]), uniform.points[:, uniform.margin.argsort()]])
    return ascend(uniform.at(starts[:, :_STARTS]), box, _STEPS, budget)


def ascend(starts: Samples, box: Box, steps: Array, budget: Budget) -> Samples:
    """Every iterate of projected gradient ascent towards a violation."""
    lower, upper = box.lower[:, None], box.upper[:, None]
    current, iterates, circuit = starts, [starts.points], margin_circuit(starts.formula, starts.inputs)
    for step in steps:
        budget.check()
        with np.errstate(all="ignore"):
            slope = Run.at(circuit, current.points).gradient(np.ones((1, current.points.shape[1])))
        current = current.at(np.clip(current.points - step * (upper - lower) * np.sign(slope), lower, upper))
        iterates.append(current.points)
    return starts.at(np.hstack(iterates))
