"""Describing a name: its shape, value or signature, and the comment above it."""

from itertools import takewhile

from nesalc.ir.exact import Shape
from nesalc.ir.nodes import Input
from nesalc.ir.printer import field_text
from nesalc.ir.records import Field, RecordType
from nesalc.ir.tensor import Tensor
from nesalc.semantics.builtins import Builtin
from nesalc.semantics.symbols import Function, Kind, NamedNetwork, Symbol
from nesalc.semantics.values import (
    Categories,
    Category,
    Position,
    Record,
    Rows,
    Scalar,
    Truth,
    describe,
    shape_of,
    show_number,
)


def signature(symbol: Symbol) -> str:
    value = symbol.value
    head = symbol.name if symbol.kind is Kind.LOCAL else f"{symbol.kind} {symbol.name}"
    if value is None or symbol.kind is Kind.PROPERTY:
        return head
    if isinstance(value, Builtin):
        return value.usage
    if isinstance(value, Function):
        return f"def {value.usage}"
    if isinstance(value, NamedNetwork):
        inputs = ", ".join(f"{each.name}: {_port(value, each)}" for each in value.network.inputs)
        outputs = ", ".join(f"{name}: {_type(each.shape)}" for name, each in value.network.outputs.items())
        return f"{head}({inputs}) -> {outputs}"
    if isinstance(value, RecordType):
        return "\n".join([f"{head} {{", *(f"  {field_text(field)}," for field in value.fields), "}"])
    if isinstance(value, Field):
        return field_text(value)
    if isinstance(value, Record | Rows):
        return f"{head}: {value.type.name}" + (f"  # {len(value):,} rows" if isinstance(value, Rows) else "")
    if isinstance(value, Truth | Position | Category | Categories):
        return f"{head}  # {describe(value)}"
    if isinstance(value, Scalar) and symbol.kind is not Kind.LOCAL:
        return f"{head} = {show_number(value)}"
    is_whole = isinstance(value, Tensor) and isinstance(value.node, Input) and value.node.whole
    return f"{head}: {_type(shape_of(value), 'int' if is_whole else 'real')}"


def documentation(symbol: Symbol) -> str:
    if isinstance(symbol.value, Builtin):
        return symbol.value.summary
    if symbol.source is None or symbol.place is None or symbol.kind is Kind.LOCAL:
        return ""
    line, _ = symbol.source.position(symbol.place.start)
    above = takewhile(lambda text: text.lstrip().startswith("#"), reversed(symbol.source.lines[: line - 1]))
    return " ".join(text.lstrip("# ") for text in reversed(list(above)))


def _port(named: NamedNetwork, port: Input) -> str:
    if port.name in named.network.truths:
        return _type(port.shape, "bool")
    return "string" if port.name in named.network.vocabularies else _type(port.shape, "int" if port.whole else "real")


def _type(shape: Shape, element: str = "real") -> str:
    return f"{element}{list(shape)}" if shape else element
