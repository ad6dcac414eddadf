"""Counting a family's verdicts, as a whole or for each value of some of its variables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from nesalc.data.decimals import parse_decimal
from nesalc.driver.result import Result
from nesalc.outcome import Verdict


@dataclass(frozen=True)
class Total:
    file: str
    property: str
    instance: Mapping[str, Any]  # The values that this group has in common.
    holds: int
    violated: int
    unknown: int
    proved: int  # Those that hold, and are known not to do so vacuously.

    def count(self) -> int:
        return self.holds + self.violated + self.unknown

    def share(self) -> Fraction:
        return Fraction(self.proved, self.count())


def totals(results: Iterable[Result], by: Sequence[str] = ()) -> list[Total]:
    """In source order. A property that has none of the variables is one group."""
    groups: dict[tuple[str, str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.file, result.property, repr(_common(result, by))), []).append(result)
    return [_total(group, by) for group in groups.values()]


def parse_share(text: str) -> Fraction:
    """Exactly what `0.95`, `95%` or `19/20` says. Raises `ValueError` for anything else."""
    number, whole = text.strip().removesuffix("%"), 100 if "%" in text else 1
    try:
        share = Fraction(*(Fraction(parse_decimal(part)) for part in number.split("/", 1))) / whole
    except (ValueError, ArithmeticError):
        share = None
    if share is None or not 0 <= share <= 1:
        raise ValueError(f"expected a share from 0 to 1, such as 0.95 or 95%, not `{text}`")
    return share


def _common(result: Result, by: Sequence[str]) -> dict[str, Any]:
    return {name: result.instance[name] for name in by if name in result.instance}


def _total(group: list[Result], by: Sequence[str]) -> Total:
    first, verdicts = group[0], [each.verdict for each in group]
    holds, violated, unknown = map(verdicts.count, (Verdict.HOLDS, Verdict.VIOLATED, Verdict.UNKNOWN))
    proved = sum(each.vacuous is False for each in group)
    return Total(first.file, first.property, _common(first, by), holds, violated, unknown, proved)
