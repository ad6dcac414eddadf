"""Finding the ReLU layers that can be merged, each as an affine form of non-negative sources.

Stable neurons vanish here: an inactive one is dropped, and an active one is folded into the forms that read it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import Interval
from nesalc.ir import build, graph
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Apply, Atom, Conv, Dense, Node, Output, Term
from nesalc.outcome import Budget
from nesalc.passes.cegar.backward import Linear, hand_down, through_linear

_WIDEST = 2048  # Forms and similarities are dense, so their cost grows with the square of this.
_EPSILON = 2.0**-52
_TINY = 2.0**-1000  # Covers underflow.


@dataclass(frozen=True, eq=False)
class Source:
    """Some elements of an original node, less their lower bounds: the larger weight then gives the larger product."""

    node: Node
    elements: Array
    shift: Array
    extent: Array  # The upper bounds after the shift.

    def value(self, values: Mapping[Term, Array]) -> Array:
        return np.asarray(values[self.node][self.elements] - self.shift[:, None])

    def build(self) -> Node:
        return build.subtract(build.gather(self.node, self.elements), build.constant(Exact(self.shift)))


@dataclass(frozen=True, eq=False)
class Form:
    """Over the reals, each row is within `slack` of the bias plus the weights [row, element] times their sources."""

    weights: Mapping[Source, Array]
    bias: Array
    slack: Array


@dataclass(frozen=True, eq=False)
class Layer:
    """The unstable neurons of one ReLU node."""

    result: Source
    argument: Form
    depth: int  # 1 next to the inputs.


@dataclass(frozen=True, eq=False)
class Stack:
    layers: Sequence[Layer]  # Each after those that it reads.
    atoms: Mapping[Atom, Form]  # Those that depend on a ReLU which is merged or dropped.
    others: int  # The unstable ReLUs that are in no layer.

    @property
    def unstable(self) -> int:
        return self.others + sum(len(layer.result.elements) for layer in self.layers)


def is_relu(term: Term) -> TypeGuard[Apply]:
    return ops.is_rectifier(term)


def mergeable(atoms: Sequence[Atom]) -> list[Apply]:
    """The dense ReLU layers that reach the atoms through nothing but affine maps and other such layers."""
    order = graph.walk(atom.node for atom in atoms)
    convolved: set[Term] = set()
    for term in order:
        if isinstance(term, Conv) or (isinstance(term, Linear) and not convolved.isdisjoint(term.children)):
            convolved.add(term)

    def is_dense(term: Term) -> TypeGuard[Apply]:
        return is_relu(term) and term.size <= _WIDEST and term.operand not in convolved

    opaque = [term for term in order if not (isinstance(term, Linear) or is_dense(term))]
    frozen = set(graph.walk([*opaque, *(atom for atom in atoms if atom.node.size > _WIDEST)]))
    return [term for term in order if is_dense(term) and term not in frozen]


def find_stack(
    atoms: Sequence[Atom], bounds: Mapping[Term, Interval], budget: Budget, all_atoms: bool = False
) -> Stack | None:
    """None if there is nothing to read, or if a value that is read has no finite bounds.

    With `all_atoms`, those that read a dense layer but no such ReLU are multiplied out as well.
    """
    relus = mergeable(atoms)

    def is_read(term: Term) -> bool:
        return term in relus or (all_atoms and isinstance(term, Dense))

    atoms_above = [atom for atom in atoms if atom.node.size <= _WIDEST and any(map(is_read, graph.walk([atom])))]
    reader = _Reader(atoms_above, relus, bounds)
    if not (atoms_above and np.isfinite(reader.underflow)):
        return None
    layers: dict[Source, Layer] = {}
    for relu in relus:
        budget.check()
        if len((result := reader.sources[relu]).elements):
            argument = reader.form(relu.operand, result.elements)
            depth = 1 + max((layers[source].depth for source in argument.weights if source in layers), default=0)
            layers[result] = Layer(result, argument, depth)
    forms = {atom: reader.form(atom.node, np.arange(atom.node.size)) for atom in atoms_above}
    if not all(
        np.isfinite(form.slack).all() for form in [*forms.values(), *(each.argument for each in layers.values())]
    ):
        return None
    others = [term for term in graph.walk(atoms) if is_relu(term) and term not in relus]
    return Stack(list(layers.values()), forms, sum(len(_unstable(bounds[relu.operand])) for relu in others))


def _unstable(bounds: Interval) -> Array:
    return np.flatnonzero(~((bounds[0] >= 0) | (bounds[1] <= 0)))


class _Reader:
    """Multiplies out the affine maps under a node in doubles, and bounds what that loses."""

    def __init__(self, atoms: Sequence[Atom], relus: Sequence[Apply], bounds: Mapping[Term, Interval]) -> None:
        roots = [atom.node for atom in atoms]
        self._active: dict[Term, Array] = {relu: bounds[relu.operand][0] >= 0 for relu in relus}
        self._leaves = {t for t in graph.walk(roots) if not (isinstance(t, Linear) or t in self._active)}
        self.sources: dict[Term, Source] = {}
        # The sum of the magnitudes of all products in each element's form. Every rounding is relative to a part of it.
        self._magnitudes: dict[Term, Array] = {}
        nodes = [term for term in graph.walk(roots, self._leaves) if isinstance(term, Node)]
        for node in nodes:
            self._magnitudes[node] = (
                self._linear_magnitude(node) if isinstance(node, Linear) else self._add(node, bounds)
            )
        roundings = sum(node.size + len(node.children) + 4 for node in nodes)
        self._relative = 2 * roundings * _EPSILON
        self.underflow = _TINY * roundings * (1 + sum(each.sum() for each in self._magnitudes.values()))

    def _add(self, node: Node, bounds: Mapping[Term, Interval]) -> Array:
        """Make the node a source, and return its magnitude."""
        lower, upper = bounds[node]
        if node in self._leaves:
            self.sources[node] = Source(node, np.arange(node.size), lower, upper - lower)
            return np.asarray(np.maximum(abs(lower), abs(upper)))
        (operand,) = node.children
        elements = _unstable(bounds[operand])
        self.sources[node] = Source(node, elements, np.zeros(len(elements)), upper[elements])
        return np.where(self._active[node], self._magnitudes[operand], upper)

    def _linear_magnitude(self, node: Linear) -> Array:
        below = [self._magnitudes[child] for child in node.children]
        if isinstance(node, Output):
            return below[0]
        floor = _TINY * (1 + sum(each.sum() for each in below))  # For weights too small for a double.
        if isinstance(node, Dense):
            return np.asarray(abs(node.weight.floats) @ below[0] + floor)
        products = (m.multiply(abs(m.values.floats), self._magnitudes[child][:, None]) for m, child in node.terms)
        return np.asarray(sum((product[:, 0] for product in products), abs(node.offset.floats) + floor))

    def form(self, root: Node, rows: Array) -> Form:
        pending: dict[Term, Array] = {root: np.eye(root.size)[:, rows]}
        weights, bias = {}, np.zeros(len(rows))
        for node in reversed(graph.walk([root], self._leaves)):
            if (coefficients := pending.pop(node, None)) is None:
                continue
            if isinstance(node, Linear):
                hand_down(pending, node, through_linear(node, coefficients))
                bias += node.offset.floats @ coefficients if isinstance(node, Affine) else 0
                continue
            source = self.sources[node]
            if (weight := coefficients[source.elements].T).any():
                weights[source] = np.ascontiguousarray(weight)
                bias += weight @ source.shift
            if node in self._active and self._active[node].any():
                hand_down(pending, node, [coefficients * self._active[node][:, None]])
        return Form(weights, bias, self._relative * self._magnitudes[root][rows] + self.underflow)
