"""A text table of numbers: titles and header skipped, each cell at its exact decimal value."""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from nesalc.data.decimals import parse_decimal
from nesalc.data.tables import Row, read_table
from nesalc.diagnostics import Diagnostic, InputError, Span
from nesalc.ir.exact import Array

_NUMBER = re.compile(r"[-+−]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
# These make a row data, so that it is refused and not skipped as a title.
_DAMAGED_NUMBER = re.compile(
    r"[-+−]?(nan|inf|infinity)|#?n/a|#[a-z/0]+[!?]|[-+−(]?[$€£]?\d[-+\de.．,'’\s]*[%$€£)]?", re.IGNORECASE
)
_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(frozen=True)
class NumericTable:
    values: list[Decimal]  # Each spelling once: tables of pixels repeat a few.
    choices: Array  # [row, column], positions in `values`.
    warnings: list[Diagnostic]


def read_numeric_table(path: Path) -> NumericTable:
    return _Reader(path).read()


class NumberCells:
    """Reads the numbers in some rows, and gives errors their place."""

    def __init__(self, path: Path, separator: str, rows: list[Row]) -> None:
        self._path, self._separator, self._rows = path, separator, rows

    @staticmethod
    def is_number(cell: str) -> bool:
        return _NUMBER.fullmatch(cell) is not None

    def number(self, cell: str, place: tuple[Row, int] | None = None) -> Decimal:
        if not cell:
            raise self._bad_cell(cell, "is empty", "fill it in, or remove the row")
        if not _NUMBER.fullmatch(cell):
            spaced = all(map(_NUMBER.fullmatch, re.split("[ \t]+", cell)))
            hint = "separate the columns by commas, semicolons or tabs" if spaced else "write it like 1234.5"
            raise self._bad_cell(cell, f"holds `{cell[:40]}`, which is not a number", hint, place)
        try:
            return parse_decimal(cell.replace(",", ".").replace("−", "-"))
        except ValueError as error:
            raise self._bad_cell(cell, f"cannot be used: {error}", None, place) from None

    def check_decimal_marks(self, cells: list[str]) -> None:
        commas = [cell for cell in cells if "," in cell]
        if not commas:
            return
        hint = "save the table without thousands separators, and with one kind of decimal mark"
        if any("." in cell for cell in cells):
            raise self._bad_cell(commas[0], f"holds `{commas[0]}`, but other cells have a decimal point", hint)
        if self._separator != ";" and all(map(_THOUSANDS.fullmatch, commas)):
            raise self._bad_cell(commas[0], f"holds `{commas[0]}`, whose comma may mark decimals or thousands", hint)

    def _bad_cell(self, cell: str, problem: str, hint: str | None, place: tuple[Row, int] | None = None) -> InputError:
        if place is not None:
            return self.error(*place, problem, hint)
        row = next(row for row in self._rows if cell in row.cells)
        return self.error(row, row.cells.index(cell), problem, hint)

    def error(self, row: Row, column: int, problem: str, hint: str | None) -> InputError:
        return InputError.at(self.span(row, column), f"row {row.line}, column {column + 1} {problem}", hint)

    def span(self, row: Row, column: int = 0) -> Span:
        start = sum(len(cell) + 1 for cell in row.cells[:column]) + 1
        end = start + len("".join(row.cells[column : column + 1]))
        return Span(str(self._path), row.line, start, row.line, end, self._separator.join(row.cells))


class _Reader(NumberCells):
    def __init__(self, path: Path) -> None:
        separator, rows, self._width = read_table(path)
        first = next((i for i, row in enumerate(rows) if _holds_number(row)), None)
        if first is None:
            raise InputError.at(Span(str(path)), "the table holds no numbers")
        self._header = rows[first - 1].cells if first else []
        super().__init__(path, separator, rows[first:])

    def read(self) -> NumericTable:
        spellings: dict[str, int] = {}
        choices = [[spellings.setdefault(cell, len(spellings)) for cell in row.cells] for row in self._rows]
        values = [self.number(cell) for cell in spellings]
        self._check_widths()
        self.check_decimal_marks(list(spellings))
        return NumericTable(values, np.array(choices), self._warnings())

    def _check_widths(self) -> None:
        width = max(len(row.cells) for row in self._rows)
        if len(self._header) <= self._width:  # The rows have a cell for each name, even if it is empty in all of them.
            width = max(width, len(self._header))
        for row in self._rows:
            if len(row.cells) < width:
                hint = f"another row has {width} cells; fill this one in, or remove it"
                raise self.error(row, len(row.cells), "is empty", hint)

    def _warnings(self) -> list[Diagnostic]:
        doubt = self._doubt()
        return [] if doubt is None else [Diagnostic(doubt[0], self.span(self._rows[0]), doubt[1], "warning")]

    def _doubt(self) -> tuple[str, str] | None:
        first, header = self._rows[0].cells, self._header
        if len(first) > 1 and first == [str(i) for i in range(len(first))] and len(header) != len(first):
            return "the first row, 0, 1, ..., is read as data", "remove it if it is a header"
        if len(header) == len(first) and not header[0]:
            return "the first column has no name, and is read as data", "remove it if it numbers the rows"
        whole = (cell.lstrip("-").isdigit() for row in self._rows for cell in row.cells)
        if self._separator == "," and len(first) == 2 and len(header) == 1 and all(whole):
            return "the table is read as two columns under one name", "if its commas mark decimals, write points"
        return None


def _holds_number(row: Row) -> bool:
    return any(_NUMBER.fullmatch(cell) or _DAMAGED_NUMBER.fullmatch(cell) for cell in row.cells)
