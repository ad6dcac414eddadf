"""Laying a program out. Only the space between tokens changes, so meaning and comments cannot be lost."""

from dataclasses import dataclass
from itertools import pairwise

from lark import Token

from nesalc.diagnostics import InputError
from nesalc.syntax import ast
from nesalc.syntax.parser import ParsedFile, parse
from nesalc.syntax.source import Source
from nesalc.syntax.tree import place_of

_INDENT = 2
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")


def format_source(source: Source) -> str:
    """Raises `InputError` if the program does not parse."""
    program = parse(source)
    if program.errors:
        raise InputError(*program.errors)
    return _Layout(source, program).render()


def with_line_ends_of(original: str, formatted: str) -> str:
    return formatted.replace("\n", "\r\n") if "\r\n" in original else formatted


@dataclass(frozen=True)
class _Bracket:
    sign: str
    indent: int  # Of the line that opened it.


class _Layout:
    """Declarations, conditions and statements start lines. Within them, the author's line breaks stay."""

    def __init__(self, source: Source, program: ParsedFile) -> None:
        self._text, self._tokens = source.text, program.tokens
        declarations = program.declarations
        self._line_starts = {node.start: 0 for node in declarations}
        for node in declarations:
            if isinstance(node, ast.Property):
                parts = (node.precondition, *node.statements, node.postcondition)
                self._line_starts |= {part.start: _INDENT for part in parts}
        for before, token in pairwise(each for each in self._tokens if each.type != "COMMENT"):
            if before.value in ("and", "∧"):
                self._line_starts.pop(place_of(token).start, None)
        self._set_apart = {b.start for a, b in pairwise(declarations) if ast.Property in (type(a), type(b))}
        self._headers = {node.start for node in declarations if isinstance(node, ast.Property)}
        self._signs = {each.start for node in declarations for each in node.walk() if isinstance(each, ast.Minus)}
        self._lines: list[str] = []
        self._brackets: list[_Bracket] = []
        self._continuation = _INDENT
        self._previous: Token | None = None

    def render(self) -> str:
        comments: list[Token] = []
        for token in self._tokens:
            if token.type != "COMMENT":
                self._write(token, comments)
                comments = []
            elif self._previous is not None and not self._breaks_before(token):
                self._lines[-1] += f"  {token.rstrip()}"
                self._previous = token
            else:
                comments.append(token)
        self._start_lines(comments, 0, False)
        return "".join(f"{line}\n" for line in self._lines)

    def _breaks_before(self, token: Token) -> int:
        """The line breaks between the token and whatever precedes it."""
        start = end = place_of(token).start
        while start and self._text[start - 1].isspace():
            start -= 1
        return self._text.count("\n", start, end)

    def _write(self, token: Token, comments: list[Token]) -> None:
        start = place_of(token).start
        if start in self._line_starts:
            indent = self._line_starts[start]
            self._start_lines([*comments, token], indent, start in self._set_apart)
            # A property's header is continued further in than its body.
            self._continuation = indent + _INDENT * (1 + (start in self._headers))
        elif self._breaks_before(token):
            self._start_lines([*comments, token], self._continued(token), False)
        else:
            self._lines[-1] += " " * self._is_spaced(token) + token.value
        if token.value in _OPENERS:
            self._brackets.append(_Bracket(token.value, len(self._lines[-1]) - len(self._lines[-1].lstrip())))
        elif token.value in _CLOSERS:
            self._brackets.pop()
        self._previous = token

    def _start_lines(self, tokens: list[Token], indent: int, set_apart: bool) -> None:
        blanks = [self._breaks_before(token) > 1 for token in tokens]
        if set_apart and not any(blanks):
            blanks[0] = True
        for token, blank in zip(tokens, blanks, strict=True):
            if blank and self._lines:
                self._lines.append("")
            self._lines.append(" " * indent + token.rstrip())

    def _continued(self, token: Token) -> int:
        if not self._brackets:
            return self._continuation
        indent = self._brackets[-1].indent
        return indent if token.value in _CLOSERS else max(indent + _INDENT, self._continuation)

    def _is_spaced(self, token: Token) -> bool:
        previous = self._previous
        assert previous is not None
        if token.value in (")", "]", ",") or previous.value in ("(", "[", "¬", "."):
            return False
        if token.value == ".":
            return str(previous.type) == "NUMBER"
        if (previous.value == "{" or token.value == "}") and len(self._brackets) > 1:
            return False  # Only a set of categories has braces within braces.
        if place_of(previous).start in self._signs:
            return False
        after_operand = previous.type in ("NAME", "STRING", "NUMBER", "REAL", "INT") or previous.value in (")", "]")
        if token.value in ("(", "[") and after_operand:
            return False
        if token.value == ":":
            return str(previous) == ","
        return not (previous.value == ":" and self._brackets and self._brackets[-1].sign == "[")
