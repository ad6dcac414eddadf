"""What names mean at one place of an expansion, and how to quote an expression from there."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nesalc.diagnostics import Span
from nesalc.syntax import ast
from nesalc.syntax.source import Source

_LONGEST_QUOTE = 160
_COMMENTS = re.compile(r'("[^"\n]*")|#.*')


@dataclass(frozen=True, eq=False, slots=True)
class Scope:
    source: Source
    values: dict[str, Any]  # Values, networks and functions. A faulty or unknown name has None.
    spellings: Mapping[str, Phrase | str] = field(default_factory=dict)  # For parameters and loop variables.
    caller: Phrase | None = None  # Inside the standard library: the user's call.
    repeats: int = 1  # The product of the lengths of the loops around this place.

    def extended(self, name: str, value: object, repeats: int, text: str | None = None) -> Scope:
        """`text` is the value's own, if it is a string."""
        spelling = str(value) if isinstance(value, int) else name if text is None else f'"{text}"'
        values, spellings = {**self.values, name: value}, {**self.spellings, name: spelling}
        return Scope(self.source, values, spellings, self.caller, repeats)


@dataclass(eq=False)
class Phrase:
    """An expression where it was evaluated."""

    node: ast.Node
    scope: Scope

    @property
    def span(self) -> Span:
        return self.scope.source.span(self.node) if self.scope.caller is None else self.scope.caller.span

    @cached_property
    def text(self) -> str:
        """On one line, and in the caller's terms: `y[c] > y[j]` reads `scores[3] > scores[0]`."""
        text, spellings = self.scope.source.text, self.scope.spellings
        pieces, done = [], self.node.start
        for name in self.node.walk() if spellings else ():
            if isinstance(name, ast.Name) and name.text in spellings:
                pieces += [text[done : name.start], self._spell(name)]
                done = name.end
        quote = " ".join(_COMMENTS.sub(r"\1", "".join([*pieces, text[done : self.node.end]])).split())
        return quote if len(quote) <= _LONGEST_QUOTE else f"{quote[: _LONGEST_QUOTE - 3]}..."

    def _spell(self, name: ast.Name) -> str:
        spelling = self.scope.spellings[name.text]
        if isinstance(spelling, str):
            return spelling
        loose = isinstance(spelling.node, ast.Chain | ast.Conditional | ast.Not | ast.Update) and name is not self.node
        return f"({spelling.text})" if loose else spelling.text
