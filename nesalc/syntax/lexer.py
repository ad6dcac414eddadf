"""The grammar, and text to its tokens. Unlike Lark's own lexer this keeps comments and goes on after a stray sign."""

import contextlib
import importlib.util
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from lark import Lark, Token

from nesalc.syntax.resources import GRAMMAR
from nesalc.syntax.tree import TREE_BUILDER


@cache
def grammar() -> Lark:
    # The tables are a pickle, so they live with this module's bytecode: who can write one can write the other.
    tables = Path(importlib.util.cache_from_source(__file__)).with_suffix(".tables")
    with contextlib.suppress(OSError):
        tables.parent.mkdir(exist_ok=True)
    text = GRAMMAR.read_text(encoding="utf-8")
    return Lark(text, parser="lalr", lexer="basic", keep_all_tokens=True, transformer=TREE_BUILDER, cache=str(tables))


@cache
def literal_types() -> dict[str, str]:
    """The terminal for each keyword and operator."""
    return {each.pattern.value: each.name for each in grammar().terminals if each.pattern.type == "str"}


@cache
def _pattern() -> re.Pattern[str]:
    kinds = ("COMMENT", "STRING", "NUMBER", "NAME")
    named = [f"(?P<{kind}>{grammar().get_terminal(kind).pattern.to_regexp()})" for kind in kinds]
    literals = map(re.escape, sorted(literal_types(), key=len, reverse=True))
    return re.compile("|".join([*named, *literals, r"(?P<STRAY>\S)"]))


def make_token(kind: str, text: str, start: int) -> Token:
    return Token(literal_types().get(text, kind), text, start_pos=start, end_pos=start + len(text))


def tokenize(text: str, start: int = 0) -> Iterator[Token]:
    """What fits no terminal has the type `STRAY`."""
    for match in _pattern().finditer(text, start):
        kind, word = match.lastgroup or "", match.group()
        if kind == "NAME" and not word.isidentifier():
            bad = next(i for i, sign in enumerate(word) if not ("a" * (i > 0) + sign).isidentifier())
            yield make_token("STRAY", word[bad], match.start() + bad)
        else:
            yield make_token(kind, word, match.start())
