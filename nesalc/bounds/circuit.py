"""A graph in floats, laid out for bounding: a list of stages, each an affine map and perhaps an activation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nesalc.bounds import operators
from nesalc.bounds.arrays import Arrays, Values
from nesalc.bounds.operators import Convolution, Matrix, Operator
from nesalc.bounds.twins import Difference
from nesalc.ir import build, graph
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Activation, Affine, Conv, Dense, Function, Input, Node, Term

# The time that a pass spends on one neuron besides its weights, in multiplications.
_NEURON_COST = 100
_CHUNK_ELEMENTS = 2**19


class Link(NamedTuple):
    source: int
    operator: Operator


@dataclass(frozen=True, eq=False)
class Stage:
    """Applies `function` to the sum of the links and `bias` [size, 1], which is its *argument*."""

    links: tuple[Link, ...]
    bias: Values
    function: Function | None = None
    twin: int | None = None  # The stage is then the difference to that one, as in `twins.Difference`.
    noise: Values = 0.0  # How far the true argument may lie from this sum, beyond the rounding of each weight.
    kin: Array | None = None  # A number for each neuron, which it shares with its twins in other stages.

    @property
    def labels(self) -> Array:
        return np.full(self.size, -1) if self.kin is None else self.kin

    @property
    def size(self) -> int:
        return len(self.bias)

    def argument(self, results: list[Values]) -> Values:
        total = self.bias
        for source, operator in self.links:
            total = total + operator.push(results[source])
        return total


@dataclass(frozen=True, eq=False)
class Circuit:
    """Stage 0 holds the variables, and the last stage the rows: the values that a query compares with zero."""

    stages: tuple[Stage, ...]
    arrays: Arrays = field(default_factory=Arrays)

    def to(self, arrays: Arrays) -> Circuit:
        if arrays == self.arrays:
            return self
        stages = [
            replace(
                stage,
                links=tuple(Link(source, operator.to(arrays)) for source, operator in stage.links),
                bias=arrays.put(stage.bias),
                noise=arrays.put(np.asarray(stage.noise * 2)),  # Doubled, as the cast may round down.
            )
            for stage in self.stages
        ]
        return Circuit(tuple(stages), arrays)

    @cached_property
    def cost(self) -> int:
        """The time of one pass for one column, in multiplications."""
        return sum(_NEURON_COST * stage.size + sum(link.operator.cost for link in stage.links) for stage in self.stages)

    @cached_property
    def chunk(self) -> int:
        """How many columns to pass through at once: enough for fast products, few enough for the cache."""
        return max(16, _CHUNK_ELEMENTS * self.arrays.batch_scale // max(stage.size for stage in self.stages))

    @cached_property
    def rounding(self) -> tuple[float, ...]:
        """For each stage, a bound on the relative error of any sum that a pass takes over it."""
        additions = 2 * sum(len(stage.links) + 1 for stage in self.stages) + 16
        lengths = [max([stage.size, *(self.stages[s].size for s, _ in stage.links)]) for stage in self.stages]
        errors = [(length + additions) * self.arrays.epsilon for length in lengths]
        return tuple(error / (1 - 2 * error) if error < 0.25 else np.inf for error in errors)

    @cached_property
    def all_dense(self) -> bool:
        return all(isinstance(link.operator, Matrix) for stage in self.stages for link in stage.links)


def build_circuit(
    variables: Input, rows: Node, kin: Mapping[Term, Array] | None = None
) -> tuple[Circuit, dict[Term, int]]:
    """The circuit of a graph that `ir.expand` has rewritten, and the stage whose result is each node.

    Nothing is multiplied out, so each weight is the true one rounded once.
    """
    stages = [Stage((), np.zeros((variables.size, 1)))]
    places: dict[Term, int] = {variables: 0}

    def place(node: Node) -> int:
        if node not in places:
            stage = linear_stage(node)
            places[node] = len(stages)
            stages.append(stage)
        return places[node]

    def linear_stage(node: Node) -> Stage:
        terms, offset = build.affine_parts(node)
        links = [
            Link(place(source.operand), _layer(source))
            if matrix.is_identity and isinstance(source, Dense | Conv) and source not in places
            else Link(place(source), operators.from_sparse(matrix))
            for matrix, source in terms
        ]
        return Stage(tuple(links), offset.floats[:, None])

    for term in graph.walk([rows]):
        if isinstance(term, Dense | Conv):
            place(term.operand)  # In the order of the walk, which keeps the recursion shallow.
        elif isinstance(term, Affine):
            for source in term.children:
                if isinstance(source, Affine):
                    place(source)
        elif isinstance(term, Activation | Difference):
            twin = term.twin if isinstance(term, Difference) else term
            stage = replace(
                linear_stage(term.operand), function=twin.function, twin=places.get(twin), kin=(kin or {}).get(term)
            )
            places[term] = len(stages)
            stages.append(stage)
    last = linear_stage(rows)
    return Circuit((*stages, last)), places


def _layer(node: Dense | Conv) -> Operator:
    if isinstance(node, Dense):
        return Matrix(node.weight.floats)
    return Convolution(node.weight.floats, node.geometry, node.transposed, Arrays())
