"""Expressions to values, with definitions and generators expanded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, TypeVar

from nesalc import limits
from nesalc.diagnostics import Diagnostic, InputError
from nesalc.ir import logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, TRUE
from nesalc.ir.query import Call, Place, Trajectory
from nesalc.ir.records import ShownRecord
from nesalc.ir.tensor import Tensor
from nesalc.semantics import arithmetic, connectives, curves, features, loops, records, sequences, shaping
from nesalc.semantics.builtins import Builtin, Loop
from nesalc.semantics.calls import argument_for, inlined, record_arguments
from nesalc.semantics.comparisons import compare, looks_like_a_class
from nesalc.semantics.faults import Fault, Log, already_reported
from nesalc.semantics.scope import Phrase, Scope
from nesalc.semantics.symbols import Function, NamedNetwork, is_standard
from nesalc.semantics.values import (
    Categories,
    Category,
    Position,
    Real,
    Record,
    Rows,
    Truth,
    Value,
    as_integer,
    as_real,
    as_tensor,
    as_truth,
    describe,
    shape_of,
)
from nesalc.syntax import ast

T = TypeVar("T")
_REMEMBERED = 32  # Values of one expression; enough for the inner loop of a usual family.
TOO_LONG = f"written out, this has more than the limit of {limits.EXPANSION:,} operations"

# What a query needs to know about an expression, beside its value.
Trace = Call | Place | ShownRecord | Trajectory


class Evaluator:
    """Remembers values by the names that they depend on, so that the instances of a family share work and memory."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._memory: dict[ast.Node, dict[tuple[object, ...], tuple[Value, tuple[Trace, ...]]]] = {}
        self._inline = lru_cache(maxsize=64)(inlined)
        self._checked: set[ast.Node] = set()
        self._depth = 0
        self.operations = 0
        self.traces: list[Trace] = []  # In the order of evaluation.

    def evaluate(self, node: ast.Node, scope: Scope, expect: Callable[[Any], T]) -> T:
        """The value, passed through `expect`, which checks its kind."""
        try:
            if isinstance(node, ast.Name):
                if (value := scope.values.get(node.text)) is None:
                    raise already_reported()
                return expect(value)
            if isinstance(node, ast.Number):
                return expect(node.value)
            return expect(self._compound(node, scope))
        except Fault as fault:
            raise scope.source.error(node, fault.message, fault.hint) from None

    def _compound(self, node: ast.Node, scope: Scope) -> Value:
        known = self._memory.setdefault(node, {})
        key = tuple(map(scope.values.get, node.names))
        if (remembered := known.get(key)) is not None:
            self.traces += remembered[1]
            return remembered[0]
        earlier = len(self.traces)
        self.operations += 1
        if self.operations > limits.EXPANSION:
            raise Fault(TOO_LONG)
        if self._depth >= limits.NESTING:
            raise Fault(
                f"with definitions written out, this is nested deeper than the limit of {limits.NESTING} levels"
            )
        self._depth += 1
        try:
            value = _RULES[type(node)](self, node, scope)
        finally:
            self._depth -= 1
        if len(known) >= _REMEMBERED:
            known.clear()
        # A truth value quotes its source, which inside an expansion reads differently for each caller.
        if not (scope.spellings and isinstance(value, Truth | Position)):
            known[key] = value, tuple(dict.fromkeys(self.traces[earlier:]))
        return value

    def _each(self, nodes: Sequence[ast.Node], scope: Scope, expect: Callable[[Any], T]) -> list[T]:
        """Goes on after a faulty operand of the user's own expression, to report the others too."""
        values: list[T] = []
        errors: list[Diagnostic] = []
        for node in nodes:
            try:
                values.append(self.evaluate(node, scope, expect))
            except InputError as error:
                if scope.spellings or self.operations > limits.EXPANSION:
                    raise
                errors += error.diagnostics
        if len(values) < len(nodes):
            raise InputError(*errors)
        return values

    def _sum(self, node: ast.Sum, scope: Scope) -> Value:
        terms = zip(("+", *node.operators), self._each(node.operands, scope, as_real), strict=True)
        return arithmetic.add([term if sign == "+" else -term for sign, term in terms])

    def _product(self, node: ast.Product, scope: Scope) -> Value:
        product, *factors = self._each(node.operands, scope, as_real)
        for sign, factor in zip(node.operators, factors, strict=True):
            is_linear = not isinstance(factor, Tensor) or (sign != "/" and not isinstance(product, Tensor))
            product = arithmetic.PRODUCTS[sign](product, factor)
            product = product if is_linear else self._placed(product, node, scope)
        return product

    def _power(self, node: ast.Power, scope: Scope) -> Value:
        base, exponent = node.operands
        power = curves.power(self.evaluate(base, scope, as_real), self.evaluate(exponent, scope, curves.as_exponent))
        return self._placed(power, node, scope)

    def _placed(self, value: T, node: ast.Node, scope: Scope) -> T:
        if isinstance(value, Tensor):
            self.traces.append(Place(value.node, Phrase(node, scope).span))
        return value

    def _comparison(self, node: ast.Comparison, scope: Scope) -> Value:
        values = self._each(node.operands, scope, _comparable)
        formulas = [compare(sign, *pair) for sign, pair in zip(node.operators, pairwise(values), strict=True)]
        if node.operators[0] in ("==", "!="):
            self._suggest_argmax(node, values, scope)
        compared: dict[Phrase, Real] = {}
        for operand, value in zip(node.operands, values, strict=True):
            if isinstance(value, Position):
                compared.update(value.compared)
            elif operand.names and not isinstance(value, Truth | Exact | Category | Categories | Record | Rows):
                compared[Phrase(operand, scope)] = value
        return Truth(formulas[0] if len(formulas) == 1 else logic.conjoin(formulas), Phrase(node, scope), compared)

    def _suggest_argmax(self, node: ast.Comparison, values: list[Value], scope: Scope) -> None:
        for side in (0, 1):
            if looks_like_a_class(values[side], values[1 - side]):
                scores, other = (scope.source.excerpt(node.operands[each]) for each in (side, 1 - side))
                message = f"this compares each element of `{scores}` with `{other}`"
                hint = f"for the class that wins, write `argmax({scores}) {node.operators[0]} {other}`"
                self._log.add(Diagnostic(message, Phrase(node, scope).span, hint, "note"))

    def _connective(self, node: ast.Connective, scope: Scope) -> Value:
        combine = connectives.CONNECTIVES[node.operators[0]]
        return combine(self._each(node.operands, scope, as_truth), Phrase(node, scope))

    def _conditional(self, node: ast.Conditional, scope: Scope) -> Value:
        condition = self.evaluate(node.condition, scope, as_truth)
        if condition.formula in (TRUE, FALSE):
            taken, other = (node.then, node.otherwise)[:: 1 if condition.formula == TRUE else -1]
            self._check_literals(other, scope)
            return self.evaluate(taken, scope, any_value)
        then, otherwise = self._each([node.then, node.otherwise], scope, any_value)
        if isinstance(then, Truth) and isinstance(otherwise, Truth):
            return connectives.choice(condition, then, otherwise, Phrase(node, scope))
        if isinstance(then, Category | Record) or isinstance(otherwise, Category | Record):
            return records.select(condition.formula, then, otherwise)
        if isinstance(then, Truth) or isinstance(otherwise, Truth):
            raise Fault(f"one branch is {describe(then)} and the other {describe(otherwise)}")
        return arithmetic.select(condition.formula, as_real(then), as_real(otherwise))

    def _check_literals(self, branch: ast.Node, scope: Scope) -> None:
        """`1 / 0` is an error in any branch. `1 / n` is not, where the condition has ruled out that n is 0."""
        if branch not in self._checked:
            for part in branch.walk():
                may_be_undefined = isinstance(part, ast.Product | ast.Power | ast.Call)
                if may_be_undefined and all(isinstance(scope.values.get(name), Builtin) for name in part.names):
                    self.evaluate(part, scope, any_value)
            self._checked.add(branch)

    def _index(self, node: ast.Index, scope: Scope) -> Value:
        target = self.evaluate(node.target, scope, _indexable)
        if isinstance(target, Categories | Record | Rows):
            first, *others = node.subscripts
            if others or (isinstance(target, Record) and isinstance(first, ast.Slice)):
                hint = None if isinstance(target, Categories) else "name a field, as in `a.age` or `rows[0].age`"
                raise Fault(f"{describe(target)} takes one index", hint)
            if isinstance(target, Record):
                return self.evaluate(first, scope, partial(features.numbers, target))
            return sequences.part(target, self._subscript(first, len(target), scope))
        shape = shape_of(target)
        if len(node.subscripts) > len(shape):
            raise Fault(f"there are too many indices for {describe(target)}")
        pairs = zip(node.subscripts, shape, strict=False)
        return shaping.index(target, [self._subscript(each, length, scope) for each, length in pairs])

    def _position(self, record: Record, label: ast.Label, scope: Scope) -> int:
        try:
            return records.position_of(record.type, label.text)
        except Fault as fault:
            raise scope.source.error(label, fault.message, fault.hint) from None

    def _field(self, node: ast.FieldAccess, scope: Scope) -> Value:
        record = self.evaluate(node.record, scope, records.as_record)
        return records.field_of(record, self._position(record, node.field, scope), Phrase(node, scope))

    def _update(self, node: ast.Update, scope: Scope) -> Value:
        record = self.evaluate(node.record, scope, records.as_record)
        position = self._position(record, node.field, scope)
        value = self.evaluate(node.value, scope, partial(records.stored, record.type.fields[position]))
        return records.replaced(record, position, value)

    def _text(self, node: ast.Text, scope: Scope) -> Value:
        return Category((node.text,), Exact.of([1]), is_spelt=True)

    def _subscript(self, node: ast.Node, length: int, scope: Scope) -> object:
        if not isinstance(node, ast.Slice):
            return self.evaluate(node, scope, lambda value: shaping.subscript(value, length))
        as_index = partial(as_integer, role="an index")
        bounds = [None if each is None else self.evaluate(each, scope, as_index) for each in node.bounds]
        return shaping.checked_slice(bounds, length)

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        function = scope.values.get(node.function.text)
        if isinstance(function, Function):
            spellings = [Phrase(argument, scope) for argument in node.arguments]
            return self._expand(function, node, scope, spellings, self._each(node.arguments, scope, any_value))
        if isinstance(function, NamedNetwork):
            return self._network(function, node, scope, self.network_arguments(function, node.arguments, scope))
        if isinstance(function, Builtin) and function.loop is not None:
            return self._loop(function.loop, node, scope)
        if not isinstance(function, Builtin) or function.apply is None:
            raise already_reported()
        if function.takes_any:
            return function.apply(*self._each(node.arguments, scope, any_value))
        arguments = self._each(node.arguments, scope, lambda value: as_real(value, function.takes_empty))
        value = function.apply(*arguments)
        if isinstance(value, Position):
            return Position(value.scores, {Phrase(node.arguments[0], scope): arguments[0]})
        return value if function.is_piecewise_linear else self._placed(value, node, scope)

    def network_arguments(self, named: NamedNetwork, nodes: Sequence[ast.Node], scope: Scope) -> list[Tensor]:
        def shown(node: ast.Node, fit: Callable[[Value], T], value: Value) -> T:
            if isinstance(value, Record):
                self.traces.append(records.shown(Phrase(node, scope).text, value))
            return fit(value)

        if len(nodes) == 1:
            fit = partial(record_arguments, named)
            return self.evaluate(nodes[0], scope, partial(shown, nodes[0], fit))
        pairs = zip(nodes, named.network.inputs, strict=True)
        return [
            self.evaluate(node, scope, partial(shown, node, partial(argument_for, named, port))) for node, port in pairs
        ]

    def call_network(self, named: NamedNetwork, arguments: Sequence[Tensor], phrase: Phrase) -> list[Tensor]:
        call = self._inline(named, tuple(each.node for each in arguments))
        self.traces += [call, *(Place(result, phrase.span, named.name) for result in call.results)]
        return [
            Tensor(node, port.shape) for node, port in zip(call.results, named.network.outputs.values(), strict=True)
        ]

    def _network(self, named: NamedNetwork, node: ast.Call, scope: Scope, arguments: Sequence[Tensor]) -> Real:
        if named.marks or any(each.node.varies for each in arguments):
            return self.call_network(named, arguments, Phrase(node, scope))[0]
        (result,), (port,) = (
            self._inline(named, tuple(each.node for each in arguments)).results,
            named.network.outputs.values(),
        )
        return curves.folded(Tensor(result.operand, port.shape))

    def _loop(self, loop: Loop, node: ast.Call, scope: Scope) -> Value:
        name, first, third, *others = node.arguments
        step = scope.values.get(name.text) if isinstance(name, ast.Name) else None
        if not isinstance(step, Function | NamedNetwork):
            raise already_reported()
        start, schedule = self.evaluate(first, scope, as_real), self.evaluate(third, scope, loop.schedule)
        inner = replace(scope, repeats=scope.repeats * max(schedule[0], 1))

        def advance(values: Sequence[Value]) -> Value:
            if isinstance(step, Function):
                return self._expand(step, node, inner, [each.text for each in step.declaration.parameters], values)
            self.operations += 1
            pairs = zip(values, step.network.inputs, strict=True)
            return self._network(step, node, scope, [argument_for(step, port, value) for value, port in pairs])

        states = loops.states_of(advance, start, schedule, self._each(others, scope, any_value))
        stacked = shaping.stack(states)
        if isinstance(stacked, Tensor):
            self.traces.append(
                Trajectory(Phrase(node, scope).text, stacked, tuple(as_tensor(each).node for each in states))
            )
        return stacked

    def _expand(
        self,
        function: Function,
        node: ast.Call,
        scope: Scope,
        quotes: Sequence[Phrase | str],
        arguments: Sequence[Value],
    ) -> Value:
        if function.cost * scope.repeats > limits.EXPANSION:
            raise Fault(TOO_LONG)
        parameters = [each.text for each in function.declaration.parameters]
        values, spellings = dict(zip(parameters, arguments, strict=True)), dict(zip(parameters, quotes, strict=True))
        caller = (scope.caller or Phrase(node, scope)) if is_standard(function.source) else None
        inner = Scope(function.source, function.captured | values, spellings, caller, scope.repeats)
        try:
            return self.evaluate(function.declaration.body, inner, any_value)
        except InputError as error:
            raise InputError(*(_at_call(each, function, node, scope) for each in error.diagnostics)) from None

    def _generator(self, node: ast.Generator, scope: Scope) -> Value:
        function = scope.values.get(node.function.text)
        if not isinstance(function, Builtin) or function.fold is None:
            raise already_reported()
        parts = []
        for inner in self._rounds(node.loops, node.element, scope):
            parts.append(self.evaluate(node.element, inner, function.fold.element))
        phrase = Phrase(node, scope)
        value = function.fold.combine(parts, phrase)
        if not parts and scope.repeats == 1 and isinstance(value, Truth):
            message = f"`{phrase.text}` has no elements, so it is always {str(value.formula == TRUE).lower()}"
            self._log.add(Diagnostic(message, phrase.span, "check its range and its condition", "warning"))
        return value

    def _rounds(self, loops: Sequence[ast.Loop], element: ast.Node, scope: Scope) -> Iterator[Scope]:
        loop = loops[0]
        values = self.evaluate(loop.values, scope, sequences.as_looped)
        repeats = scope.repeats * sequences.length(values)
        # What each round is sure to cost, so that a refusal need not wait for the count to get there.
        certain = loop.filters[:1] or [loops[1].values if len(loops) > 1 else element]
        if repeats * (1 + certain[0].operations) > limits.EXPANSION:
            raise Fault(TOO_LONG)
        for value in sequences.members(values):
            self.operations += 1
            inner = scope.extended(
                loop.variable.text, value, repeats, value.text if isinstance(value, Category) else None
            )
            if all(self.evaluate(condition, inner, _as_filter) for condition in loop.filters):
                yield from self._rounds(loops[1:], element, inner) if len(loops) > 1 else [inner]

    def _boolean(self, node: ast.Boolean, scope: Scope) -> Value:
        return Truth(TRUE if node.value else FALSE, Phrase(node, scope))

    def _group(self, node: ast.Group, scope: Scope) -> Value:
        return self.evaluate(node.inner, scope, any_value)

    def _stack(self, node: ast.Stack, scope: Scope) -> Value:
        return sequences.listed(self._each(node.elements, scope, sequences.as_element))

    def _minus(self, node: ast.Minus, scope: Scope) -> Value:
        return -self.evaluate(node.operand, scope, as_real)

    def _not(self, node: ast.Not, scope: Scope) -> Value:
        return connectives.negation(self.evaluate(node.operand, scope, as_truth), Phrase(node, scope))


