"""A graph in floats, laid out for bounding: a list of stages, each an affine map and perhaps an operator."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nesalc import ops, work
from nesalc.bounds import maps
from nesalc.bounds.maps import Convolution, LinearMap, Matrix
from nesalc.bounds.quantisers import Aside
from nesalc.bounds.twins import Difference
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Input, Node, State, Term
from nesalc.ops.definition import Enclosure, Primitive, Relaxation
from nesalc.ops.noise import Noise, is_noise

# The time that a pass spends on one neuron besides its weights, in multiplications.
_NEURON_COST = 100
_CHUNK_ELEMENTS = 2**19
_LONGEST_COPY = 8  # Rows with more terms are not compared.


class Link(NamedTuple):
    source: int
    map: LinearMap


class Ball(NamedTuple):
    """The weighted sum of the variables' squared distances from the centre is at most 1. Both are columns."""

    centre: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Stage:
    """Applies `operator` to the sum of the links and `bias` [size, 1], which is its *argument*."""

    links: tuple[Link, ...]
    bias: Array
    operator: Primitive | None = None
    twin: int | None = None  # The stage is then the difference to that one, as in `twins.Difference`.
    noise: Array | float = 0.0  # How far the true argument may lie from this sum, beyond the rounding of each weight.
    twin_labels: Array | None = None  # A number for each neuron, which it shares with its twins in other stages.
    is_state: bool = False  # Of a loop.
    originals: Array | None = None  # For each element of the argument, the first that is always equal to it.
    noises: tuple[Link, ...] = ()  # Further terms of the argument, whose sources are the circuit's gauges.

    @property
    def labels(self) -> Array:
        return np.full(self.results, -1) if self.twin_labels is None else self.twin_labels

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def arity(self) -> int:
        return 1 if self.operator is None else self.operator.traits.arity

    @property
    def results(self) -> int:
        return self.size // self.arity

    @property
    def rectifies(self) -> bool:
        return self.operator is not None and self.operator.traits.rectifies and self.twin is None

    def argument(self, results: list[Array]) -> Array:
        total = self.bias
        for source, linear_map in self.links:
            total = total + linear_map.push(results[source])
        return total

    def elements_of(self, neurons: Array) -> Array:
        """The places in the argument that these results read."""
        return np.concatenate([neurons + operand * self.results for operand in range(self.arity)])

    def distinct(self, elements: Array) -> Array:
        """One copy of each."""
        return elements if self.originals is None else np.unique(self.originals[elements])

    def share_bounds(self, arrays: Arrays, argument: Bounds) -> None:
        """Give each copy the bounds of its original."""
        for side in argument if self.originals is not None else ():
            side[:] = side[arrays.put_indices(np.asarray(self.originals))]

    def relax(self, arrays: Arrays, argument: Bounds) -> Relaxation:
        if self.operator is None or self.twin is not None:
            raise TypeError("only the stage of an operator itself can be relaxed alone")
        return self.operator.relax(arrays, argument)

    def enclose(self, arrays: Arrays, argument: Bounds, earlier: Mapping[int, Enclosure]) -> Enclosure:
        if self.operator is None or self.twin is None:
            return self.relax(arrays, argument)
        return self.operator.relax_difference(earlier[self.twin], argument)


class Gauge(NamedTuple):
    """A runtime's rounding error, whose size follows the argument of a stage that is no part of any pass."""

    stage: Stage
    noise: Noise


