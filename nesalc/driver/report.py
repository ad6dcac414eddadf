"""All that a run found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from nesalc.diagnostics import Diagnostic
from nesalc.driver.load import Loaded
from nesalc.driver.result import Refusal, Result
from nesalc.outcome import Verdict


@dataclass(frozen=True)
class Report:
    results: tuple[Result, ...]  # In source order.
    errors: tuple[Diagnostic, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    notes: tuple[Diagnostic, ...] = ()
    unfinished: int = 0  # Instances that an interruption left without a result.
    sources: Mapping[tuple[str, str], str] = field(default_factory=dict, repr=False)  # By file and property.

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
        return self.exit_status() == 0

    def __bool__(self) -> bool:
        return self.holds

    def exit_status(self, deny_warnings: bool = False) -> int:
        verdicts = {result.verdict for result in self.results}
        if self.errors:
            return 2
        if Verdict.VIOLATED in verdicts or (deny_warnings and self.warnings):
            return 1
        return 3 if Verdict.UNKNOWN in verdicts or self.unfinished else 0
