"""Fitting arguments to a network."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from nesalc import ops
from nesalc.data.record_tables import heading_of
from nesalc.diagnostics import did_you_mean
from nesalc.ir import graph
from nesalc.ir.categories import tabulated
from nesalc.ir.exact import Exact, Shape
from nesalc.ir.nodes import Apply, Input, Node, Output, Term
from nesalc.ir.query import Call, Network, Vocabulary
from nesalc.ir.tensor import Tensor
from nesalc.semantics.faults import Fault, counted
from nesalc.semantics.records import bit_of, is_whole
from nesalc.semantics.values import (
    Categories,
    Category,
    Real,
    Record,
    Truth,
    Value,
    as_real,
    as_tensor,
    describe,
    shape_of,
)

if TYPE_CHECKING:
    from nesalc.semantics.symbols import NamedNetwork


def fits(shape: Shape, expected: Shape) -> bool:
    return [n for n in shape if n != 1] == [n for n in expected if n != 1] or shape == (math.prod(expected),)


def fitted(network: str, expected: Shape, value: Value) -> Tensor:
    real = as_real(value)
    shape = shape_of(real)
    if fits(shape, expected):
        return as_tensor(real)
    same_size = math.prod(shape) == math.prod(expected)
    hint = "check the order of the axes; `reshape` keeps the order of the elements" if same_size else None
    raise Fault(f"this has the shape {list(shape)}, but `{network}` takes {list(expected)}", hint)


def argument_for(named: NamedNetwork, port: Input, value: Value) -> Tensor:
    """A record is one flat vector, with each category one-hot."""
    if isinstance(value, Categories) and len(value) == port.size:
        parts = [argument_for(named, replace(port, shape=()), each).reshape((1,)) for each in value.members]
        return Tensor.join(parts, np.concatenate)
    if (vocabulary := named.network.vocabularies.get(port.name)) is not None:
        return _coded(named.name, port, vocabulary, value)
    if isinstance(value, Truth) and port.size == 1:
        return as_tensor(bit_of(value))
    if port.name in named.network.truths:
        wanted = "a truth value" if port.size == 1 else f"{port.size} truth values, which no value has"
        raise Fault(f"the input `{port.name}` of `{named.name}` takes {wanted}; this is {describe(value)}")
    if isinstance(value, Record):
        value = Tensor.join([as_tensor(each).reshape((-1,)) for each in value.values], np.concatenate)
        if value.size != port.size:
            hint = "a category takes one place for each of its strings"
            raise Fault(f"this record makes {value.size} numbers, but `{named.name}` takes {port.size}", hint)
    if isinstance(value, Category):
        value = _as_numbers(named.name, port, value)
    tensor = fitted(named.name, port.shape, value)
    if port.whole and not is_whole(tensor.node):
        hint = "declare it `int`, or round it with `floor` or `round`"
        raise Fault(f"the input `{port.name}` of `{named.name}` takes whole numbers, but this may not be one", hint)
    return tensor


def _as_numbers(network: str, port: Input, category: Category) -> Real:
    """One whole number is the category's own, if all are numerals, and else its position."""
    if not category.is_spelt and port.size == len(category.names) > 1:
        return category.indicators
    are_numerals = all(re.fullmatch("-?[0-9]{1,15}", name) for name in category.names)
    if port.size > 1 or not (are_numerals or (port.whole and not category.is_spelt)):
        raise Fault(f"this is {describe(category)}, but the input `{port.name}` of `{network}` takes numbers")
    codes = list(map(int, category.names) if are_numerals else range(len(category.names)))
    return (as_tensor(category.indicators) * Exact.of(codes)).sum()


