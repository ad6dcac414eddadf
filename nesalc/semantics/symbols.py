"""Declared names."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from nesalc.ir.query import Network
from nesalc.semantics.builtins import BUILTINS
from nesalc.syntax import ast
from nesalc.syntax.resources import STANDARD_LIBRARY
from nesalc.syntax.source import Source


class Kind(StrEnum):
    NETWORK = "network"
    DATA = "data"
    CONST = "const"
    DEF = "def"
    RECORD = "record"
    FIELD = "field"
    BUILTIN = "built-in"
    PROPERTY = "property"
    LOCAL = "local"


@dataclass(eq=False)
class Symbol:
    name: str
    kind: Kind
    source: Source | None = None  # None for a built-in.
    place: ast.Name | None = None
    value: Any = field(default=None, repr=False)  # None if the declaration is faulty.

    @property
    def is_function(self) -> bool:
        return self.kind in (Kind.DEF, Kind.BUILTIN)

    @property
    def is_standard(self) -> bool:
        """A program's own names shadow these."""
        return self.source is None or is_standard(self.source)


class Reference(NamedTuple):
    source: Source
    place: ast.Name
    symbol: Symbol


@dataclass(frozen=True, eq=False)
class Function:
    """A `def`, with the meaning of the names at its own place."""

    declaration: ast.Definition
    source: Source
    captured: dict[str, Any]
    cost: int  # Operations, with the definitions that it calls written out.

    @property
    def usage(self) -> str:
        return f"{self.declaration.name.text}({', '.join(each.text for each in self.declaration.parameters)})"


@dataclass(frozen=True)
class NamedNetwork:
    name: str
    network: Network
    marks: int = 0  # One whose weights will change has its arguments wrapped in so many `Output`s, unlike any other.


def is_standard(source: Source) -> bool:
    return source.path.parent == STANDARD_LIBRARY


BUILTIN_SYMBOLS = {name: Symbol(name, Kind.BUILTIN, value=builtin) for name, builtin in BUILTINS.items()}
