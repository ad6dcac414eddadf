"""The abstract network: a partition of the twins, each group of which is one neuron."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Atom, Formula, Node
from nesalc.passes.cegar.layers import Source
from nesalc.passes.cegar.margin import margins
from nesalc.passes.cegar.samples import Samples
from nesalc.passes.cegar.split import DEC, INC, Ceiling, Half, Split

_EPSILON = 2.0**-52
_BITS = 16


@dataclass(frozen=True, eq=False)
class Merged:
    """Layers without groups are kept as they are, unsplit. A layer that reads one with groups has groups too."""

    split: Split
    groups: Mapping[Half, Array]  # Each twin's group, numbered from 0 without gaps, in the order of `split.halves`.

    @cached_property
    def ceilings(self) -> dict[Half, Ceiling]:
        return {half: half.argument.merged(groups) for half, groups in self.groups.items()}

    @cached_property
    def _counts(self) -> dict[Source, int]:
        counts: dict[Source, int] = {}
        for half, groups in self.groups.items():
            counts[half.layer.result] = counts.get(half.layer.result, 0) + int(groups.max()) + 1
        return counts

    @property
    def size(self) -> int:
        """The ReLUs that a solver may have to branch on."""
        return self.split.stack.unstable + sum(count - len(layer.elements) for layer, count in self._counts.items())

    def trimmed(self) -> Merged:
        """Keep the layers at the front whose merges do not make up for their split. That only tightens the rest."""
        groups: dict[Half, Array] = {}
        worthwhile: set[Source] = set()
        for half, own in self.groups.items():
            result = half.layer.result
            if self._counts[result] < len(result.elements) or not worthwhile.isdisjoint(half.argument.weights):
                worthwhile.add(result)
                groups[half] = own
        return Merged(self.split, groups)

    def rows(self) -> dict[Atom, Node]:
        """For each atom, a node that is nowhere above its own within the box that the bounds came from."""
        nodes: dict[Half, Node] = {}
        for half, ceiling in self.ceilings.items():
            nodes[half] = build.relu(self._build(ceiling, half.sign, nodes))
        return {atom: self._build(ceiling, DEC, nodes) for atom, ceiling in self.split.atoms.items()}

    def formula(self, original: Formula) -> Formula:
        """A formula that is true wherever in the box the original is."""
        weakened = {atom: logic.atom(node, atom.strict, atom.every) for atom, node in self.rows().items()}
        return graph.substitute([original], weakened)[0]

    def _build(self, ceiling: Ceiling, sign: int, nodes: Mapping[Half, Node]) -> Node:
        """`sign` times the ceiling."""
        products = []
        for source, weight in ceiling.weights.items():
            halves = [half for half in nodes if half.layer.result is source]
            products += [(self._summed(half, weight), nodes[half]) for half in halves] or [(weight, source.build())]
        terms = [build.dense(Exact(sign * _raised(weight)), node) for weight, node in products if weight.any()]
        return build.add(build.constant(Exact(sign * _raised(ceiling.bias))), *terms)

    def _summed(self, half: Half, weight: Array) -> Array:
        """The weights [row, group] with which a ceiling reads the groups of this half."""
        groups = self.groups[half]
        members = groups[:, None] == np.arange(groups.max() + 1)
        totals = (half.sign * weight[:, half.neurons]).clip(min=0) @ members
        # Rounded up, since the groups' values are not negative. Terms of one sign have a relative error.
        return np.asarray(half.sign * totals + totals * 2 * _EPSILON * (members.sum(axis=0) - 1))


def _raised(values: Array) -> Array:
    """Rounded up to a few bits: float32 then holds them, and exact solvers are far quicker."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.ceil(np.ldexp(fractions, _BITS)), exponents - _BITS))


class Run:
    """The abstract network at some points, in doubles."""

    def __init__(self, merged: Merged, samples: Samples) -> None:
        self._samples = samples
        self._twins: dict[Source, dict[int, Array]] = {}  # By sign, as [neuron, batch].
        self.arguments: dict[Half, Array] = {}  # The ceiling of each twin's group, as [twin, batch].
        for half, ceiling in merged.ceilings.items():
            self.arguments[half] = self.value(ceiling)[merged.groups[half]]
            shape = len(half.layer.result.elements), len(samples.margin)
            twins = self._twins.setdefault(half.layer.result, {INC: np.zeros(shape), DEC: np.zeros(shape)})
            twins[half.sign][half.neurons] = (half.sign * self.arguments[half]).clip(min=0)
        self.rows = samples.rows | {atom: -self.value(ceiling) for atom, ceiling in merged.split.atoms.items()}
        self.margin = margins(samples.formula, self.rows)[samples.formula]

    def value(self, ceiling: Ceiling) -> Array:
        total = np.repeat(ceiling.bias[:, None], len(self._samples.margin), axis=1)
        for source, weight in ceiling.weights.items():
            if twins := self._twins.get(source):
                total += weight.clip(min=0) @ twins[INC] + weight.clip(max=0) @ twins[DEC]
            else:
                total += weight @ source.value(self._samples.values)
        return total
