"""What to say about a token that the grammar does not allow."""

import unicodedata

from lark import Token

from nesalc.diagnostics import did_you_mean
from nesalc.syntax.lexer import literal_types
from nesalc.syntax.tree import SyntaxFault, place_of
from nesalc.syntax.words import DECLARATION_KEYWORDS, RESERVED

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_QUOTES = "write strings in plain double quotes"
_FOREIGN_SIGNS = {
    '"': "close the string on the same line",
    **dict.fromkeys("'‘’“”„`", _QUOTES),
    **dict.fromkeys("−–—", "write `-`"),
    **dict.fromkeys("×·", "write `*`"),
    **dict.fromkeys("!~", "write `not`"),
    **dict.fromkeys("^²", "write `x ** 2` for a power"),
    "&": "write `and`",
    "|": "write `or`, or `abs(t)` for an absolute value",
    ";": "nothing needs to end a declaration or a statement",
}
# Two tokens that are one operator in another language.
_FOREIGN_PAIRS = {
    "=>": "write `->` for an implication",
    "==>": "write `->` for an implication",
    "<=>": "write `<->` for an equivalence",
    "<>": "write `!=`",
    "//": "a comment starts with `#`",
    "/*": "a comment starts with `#`",
}


def explain(token: Token, before: list[Token], allowed: set[str]) -> SyntaxFault:
    """`before` holds the declaration's earlier tokens, and `allowed` the terminals that the parser could take."""
    place = place_of(token)
    if token.type == "STRAY":
        shown = f"`{token}`" if token.isprintable() else unicodedata.name(token.value, f"U+{ord(token):04X}")
        return SyntaxFault(place, f"unexpected character {shown}", _FOREIGN_SIGNS.get(token.value))
    if token.value in RESERVED and "NAME" in allowed and "NUMBER" not in allowed and before[-1].value != "}":
        return SyntaxFault(place, f"`{token}` is a reserved word", "choose another name")
    words = {word for word, kind in literal_types().items() if kind in allowed and word.isascii()}
    found = "the end of the declaration" if token.type == "$END" else f"`{token.value[:40]}`"
    return SyntaxFault(
        place, f"expected {_expected(before, allowed, words)}, found {found}", _hint(token, before, words)
    )


def _innermost_bracket(tokens: list[Token]) -> str | None:
    opened = []
    for token in tokens:
        if token.value in _CLOSERS:
            opened.append(token.value)
        elif token.value in _CLOSERS.values():
            opened.pop()
    return opened[-1] if opened else None


def _expected(before: list[Token], allowed: set[str], words: set[str]) -> str:
    if "NUMBER" in allowed:
        return "an expression"
    bracket = _innermost_bracket(before)
    if words & {"+", "or", "<->"}:
        # A list of every operator would not help, so say what ends this expression.
        if bracket is not None:
            return f"an operator or `{_CLOSERS[bracket]}`"
        if before[0].value != "property":
            return "an operator or the next declaration"
        return "an operator, a statement or `{`" if "{" in before else "an operator or `:`"
    kinds = [noun for kind, noun in (("NAME", "a name"), ("STRING", "a string in double quotes")) if kind in allowed]
    options = [*kinds, *(f"`{word}`" for word in sorted(words - {*DECLARATION_KEYWORDS, "record", "with"}))]
    options += ["a declaration"] if "property" in words else []
    return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))


def _hint(token: Token, before: list[Token], words: set[str]) -> str | None:
    previous = before[-1].value if before else ""
    if pair := _FOREIGN_PAIRS.get(previous + token.value):
        return pair
    if token.value == "=" and "==" in words:
        return "write `==` to compare, or `->` for an implication"
    if token.value == "=" and "<-" in words:
        return f"write `{previous} <- f(x)` to call a network, or `let {previous} = ...` to name a value"
    if token.value == "if" and before and "if" not in words:
        return "write `(if c then a else b)`, with the parentheses"
    if token.value == "/" and not before:
        return _FOREIGN_PAIRS["//"]
    if token.type == "$END" and "let" in words and "{" in words and previous in "})":
        return "a property needs `{ precondition }` and then `{ postcondition }`"
    if token.type == "NAME":
        keywords = [word for word in words if word.isalpha()]
        return did_you_mean(token.value.lower(), keywords)
    return None
