"""A property, with values for its family's variables, to an instance."""

from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from nesalc.analysis.undefined import guarded
from nesalc.diagnostics import Diagnostic, InputError
from nesalc.ir import logic, nodes
from nesalc.ir.exact import Exact, Shape
from nesalc.ir.query import Call, Clause, Instance, Place, Query, Trajectory
from nesalc.ir.records import RecordType, ShownRecord
from nesalc.ir.tensor import Tensor
from nesalc.semantics import curves, records, shaping
from nesalc.semantics.builtins import Builtin
from nesalc.semantics.calls import listed, wrong_inputs
from nesalc.semantics.evaluate import Evaluator, any_value
from nesalc.semantics.family import Assignment
from nesalc.semantics.faults import Fault, Log, already_reported, counted
from nesalc.semantics.resolve import declared_by
from nesalc.semantics.scope import Phrase, Scope
from nesalc.semantics.symbols import NamedNetwork
from nesalc.semantics.values import (
    Category,
    Scalar,
    Truth,
    Value,
    as_constant,
    as_exact,
    as_integer,
    as_tensor,
    as_truth,
    show_number,
)
from nesalc.syntax import ast

T = TypeVar("T")


class InstanceBuilder:
    def __init__(self, node: ast.Property, scope: Scope, evaluator: Evaluator, log: Log) -> None:
        self._node, self._outer, self._evaluator = node, scope, evaluator
        self._source, self._log = scope.source, log
        self._clause = lru_cache(maxsize=64)(_clause)
        self.latest = scope  # The locals of the last instance, complete or not, for an editor to show.

    def build(self, assignment: Assignment) -> Instance:
        variables = dict(zip((loop.variable.text for loop in self._node.family), assignment, strict=True))
        self.latest = Scope(self._source, self._outer.values | variables)
        self._evaluator.operations, self._evaluator.traces = 0, []
        try:
            query, goal = self._query(self.latest)
        except InputError as error:
            raise _in_instance(error, variables) from None
        instance = Instance(
            file=str(self._source.path),
            property=self._node.name.text,
            parameters={name: _parameter(name, value) for name, value in variables.items()},
            query=query,
            span=self._source.span(self._node.name),
            clauses=tuple(map(self._clause, goal.conjuncts or [goal])),
            guards=tuple(self._clause(part.sides[0]) for part in goal.conjuncts or [goal] if part.sides),
            trajectories=self._traced(Trajectory),
            records=self._shown_records(),
        )
        instance, drops_inputs = guarded(instance)
        if drops_inputs:
            message = "this precondition may be undefined, and the inputs for which it is are not checked"
            hint = "say where it is defined, as in `x > 0 and log(x) < 1`"
            self._log.add(Diagnostic(message, self._source.span(self._node.precondition.formula), hint, "warning"))
        return instance

    def build_in_floats(self, assignment: Assignment) -> Instance:
        from nesalc.analysis.overflow import in_floats

        return in_floats(self.build(assignment))

    def _query(self, scope: Scope) -> tuple[Query, Truth]:
        """Each part is tried whatever became of the others, so that one run shows all their errors."""
        log = Log()
        inputs, outputs, conditions = [], {}, []
        declared: dict[str, Value] = {}
        valid = []
        for each in self._node.inputs:
            with log.recovering():
                declared[each.name.text], own, fact = self._input(each, scope)
                inputs += own
                valid.append(fact)
        scope.values.update(dict.fromkeys(each.name.text for each in self._node.inputs))
        scope.values.update(declared)
        with log.recovering():
            conditions.append(self._evaluator.evaluate(self._node.precondition.formula, scope, as_truth))
        for statement in self._node.statements:
            results: dict[str, Value | None] = dict.fromkeys(name.text for name in declared_by(statement))
            with log.recovering():
                if isinstance(statement, ast.Let):
                    results[statement.name.text] = self._evaluator.evaluate(statement.value, scope, any_value)
                else:
                    tensors = self._call(statement, scope)
                    outputs.update(tensors)
                    results.update(tensors)
            scope.values.update(results)
        with log.recovering():
            conditions.append(self._evaluator.evaluate(self._node.postcondition.formula, scope, as_truth))
        log.raise_if_interrupted()
        before, after = conditions
        premise, goal = (after.sides[0].formula, after.sides[1]) if after.sides else (nodes.TRUE, after)
        precondition = curves.with_rational_bounds(before.formula)
        if any(fact != nodes.TRUE for fact in valid):
            precondition = logic.conjoin([*valid, precondition])
        calls, places = self._traced(Call), self._traced(Place)
        return Query(tuple(inputs), precondition, goal.formula, premise, calls, outputs, places), goal

    def _traced(self, kind: type[T]) -> tuple[T, ...]:
        return tuple(dict.fromkeys(each for each in self._evaluator.traces if isinstance(each, kind)))

    def _input(self, node: ast.Input, scope: Scope) -> tuple[Value, list[nodes.Input], nodes.Formula]:
        """Its value, what the query has for it, and what is true of that."""
        name = node.name.text
        if node.record is None:
            each = nodes.Input(name, self._input_shape(node, scope), node.is_whole)
            return Tensor(each, each.shape), [each], nodes.TRUE
        if not isinstance(record := self._outer.values.get(node.record.text), RecordType):
            raise already_reported()
        value, inputs, valid = records.variable(name, record)
        self._evaluator.traces.append(records.shown(name, value, is_input=True))
        return value, inputs, valid

    def _shown_records(self) -> tuple[ShownRecord, ...]:
        """Each once, by the first words for it."""
        firsts: dict[tuple[nodes.Node, ...], ShownRecord] = {}
        for record in self._traced(ShownRecord):
            firsts.setdefault(record.nodes, record)
        return tuple(firsts.values())

    def _input_shape(self, node: ast.Input, scope: Scope) -> Shape:
        if node.dimensions is None:
            return self._inferred_shape(node.name, scope)
        lengths = [
            self._evaluator.evaluate(each, scope, lambda v: as_integer(v, "a length")) for each in node.dimensions
        ]
        try:
            return shaping.checked_shape(tuple(lengths))
        except Fault as fault:
            raise self._source.error(node, fault.message) from None

    def _inferred_shape(self, name: ast.Name, scope: Scope) -> Shape:
        for call in self._node.walk():
            if not isinstance(call, ast.NetworkCall | ast.Call):
                continue
            callee, arguments = call.network if isinstance(call, ast.NetworkCall) else call.function, call.arguments
            function = scope.values.get(callee.text)
            if isinstance(function, Builtin) and function.loop and isinstance(step := arguments[0], ast.Name):
                function, arguments = scope.values.get(step.text), arguments[1:2]
            for position, argument in enumerate(arguments):
                while isinstance(argument, ast.Group):
                    argument = argument.inner
                if isinstance(argument, ast.Name) and argument.text == name.text:
                    if isinstance(call, ast.NetworkCall) or function is None:
                        function = self._network(callee, call, scope)
                    if isinstance(function, NamedNetwork):
                        return function.network.inputs[position].shape
        message = f"the shape of `{name.text}` is unknown, since no network is called directly on it"
        raise self._source.error(name, message, f"write `{name.text}: real[n]`, or `{name.text}: real` for a number")

    def _network(self, name: ast.Name, call: ast.NetworkCall | ast.Call, scope: Scope) -> NamedNetwork:
        named = scope.values.get(name.text)
        if not isinstance(named, NamedNetwork):
            raise already_reported()
        if len(call.arguments) != 1 and (wrong := wrong_inputs(named.network, len(call.arguments))):
            raise self._source.error(call, f"`{named.name}` {wrong[0]}", wrong[1])
        return named

    def _call(self, node: ast.NetworkCall, scope: Scope) -> dict[str, Tensor]:
        named = self._network(node.network, node, scope)
        outputs = named.network.outputs
        if len(node.results) != len(outputs):
            message = f"`{named.name}` has {counted(len(outputs), 'output')}, not {len(node.results)}"
            hint = f'name a result for each of {listed(outputs)}, or declare the network with `to "..."` for one'
            raise self._source.error(node, message, hint if len(outputs) > 1 else None)
        arguments = self._evaluator.network_arguments(named, node.arguments, scope)
        results = self._evaluator.call_network(named, arguments, Phrase(node, scope))
        return {name.text: result for name, result in zip(node.results, results, strict=True)}


def _parameter(name: str, value: Value) -> Exact | str:
    if isinstance(value, Category) and value.text is not None:
        return value.text
    return as_exact(as_constant(value, name))


def _clause(truth: Truth) -> Clause:
    shown = {phrase.text: value for phrase, value in truth.compared.items()}
    values = {text: as_tensor(value) for text, value in shown.items() if any(map(str.isidentifier, text))}
    return Clause(truth.phrase.text, truth.phrase.span, truth.formula, values)


def _in_instance(error: InputError, variables: dict[str, Value]) -> InputError:
    shown = [f"{name} = {show_number(value)}" for name, value in variables.items() if isinstance(value, Scalar)]
    shown += [f'{name} = "{value.text}"' for name, value in variables.items() if isinstance(value, Category)]
    suffix = f" (with {', '.join(shown)})" if shown else ""
    return InputError(*(replace(each, message=each.message + suffix) for each in error.diagnostics))
