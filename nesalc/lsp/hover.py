"""Describing a name: its shape, value or signature, and the comment above it."""

from itertools import takewhile

from nesalc.ir.exact import Shape
from nesalc.semantics.builtins import Builtin
from nesalc.semantics.symbols import Function, Kind, NamedNetwork, Symbol
from nesalc.semantics.values import Position, Scalar, Truth, describe, shape_of, show_number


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
        inputs = ", ".join(f"{each.name}: {_type(each.shape)}" for each in value.network.inputs)
        outputs = ", ".join(f"{name}: {_type(each.shape)}" for name, each in value.network.outputs.items())
        return f"{head}({inputs}) -> {outputs}"
    if isinstance(value, Truth | Position):
        return f"{head}  # {describe(value)}"
    if isinstance(value, Scalar) and symbol.kind is not Kind.LOCAL:
        return f"{head} = {show_number(value)}"
    return f"{head}: {_type(shape_of(value))}"


def documentation(symbol: Symbol) -> str:
    if isinstance(symbol.value, Builtin):
        return symbol.value.summary
    if symbol.source is None or symbol.place is None or symbol.kind is Kind.LOCAL:
        return ""
    line, _ = symbol.source.position(symbol.place.start)
    above = takewhile(lambda text: text.startswith("#"), reversed(symbol.source.lines[: line - 1]))
    return " ".join(text.lstrip("# ") for text in reversed(list(above)))


def _type(shape: Shape) -> str:
    return f"real{list(shape)}" if shape else "real"
