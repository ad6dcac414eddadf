"""Checking the declaration of a record."""

import math
import unicodedata
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import cast

from nesalc.data.record_tables import heading_of
from nesalc.ir.records import Field, FieldKind, RecordType
from nesalc.syntax import ast
from nesalc.syntax.source import Source


def record_type(node: ast.RecordDeclaration, source: Source, number: Callable[[ast.Node], Fraction]) -> RecordType:
    """`number` evaluates an end of a range."""
    _check_distinct(source, ((each.name, each.name.text) for each in node.fields), "field")
    names = [each.column or each.name for each in node.fields]
    _check_distinct(source, ((each, heading_of(each.text)) for each in names), "column")
    return RecordType(node.name.text, tuple(_field(each, source, number) for each in node.fields))


def _field(node: ast.FieldDeclaration, source: Source, number: Callable[[ast.Node], Fraction]) -> Field:
    categories = tuple(unicodedata.normalize("NFC", each.text) for each in node.categories)
    _check_distinct(source, zip(node.categories, categories, strict=True), "category")
    least, greatest = (None if end is None else number(end) for end in (node.least, node.greatest))
    if least is not None and greatest is not None and (math.ceil(least) if node.kind == "int" else least) > greatest:
        raise source.error(node, f"no value of `{node.name.text}` lies in this range", "write `from LEAST to GREATEST`")
    return Field(
        node.name.text, (node.column or node.name).text, cast(FieldKind, node.kind), least, greatest, categories
    )


def _check_distinct(source: Source, entries: Iterable[tuple[ast.Node, str]], noun: str) -> None:
    seen = set()
    for place, text in entries:
        if text in seen:
            raise source.error(place, f"the {noun} `{text}` is listed twice")
        seen.add(text)
