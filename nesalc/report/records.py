"""The records of a counterexample as tables, with a column for each record and a row for each field."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from nesalc.driver.result import RecordValue

_MOST_COLUMNS = 6
_WIDEST_HEADING = 32
_CHANGED = "*"


def record_lines(records: Sequence[RecordValue]) -> Iterator[str]:
    for shown, omitted in _by_type(records):
        rows = [[shown[0].type, *(_heading(each.text) for each in shown)]]
        for name in shown[0].fields:
            rows.append([name, *(_cell(each.fields[name]) + f" {_CHANGED}" * (name in each.changed) for each in shown)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        yield from [omitted] if omitted else []


def render_records(records: Sequence[RecordValue]) -> str:
    parts = []
    for shown, omitted in _by_type(records):
        head = "".join(f"<th>{escape(text)}</th>" for text in (shown[0].type, *(each.text for each in shown)))
        rows = (f"<th>{escape(name)}</th>{''.join(_marked(each, name) for each in shown)}" for name in shown[0].fields)
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        parts.append(f'<table class="rows records"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>')
        parts += [f"<p><small>{omitted}</small></p>"] if omitted else []
    return "".join(parts)


def _by_type(records: Sequence[RecordValue]) -> Iterator[tuple[list[RecordValue], str]]:
    """The records to show, and words for the rest."""
    for name in dict.fromkeys(record.type for record in records):
        own = [each for each in records if each.type == name]
        more = len(own) - _MOST_COLUMNS
        yield own[:_MOST_COLUMNS], f"and {more:,} more, which the JSON has" if more > 0 else ""


def _marked(record: RecordValue, name: str) -> str:
    text = escape(_cell(record.fields[name]))
    return f"<td><mark>{text}</mark></td>" if name in record.changed else f"<td>{text}</td>"


def _heading(text: str) -> str:
    return text if len(text) <= _WIDEST_HEADING else f"{text[: _WIDEST_HEADING - 3]}..."


def _cell(value: Any) -> str:
    """With all the digits that a model sees, since the last may decide a tree's test."""
    if not isinstance(value, float):
        return f'"{value}"' if isinstance(value, str) else str(value).lower()
    with np.errstate(over="ignore"):
        single = np.float32(value + 0.0)
    return repr(float(str(single)) if float(single) == value else value).removesuffix(".0").replace("nan", "undefined")
