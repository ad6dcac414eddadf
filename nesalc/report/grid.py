"""A family laid out by its variables."""

from dataclasses import dataclass
from typing import Self

from nesalc.driver.naming import numbers
from nesalc.driver.result import Result


@dataclass(frozen=True)
class Grid:
    """The last variable that varies runs across, and the others down."""

    corner: str  # The variables' names.
    columns: list[str]
    rows: dict[str, dict[str, Result]]  # By row and column. A family need not fill its grid.

    @classmethod
    def of(cls, family: list[Result]) -> Self | None:
        """None where a variable is a tensor, or its values do not tell the instances apart."""
        first = family[0].instance
        varying = [name for name in first if any(each.instance[name] != first[name] for each in family)]
        if not varying or any(isinstance(each.instance[name], list) for each in family for name in varying):
            return None
        *down, across = varying
        rows: dict[str, dict[str, Result]] = {}
        for result in family:
            label = ", ".join(numbers(result.instance[name]) for name in down)
            rows.setdefault(label, {})[numbers(result.instance[across])] = result
        if sum(map(len, rows.values())) < len(family):
            return None
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        return cls(", ".join(down) + " \\ " * bool(down) + across, columns, rows)
