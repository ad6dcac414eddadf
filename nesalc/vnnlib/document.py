"""A query file by itself, before it meets any model. Rows of a table that name one file share this work."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from nesalc.data import files
from nesalc.data.memo import remembered
from nesalc.diagnostics import InputError, Span, did_you_mean
from nesalc.ir import graph, logic
from nesalc.ir.nodes import Formula, Term
from nesalc.ir.query import Clause
from nesalc.networks.onnx_file import refuse_lfs_pointer
from nesalc.networks.store import Stamp, stamp
from nesalc.vnnlib.clauses import goal_clauses
from nesalc.vnnlib.conditions import Conditions
from nesalc.vnnlib.declarations import DeclaredNetwork, DeclaredTensor, read_elements, read_networks
from nesalc.vnnlib.reader import Form, Group, Run, RunOf, Text, Word
from nesalc.vnnlib.variables import Variables

_COMMANDS = ("assert", "declare-const", "declare-network", "vnnlib-version")
# Some generators write these, from SMT-LIB. They do not change the query.
_SOLVER_COMMANDS = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")


@dataclass(frozen=True)
class Document:
    """The formulas are over the declared tensors' variables. The query is `sat` where the goal fails."""

    version: int
    networks: Sequence[DeclaredNetwork]
    precondition: Formula
    goal: Formula
    clauses: tuple[Clause, ...]

    @property
    def tensors(self) -> list[DeclaredTensor]:
        return [tensor for network in self.networks for tensor in network.tensors]

    @property
    def declares_floats(self) -> bool:
        return any(each.is_float for each in self.tensors)


def read_document(path: Path, in_floats: bool = False) -> Document:
    """With `in_floats`, literals and arithmetic beside a variable of a float type are rounded to that type."""
    return _read(path, stamp(path), in_floats)


@remembered(32)
def _read(path: Path, stamp: Stamp, in_floats: bool) -> Document:
    return parse(str(path), files.read_text(path), in_floats)


def parse(file: str, content: str, in_floats: bool = False) -> Document:
    text = Text(file, content)
    refuse_lfs_pointer(file, content)
    commands = _Commands(text)
    networks, elements = (read_networks(text, commands.networks), {}) if commands.networks else commands.flat_network()
    tensors = [tensor for network in networks for tensor in network.tensors]
    variables = Variables(tensors, elements, in_floats)
    results = {tensor.variable for tensor in tensors if tensor.role != "input"}
    parts = logic.conjuncts(Conditions(text, variables).conjunction(commands.assertions))
    on_results = dict.fromkeys(part for part in parts if _mentions(part, results))
    precondition = logic.conjoin(part for part in parts if part not in on_results)
    goal = logic.negate(logic.conjoin(on_results))
    clauses = goal_clauses(text, variables, commands.assertions)
    return Document(1 if elements else 2, networks, precondition, goal, clauses)


def _mentions(formula: Formula, variables: Container[Term]) -> bool:
    return any(term in variables for term in graph.walk([formula]))


class _Commands:
    def __init__(self, text: Text) -> None:
        self._text = text
        self._elements: list[Group | Run] = []
        self.networks: list[Group] = []
        self.assertions: list[Form] = []
        for form in text.forms():
            self._add(form)
        if self.networks and self._elements:
            raise text.error(self._elements[0], "a query with `declare-network` declares its tensors there")
        if not self.assertions:
            raise InputError.at(Span(text.file), "the query asserts nothing", "the file may be empty or truncated")

    def flat_network(self) -> tuple[list[DeclaredNetwork], dict[str, int]]:
        network, elements = read_elements(self._text, self._elements)
        return [network], elements

    def _add(self, form: Form) -> None:
        match form:
            case Run(kind=RunOf.DECLARATIONS) | Group(head="declare-const" | "declare-fun"):
                self._elements.append(form)
            case Run(kind=RunOf.ASSERTED_BOUNDS):
                self.assertions.append(form)
            case Group(head="assert", operands=[Word() | Group() as formula]):
                self.assertions.append(formula)
            case Group(head="assert"):
                raise self._text.error(form, "`assert` takes one formula", "check the parentheses, or add `and`")
            case Group(head="declare-network"):
                self.networks.append(form)
            case Group(head="vnnlib-version", operands=[Word(text="<2.0>")]):
                pass
            case Group(head="vnnlib-version"):
                raise self._text.error(form, "this version of VNN-LIB is not supported", "1.0 and `<2.0>` are")
            case Group(head=head) if head in _SOLVER_COMMANDS:
                pass
            case _:
                hint = did_you_mean(form.head[:40], _COMMANDS) if isinstance(form, Group) else None
                raise self._text.error(form, "expected a declaration or `(assert ...)`", hint)