_RULES: dict[type[ast.Node], Callable[[Evaluator, Any, Scope], Value]] = {
    ast.Boolean: Evaluator._boolean,
    ast.Group: Evaluator._group,
    ast.Stack: Evaluator._stack,
    ast.Minus: Evaluator._minus,
    ast.Not: Evaluator._not,
    ast.Sum: Evaluator._sum,
    ast.Product: Evaluator._product,
    ast.Power: Evaluator._power,
    ast.Comparison: Evaluator._comparison,
    ast.Connective: Evaluator._connective,
    ast.Conditional: Evaluator._conditional,
    ast.Index: Evaluator._index,
    ast.FieldAccess: Evaluator._field,
    ast.Update: Evaluator._update,
    ast.Text: Evaluator._text,
    ast.Call: Evaluator._call,
    ast.Generator: Evaluator._generator,
}


def any_value(value: Value) -> Value:
    return value


def _indexable(value: Value) -> Real | Categories | Record | Rows:
    return value if isinstance(value, Categories | Record | Rows) else as_real(value)


def _comparable(value: Value) -> Value:
    return value if isinstance(value, Truth | Position | Category | Record) else as_real(value)


def _as_filter(value: Value) -> bool:
    formula = as_truth(value).formula
    if formula not in (TRUE, FALSE):
        raise Fault("a generator's condition must be a constant", "move it into the element: `all(c -> p for ...)`")
    return formula == TRUE


def _at_call(error: Diagnostic, function: Function, call: ast.Call, scope: Scope) -> Diagnostic:
    """An error inside a definition comes from its arguments, so it is shown at the outermost call."""
    if scope.caller is not None:
        return error
    if not error.message.startswith("in `"):
        assert error.span is not None
        place = "" if is_standard(function.source) else f" ({error.span.file}:{error.span.line}:{error.span.column})"
        error = replace(error, message=f"in `{function.usage}`{place}: {error.message}")
    return replace(error, span=scope.source.span(call))
