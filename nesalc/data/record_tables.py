"""A text table with a header, read as records."""

import re
import unicodedata
from fractions import Fraction
from pathlib import Path

from nesalc.data.numeric_tables import NumberCells
from nesalc.data.tables import Row, Table, read_table
from nesalc.diagnostics import InputError, Span, did_you_mean
from nesalc.ir.printer import number_text
from nesalc.ir.records import Field, RecordType

_TRUTH_VALUES = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
MOST_TITLES = 50

Column = list[Fraction | int]  # A category is its position among the field's.


def heading_of(text: str) -> str:
    """What two names of one column have in common."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def truth_of(cell: str) -> int | None:
    return _TRUTH_VALUES.get(re.sub("[.,]0+$", "", cell.casefold()))


def read_records(path: Path, record: RecordType) -> list[Column]:
    """A column for each field."""
    return columns_of(path, read_table(path), record)


def columns_of(path: Path, table: Table, record: RecordType) -> list[Column]:
    if not table.rows:
        raise InputError.at(Span(str(path)), "the table is empty")
    wanted = {heading_of(field.column) for field in record.fields}
    header = max(table.rows[:MOST_TITLES], key=lambda row: len(wanted.intersection(map(heading_of, row.cells))))
    rows = table.rows[table.rows.index(header) + 1 :]
    cells = NumberCells(path, table.separator, rows)
    places = [_place(header, field, record, cells) for field in record.fields]
    if not rows:
        raise InputError.at(cells.span(header), "the table has a header, but no rows")
    for row in rows:
        if len(row.cells) > len(header.cells):
            hint = f"put quotes around a cell that holds `{table.separator}`"
            raise cells.error(row, len(row.cells) - 1, "has no name in the header", hint)
    numeric = [place for place, field in zip(places, record.fields, strict=True) if field.kind in ("int", "real")]
    columns: list[Column] = [[] for _ in places]
    known: list[dict[str, Fraction | int]] = [{} for _ in places]
    for row in rows:
        for column, seen, place, field in zip(columns, known, places, record.fields, strict=True):
            cell = row.cells[place] if place < len(row.cells) else ""
            column.append(seen[cell] if cell in seen else seen.setdefault(cell, _value(cell, field, row, place, cells)))
    cells.check_decimal_marks(
        [cell for seen, place in zip(known, places, strict=True) if place in numeric for cell in seen]
    )
    return columns


def _place(header: Row, field: Field, record: RecordType, cells: NumberCells) -> int:
    places = [place for place, cell in enumerate(header.cells) if heading_of(cell) == heading_of(field.column)]
    if len(places) > 1:
        raise cells.error(header, places[1], f"is named `{field.column}`, like column {places[0] + 1}", "rename one")
    if not places:
        hint = did_you_mean(field.column, header.cells) or f'`{field.name} as "..."` gives a field another column'
        message = f"row {header.line}, the header, has no column `{field.column}` for the record `{record.name}`"
        raise InputError.at(cells.span(header), message, hint)
    return places[0]


def _value(cell: str, field: Field, row: Row, place: int, cells: NumberCells) -> Fraction | int:
    def invalid(problem: str, hint: str | None) -> InputError:
        return cells.error(row, place, f"holds `{cell[:40]}`, but `{field.name}` {problem}", hint)

    if not cell:
        raise cells.error(row, place, f"is empty, but `{field.name}` needs a value", "fill it in, or remove the row")
    if field.kind == "category":
        # A cell has lost the space around it, which a model may have been trained with.
        names = [each.strip() for each in field.categories]
        if (name := unicodedata.normalize("NFC", cell)) not in names:
            choices = ", ".join(f"`{each}`" for each in field.categories[:12]) + ", ..." * (len(field.categories) > 12)
            raise invalid("has no such category", did_you_mean(name, field.categories) or f"it has {choices}")
        return field.categories.index(name) if name in field.categories else names.index(name)
    if field.kind == "bool":
        if (truth := truth_of(cell)) is None:
            raise invalid("is a truth value", "write 1, true or yes, or else 0, false or no")
        return truth
    number = Fraction(cells.number(cell, (row, place)))
    if field.kind == "int" and number.denominator != 1:
        raise invalid("is a whole number", "save the table without thousands separators, or declare the field `real`")
    for limit, sign, words in ((field.least, -1, "at least"), (field.greatest, 1, "at most")):
        if limit is not None and sign * (number - limit) > 0:
            raise invalid(f"is {words} {number_text(limit)}", "widen the field's range, or remove the row")
    return number
