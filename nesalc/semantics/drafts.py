"""A first declaration of a model's record, from its inputs and a table of such rows."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from nesalc.data.numeric_tables import NumberCells
from nesalc.data.record_tables import MOST_TITLES, columns_of, heading_of, truth_of
from nesalc.data.tables import Table, read_table
from nesalc.diagnostics import Diagnostic, InputError, Span, did_you_mean
from nesalc.ir.nodes import Input
from nesalc.ir.printer import field_text
from nesalc.ir.query import Network
from nesalc.ir.records import Field, RecordType
from nesalc.networks import load_network
from nesalc.semantics.calls import exported
from nesalc.syntax.words import RESERVED

_NAME = "Row"
_MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null", "none"}  # In a column of numbers or truth values.


@dataclass(frozen=True)
class Draft:
    text: str  # A program.
    warnings: list[Diagnostic]


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: list[str]  # Each once.
    reader: NumberCells


def draft_record(model: Path, table_path: Path | None) -> Draft:
    network = load_network(model)
    table = None if table_path is None else read_table(table_path)
    columns = _columns(table_path, table, network) if table_path and table else []
    remarks = ["A proof covers only these types and ranges, which are those of the table."] if columns else []
    warnings: list[Diagnostic] = []
    if all(port.size == 1 for port in network.inputs):
        fields = [_named_field(network, port, _column_for(port, columns, table_path)) for port in network.inputs]
        coded = [f.name for f in fields if f.categories and not _takes_strings(network, f)]
        remarks += [f"The model takes `{name}` as a number: list its categories in its order." for name in coded]
    elif len(network.inputs) > 1:
        message = "the model's inputs are neither one for each field nor one vector of them all"
        raise InputError.at(Span(str(model)), message, "pass lists of fields, as in `f([a.age, a.income], [a.sex])`")
    elif not columns:
        raise InputError.at(Span(str(model)), "the model's one input does not name its fields", "give a table")
    else:
        fields = _flat_fields(network.inputs[0], columns, Span(str(table_path)), warnings)
        remarks.append("The model takes one vector: list the fields, and their categories, in its order.")
    record = RecordType(_NAME, tuple(_with_names(fields)))
    lines = [*(f"# {each}" for each in remarks), f"record {_NAME} {{", *(f"  {field_text(f)}," for f in record.fields)]
    lines += ["}", "", f'network model = "{_spellable(model.as_posix(), model)}"']
    for text in (text for field in record.fields for text in (field.column, *field.categories)):
        _spellable(text, table_path or model)
    if table_path and table:
        try:
            columns_of(table_path, table, record)
            lines.append(f'data rows: {_NAME} = "{_spellable(table_path.as_posix(), table_path)}"')
        except InputError as error:
            warnings += [
                replace(each, message=f"the table cannot be `data` as it is: {each.message}", severity="warning")
                for each in error.diagnostics
            ]
    return Draft("".join(f"{line}\n" for line in lines), warnings)


def _takes_strings(network: Network, field: Field) -> bool:
    return field.column in network.vocabularies or exported(field.column) in network.vocabularies


def _spellable(text: str, path: Path) -> str:
    if re.search('["\n\r]', text):
        raise InputError.at(
            Span(str(path)), f"a program's string cannot hold a quote or a line break, as {text!r} does"
        )
    return text


def _key(name: str) -> str:
    return exported(heading_of(name))


def _columns(path: Path, table: Table, network: Network) -> list[_Column]:
    """The header is the first row that names most of the inputs, and is as wide as any."""
    if len(table.rows) < 2:
        raise InputError.at(Span(str(path)), "the table needs a header and a row")
    wanted = {_key(port.name) for port in network.inputs}
    header = max(table.rows[:MOST_TITLES], key=lambda row: (len(wanted & {*map(_key, row.cells)}), len(row.cells)))
    rows = table.rows[table.rows.index(header) + 1 :]
    reader = NumberCells(path, table.separator, rows)
    if not rows or all(map(reader.is_number, header.cells)):
        raise InputError.at(reader.span(header), "the table needs a header that names its columns, and rows below it")
    return [
        _Column(heading, list(dict.fromkeys("".join(row.cells[at : at + 1]) for row in rows)), reader)
        for at, heading in enumerate(header.cells)
        if heading
    ]


def _column_for(port: Input, columns: Sequence[_Column], path: Path | None) -> _Column | None:
    found = next((each for each in columns if _key(each.heading) == _key(port.name)), None)
    if found is None and columns:
        hint = did_you_mean(port.name, [each.heading for each in columns])
        raise InputError.at(Span(str(path)), f"the header has no column for the model's input `{port.name}`", hint)
    return found


def _named_field(network: Network, port: Input, column: _Column | None) -> Field:
    name = port.name
    if column is not None and heading_of(column.heading) != heading_of(name):
        # The table's punctuation, in the model's letter case, fits both.
        same_length = len(column.heading) == len(name)
        pairs = zip(column.heading, name, strict=False)
        name = "".join(theirs if ours == "_" else ours for theirs, ours in pairs) if same_length else column.heading
    if (vocabulary := network.vocabularies.get(port.name)) is not None:
        known = {text.strip() for text in vocabulary.codes}
        seen = [] if column is None or vocabulary.is_closed else [c for c in column.cells if c and c not in known]
        if not (categories := _sorted([*vocabulary.codes, *seen])):
            raise InputError.at(Span(network.path), f"the model knows no string of `{port.name}`", "give a table")
        return Field(name, name, "category", categories=categories)
    if port.name in network.truths:
        return Field(name, name, "bool")
    if column is None:
        return Field(name, name, "int" if port.whole else "real")
    return replace(_field(column), name=name, column=name)


def _flat_fields(port: Input, columns: Sequence[_Column], place: Span, warnings: list[Diagnostic]) -> list[Field]:
    """A last or a first column that is one too many is a label or a row's number."""
    fields = list(map(_field, columns))
    for chosen in (fields, fields[:-1], fields[1:], fields[1:-1]):
        if sum(field.size for field in chosen) == port.size:
            message = "the column `{}` is left out, since the others fill the model's input"
            warnings += [Diagnostic(message.format(f.column), place, None, "note") for f in fields if f not in chosen]
            return chosen
    message = f"the columns make {sum(field.size for field in fields)} numbers, but the model takes {port.size}"
    hint = "remove the fields that it was not trained on; a category takes one place for each of its strings"
    warnings.append(Diagnostic(message, place, hint, "warning"))
    return fields


