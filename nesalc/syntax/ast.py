"""The syntax tree. Nodes compare by identity, and know their offsets in the text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import dataclass_transform


@dataclass_transform(eq_default=False)
class _Record:
    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False)(cls)


class Node(_Record):
    start: int
    end: int

    @cached_property
    def children(self) -> tuple[Node, ...]:
        fields = (getattr(self, name) for name in self.__match_args__)
        values = (each for field in fields for each in (field if isinstance(field, tuple) else (field,)))
        return tuple(value for value in values if isinstance(value, Node))

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def operations(self) -> int:
        """Here and below, counting all but names and literals."""
        return sum(bool(node.children) for node in self.walk())

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every name that occurs here, once."""
        return tuple({node.text: None for node in self.walk() if isinstance(node, Name)})

    def walk(self) -> Iterator[Node]:
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += reversed(node.children)


class Expression(Node):
    pass


class Name(Expression):
    text: str


class Number(Expression):
    value: int | Fraction


class Boolean(Expression):
    value: bool


class Group(Expression):
    inner: Expression


class Stack(Expression):
    """`[a, b]`."""

    elements: tuple[Expression, ...]


class Prefix(Expression):
    operand: Expression


class Minus(Prefix):
    pass


class Not(Prefix):
    pass


class Chain(Expression):
    """Operands of one precedence, with the ASCII operators between them. A long sum is wide, not deep."""

    operands: tuple[Expression, ...]
    operators: tuple[str, ...]


class Sum(Chain):
    pass


class Product(Chain):
    pass


class Power(Chain):
    """A base and an exponent."""


class Comparison(Chain):
    pass


class Connective(Chain):
    """`and` or `or` between any number of operands; `->` or `<->` between two."""


class Conditional(Expression):
    condition: Expression
    then: Expression
    otherwise: Expression


class Call(Expression):
    function: Name
    arguments: tuple[Expression, ...]


class Loop(Node):
    variable: Name
    values: Expression
    filters: tuple[Expression, ...]


class Generator(Expression):
    function: Name
    element: Expression
    loops: tuple[Loop, ...]


class Slice(Node):
    bounds: tuple[Expression | None, ...]  # Start, stop and step.


class Index(Expression):
    target: Expression
    subscripts: tuple[Expression | Slice, ...]


class String(Node):
    text: str


class Text(Expression):
    """A string, which names a category."""

    text: str


class Label(Node):
    """The name of a field. No scope has it."""

    text: str


class FieldAccess(Expression):
    record: Expression
    field: Label


class Update(Expression):
    """`record with field = value`."""

    record: Expression
    field: Label
    value: Expression


class Input(Node):
    name: Name
    dimensions: tuple[Expression, ...] | None  # None leaves the shape to a network.
    is_whole: bool
    record: Name | None


class Condition(Node):
    formula: Expression


class Let(Node):
    name: Name
    value: Expression


class NetworkCall(Node):
    results: tuple[Name, ...]
    network: Name
    arguments: tuple[Expression, ...]


class Declaration(Node):
    pass


class Import(Declaration):
    module: Name | String


class Named(Declaration):
    name: Name


class Network(Named):
    path: String
    first: String | None
    last: String | None


class Data(Named):
    path: String
    key: String | None
    record: Name | None


class FieldDeclaration(Node):
    name: Label
    column: String | None
    kind: str
    least: Expression | None
    greatest: Expression | None
    categories: tuple[String, ...]


class RecordDeclaration(Named):
    fields: tuple[FieldDeclaration, ...]


class Const(Named):
    value: Expression


class Definition(Named):
    parameters: tuple[Name, ...]
    body: Expression


class Property(Named):
    inputs: tuple[Input, ...]
    family: tuple[Loop, ...]
    precondition: Condition
    statements: tuple[Let | NetworkCall, ...]
    postcondition: Condition


class Unparsed(Declaration):
    """A declaration with a syntax error. Its name stays known, so that its uses raise no more errors."""

    keyword: str
    name: Name | None
