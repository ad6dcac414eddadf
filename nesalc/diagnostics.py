"""Errors and warnings as data. They are rendered at the edge, in `report`."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True, slots=True)
class Span:
    """A place in a file. Lines and columns count from 1 and the end is exclusive; line 0 is the whole file."""

    file: str
    line: int = 0
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    source_line: str = ""


@dataclass(frozen=True, slots=True)
class Diagnostic:
    message: str
    span: Span | None = None
    hint: str | None = None
    severity: Literal["error", "warning", "note"] = "error"

    def __str__(self) -> str:
        span = self.span
        place = "" if span is None else f"{span.file}:{span.line}:{span.column}: " if span.line else f"{span.file}: "
        return f"{place}{self.message}" + (f" ({self.hint})" if self.hint else "")


class InputError(Exception):
    """A fault in the user's files or call."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    @classmethod
    def at(cls, span: Span | None, message: str, hint: str | None = None) -> Self:
        return cls(Diagnostic(message, span, hint))

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    matches = difflib.get_close_matches(name, list(known), n=1)
    return f"did you mean `{matches[0]}`?" if matches else None
