"""An open program, and translation between its places and the editor's."""

from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from nesalc.diagnostics import Diagnostic, Span
from nesalc.lsp.fields import field_references
from nesalc.lsp.protocol import column_of
from nesalc.semantics import CompileOptions, Source
from nesalc.semantics.program import Analysis
from nesalc.semantics.symbols import Reference
from nesalc.syntax import ast

_SAMPLE = 8  # Instances of a family that are compiled at each keystroke.
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


class Document:
    def __init__(self, uri: str, source: Source, codec: PositionCodec) -> None:
        self.uri, self.source, self._codec = uri, source, codec
        self.analysis = Analysis(source, CompileOptions(sample=_SAMPLE))

    def offset(self, position: types.Position) -> int:
        if position.line >= len(self.source.lines):
            return len(self.source.text)
        line = self.source.lines[position.line]
        return self.source.line_starts[position.line] + column_of(line, position.character, self._codec)

    def range(self, node: ast.Node, source: Source | None = None) -> types.Range:
        source = source or self.source
        return self._range(source.span(node), source)

    def location(self, source: Source, node: ast.Node) -> types.Location:
        uri = self.uri if source is self.source else Path(source.path).resolve().as_uri()
        return types.Location(uri, self.range(node, source))

    def reference_at(self, position: types.Position) -> Reference | None:
        offset = self.offset(position)
        return next((each for each in self.references if each.place.start <= offset <= each.place.end), None)

    @cached_property
    def references(self) -> list[Reference]:
        names = [each for each in self.analysis.references if each.source is self.source]
        return names + field_references(self.analysis)

    def diagnostics(self) -> list[types.Diagnostic]:
        return [self.translate(each) for each in (*self.analysis.errors, *self.analysis.warnings)]

    def translate(self, diagnostic: Diagnostic) -> types.Diagnostic:
        """A message about another file is shown on the first line, with its own place."""
        span = diagnostic.span
        if span is not None and span.line and span.file == str(self.source.path):
            where = self._range(span, self.source)
            message = diagnostic.message + (f"\nhelp: {diagnostic.hint}" if diagnostic.hint else "")
        else:
            where, message = self.range(ast.Node(0, len(self.source.lines[0]))), str(diagnostic)
        return types.Diagnostic(where, message, _SEVERITIES[diagnostic.severity], source="nesalc")

    def _range(self, span: Span, source: Source) -> types.Range:
        def position(line: int, column: int) -> types.Position:
            return types.Position(line - 1, self._codec.client_num_units(source.lines[line - 1][: column - 1]))

        return types.Range(position(span.line, span.column), position(span.end_line, span.end_column))
