"""An expression from outside the program, such as that of `nesalc bound --of`, in the names of a property."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nesalc.analysis.undefined import guarded, without_reminders
from nesalc.diagnostics import Diagnostic, InputError, Span
from nesalc.ir import logic, reads
from nesalc.ir.nodes import FALSE, TRUE
from nesalc.ir.query import Instance, Query
from nesalc.ir.tensor import Tensor
from nesalc.semantics import curves
from nesalc.semantics.family import Assignment
from nesalc.semantics.faults import Fault
from nesalc.semantics.options import Measure
from nesalc.semantics.properties import InstanceBuilder
from nesalc.semantics.resolve import Locals, Namespace, Resolver
from nesalc.semantics.scope import Scope
from nesalc.semantics.values import Truth, Value, as_real, as_tensor, as_truth
from nesalc.syntax import ast
from nesalc.syntax.parser import parse
from nesalc.syntax.source import Source

MEASURED = "--of"  # The expression's name among a query's outputs.
_PREFIX = "const value = "


class _Argument(Source):
    """An expression is parsed as a declaration, whose beginning no message shows."""

    def span(self, node: ast.Node) -> Span:
        alone = Source(self.text.removeprefix(_PREFIX), self.path)
        return alone.span(ast.Node(*(max(each - len(_PREFIX), 0) for each in (node.start, node.end))))


@dataclass(frozen=True)
class _Resolved:
    source: Source
    node: ast.Expression
    captured: dict[str, Any]

    def within(self, scope: Scope) -> Scope:
        return Scope(self.source, self.captured | scope.values)


class MeasureBuilder(InstanceBuilder):
    """A counterexample to one of its instances is any input that counts: where the expression has a value."""

    def resolve(self, measure: Measure, namespace: Namespace, names: Locals) -> None:
        def resolved(flag: str, text: str) -> _Resolved:
            source, node = _parse(flag, text)
            resolver = Resolver(replace(namespace, source=source, upcoming={}), self._log, [])
            resolver.expression(node, names)
            return _Resolved(source, node, resolver.captured)

        self._of = resolved("of", measure.of)
        self._where = resolved("where", "true" if measure.where is None else measure.where)

    def _query(self, scope: Scope) -> tuple[Query, Truth]:
        query, goal = super()._query(scope)
        where = self._evaluator.evaluate(self._where.node, self._where.within(scope), as_truth).formula
        value = self._evaluator.evaluate(self._of.node, self._of.within(scope), _as_number)
        self._counts = logic.conjoin([curves.with_rational_bounds(where), reads.provided(value.node, TRUE)])
        return replace(query, premise=TRUE, goal=FALSE, outputs={MEASURED: value}), goal

    def build(self, assignment: Assignment) -> Instance:
        instance = replace(super().build(assignment), clauses=(), guards=())
        value = instance.query.outputs[MEASURED].node
        query = replace(
            instance.query,
            precondition=logic.conjoin([instance.query.precondition, self._counts]),
            outputs={MEASURED: Tensor(without_reminders([value])[value], ())},
        )
        instance = replace(instance, query=query)
        return guarded(instance)[0] if self._counts.partial else instance


def _parse(flag: str, text: str) -> tuple[Source, ast.Expression]:
    source = _Argument(_PREFIX + text, Path(f"--{flag}"))
    program = parse(source)
    match program.declarations:
        case [ast.Const(value=value)] if not program.errors:
            return source, value
    raise InputError(*program.errors or [Diagnostic("this is not one expression", Span(f"--{flag}"))])


def _as_number(value: Value) -> Tensor:
    tensor = as_tensor(as_real(value))
    if tensor.size != 1:
        hint = "take an element, as in `y[0]`, or reduce it with `max`, `sum` or a norm"
        raise Fault(f"a range is that of one number, but this has the shape {list(tensor.shape)}", hint)
    return tensor
