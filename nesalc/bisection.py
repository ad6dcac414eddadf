"""Bisecting a constant for the value at which a property stops holding."""

import builtins
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import pairwise, product
from typing import Any, Self

from nesalc.analysis.simplify import violation
from nesalc.diagnostics import InputError
from nesalc.driver.implication import Profile
from nesalc.driver.load import choices, compile_source, unknown_names
from nesalc.driver.options import LoadOptions, RunOptions
from nesalc.driver.result import Counterexample, Result, plain_numbers
from nesalc.driver.run import run_instances
from nesalc.ir.query import Instance
from nesalc.outcome import Verdict
from nesalc.semantics import Source

_DEFAULT_STEPS = 1000
_FINEST = Fraction(1, 10**13)  # Relative to the range's ends. JSON's doubles could not tell finer values apart.
_SAMPLES = 8  # Steps across the range at which the formula is compared, besides the values tried.
_LEAST_SHARE = 0.02  # Of its time, below which a search stops.


@dataclass(frozen=True)
class Range:
    name: str
    low: Fraction
    high: Fraction
    tolerance: Fraction

    @classmethod
    def checked(cls, name: str, low: Fraction, high: Fraction, tolerance: Fraction | None) -> Self:
        if low >= high:
            raise InputError.at(None, "the range is empty", "give its lower end first")
        tolerance = (high - low) / _DEFAULT_STEPS if tolerance is None else tolerance
        if tolerance < (least := _FINEST * max(abs(low), abs(high))):
            hint = f"for this range it must be at least {float(least):g}"
            raise InputError.at(None, "the tolerance is too small", hint)
        return cls(name, low, high, tolerance)


@dataclass(frozen=True)
class Probe:
    value: Fraction
    result: Result


@dataclass(frozen=True)
class Bracket:
    """The closest pair of verdicts that were obtained."""

    property: str
    instance: Mapping[str, Any]  # The family's other variables.
    holds: Probe | None
    violated: Probe | None
    unknown: tuple[Probe, ...]
    monotone: bool  # Whether the formula at each value compared implies that at the next, all one way.
    finished: bool  # The pair is within the tolerance, or both ends of the range have one verdict.

    @builtins.property
    def holds_at(self) -> float | None:
        return float(self.holds.value) if self.holds else None

    @builtins.property
    def violated_at(self) -> float | None:
        return float(self.violated.value) if self.violated else None

    @builtins.property
    def vacuous(self) -> bool | None:
        return self.holds.result.vacuous if self.holds else None

    @builtins.property
    def counterexample(self) -> Counterexample | None:
        return self.violated.result.counterexample if self.violated else None


@dataclass
class _Search:
    """For one property, and one value of each of its family's other variables."""

    first: Instance
    seconds: float  # Still to spend.
    profiles: dict[Fraction, Profile] = field(default_factory=dict)
    results: dict[Fraction, Result] = field(default_factory=dict)

    def probes(self, verdict: Verdict) -> list[Probe]:
        return [Probe(value, result) for value, result in sorted(self.results.items()) if result.verdict is verdict]

    def direction(self) -> int:
        """1 if larger values only add counterexamples, -1 if they only remove some, and else 0."""
        steps = list(pairwise(self.profiles[value] for value in sorted(self.profiles)))
        if all(lower.implies(upper) for lower, upper in steps):
            return 1
        return -1 if all(upper.implies(lower) for lower, upper in steps) else 0

    def ends(self) -> tuple[Probe | None, Probe | None]:
        holding, violated = self.probes(Verdict.HOLDS), self.probes(Verdict.VIOLATED)
        if holding and violated:
            return min(product(holding, violated), key=lambda pair: abs(pair[0].value - pair[1].value))
        hardest, easiest = (0, -1) if self.direction() < 0 else (-1, 0)
        return holding[hardest] if holding else None, violated[easiest] if violated else None

    def bracket(self, span: Range) -> Bracket:
        others = {name: plain_numbers(value) for name, value in self.first.parameters.items() if name != span.name}
        holds, violated = self.ends()
        unknown = tuple(self.probes(Verdict.UNKNOWN))
        if holds and violated:
            finished = abs(holds.value - violated.value) <= span.tolerance
        else:
            finished = len(self.results) > 1 and not unknown
        return Bracket(self.first.property, others, holds, violated, unknown, self.direction() != 0, finished)

    def next_value(self, span: Range) -> Fraction | None:
        """The middle of the widest gap between unlike verdicts, so an unknown is closed in on from both sides."""
        if untried := [end for end in (span.low, span.high) if end not in self.results]:
            return untried[0]
        holds, violated = self.ends()
        low, high = sorted((holds.value, violated.value)) if holds and violated else (span.low, span.high)
        values = sorted(value for value in self.results if low <= value <= high)
        gaps = [(a, b) for a, b in pairwise(values) if self.results[a].verdict is not self.results[b].verdict]
        if not holds and not violated and len(values) == 2:
            gaps = [(low, high)]
        gaps = [(a, b) for a, b in gaps if b - a > span.tolerance / 4]
        if high - low <= span.tolerance or not gaps:
            return None
        return _short_middle(*max(gaps, key=lambda gap: gap[1] - gap[0]))


