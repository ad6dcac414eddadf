"""Records, as a program declares them and as a report shows them."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from nesalc.ir.nodes import Node

FieldKind = Literal["int", "real", "bool", "category"]


@dataclass(frozen=True)
class Field:
    name: str
    column: str  # Its name in models and tables.
    kind: FieldKind
    least: Fraction | None = None
    greatest: Fraction | None = None
    categories: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """A truth value is 1 or 0, and a category is one-hot."""
        return len(self.categories) or 1


@dataclass(frozen=True)
class RecordType:
    name: str
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class ShownRecord:
    """An input, or what a network is called on."""

    text: str
    type: RecordType
    nodes: tuple[Node, ...]  # For each field.
    is_input: bool = False
