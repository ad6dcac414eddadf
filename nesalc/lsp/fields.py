"""The fields of records as names. Which record an expression has is not known before it is evaluated, so a name
that several records share leads to the first of them."""

from collections.abc import Iterator

from nesalc.ir.records import RecordType
from nesalc.semantics.program import Analysis
from nesalc.semantics.symbols import Kind, Reference, Symbol
from nesalc.syntax import ast
from nesalc.syntax.parser import parse


def field_symbols(analysis: Analysis) -> Iterator[Symbol]:
    for record in analysis.symbols.values():
        if isinstance(record.value, RecordType) and record.source is not None and record.place is not None:
            program = analysis.program if record.source is analysis.source else parse(record.source)
            for node in program.declarations:
                if isinstance(node, ast.RecordDeclaration) and node.name.start == record.place.start:
                    for own, field in zip(node.fields, record.value.fields, strict=True):
                        yield Symbol(field.name, Kind.FIELD, record.source, _as_name(own.name), field)


def field_references(analysis: Analysis) -> list[Reference]:
    """In the analysed file."""
    symbols = list(field_symbols(analysis))
    first = {symbol.name: symbol for symbol in reversed(symbols)}
    declared = [Reference(analysis.source, s.place, s) for s in symbols if s.place and s.source is analysis.source]
    nodes = (node for declaration in analysis.program.declarations for node in declaration.walk()) if symbols else ()
    labels = [node.field for node in nodes if isinstance(node, ast.FieldAccess | ast.Update)]
    return declared + [Reference(analysis.source, _as_name(e), first[e.text]) for e in labels if e.text in first]


def _as_name(label: ast.Label) -> ast.Name:
    return ast.Name(label.start, label.end, label.text)
