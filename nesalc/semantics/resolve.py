"""Binding each use of a name to its declaration. This also checks what is never evaluated."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nesalc.diagnostics import Diagnostic, did_you_mean
from nesalc.ir.records import RecordType
from nesalc.semantics.builtins import Builtin, Loop
from nesalc.semantics.calls import listed, wrong_inputs
from nesalc.semantics.faults import Log, counted
from nesalc.semantics.symbols import Function, Kind, NamedNetwork, Reference, Symbol
from nesalc.syntax import ast
from nesalc.syntax.source import Source
from nesalc.syntax.standard import module_defining

Locals = ChainMap[str, Symbol]
_MOST_SUGGESTIONS = 50  # Each one searches all names.


@dataclass
class Namespace:
    """The top-level names of one file, so far."""

    source: Source
    symbols: dict[str, Symbol]
    upcoming: Mapping[str, ast.Name] = field(default_factory=dict)  # All that the file declares.
    is_complete: bool = True  # False after a failed import, which might have declared any name.
    unknown_uses: int = 0


class Resolver:
    """Resolves one declaration."""

    def __init__(self, namespace: Namespace, log: Log, references: list[Reference], own_name: str = "") -> None:
        self._namespace, self._log, self._references = namespace, log, references
        self._source = namespace.source
        self._own_name = own_name
        self._statement_names: set[str] = set()
        self._in_precondition = False
        self.captured: dict[str, Any] = {}  # The values of the top-level names used; None for a misused one.
        self.locals: Locals = ChainMap()
        self.cost = 0

    def definition(self, node: ast.Definition) -> None:
        self._declare(node.parameters, self.locals)
        self.expression(node.body, self.locals)

    def property(self, node: ast.Property) -> None:
        names = self.locals
        self._statement_names = {name.text for statement in node.statements for name in declared_by(statement)}
        for loop in node.family:
            self.expression(loop.values, names)
            self._declare([loop.variable], names)
        for each in node.inputs:
            if each.record is not None:
                self.record_type(each.record)
            for dimension in each.dimensions or ():
                self.expression(dimension, names)
        self._declare([each.name for each in node.inputs], names)
        self._in_precondition = True
        self.expression(node.precondition.formula, names)
        self._in_precondition = False
        for statement in node.statements:
            self._statement(statement)
        self.expression(node.postcondition.formula, names)

    def record_type(self, name: ast.Name) -> RecordType | None:
        symbol = self._look_up(name, ChainMap())
        if symbol is not None and symbol.kind is not Kind.RECORD:
            self._misuse(name, "is not a record", "the other types are `real` and `int`")
        record: RecordType | None = self.captured.get(name.text)
        return record

    def _statement(self, node: ast.Let | ast.NetworkCall) -> None:
        if isinstance(node, ast.NetworkCall):
            symbol = self._look_up(node.network, self.locals)
            if symbol is not None and symbol.kind is not Kind.NETWORK:
                self._misuse(node.network, "is not a network", f"write `let {node.results[0].text} = ...`")
        for operand in [node.value] if isinstance(node, ast.Let) else node.arguments:
            self.expression(operand, self.locals)
        self._declare(declared_by(node), self.locals)

    def expression(self, node: ast.Node, names: Locals) -> None:
        self.cost += 1
        operands: Iterable[ast.Node] = node.children
        match node:
            case ast.Name():
                self._value(node, names)
            case ast.Call():
                function, operands = self._function(node.function, len(node.arguments), names), node.arguments
                if isinstance(function, Builtin) and function.loop and node.arguments:
                    self._step(node, function.loop, names)
                    operands = node.arguments[1:]
            case ast.Generator():
                self._function(node.function, None, names)
                for loop in node.loops:
                    self.expression(loop.values, names)
                    names = names.new_child()
                    self._declare([loop.variable], names)
                    for condition in loop.filters:
                        self.expression(condition, names)
                operands = [node.element]
        for operand in operands:
            self.expression(operand, names)

    def _value(self, name: ast.Name, names: Locals) -> None:
        symbol = self._look_up(name, names)
        if symbol is not None and symbol.kind is Kind.NETWORK:
            self._misuse(name, "is a network, not a value", f"call it: `{name.text}(...)`")
        elif symbol is not None and symbol.kind is Kind.RECORD:
            self._misuse(name, "is a type, not a value", f"declare an input `a: {name.text}`")
        elif symbol is not None and symbol.is_function:
            self._misuse(name, "is a function, not a value", f"call it: `{name.text}(...)`")

    def _function(self, name: ast.Name, count: int | None, names: Locals) -> object:
        """`count` is the number of arguments, or None for a generator."""
        symbol = self._look_up(name, names)
        if symbol is None:
            return None
        if not symbol.is_function and symbol.kind is not Kind.NETWORK:
            self._misuse(name, "is not a function", "index with square brackets, and multiply with `*`")
        elif symbol.value is not None:
            self.cost += symbol.value.cost if isinstance(symbol.value, Function) else 0
            if mismatch := _mismatch(symbol.value, count):
                self._misuse(name, *mismatch)
        return symbol.value

    def _step(self, call: ast.Call, loop: Loop, names: Locals) -> None:
        step = call.arguments[0]
        symbol = (
            (names.get(step.text) or self._namespace.symbols.get(step.text)) if isinstance(step, ast.Name) else None
        )
        if not isinstance(step, ast.Name) or (symbol is not None and symbol.kind not in (Kind.DEF, Kind.NETWORK)):
            self.captured[call.function.text] = None
            message = f"the first argument of `{call.function.text}` must name a `def` or a network"
            self._log.add(Diagnostic(message, self._source.span(step), "declare `def step(s) = ...`, and write `step`"))
        elif len(call.arguments) >= 3:
            self._function(step, len(call.arguments) - 2 + loop.passes, names)

    def _look_up(self, name: ast.Name, names: Locals) -> Symbol | None:
        symbol = names.get(name.text) or self._namespace.symbols.get(name.text)
        if symbol is None:
            if self._namespace.is_complete:
                self._misuse(name, *self._why_unknown(name.text, names))
            return None
        if symbol.kind is not Kind.LOCAL:
            self.captured.setdefault(name.text, symbol.value)
        self._references.append(Reference(self._source, name, symbol))
        return symbol

    def _why_unknown(self, name: str, names: Locals) -> tuple[str, str | None]:
        namespace = self._namespace
        if name in self._statement_names and self._in_precondition:
            hint = "a precondition speaks of inputs only; write `condition -> goal` in the postcondition"
            return "is not an input", hint
        if name in self._statement_names:
            return "is used before its statement", "move the statement up"
        if name == self._own_name:
            return "is used in its own declaration", "there is no recursion; use a generator to repeat something"
        if name in namespace.upcoming:
            line, _ = namespace.source.position(namespace.upcoming[name].start)
            return "is used before its declaration", f"move the declaration on line {line} up"
        if module := module_defining(name):
            return "is not declared", f"add `import {module}`"
        namespace.unknown_uses += 1
        known = [*names, *namespace.symbols] if namespace.unknown_uses <= _MOST_SUGGESTIONS else []
        same_letters = [each for each in known if each.lower() == name.lower()]
        return "is not declared", did_you_mean(same_letters[0] if same_letters else name, known)

    def _misuse(self, name: ast.Name, problem: str, hint: str | None) -> None:
        self.captured[name.text] = None
        self._log.add(Diagnostic(f"`{name.text}` {problem}", self._source.span(name), hint))

    def _declare(self, places: Iterable[ast.Name], names: Locals) -> None:
        for place in places:
            if earlier := names.maps[0].get(place.text):
                self._log.add(declared_twice(self._source, place, earlier))
            names[place.text] = Symbol(place.text, Kind.LOCAL, self._source, place)
            self._references.append(Reference(self._source, place, names[place.text]))


def declared_by(statement: ast.Let | ast.NetworkCall) -> tuple[ast.Name, ...]:
    return (statement.name,) if isinstance(statement, ast.Let) else statement.results


def declared_twice(source: Source, place: ast.Node, earlier: Symbol) -> Diagnostic:
    assert earlier.source is not None and earlier.place is not None
    line, _ = earlier.source.position(earlier.place.start)
    where = f"line {line}" + ("" if earlier.source is source else f" of {earlier.source.path}")
    return Diagnostic(f"`{earlier.name}` is already declared, on {where}", source.span(place), "rename one of them")


def _mismatch(function: Function | Builtin | NamedNetwork, count: int | None) -> tuple[str, str] | None:
    if count is None:
        folds = isinstance(function, Builtin) and function.fold
        return None if folds else ("does not take a generator", "only `all`, `any`, `sum`, `max` and `min` do")
    if isinstance(function, NamedNetwork):
        if len(outputs := function.network.outputs) > 1:
            hint = f'name a result for each of {listed(outputs)} with `<-`, or declare it with `to "..."` for one'
            return f"has {len(outputs)} outputs, but an expression can call only a network with one", hint
        return None if count == 1 else wrong_inputs(function.network, count)  # One record may fill them all.
    hint = f"write `{function.usage}`"
    if isinstance(function, Function):
        least = most = len(function.declaration.parameters)
    elif function.apply is None and function.loop is None:
        return "takes a generator", f"{hint}; a comparison of tensors already speaks of every element"
    else:
        least, most = function.least, function.most
    if least <= count <= most:
        return None
    limit = "" if least == most else "at least " if count < least else "at most "
    return f"takes {limit}{counted(least if count < least else most, 'argument')}, not {count}", hint
