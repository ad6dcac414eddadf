"""The split into inc and dec: each neuron gets a twin for each direction in which it can bring a violation nearer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nesalc.ir.exact import Array
from nesalc.ir.nodes import Atom
from nesalc.passes.cegar.layers import Form, Layer, Source, Stack

INC, DEC = 1, -1


@dataclass(frozen=True, eq=False)
class Ceiling:
    """Rows that may be raised but never lowered: the bias plus the weights [row, element] times their sources."""

    weights: Mapping[Source, Array]
    bias: Array

    @staticmethod
    def over(form: Form, sign: int, rows: Array | slice) -> Ceiling:
        """At least `sign` times these rows of the form."""
        weights = {source: sign * weight[rows] for source, weight in form.weights.items()}
        return Ceiling(weights, sign * form.bias[rows] + form.slack[rows])

    def merged(self, groups: Array) -> Ceiling:
        """One row for each group, at least as high as each of its members."""
        order = np.argsort(groups, kind="stable")
        starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        weights = {source: np.maximum.reduceat(weight[order], starts) for source, weight in self.weights.items()}
        return Ceiling(weights, np.maximum.reduceat(self.bias[order], starts))


@dataclass(frozen=True, eq=False)
class Half:
    """The twins of one sign in a layer. An inc twin stays above its neuron, and a dec twin below."""

    layer: Layer
    sign: int
    neurons: Array  # Positions among the layer's unstable neurons.
    argument: Ceiling  # Over `sign` times their arguments.
    influence: Array  # The summed magnitude of each twin's outgoing weights.


@dataclass(frozen=True, eq=False)
class Split:
    stack: Stack
    halves: Sequence[Half]  # Each after those that it reads.
    atoms: Mapping[Atom, Ceiling]  # Over the negated rows, since a lower row makes an atom easier to satisfy.


def split(stack: Stack) -> Split:
    """From the atoms backwards: a positive weight in a ceiling reads the inc twin, and a negative one the dec twin."""
    influences: dict[tuple[Source, int], Array] = {}

    def note_readings(ceiling: Ceiling) -> Ceiling:
        for source, weight in ceiling.weights.items():
            for sign in (INC, DEC):
                influences[source, sign] = influences.get((source, sign), 0) + (sign * weight).clip(min=0).sum(axis=0)
        return ceiling

    atoms = {atom: note_readings(Ceiling.over(form, DEC, slice(None))) for atom, form in stack.atoms.items()}
    halves = []
    for layer in reversed(stack.layers):
        for sign in (INC, DEC):
            influence = influences.get((layer.result, sign), np.zeros(0))
            if len(neurons := np.flatnonzero(influence)):
                argument = note_readings(Ceiling.over(layer.argument, sign, neurons))
                halves.append(Half(layer, sign, neurons, argument, influence[neurons]))
    return Split(stack, halves[::-1], atoms)
