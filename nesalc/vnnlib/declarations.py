"""The networks and tensors that a query declares."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from nesalc import limits
from nesalc.diagnostics import InputError, Span, did_you_mean
from nesalc.ir.nodes import Input
from nesalc.vnnlib.reader import Form, Group, Run, Text, Word

ELEMENT_TYPES = ("real", "float16", "float32", "float64")
_WHOLE_TYPES = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))  # For results only.
INDICES = r"\[\s*+((?:\d{1,9}\s*+,\s*+)*\d{1,9})?\s*+\]"

_ELEMENT = re.compile(r"[XY]_(?:0|[1-9]\d{0,7})", re.ASCII)
_NAME = re.compile(r"[^\W\d_][\w.\-]*")
_TYPE_AND_SHAPE = re.compile(rf"(\w+)\s*{INDICES}", re.ASCII)
_ROLES = {"declare-input": "input", "declare-hidden": "hidden", "declare-output": "output"}


@dataclass(frozen=True)
class DeclaredTensor:
    variable: Input  # Stands for the tensor in the query's formula.
    role: str  # `input`, `hidden` or `output`.
    span: Span
    element_type: str = "real"
    name_in_model: str = ""  # Of a hidden tensor.

    @property
    def is_float(self) -> bool:
        return self.element_type.startswith("float")


@dataclass
class DeclaredNetwork:
    name: str
    span: Span
    tensors: list[DeclaredTensor] = field(default_factory=list)
    equal_to: str | None = None

    def with_role(self, role: str) -> list[DeclaredTensor]:
        return [tensor for tensor in self.tensors if tensor.role == role]


def read_elements(text: Text, forms: Sequence[Group | Run]) -> tuple[DeclaredNetwork, dict[str, int]]:
    """Version 1.0's one network, and the position of each element among the inputs and then the outputs."""
    names: list[str] = []
    for form in forms:
        names += text.words(form)[1::3] if isinstance(form, Run) else [_element(text, form)]
    place, declared = Span(text.file), set(names)
    inputs = " ".join(declared).count("X")
    sizes = {"X": inputs, "Y": len(declared) - inputs}
    expected = [f"{letter}_{index}" for letter, size in sizes.items() for index in range(size)]
    if not (all(sizes.values()) and declared.issuperset(expected)):
        missing = next(name for name in ("X_0", "Y_0", *expected) if name not in declared)
        hint = "declare every element of the input and the output, counting from 0"
        raise InputError.at(place, f"`{missing}` is not declared", hint)
    tensors = [
        DeclaredTensor(Input("X", (sizes["X"],)), "input", place),
        DeclaredTensor(Input("Y", (sizes["Y"],)), "output", place),
    ]
    return DeclaredNetwork("network", place, tensors), dict(zip(expected, range(len(expected)), strict=True))


def _element(text: Text, form: Group) -> str:
    match form.head, form.operands:
        case ("declare-const", [Word() as name, Word() as sort]) | (
            "declare-fun",
            [Word() as name, Group(items=[]), Word() as sort],
        ):
            if not _ELEMENT.fullmatch(name.text):
                raise text.error(name, "inputs are named `X_0`, `X_1`, ... and outputs `Y_0`, `Y_1`, ...")
            if sort.text.lower() != "real":
                raise text.error(sort, f"the type `{text.excerpt(sort)}` is not supported", "use `Real`")
            return name.text
    raise text.error(form, "expected a declaration such as `(declare-const X_0 Real)`")


def read_networks(text: Text, forms: Sequence[Group]) -> list[DeclaredNetwork]:
    """Version 2.0's networks."""
    reader = _NetworkReader(text)
    for form in forms:
        reader.add(form)
    return list(reader.networks.values())


class _NetworkReader:
    def __init__(self, text: Text) -> None:
        self.networks: dict[str, DeclaredNetwork] = {}
        self._text = text
        self._tensor_names: set[str] = set()

    def add(self, form: Group) -> None:
        name = self._name(form)
        if name.text in self.networks:
            raise self._text.error(name, f"the network `{name.text}` is declared twice")
        network = DeclaredNetwork(name.text, self._text.span(name))
        for part in form.items[2:]:
            self._add_part(network, part)
        if not (network.with_role("input") and network.with_role("output")):
            raise self._text.error(name, f"the network `{name.text}` needs an input and an output")
        self.networks[name.text] = network

    def _add_part(self, network: DeclaredNetwork, part: Form) -> None:
        if isinstance(part, Group) and part.head in _ROLES:
            network.tensors.append(self._tensor(part))
        elif isinstance(part, Group) and part.head in ("equal-to", "isomorphic-to"):
            other = self._name(part)
            if other.text not in self.networks:
                hint = did_you_mean(other.text, self.networks)
                raise self._text.error(other, f"no network `{other.text}` is declared before this one", hint)
            if part.head == "equal-to":  # An isomorphic network has its own model, like any other.
                network.equal_to = self.networks[other.text].equal_to or other.text
        else:
            raise self._text.error(part, "expected `declare-input`, `declare-hidden`, `declare-output` or `equal-to`")

    def _name(self, form: Group) -> Word:
        match form.operands:
            case [Word() as name, *_] if _NAME.fullmatch(name.text):
                return name
        raise self._text.error(form, f"`{form.head}` needs a name that begins with a letter")

    def _tensor(self, form: Group) -> DeclaredTensor:
        name, role = self._name(form), _ROLES[form.head]
        if name.text in self._tensor_names:
            raise self._text.error(name, f"the tensor `{name.text}` is declared twice")
        self._tensor_names.add(name.text)
        words = [item.text if isinstance(item, Word) else "(" for item in form.items[2:]]
        quoted = words.pop() if role == "hidden" and words and words[-1].startswith('"') else ""
        typed = _TYPE_AND_SHAPE.fullmatch(" ".join(words))
        if not typed or (role == "hidden" and len(quoted) < 3):
            ending = ' "name in the model"' if role == "hidden" else ""
            raise self._text.error(form, f"expected the form `({form.head} {name.text} real [1,2]{ending})`")
        if typed[1].lower() not in ELEMENT_TYPES + _WHOLE_TYPES * (role != "input"):
            hint = f"use one of {', '.join(ELEMENT_TYPES)}"
            raise self._text.error(form.items[2], f"the element type `{typed[1]}` is not supported", hint)
        shape = tuple(map(int, typed[2].split(","))) if typed[2] else ()
        if len(shape) > 32 or not 0 < math.prod(shape) <= limits.TENSOR_ELEMENTS:
            raise self._text.error(form, f"a tensor has 1 to {limits.TENSOR_ELEMENTS:,} elements, and at most 32 axes")
        return DeclaredTensor(Input(name.text, shape), role, self._text.span(form), typed[1].lower(), quoted[1:-1])
