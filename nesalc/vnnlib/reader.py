"""Text to nested lists.

Nearly all of a large query is declarations of single elements and bounds on them. A long run of either is matched
by one regular expression and stays text, to be taken apart in bulk.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from nesalc import limits
from nesalc.diagnostics import InputError, Span

_SHOWN_CHARACTERS = 120
_ASSOCIATIVE = ("and", "or", "+")

# Short enough to be within the limits on literals; any other number takes the slow way.
_NUMBER = r"-?\d{1,60}+(?:\.\d{0,200}+)?+(?:[eE][-+]?\d\d?+)?+"
_BOUND = rf"\([<>]=?+\s++[A-Za-z]\w*+(?:\[\d++(?:, ?+\d++)*+\])?+\s++{_NUMBER}\s*+\)"
_SINGLE = r"""(?P<open>\()|(?P<close>\))|(?P<word>"[^"\n]*+"|[^\s()\["]++(?:[ \t]*+\[[\d,\s]*+\])?+|\S)"""
_RUNS = (
    r"(?P<DECLARATIONS>(?:\(declare-const\s++[XY]_\d{1,8}+\s++Real\s*+\)\s*+){8,}+)"
    rf"|(?P<ASSERTED_BOUNDS>(?:\(assert\s*+(?:{_BOUND}|\(and\s*+(?:{_BOUND}\s*+)++\))\s*+\)\s*+){{8,}}+)"
    rf"|(?P<BOUNDS>(?:{_BOUND}\s*+){{8,}}+)"
)
_TOKEN = re.compile(_SINGLE, re.ASCII)
_TOKEN_OR_RUN = re.compile(f"{_RUNS}|{_SINGLE}", re.ASCII)


@dataclass(slots=True)
class Word:
    start: int
    end: int
    text: str


@dataclass(slots=True)
class Group:
    start: int
    end: int = 0
    items: list[Form] = field(default_factory=list)

    @property
    def head(self) -> str:
        return self.items[0].text if self.items and isinstance(self.items[0], Word) else ""

    @property
    def operands(self) -> list[Form]:
        return self.items[1:]


class RunOf(Enum):
    DECLARATIONS = "(declare-const X_0 Real) ..."
    ASSERTED_BOUNDS = "(assert (<= X_0 0.5)) (assert (and (<= X_1 1) (>= X_1 0))) ..."
    BOUNDS = "(<= X_0 0.5) ..."


@dataclass(slots=True)
class Run:
    """Many forms of one simple kind."""

    start: int
    end: int
    kind: RunOf


Form = Word | Group | Run


class Text:
    def __init__(self, file: str, content: str) -> None:
        self.file = file
        self._original = content
        # Comments end with their lines, so what remains keeps its line and column.
        comment = r'("[^"\n]*")|;.*' if "declare-hidden" in content else "();.*"
        self._code = re.sub(comment, r"\1", content)

    @cached_property
    def _lines(self) -> list[str]:
        return self._original.split("\n")

    def forms(self) -> list[Form]:
        return self._read(_TOKEN_OR_RUN, 0, len(self._code))

    def one_by_one(self, run: Run) -> list[Form]:
        return self._read(_TOKEN, run.start, run.end)

    def words(self, run: Run) -> list[str]:
        """Three for each declaration or bound."""
        text = self._code[run.start : run.end].replace(", ", ",")
        for wrapping in ("(assert", "(and", "(", ")"):
            text = text.replace(wrapping, " ")
        return text.split()

    def excerpt(self, form: Form) -> str:
        text = " ".join(self._code[form.start : min(form.end, form.start + 10 * _SHOWN_CHARACTERS)].split())
        return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]} ..."

    def span(self, form: Form) -> Span:
        """The form's first line."""
        line = self._code.count("\n", 0, form.start) + 1
        column = form.start - self._code.rfind("\n", 0, form.start)
        width = len(self._code[form.start : max(form.end, form.start + 1)].partition("\n")[0])
        return Span(self.file, line, column, line, column + width, self._lines[line - 1])

    def error(self, form: Form, message: str, hint: str | None = None) -> InputError:
        return InputError.at(self.span(form), message, hint)

    def _read(self, pattern: re.Pattern[str], start: int, end: int) -> list[Form]:
        whole = Group(start)
        stack, depth = [whole], 0
        for match in pattern.finditer(self._code, start, end):
            kind, group = match.lastgroup, stack[-1]
            if kind == "word":
                word = Word(*match.span(), match[0])
                if group.items or word.text not in _ASSOCIATIVE or len(stack) < 3 or stack[-2].head != word.text:
                    group.items.append(word)
                else:  # Generators chain binary operators to any depth; `(+ a (+ b c))` is read as `(+ a b c)`.
                    stack[-1], depth = stack[-2], depth - 1
                    stack[-1].items.pop()
            elif kind == "open":
                stack.append(Group(match.start()))
                group.items.append(stack[-1])
                depth += 1
                if depth > 2 * limits.NESTING:
                    raise self.error(stack[-1], f"parentheses nest deeper than the limit of {2 * limits.NESTING}")
            elif kind == "close":
                if group is whole:
                    raise self.error(Word(*match.span(), ")"), "this `)` closes nothing")
                stack.pop().end = match.end()
                depth -= stack[-1] is not group
            else:
                group.items.append(Run(*match.span(), RunOf[str(kind)]))
        if len(stack) > 1:
            raise self.error(stack[1], "this `(` is never closed", "add a `)`, or see whether the file is truncated")
        return whole.items
