"""All that a run found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Self

from nesalc.diagnostics import Diagnostic
from nesalc.driver.load import Loaded
from nesalc.driver.provenance import Provenance
from nesalc.driver.result import Refusal, Result
from nesalc.driver.totals import Total, totals
from nesalc.outcome import Verdict


@dataclass(frozen=True)
class Report:
    results: tuple[Result, ...]  # In source order.
    errors: tuple[Diagnostic, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    notes: tuple[Diagnostic, ...] = ()
    unfinished: int = 0  # Instances that an interruption left without a result.
    sources: Mapping[tuple[str, str], str] = field(default_factory=dict, repr=False)  # By file and property.
    provenance: Provenance | None = field(default=None, repr=False)
    by: tuple[str, ...] = ()  # The variables to total families by.
    at_least: Fraction | None = None  # The gate: the share of each total that must be proved.

    @classmethod
    def of(cls, loaded: Loaded, answers: Mapping[int, Result | Refusal]) -> Self:
        ordered = [answers[index] for index in sorted(answers)]
        found = [*loaded.errors, *loaded.warnings, *(each for answer in ordered for each in answer.diagnostics)]
        errors, warnings, notes = (
            tuple(each for each in dict.fromkeys(found) if each.severity == severity)
            for severity in ("error", "warning", "note")
        )
        results = tuple(answer for answer in ordered if isinstance(answer, Result))
        return cls(results, errors, warnings, notes, len(loaded.tasks) - len(answers), loaded.sources)

    @property
    def holds(self) -> bool:
        """Whether everything compiled and every instance was proved."""
        return not self.errors and not self.unfinished and all(each.verdict is Verdict.HOLDS for each in self.results)

    def __bool__(self) -> bool:
        return self.holds

    def totals(self, *by: str) -> list[Total]:
        return totals(self.results, by or self.by)

    @property
    def passes_gate(self) -> bool:
        least = 1 if self.at_least is None else self.at_least
        return not self.errors and not self.unfinished and all(each.share() >= least for each in self.totals())

    def exit_status(self, deny_warnings: bool = False) -> int:
        if self.errors:
            return 2
        if deny_warnings and self.warnings:
            return 1
        if self.at_least is not None:
            return 0 if self.passes_gate else 1
        if any(each.verdict is Verdict.VIOLATED for each in self.results):
            return 1
        return 0 if self.holds else 3