def _field(column: _Column) -> Field:
    name, cells = column.heading, [cell for cell in column.cells if cell.casefold() not in _MISSING]
    if set(map(truth_of, cells)) == {0, 1}:
        return Field(name, name, "bool")
    if not cells:
        return Field(name, name, "real")
    if not all(map(column.reader.is_number, cells)):
        return Field(name, name, "category", categories=_sorted(list(filter(None, column.cells))))
    column.reader.check_decimal_marks(cells)
    numbers = [Fraction(column.reader.number(cell)) for cell in cells]
    least, greatest = min(numbers), max(numbers)
    if all(each.denominator == 1 for each in numbers):
        return Field(name, name, "int", least, greatest)
    if least < greatest:  # Outward, to two digits of the range's width.
        width = greatest - least
        step = Fraction(10) ** (math.floor(math.log10(width.numerator) - math.log10(width.denominator)) - 1)
        least, greatest = math.floor(least / step) * step, math.ceil(greatest / step) * step
    return Field(name, name, "real", least, greatest)


def _sorted(texts: list[str]) -> tuple[str, ...]:
    """As scikit-learn and pandas order their categories."""
    return tuple(sorted({unicodedata.normalize("NFC", text) for text in texts}))


def _with_names(fields: Sequence[Field]) -> Iterator[Field]:
    taken = set(RESERVED)
    for field in fields:
        letters = "".join(c if f"a{c}".isidentifier() else " " for c in unicodedata.normalize("NFC", field.column))
        name = "_".join(letters.split())
        name = name if name.isidentifier() else f"_{name}"
        while name in taken:
            name += "_"
        taken.add(name)
        yield replace(field, name=name)
