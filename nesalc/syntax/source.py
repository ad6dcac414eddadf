"""A program's text, and places in it."""

import bisect
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from nesalc.data.files import read_text
from nesalc.diagnostics import InputError, Span
from nesalc.syntax.ast import Node


@dataclass(frozen=True, eq=False)
class Source:
    """The path need not exist: it names the text in messages, and paths in the text are relative to it."""

    text: str
    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", re.sub(r"\r\n?", "\n", self.text.removeprefix("\ufeff")))
        object.__setattr__(self, "path", Path(self.path))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(read_text(path), path)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column, from 1."""
        line = bisect.bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def span(self, node: Node) -> Span:
        line, column = self.position(node.start)
        return Span(str(self.path), line, column, *self.position(node.end), self.lines[line - 1])

    def excerpt(self, node: Node) -> str:
        return self.text[node.start : node.end]

    def error(self, node: Node, message: str, hint: str | None = None) -> InputError:
        return InputError.at(self.span(node), message, hint)