@dataclass(frozen=True, eq=False)
class Circuit:
    """Stage 0 holds the variables, and the last stage the rows: the values that a query compares with zero."""

    stages: tuple[Stage, ...]
    arrays: Arrays = field(default_factory=Arrays)
    ball: Ball | None = None  # Only points within it count.
    gauges: tuple[Gauge, ...] = ()

    def to(self, arrays: Arrays) -> Circuit:
        if arrays == self.arrays:
            return self

        def moved(stage: Stage) -> Stage:
            return replace(
                stage,
                links=tuple(Link(source, linear_map.to(arrays)) for source, linear_map in stage.links),
                noises=tuple(Link(source, linear_map.to(arrays)) for source, linear_map in stage.noises),
                bias=arrays.put(stage.bias),
                noise=arrays.put(arrays.precision.raised(np.asarray(stage.noise))),
            )

        gauges = tuple(Gauge(moved(stage), noise) for stage, noise in self.gauges)
        return replace(self, stages=tuple(map(moved, self.stages)), gauges=gauges, arrays=arrays)

    @cached_property
    def links(self) -> list[tuple[Link, ...]]:
        return [stage.links for stage in self.stages]

    @cached_property
    def image_shapes(self) -> list[set[tuple[int, int, int]]]:
        """For each stage, how the convolutions that make or read it lay it out."""
        shapes: list[set[tuple[int, int, int]]] = [set() for _ in self.stages]
        for index, stage in enumerate(self.stages):
            for source, linear_map in stage.links:
                if isinstance(linear_map, Convolution):
                    shapes[source].add(linear_map.shapes[0])
                    shapes[index].add(linear_map.shapes[1])
        return shapes

    @cached_property
    def reads_a_box(self) -> list[bool]:
        """For each stage, whether it reads only values that vary each by itself: the variables, or copies of them."""
        copies = (
            len(s.links) == 1 and not (s.operator or s.links[0].source) and s.links[0].map.is_selection
            for s in self.stages
        )
        sources = ({source for source, _ in links} for links in self.links)
        boxes = {0, *(index for index, is_copy in enumerate(copies) if is_copy)}
        return [self.ball is None and len(read) < 2 and read <= boxes for read in sources]

    @cached_property
    def costs(self) -> list[int]:
        """The time of one pass for one column from each stage down, in multiplications."""
        own = [_NEURON_COST * stage.size + sum(link.map.cost for link in stage.links) for stage in self.stages]
        return [int(total) for total in np.cumsum(own)]

    @property
    def cost(self) -> int:
        return self.costs[-1]

    def charge(self, columns: float, calls: int, top: int = -1, bottom: int = 0) -> None:
        """Count a pass between two stages, with so many calls of the array library for each stage."""
        products = (
            (self.costs[top] - (bottom and self.costs[bottom]))
            * columns
            * work.MULTIPLICATION
            * (1 if self.arrays.single else 2)
        )
        work.charge(products / self.arrays.batch_scale + 1e-6 * calls * (top % len(self.stages) - bottom))

    @cached_property
    def chunk(self) -> int:
        """How many columns to pass through at once: enough for fast products, few enough for the cache."""
        return max(16, _CHUNK_ELEMENTS * self.arrays.batch_scale // max(stage.size for stage in self.stages))

    @cached_property
    def rounding(self) -> tuple[float, ...]:
        """For each stage, a bound on the relative error of any sum that a pass takes over it."""
        additions = 2 * sum(len(stage.links) + 1 for stage in self.stages)
        lengths = [max([stage.size, *(self.stages[s].size for s, _ in stage.links)]) for stage in self.stages]
        return tuple(self.arrays.precision.of_sum(length + additions) for length in lengths)

    @cached_property
    def gauge_rounding(self) -> float:
        """The same for the sums in gauges."""
        stages = [*self.stages, *(each.stage for each in self.gauges)]
        return self.arrays.precision.of_sum(2 * max(each.size + len(each.links + each.noises) for each in stages))

    @cached_property
    def only_rectifies(self) -> bool:
        return all(stage.operator is None or stage.rectifies for stage in self.stages)

    @cached_property
    def all_dense(self) -> bool:
        stages = [*self.stages, *(each.stage for each in self.gauges)]
        return all(isinstance(link.map, Matrix) for stage in stages for link in stage.links)


def build_circuit(
    variables: Input, rows: Node, labels: Mapping[Term, Array] | None = None
) -> tuple[Circuit, dict[Term, int]]:
    """The circuit of a graph that `ops.expand` has rewritten, and the stage whose result is each node.

    Nothing is multiplied out, so each weight is the true one rounded once.
    """
    builder = _Builder(variables, labels or {})
    for term in graph.walk([rows]):
        builder.add(term)
    last = builder.linear_stage(rows)
    return Circuit((*builder.stages, last), gauges=tuple(builder.gauges)), builder.places


class _Builder:
    def __init__(self, variables: Input, labels: Mapping[Term, Array]) -> None:
        self.stages = [Stage((), np.zeros((variables.size, 1)))]
        self.places: dict[Term, int] = {variables: 0}
        self.gauges: list[Gauge] = []
        self._gauge_places: dict[Node, int] = {}
        self._errors: set[Term] = set()  # Noise, and what is linear in noise alone.
        self._labels = labels

    def add(self, term: Term) -> None:
        if is_noise(term):
            self._errors.add(term)
            self._gauge(term)
        elif self._errors and _is_homogeneous(term) and self._errors.issuperset(term.children):
            self._errors.add(term)
        elif isinstance(term, Dense | Conv):
            self._place(term.operand)  # In the order of the walk, which keeps the recursion shallow.
        elif isinstance(term, Affine):
            for source in term.children:
                if isinstance(source, Affine) and source not in self._errors:
                    self._place(source)
        elif isinstance(term, State | Aside):
            self._append(term, replace(self.linear_stage(term.operand), is_state=isinstance(term, State)))
        elif isinstance(term, Apply | Difference):
            layer, operands = (term.twin, [term.operand]) if isinstance(term, Difference) else (term, term.operands)
            stage = self.linear_stage(argument := build.concat(operands))
            stage = replace(stage, originals=_originals(argument)) if len(operands) > 1 else stage
            twin, labels = self.places.get(layer), self._labels.get(term)
            self._append(term, replace(stage, operator=ops.primitive(layer.op), twin=twin, twin_labels=labels))

    def linear_stage(self, node: Node) -> Stage:
        terms, offset = build.affine_parts(node)
        links, noises = list[Link](), list[Link]()
        for matrix, source in terms:
            found, kept = (self._gauge, noises) if source in self._errors else (self._place, links)
            if matrix.is_identity and isinstance(source, Dense | Conv) and source not in self.places:
                kept.append(Link(found(source.operand), _layer(source)))
            else:
                kept.append(Link(found(source), maps.from_sparse(matrix)))
        return Stage(tuple(links), offset.floats[:, None], noises=tuple(noises))

    def _append(self, term: Term, stage: Stage) -> None:
        self.places[term] = len(self.stages)
        self.stages.append(stage)

    def _place(self, node: Node) -> int:
        if node not in self.places:
            self._append(node, self.linear_stage(node))
        return self.places[node]

    def _gauge(self, node: Node) -> int:
        if node not in self._gauge_places:
            definition = ops.of(node.op) if is_noise(node) else Noise(1, 0, 0)
            assert isinstance(definition, Noise)
            stage = self.linear_stage(node.operand if is_noise(node) else node)
            self._gauge_places[node] = len(self.gauges)
            self.gauges.append(Gauge(stage, definition))
        return self._gauge_places[node]


def _is_homogeneous(term: Term) -> bool:
    return isinstance(term, Dense | Conv) or (isinstance(term, Affine) and not term.offset.signs().any())


def _originals(argument: Node) -> Array | None:
    """A product of matrices repeats each factor many times, and one bound serves all its copies."""
    if not (isinstance(argument, Affine) and argument.terms):
        return None
    matrix, _ = argument.side_by_side
    if (longest := int(matrix.row_counts.max())) > _LONGEST_COPY:
        return None
    rows, places = (
        np.zeros((matrix.height, 2 * longest + 1), int),
        np.arange(matrix.count) - matrix.row_starts[matrix.rows],
    )
    rows[matrix.rows, places], rows[matrix.rows, longest + places] = matrix.columns + 1, matrix.values.ranks()
    rows[:, -1] = argument.offset.ranks()
    originals = first_of_equals(rows)
    return None if (originals == np.arange(len(rows))).all() else originals


def first_of_equals(rows: Array) -> Array:
    _, firsts, groups = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return np.asarray(firsts[groups.ravel()])


def _layer(node: Dense | Conv) -> LinearMap:
    if isinstance(node, Dense):
        return maps.from_dense(node.weight.signed_floats)
    return Convolution(node.weight.signed_floats, node.geometry, node.transposed, Arrays())
