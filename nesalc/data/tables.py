"""Text tables, as spreadsheets and people save them."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from nesalc.data.files import read_text
from nesalc.diagnostics import InputError, Span


class Row(NamedTuple):
    line: int
    cells: list[str]  # Without surrounding space, and without empty cells at the end.


class Table(NamedTuple):
    separator: str
    rows: list[Row]
    width: int  # Of the last row, with its empty cells.


def read_rows(path: Path) -> list[Row]:
    """The rows that are not empty, titles and header included."""
    return read_table(path).rows


def read_table(path: Path) -> Table:
    text = read_text(path)
    separator = _separator(text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, line, width = [], 1, 0
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells and cells != ["sep="]:  # Excel's way to name the separator.
                rows.append(Row(line, cells))
                width = len(raw)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError.at(Span(str(path), line, 1), f"cannot read this row: {error}", "check its quotes") from None
    return Table(separator, rows, width)


def _separator(text: str) -> str:
    """Judged by the last row, since a title may hold any punctuation. A comma comes last: it may be a decimal mark."""
    last = re.sub(r'"[^"]*"', "", text.rstrip("\n ").rpartition("\n")[2])
    if "\t" in last.strip() and not re.search(r"[,;]\t", last):
        return "\t"
    if last.strip():
        return ";" if ";" in last else ","
    return "\t" if "\t" in last else ","
