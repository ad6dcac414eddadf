"""Building the syntax tree as the parser reduces: one function for each rule of the grammar."""

import unicodedata
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

from lark import Token

from nesalc import limits
from nesalc.data.decimals import parse_decimal
from nesalc.syntax import ast
from nesalc.syntax.words import ASCII_FORMS

N = TypeVar("N", bound=ast.Node)
TOO_DEEP = f"this is nested more deeply than the limit of {limits.NESTING} levels"


class SyntaxFault(Exception):
    def __init__(self, place: ast.Node, message: str, hint: str | None = None) -> None:
        self.place, self.message, self.hint = place, message, hint


def place_of(first: Any, last: Any = None) -> ast.Node:
    """The stretch of text from one token or node to another."""
    last = first if last is None else last
    start = first.start_pos if isinstance(first, Token) else first.start
    end = last.end_pos if isinstance(last, Token) else last.end
    assert start is not None and end is not None
    return ast.Node(start, end)


def name_of(token: Token) -> ast.Name:
    place = place_of(token)
    return ast.Name(place.start, place.end, unicodedata.normalize("NFC", token.value))


class _Parts(list[Any]):
    """The tokens and nodes that a rule matched."""

    @property
    def nodes(self) -> tuple[Any, ...]:
        return tuple(part for part in self if not isinstance(part, Token))

    def only(self, kind: Any) -> tuple[Any, ...]:
        return tuple(part for part in self if isinstance(part, kind))

    def after(self, word: str) -> Any:
        return self[self.index(word) + 1] if word in self else None

    def make(self, kind: Callable[..., N], *fields: Any) -> N:
        place = place_of(self[0], self[-1])
        node = kind(place.start, place.end, *fields)
        if isinstance(node, ast.Expression) and node.depth > limits.NESTING:
            raise SyntaxFault(node, TOO_DEEP)
        return node


def _number(parts: _Parts) -> ast.Number:
    try:
        top, bottom = parse_decimal(parts[0].value).as_integer_ratio()
    except ValueError as error:
        raise SyntaxFault(place_of(parts[0]), str(error)) from None
    return parts.make(ast.Number, top if bottom == 1 else Fraction(top, bottom))


def _plain(kind: type[ast.Node], parts: _Parts) -> ast.Node:
    return parts.make(kind, *parts.nodes)


def _chain(kind: type[ast.Chain], parts: _Parts) -> ast.Chain:
    return parts.make(kind, tuple(parts[::2]), tuple(ASCII_FORMS.get(t.value, t.value) for t in parts[1::2]))


def _headed(kind: type[ast.Node], parts: _Parts) -> ast.Node:
    return parts.make(kind, parts[0], parts.nodes[1:])


def _loop(parts: _Parts) -> ast.Loop:
    return parts.make(ast.Loop, *parts.nodes[:2], parts.nodes[2:])


def _slice(parts: _Parts) -> ast.Slice:
    bounds: list[Any] = [None]
    for part in parts:
        if isinstance(part, Token):
            bounds.append(None)
        else:
            bounds[-1] = part
    return parts.make(ast.Slice, tuple(bounds))


def _network_call(parts: _Parts) -> ast.NetworkCall:
    count = (parts.index("(") - 1) // 2
    return parts.make(ast.NetworkCall, parts.nodes[:count], parts.nodes[count], parts.nodes[count + 1 :])


def _input(parts: _Parts) -> ast.Input:
    if isinstance(record := parts.after(":"), ast.Name):
        return parts.make(ast.Input, parts[0], (), False, record)
    return parts.make(ast.Input, parts[0], parts.nodes[1:] if len(parts) > 1 else None, "int" in parts, None)


def _field_declaration(parts: _Parts) -> ast.FieldDeclaration:
    kind, strings = parts.after(":").value, _Parts(parts[parts.index(":") :]).only(ast.String)
    ends = parts.after("from"), parts.after("to")
    return parts.make(
        ast.FieldDeclaration, parts[0], parts.after("as"), "category" if strings else kind, *ends, strings
    )


def _property(parts: _Parts) -> ast.Property:
    before, after = parts.only(ast.Condition)
    statements = parts.only(ast.Let | ast.NetworkCall)
    return parts.make(ast.Property, parts[1], parts.only(ast.Input), parts.only(ast.Loop), before, statements, after)


_RULES: dict[str, Callable[[_Parts], Any]] = {
    "start": list,
    "import_": partial(_plain, ast.Import),
    "network": lambda p: p.make(ast.Network, p[1], p[3], p.after("from"), p.after("to")),
    "data": lambda p: p.make(ast.Data, p[1], p.after("="), p.after("["), p.after(":")),
    "record": lambda p: p.make(ast.RecordDeclaration, p[1], p.nodes[1:]),
    "field_declaration": _field_declaration,
    "const": partial(_plain, ast.Const),
    "definition": lambda p: p.make(ast.Definition, p[1], p.nodes[1:-1], p[-1]),
    "property": _property,
    "input": _input,
    "loop": _loop,
    "condition": partial(_plain, ast.Condition),
    "let": partial(_plain, ast.Let),
    "network_call": _network_call,
    "conditional": partial(_plain, ast.Conditional),
    **dict.fromkeys(["equivalence", "implication", "disjunction", "conjunction"], partial(_chain, ast.Connective)),
    "negation": partial(_plain, ast.Not),
    "comparison": partial(_chain, ast.Comparison),
    "sum": partial(_chain, ast.Sum),
    "product": partial(_chain, ast.Product),
    "power": partial(_chain, ast.Power),
    "minus": partial(_plain, ast.Minus),
    "number": _number,
    "boolean": lambda p: p.make(ast.Boolean, p[0] == "true"),
    "group": partial(_plain, ast.Group),
    "stack": lambda p: p.make(ast.Stack, p.nodes),
    "call": partial(_headed, ast.Call),
    "generator": lambda p: p.make(ast.Generator, p[0], p[2], p.only(ast.Loop)),
    "index": partial(_headed, ast.Index),
    "field": partial(_plain, ast.FieldAccess),
    "update": partial(_plain, ast.Update),
    "text": lambda p: p.make(ast.Text, unicodedata.normalize("NFC", p[0].value[1:-1])),
    "label": lambda p: p.make(ast.Label, name_of(p[0]).text),
    "slice": _slice,
    "generator_loop": _loop,
    "name": lambda p: name_of(p[0]),
    "string": lambda p: p.make(ast.String, p[0].value[1:-1]),
}


def _reduce(rule: Callable[[_Parts], Any], children: list[Any]) -> Any:
    return rule(_Parts(children))


TREE_BUILDER: Any = SimpleNamespace(**{name: partial(_reduce, rule) for name, rule in _RULES.items()})
