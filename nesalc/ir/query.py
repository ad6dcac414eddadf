"""A query is one question for a backend; an instance is a query with what a report says about it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nesalc.diagnostics import Span
from nesalc.ir import logic, reads
from nesalc.ir.exact import Exact
from nesalc.ir.kernels import Kernel
from nesalc.ir.nodes import FALSE, TRUE, Formula, Input, Node, Output
from nesalc.ir.records import ShownRecord
from nesalc.ir.tensor import Tensor

# A value for each input of a query, by name, as a flat vector.
Point = Mapping[str, Exact]


@dataclass(frozen=True)
class Vocabulary:
    """An input of strings takes the code of each, and -1 for any other string."""

    codes: Mapping[str, int]
    is_closed: bool  # The model fails on any other.


@dataclass(frozen=True, eq=False)
class Network:
    """A model, or the part of one between two tensors, as a graph over placeholder inputs."""

    path: str
    inputs: tuple[Input, ...]  # Named as in the model, without a batch axis.
    outputs: Mapping[str, Tensor]
    onnx: bytes = field(repr=False)  # The original nodes of this part, self-contained, for the runtime.
    # The same network on `PartialInput`s. This one's graph may have dropped an argument that it multiplies by zero.
    for_partial_arguments: Callable[[], Network] | None = field(default=None, repr=False)
    vocabularies: Mapping[str, Vocabulary] = field(default_factory=dict)  # Of the inputs that take strings.
    truths: frozenset[str] = frozenset()  # The inputs that take truth values, as 1 and 0.
    kernels: tuple[Kernel | None, ...] = field(default=(), repr=False)  # That may saturate. None has no model.
    has_float16: bool = False

    def __getstate__(self) -> dict[str, object]:
        """Another process gets calls that are already inlined."""
        return vars(self) | {"for_partial_arguments": None}

    def call(self, name: str, arguments: Sequence[Node]) -> Call:
        """Inline the network on these arguments."""
        network = self
        if self.for_partial_arguments is not None and any(each.partial for each in arguments):
            network = self.for_partial_arguments()
        placeholders = dict(zip(network.inputs, arguments, strict=True))
        bodies = reads.substitute([output.node for output in network.outputs.values()], placeholders)
        return Call(name, self, tuple(arguments), tuple(map(Output, bodies)))


@dataclass(frozen=True)
class Call:
    name: str
    network: Network
    arguments: tuple[Node, ...]
    results: tuple[Output, ...]


@dataclass(frozen=True)
class Place:
    """Where the program computes a node, for messages about the operators below it."""

    node: Node
    span: Span
    network: str | None = None  # If the node is the result of a call.


@dataclass(frozen=True)
class Query:
    """Does every input that satisfies the precondition and the premise satisfy the goal?"""

    inputs: tuple[Input, ...]
    precondition: Formula
    goal: Formula
    premise: Formula = TRUE  # The left side of a postcondition that is an implication.
    calls: tuple[Call, ...] = ()  # In an order in which they can run.
    outputs: Mapping[str, Tensor] = field(default_factory=dict)  # What a counterexample reports.
    places: tuple[Place, ...] = ()  # Operands come before what reads them.
    # With `float`, the networks' graphs have noise for their rounding, and the runtime judges a counterexample.
    arithmetic: str = "real"
    overflow: Formula = FALSE  # Where that noise may not cover what the runtime does.
    float_types: Mapping[str, str] = field(default_factory=dict)  # Of the inputs that take only such floats.

    @cached_property
    def stated_negation(self) -> Formula:
        """What a counterexample satisfies, as the user wrote it."""
        return logic.conjoin([self.precondition, self.premise, logic.negate(self.goal)])

    @cached_property
    def negation(self) -> Formula:
        """What a proof must refute."""
        stated = self.stated_negation
        return stated if self.overflow == FALSE else logic.disjoin([stated, self.overflow])


@dataclass(frozen=True)
class Clause:
    """A part of a postcondition, with the source text of the real values that it compares."""

    text: str
    span: Span
    formula: Formula
    values: Mapping[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Trajectory:
    """The states of a loop."""

    text: str
    stacked: Tensor  # [steps + 1, ...]
    states: tuple[Node, ...]


@dataclass(frozen=True)
class Instance:
    file: str
    property: str
    parameters: Mapping[str, Exact | str]  # A family's variables.
    query: Query
    span: Span
    clauses: tuple[Clause, ...] = ()  # The conjuncts of the goal.
    guards: tuple[Clause, ...] = ()  # The left sides in a conjunction of implications.
    time_limit: float | None = None  # From a row of instances.csv.
    trajectories: tuple[Trajectory, ...] = ()
    records: tuple[ShownRecord, ...] = ()