class Thresholds:
    """One search for each instance. They advance together, so that a family uses every core."""

    def __init__(self, source: Source, span: Range, load: LoadOptions, run: RunOptions) -> None:
        self._source, self._span, self._load, self._run = source, span, load, run
        compilation = compile_source(source, load, {span.name: span.low})
        if faults := unknown_names(load, compilation.names, compilation.properties):
            raise InputError(*faults)
        self.warnings = compilation.warnings
        self._constants = compilation.names
        variables = {name for names in compilation.variables.values() for name in names}
        self._searches = {
            self._key(each): _Search(each, run.time_limit(each))
            for each in compilation.instances
            if span.name in self._constants or span.name in each.parameters
        }
        if not self._searches:
            hint = choices(span.name, variables | self._constants)
            raise InputError.at(None, f"no property has a const or a family's variable `{span.name}`", hint)
        self._survey()

    def narrow(self) -> None:
        """If this is interrupted, `brackets` gives what is known so far."""
        while trials := self._next_trials():
            results = run_instances([instance for _, _, instance in trials], replace(self._run, timeout=None))
            for (search, value, _), result in zip(trials, results, strict=True):
                search.results[value] = result
                search.seconds -= result.seconds

    def brackets(self) -> list[Bracket]:
        return [search.bracket(self._span) for search in self._searches.values()]

    def _survey(self) -> None:
        span = self._span
        for step in range(_SAMPLES + 1):
            value = span.low + (span.high - span.low) * step / _SAMPLES
            instances = self._compile(self._load, {span.name: value})
            for key, search in self._searches.items():
                search.profiles[value] = Profile.of(violation(self._find(instances, key).query))
        if all(len({each.key for each in search.profiles.values()}) == 1 for search in self._searches.values()):
            hint = "name a const or a family's variable that a property uses"
            raise InputError.at(None, f"no property changes with `{span.name}` over this range", hint)

    def _next_trials(self) -> list[tuple[_Search, Fraction, Instance]]:
        trials = []
        compiled: dict[Hashable, dict[Hashable, Instance]] = {}
        for key, search in self._searches.items():
            out_of_time = search.seconds < _LEAST_SHARE * self._run.time_limit(search.first)
            if out_of_time or (value := search.next_value(self._span)) is None:
                continue
            pins = self._pins(search.first) | {self._span.name: value}
            if (program := (search.first.property, *pins.items())) not in compiled:
                compiled[program] = self._compile(replace(self._load, only=search.first.property), pins)
            instance = self._find(compiled[program], key)
            search.profiles[value] = Profile.of(violation(instance.query))
            # Half of what is left, so that one hard value cannot end the search.
            trials.append((search, value, replace(instance, time_limit=search.seconds / 2)))
        return trials

    def _pins(self, instance: Instance) -> dict[str, Fraction]:
        """Fixing the other variables spares compiling a whole family for each of its instances."""
        numbers = {name: value for name, value in instance.parameters.items() if not isinstance(value, str)}
        scalars = {name: value for name, value in numbers.items() if not value.shape}
        return {name: value.item() for name, value in scalars.items() if name not in self._constants}

    def _compile(self, load: LoadOptions, pins: Mapping[str, Fraction]) -> dict[Hashable, Instance]:
        return {self._key(each): each for each in compile_source(self._source, load, pins).instances}

    def _key(self, instance: Instance) -> Hashable:
        others = (value for name, value in instance.parameters.items() if name != self._span.name)
        return instance.property, *(value if isinstance(value, str) else tuple(value.fractions()) for value in others)

    def _find(self, instances: Mapping[Hashable, Instance], key: Hashable) -> Instance:
        if key not in instances:
            message = f"the instances of this family change with `{self._span.name}`"
            raise InputError.at(self._searches[key].first.span, message, "search for the family's variable instead")
        return instances[key]


def _short_middle(low: Fraction, high: Fraction) -> Fraction:
    """A short decimal near the middle, so that the value reads, prints and is typed back exactly."""
    return round((low + high) / 2, -math.floor(math.log10((high - low) / 8)))
