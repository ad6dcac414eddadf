"""The records of a counterexample as tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nesalc.driver.naming import numbers
from nesalc.driver.result import RecordValue

_MOST_COLUMNS = 6
_WIDEST_HEADING = 32
_CHANGED = "*"


def record_tables(records: Sequence[RecordValue]) -> list[str]:
    """One for each type, with a row for each field. A value that differs from the first record's is marked."""
    types = dict.fromkeys(record.type for record in records)
    return [line for name in types for line in _table([each for each in records if each.type == name][:_MOST_COLUMNS])]


def _table(records: list[RecordValue]) -> list[str]:
    first = records[0].fields
    rows = [[records[0].type, *(_heading(each.text) for each in records)]]
    for name, value in first.items():
        cells = (_cell(each.fields[name]) + f" {_CHANGED}" * (each.fields[name] != value) for each in records)
        rows.append([name, *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _heading(text: str) -> str:
    return text if len(text) <= _WIDEST_HEADING else f"{text[: _WIDEST_HEADING - 3]}..."


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    return str(value).lower() if isinstance(value, int) else numbers(np.asarray(value))
