"""What a run says about an instance. Results hold no graph, so they are cheap to send and to keep."""

import builtins
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from nesalc.data.decimals import fraction_text
from nesalc.diagnostics import Diagnostic, Span
from nesalc.ir.exact import Array, Exact
from nesalc.ir.query import Instance, Point
from nesalc.outcome import Abstraction, Outcome, Progress, Verdict


@dataclass(frozen=True)
class FailedClause:
    """A part of the postcondition that is false at a counterexample, with the values that it compares."""

    text: str
    span: Span
    values: Mapping[str, Array]


@dataclass(frozen=True)
class Course:
    """A loop at a counterexample. The arrays are [steps + 1, ...]."""

    text: str
    states: Array
    lower: Array  # The constant bounds that the goal puts on them; infinite where it puts none.
    upper: Array
    failing_step: int  # The first by which the goal is known to be false.


@dataclass(frozen=True)
class RecordValue:
    """At a counterexample: an input, or what a network is called on."""

    text: str
    type: str
    fields: Mapping[str, int | float | bool | str]
    is_input: bool
    changed: tuple[str, ...] = ()  # The fields that differ from those of the first record of this type.


@dataclass(frozen=True)
class Counterexample:
    inputs: Mapping[str, Array]  # The nearest doubles, in their declared shapes. A record is a structured scalar.
    outputs: Mapping[str, Array]
    replayed: bool  # Whether ONNX Runtime also breaks the property here.
    point: Point = field(repr=False)
    clause: FailedClause | None = None
    references: Mapping[str, Array] = field(default_factory=dict, repr=False)  # The centre of an input's region.
    margin: float | None = None  # By how much it breaks the postcondition, after a search for the worst.
    margin_bound: float | None = None  # It is proved that no input breaks it by this much.
    trajectory: Course | None = field(default=None, repr=False)
    records: tuple[RecordValue, ...] = field(default=(), repr=False)

    @property
    def exact(self) -> Mapping[str, Any] | None:
        """The inputs as nested lists of strings such as `"1/3"`, where doubles cannot hold them."""
        if all(_fits_doubles(values) for values in self.point.values()):
            return None
        fields = {
            name: part for name, part in self.point.items() if name not in self.inputs and not _fits_doubles(part)
        }
        tensors = {name: _strings(self.point[name], like) for name, like in self.inputs.items() if name in self.point}
        return tensors | {name: fraction_text(part.item()) for name, part in fields.items()}


def _fits_doubles(values: Exact) -> bool:
    return values.is_double or values.fractions() == values.floats.ravel().tolist()


def _strings(values: Exact, like: Array) -> Any:
    return np.reshape(list(map(fraction_text, values.fractions())), like.shape).tolist()


@dataclass(frozen=True)
class Result:
    file: str
    property: str
    instance: Mapping[str, Any]  # A family's variables, as numbers or nested lists.
    verdict: Verdict
    backend: str
    span: Span = field(repr=False)
    seconds: float = 0.0
    vacuous: bool | None = None  # None unless it holds and this was decided.
    reason: str | None = None  # Why it is unknown.
    counterexample: Counterexample | None = field(default=None, repr=False)
    progress: Progress | None = None
    cegar: Abstraction | None = None
    cached: bool = False
    notes: tuple[str, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()  # Warnings about a proof, and notes from loading a row.
    idle_guards: tuple[int, ...] | None = field(default=None, repr=False)  # None until every guard is decided.
    arithmetic: str = "real"
    certified: bool = False  # Whether the auditor accepted the proof.
    advice: str | None = None  # What would most likely help, if it is unknown.
    others: tuple[Counterexample, ...] = field(default=(), repr=False)  # Further counterexamples, on request.

    @builtins.property
    def counterexamples(self) -> tuple[Counterexample, ...]:
        return () if self.counterexample is None else (self.counterexample, *self.others)

    @classmethod
    def of(cls, instance: Instance, outcome: Outcome) -> Self:
        parameters = {name: plain_numbers(value) for name, value in instance.parameters.items()}
        return cls(
            instance.file,
            instance.property,
            parameters,
            outcome.verdict,
            outcome.backend,
            instance.span,
            reason=outcome.reason,
            progress=outcome.progress,
            cegar=outcome.abstraction,
            notes=outcome.notes,
            arithmetic=instance.query.arithmetic,
        )

    def noting(self, diagnostics: Iterable[Diagnostic]) -> Self:
        return replace(self, diagnostics=(*self.diagnostics, *diagnostics))


@dataclass(frozen=True)
class Refusal:
    """Stands for the result of a row that could not be loaded."""

    diagnostics: tuple[Diagnostic, ...]


def plain_numbers(value: Exact | str) -> Any:
    """A number or nested lists of them, whole where all of them are. Beyond the doubles, they are exact strings."""
    if isinstance(value, str):
        return value
    floats = value.floats
    if not value.is_double and (np.isinf(floats) | ((floats == 0) & (value.signs() != 0))).any():
        return _strings(value, floats)
    return (floats.astype(int) if (abs(floats) < 2**53).all() and not (floats % 1).any() else floats).tolist()
