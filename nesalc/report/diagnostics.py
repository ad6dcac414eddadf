"""Diagnostics as a compiler prints them: the place, the marked source line, and what to do."""

import sys
import unicodedata
from collections.abc import Iterable

from nesalc.diagnostics import Diagnostic, Span
from nesalc.report.style import Colour, Paint

_COLOURS: dict[str, Colour] = {"error": "red", "warning": "yellow", "note": "blue"}
_WIDTH = 110  # Of a quoted line. Generated files have lines of megabytes.
_PLAIN = Paint()


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    paint = Paint.for_stream(sys.stderr)
    for diagnostic in diagnostics:
        print(render(diagnostic, paint), file=sys.stderr)


def render(diagnostic: Diagnostic, paint: Paint = _PLAIN) -> str:
    span, colour = diagnostic.span, _COLOURS[diagnostic.severity]
    lines = [f"{paint(place(span) + ':', 'bold')} {paint(diagnostic.severity + ':', colour)} {diagnostic.message}"]
    if span is not None and span.line and span.source_line.strip() and diagnostic.severity != "note":
        before, marked, after = _excerpt(span)
        gutter = f"{span.line:>4} | "
        marks = " " * _cells(before) + paint("^" * max(_cells(marked), 1), colour)
        lines += [paint(gutter, "dim") + before + marked + after, paint("| ".rjust(len(gutter)), "dim") + marks]
    if diagnostic.hint:
        lines.append(f"  {paint('help:', 'blue')} {diagnostic.hint}")
    return "\n".join(lines)


def place(span: Span | None) -> str:
    if span is None:
        return "nesalc"
    return f"{span.file}:{span.line}:{max(span.column, 1)}" if span.line else span.file


def _excerpt(span: Span) -> tuple[str, str, str]:
    """The text before, in and after the span, on its first line."""
    line, start = span.source_line.rstrip(), max(span.column - 1, 0)
    end = len(line) if span.end_line > span.line else max(span.end_column - 1, start + 1)
    first = 0 if len(line) <= _WIDTH else max(start - _WIDTH // 2, 0)
    last = first + _WIDTH
    before = ("..." if first else "") + line[first:start]
    after = line[end:last] + ("..." if last < len(line) else "")
    return _visible(before), _visible(line[start : min(end, last)]), _visible(after)


def _visible(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _cells(text: str) -> int:
    """The columns that a terminal gives to the text."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))