def _coded(network: str, port: Input, vocabulary: Vocabulary, value: Value) -> Tensor:
    if not isinstance(value, Category) or port.size != 1:
        wanted = "a string" if port.size == 1 else f"a list of {port.size} strings"
        raise Fault(f"the input `{port.name}` of `{network}` takes {wanted}; this is {describe(value)}")
    codes = {unicodedata.normalize("NFC", text): code for text, code in vocabulary.codes.items()}
    codes |= vocabulary.codes
    unknown = [name for name in value.names if name not in codes]
    # A model that ignores what it does not know would take a misspelt category for no category, without a word.
    others = {heading_of(text): text for text in vocabulary.codes if text not in value.names}
    for name in unknown:
        if not value.is_spelt and (meant := others.get(heading_of(name))) is not None:
            raise Fault(f'`{network}` spells the category "{name}" of `{port.name}` as "{meant}"', "declare it so")
    if unknown and codes and (vocabulary.is_closed or len(unknown) == len(value.names) > 1):
        hint = did_you_mean(unknown[0], codes) or f"it knows {listed([*codes][:12])}"
        raise Fault(f'`{network}` does not know the category "{unknown[0]}" of `{port.name}`', hint)
    return (as_tensor(value.indicators) * Exact.of([codes.get(name, -1) for name in value.names])).sum()


def record_arguments(named: NamedNetwork, value: Value) -> list[Tensor]:
    """All of a network's arguments from one value. The fields of a record go by name, if the inputs bear theirs."""
    ports = named.network.inputs
    if isinstance(value, Record):
        columns = [field.column for field in value.type.fields]
        places = {exported(name): at for at, name in enumerate(columns)} | {name: at for at, name in enumerate(columns)}
        strangers = [port.name for port in ports if port.name not in places]
        if not strangers:
            return [_field_for(named, port, value, places[port.name]) for port in ports]
        if len(ports) > 1:
            hint = did_you_mean(strangers[0], places) or f'`field as "{strangers[0]}"` gives a field that name'
            message = f"`{named.name}` has an input `{strangers[0]}`, but `{value.type.name}` has no such field"
            raise Fault(message, hint)
    if wrong := wrong_inputs(named.network, 1):
        raise Fault(f"`{named.name}` {wrong[0]}", wrong[1])
    return [argument_for(named, ports[0], value)]


def _field_for(named: NamedNetwork, port: Input, record: Record, position: int) -> Tensor:
    field, value = record.type.fields[position], record.values[position]
    if field.kind == "bool" and port.size == 1 and port.name not in named.network.vocabularies:
        return as_tensor(value)
    return argument_for(named, port, Category(field.categories, value) if field.kind == "category" else value)


def exported(column: str) -> str:
    """As skl2onnx spells a column's name."""
    return re.sub(r"^(?=[0-9])|[^\w+]", "_", column)


def inlined(named: NamedNetwork, arguments: tuple[Node, ...]) -> Call:
    """What the network computes from one category alone becomes a table, and what is whole is not rounded."""
    for _ in range(named.marks):
        arguments = tuple(map(Output, arguments))
    call = named.network.call(named.name, arguments)
    if not _has_steps(named.network) or any(result.partial for result in call.results):
        return call
    below = set(graph.walk(arguments))
    return replace(call, results=tuple(graph.rewrite(call.results, lambda t: t if t in below else _simplified(t))))


def _has_steps(network: Network) -> bool:
    steps = (term for term in graph.walk(each.node for each in network.outputs.values()) if isinstance(term, Apply))
    return any(term.op.name in ("sign", "floor") for term in steps)


def _simplified(term: Term) -> Term:
    if not isinstance(term, Apply) or len(term.operands) > 1 or term.op.width > 1 or term.op.reduces:
        return term
    if term.op.name == "floor" and is_whole(term.operand):
        return term.operand
    return tabulated(term.operand, ops.of(term.op).exact) or ops.fold(term)


def wrong_inputs(network: Network, count: int) -> tuple[str, str] | None:
    """A problem and its hint, unless the network takes so many arguments."""
    inputs = [each.name for each in network.inputs]
    if count == len(inputs):
        return None
    return f"takes {counted(len(inputs), 'input')}, not {count}", f"it takes {listed(inputs)}"


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
