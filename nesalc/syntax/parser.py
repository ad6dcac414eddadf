"""Tokens to declarations. After an error, parsing starts again at the next declaration."""

from dataclasses import dataclass, field
from pathlib import Path

from lark import Token, UnexpectedToken

from nesalc import limits
from nesalc.diagnostics import Diagnostic, InputError, Span
from nesalc.syntax import ast
from nesalc.syntax.lexer import grammar, make_token, tokenize
from nesalc.syntax.mistakes import explain
from nesalc.syntax.source import Source
from nesalc.syntax.tree import TOO_DEEP, SyntaxFault, name_of, place_of
from nesalc.syntax.words import DECLARATION_KEYWORDS, SOFT_KEYWORDS

MOST_ERRORS = 50
_STATES_PER_LEVEL = 10


@dataclass
class ParsedFile:
    declarations: list[ast.Declaration] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)  # With the comments; complete only without errors.
    errors: list[Diagnostic] = field(default_factory=list)


def parse(source: Source) -> ParsedFile:
    if len(source.text) > limits.PROGRAM_CHARACTERS:
        message = f"the program is longer than the limit of {limits.PROGRAM_CHARACTERS:,} characters"
        return ParsedFile(errors=[Diagnostic(message, Span(str(source.path)), "put large tensors in a `data` file")])
    return _Parser(source).run()


def parse_expression(name: str, text: str) -> tuple[Source, ast.Expression]:
    """The value in `-D name=text`. Messages show it as the declaration that it stands for."""
    source = Source(f"const {name} = {text}", Path("-D"))
    program = parse(source)
    match program.declarations:
        case [ast.Const(value=value)] if not program.errors:
            return source, value
    raise InputError(*program.errors or [Diagnostic(f"the value of `{name}` is not one expression", Span("-D"))])


class _Parser:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._program = ParsedFile()
        self._begin()

    def _begin(self) -> None:
        self._state = grammar().parse_interactive()
        self._read: list[Token] = []  # The tokens of this declaration.
        self._failed = False

    def run(self) -> ParsedFile:
        for token in tokenize(self._source.text):
            if token.type == "COMMENT":
                self._program.tokens.append(token)
                continue
            if self._starts_declaration(token):
                self._finish()
            if len(self._program.errors) >= MOST_ERRORS:
                return self._program
            if not self._failed:
                for piece in self._in_context(token):
                    self._feed(piece)
        self._finish()
        return self._program

    def _starts_declaration(self, keyword: Token) -> bool:
        """False for a reserved word that was meant as a name, as in `const data = 1`."""
        if keyword.value not in DECLARATION_KEYWORDS:
            return keyword.value == "record" and self._precedes(keyword, "{")
        following = self._text_after(keyword)
        named = following[:1].isidentifier() or following[:1] == '"'
        if self._failed:
            return named and (self._is_first_on_line(keyword) or "=" in following.partition("\n")[0])
        return "$END" in self._state.choices() or (named and self._is_first_on_line(keyword))

    def _text_after(self, token: Token) -> str:
        end = place_of(token).end
        return self._source.text[end : end + 80].lstrip()

    def _precedes(self, token: Token, sign: str) -> bool:
        """Whether a name comes next, and then this sign."""
        later = (each for each in tokenize(self._source.text, place_of(token).end) if each.type != "COMMENT")
        name, after = next(later, None), next(later, None)
        return name is not None and after == sign and (name.type == "NAME" or name.value in SOFT_KEYWORDS)

    def _is_first_on_line(self, token: Token) -> bool:
        line, column = self._source.position(place_of(token).start)
        return column < 80 and not self._source.lines[line - 1][: column - 1].strip()

    def _in_context(self, token: Token) -> list[Token]:
        """Read `x<-1` as a comparison, and `to` as a name, where the grammar has no other use for them."""
        if (token.value == "with" and not self._precedes(token, "=")) or (token.value == "record" and self._read):
            return [token.update("NAME")]
        if (token.value != "<-" and token.value not in SOFT_KEYWORDS) or token.type in self._state.accepts():
            return [token]
        if token.value != "<-":
            return [token.update("NAME")]
        start = place_of(token).start
        return [make_token("", "<", start), make_token("", "-", start + 1)]

    def _feed(self, token: Token) -> list[ast.Declaration]:
        if self._failed:
            return []
        try:
            parsed = self._state.feed_token(token)
            # The tree's depth is known only as brackets close; this stops a file of opening ones early.
            if len(self._state.parser_state.state_stack) > _STATES_PER_LEVEL * limits.NESTING:
                raise SyntaxFault(place_of(token), TOO_DEEP)
        except UnexpectedToken:
            self._fail(explain(token, self._read, self._state.accepts()))
        except SyntaxFault as fault:
            self._fail(fault)
        else:
            if token.type != "$END":
                self._read.append(token)
                self._program.tokens.append(token)
            return parsed or []
        return []

    def _fail(self, fault: SyntaxFault) -> None:
        self._failed = True
        self._program.errors.append(Diagnostic(fault.message, self._source.span(fault.place), fault.hint))

    def _finish(self) -> None:
        if self._read:
            self._program.declarations += self._feed(make_token("$END", "", place_of(self._read[-1]).end))
        if self._failed and self._read:
            place = place_of(self._read[0], self._read[-1])
            names = [name_of(token) for token in self._read[1:2] if token.type == "NAME"]
            unparsed = ast.Unparsed(place.start, place.end, self._read[0].value, names[0] if names else None)
            self._program.declarations.append(unparsed)
        self._begin()
