"""Running a model's nodes on symbolic tensors, which gives their meaning in the IR."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nesalc import limits
from nesalc.analysis.evaluate import evaluate
from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.folding import fold
from nesalc.networks.model import Model
from nesalc.networks.nesting import body_of, needed, reads
from nesalc.networks.operators import CONSTANT_OPERATORS, DOMAINS, OPERATORS
from nesalc.networks.operators.operation import (
    Constants,
    Operation,
    Operator,
    Typed,
    UnsupportedError,
    as_tensor,
    as_value,
)
from nesalc.networks.operators.signature import check_signature
from nesalc.networks.schema import attributes, domain_of, proto, to_array

if TYPE_CHECKING:
    from nesalc.networks.rounding.nodes import Rounder

# What NumPy and the operators raise where a node's operands and attributes do not fit each other.
_MALFORMED = (ValueError, IndexError, KeyError, TypeError, ArithmeticError)


@dataclass(frozen=True)
class Step:
    """What was translated in one go, and is to be checked so: a node, or the nodes that spell out one operator."""

    nodes: Sequence[proto.NodeProto]
    operands: Mapping[str, Typed]
    results: Mapping[str, Typed]

    @property
    def saturating_weights(self) -> list[str]:
        """The operands with which some processors' kernels do not compute what ONNX says."""
        places = ((node, operator.pairs) for node in self.nodes if (operator := OPERATORS.get(node.op_type)))
        names = (node.input[place] for node, place in places if place is not None)
        return [name for name in names if self.operands[name].dtype == np.int8]


class Translation:
    """The value of each tensor of one graph so far, by its name in the model."""

    def __init__(
        self,
        model: Model,
        inputs: Mapping[str, Typed],
        weights: Mapping[str, proto.TensorProto] | None = None,
        outer: Translation | None = None,
        rounder: Rounder | None = None,
    ) -> None:
        self._model, self._weights, self._outer = model, weights or {}, outer
        self._rounder = rounder
        self._tensors = dict(inputs)
        self._inputs = frozenset(inputs)
        self._producers: dict[str, proto.NodeProto] = {}
        self._depth: int = outer._depth + 1 if outer else 0
        self.steps: list[Step] = outer.steps if outer else []

    def run(self, nodes: Iterable[proto.NodeProto]) -> None:
        for node in nodes:
            try:
                results = self._results(node)
            except UnsupportedError as error:
                raise self._model.error(f"{describe(node)}: {error.reason}", error.hint) from None
            except _MALFORMED as error:
                raise self._model.error(f"{describe(node)} is not valid: {error}") from None
            self._producers.update(dict.fromkeys(node.output, node))
            for name, result in results.items():
                self._tensors.setdefault(name, result)

    def run_graph(self, graph: proto.GraphProto, arguments: Sequence[Typed]) -> list[Typed]:
        given = {info.name: argument for info, argument in zip(graph.input, arguments, strict=True)}
        weights = {tensor.name: tensor for tensor in graph.initializer}
        return self._run_inner(graph.node, given, weights, [info.name for info in graph.output])

    def __getitem__(self, name: str) -> Typed:
        if name in self._tensors:
            return self._tensors[name]
        if name in self._weights:
            try:
                stored = to_array(self._weights[name])
            except ValueError as error:
                raise self._model.error(f"cannot read the weight `{name}`: {error}") from None
            return self._tensors.setdefault(name, Typed(self._model.decimals.get(name, stored), stored.dtype))
        if name in self._producers:
            what = describe(self._producers[name])
            raise self._model.error(f"the tensor `{name}` of {what} is not supported", "use the node's other result")
        if self._outer is None:
            raise self._model.error(f"the model is damaged: nothing computes the tensor `{name}`", "export it again")
        return self._outer[name]

    def tensor(self, name: str) -> Tensor:
        if self[name].pieces is not None:
            raise self._model.error(f"`{name}` is a sequence, not a tensor")
        try:
            return as_tensor(as_value(name, self[name]))
        except UnsupportedError as error:
            raise self._model.error(error.reason, error.hint) from None

    def _run_inner(
        self,
        nodes: Iterable[proto.NodeProto],
        given: Mapping[str, Typed],
        weights: Mapping[str, proto.TensorProto],
        ends: Sequence[str],
    ) -> list[Typed]:
        if self._depth >= limits.NESTING:
            raise UnsupportedError(f"functions and subgraphs nest deeper than the limit of {limits.NESTING}")
        if len(self.steps) > limits.UNROLLED_NODES:
            raise UnsupportedError(f"written out, the model has more than the limit of {limits.UNROLLED_NODES:,} nodes")
        inner = Translation(self._model, given, weights, self, self._rounder)
        inner.run(needed(nodes, ends))
        return [inner[name] for name in ends]

    def _results(self, node: proto.NodeProto) -> Mapping[str, Typed]:
        if function := self._model.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node)
        domain = domain_of(node)
        operator = OPERATORS.get(node.op_type)
        if domain not in DOMAINS or (operator is not None and operator.domain != domain):
            raise self._unknown_operator(node)
        operands = {name: self[name] for name in reads(node) if name}
        constant = not any(each.varies for each in operands.values())
        if constant:
            operator = CONSTANT_OPERATORS.get(node.op_type, operator)
            if operator is None or not _takes_constants(operator, operands.values()):
                return {name: Typed(array, array.dtype) for name, array in self._fold(node, operands).items()}
        if operator is None:
            raise self._unknown_operator(node)
        settings = attributes(node)
        version = check_signature(operator.signature, self._model.opsets.get(domain, 1), DOMAINS[domain], settings)
        step = None if self._rounder else self._idiom(node, operands)
        if step is None:
            operation = Operation(node, version, [operands.get(name) for name in node.input], settings, self.run_graph)
            translate = functools.partial(_translated, operator)
            listed = self._rounder.results(operator, operation, translate) if self._rounder and not constant else None
            named = zip(node.output, translate(operation) if listed is None else listed, strict=False)
            step = Step([node], operands, {name: result for name, result in named if name and result is not None})
        if operands and node.op_type != "If":  # An `If` is its branch, whose nodes are steps of their own.
            self.steps.append(step)
        if not constant:
            return step.results
        results = {name: _folded(result) for name, result in step.results.items()}
        as_run = functools.cache(lambda: self._fold(node, operands))
        for name, result in results.items():
            if isinstance(result.value, Exact) and all(each.pieces is None for each in (result, *operands.values())):
                results[name] = replace(result, as_run=functools.partial(lambda key: as_run()[key], name))
        if self._rounder and self._rounder.rounds(node.op_type):
            return {name: Typed(each.array(), each.dtype, grid=each.grid) for name, each in results.items()}
        return results

    def _idiom(self, node: proto.NodeProto, operands: Mapping[str, Typed]) -> Step | None:
        if node.op_type not in ("Mul", "Div") or any(each.known is not None for each in operands.values()):
            return None
        from nesalc.networks.idioms import recognize

        if any(self._producers[name].op_type == "Cast" for name in operands if name in self._producers):
            from nesalc.networks.dynamic import DynamicLayer

            if layer := DynamicLayer.ending_in(node, self._producers, self.__getitem__):
                return Step(layer.nodes, layer.operands, {node.output[0]: layer.result()})
        idiom = recognize(node, self._producers, self.__getitem__)
        return None if idiom is None else Step(idiom.nodes, idiom.operands, {node.output[0]: idiom.result})

    def _fold(self, node: proto.NodeProto, operands: Mapping[str, Typed]) -> dict[str, Array]:
        return fold(self._model, node, {name: each.array() for name, each in operands.items()})

    def _call(self, function: proto.FunctionProto, node: proto.NodeProto) -> dict[str, Typed]:
        given = {inner: self[outer] for inner, outer in zip(function.input, node.input, strict=False) if outer}
        ends = {outer: inner for outer, inner in zip(node.output, function.output, strict=False) if outer}
        return dict(zip(ends, self._run_inner(body_of(function, node), given, {}, list(ends.values())), strict=True))

    def _unknown_operator(self, node: proto.NodeProto) -> InputError:
        known = domain_of(node) in DOMAINS
        before = next((name for name in node.input if name in self._model.tensor_names), None)
        can_cut = before and before not in self._inputs and self._outer is None
        operator = node.op_type if known else f"{node.domain}.{node.op_type}"
        return self._model.error(
            f"the operator {operator} is not supported (node `{_label(node)}`)",
            f'`to "{before}"` ends the network before it'
            if can_cut
            else "`nesalc supports --onnx-operators` lists those that are",
        )


def _takes_constants(operator: Operator, operands: Iterable[Typed]) -> bool:
    if operator.constants is Constants.REAL:
        return all(each.is_finite for each in operands) and all(each.dtype.kind == "f" for each in [*operands][:1])
    return operator.constants is Constants.ANY


def _translated(operator: Operator, operation: Operation) -> list[Typed | None]:
    results = operator.translate(operation)
    listed = zip(operation.node.output, results if isinstance(results, list) else [results], strict=False)
    return [_typed(result, operation) if name and result is not None else None for name, result in listed]


def _typed(result: Any, operation: Operation) -> Typed:
    """A result has its first operand's type unless the operator gives one."""
    if isinstance(result, Typed):
        return result
    if isinstance(result, np.ndarray | np.generic):
        return Typed(np.asarray(result), result.dtype)
    return Typed(result, operation.dtype())


def _folded(result: Typed) -> Typed:
    """The result of a node on constants leaves the graph: as it is if it is rational, or else in doubles."""
    tensor = result.value
    if not isinstance(tensor, Tensor) or result.pieces is not None:
        return result
    if tensor.value is not None and result.infinite is None:
        return Typed(tensor.value, result.dtype, grid=result.grid)
    values = result.with_infinities(evaluate([tensor.node], {})[tensor.node].reshape(tensor.shape))
    return Typed(Exact(values) if np.isfinite(values).all() else values.astype(result.dtype), result.dtype)


def describe(node: proto.NodeProto) -> str:
    return f"the {node.op_type} node `{_label(node)}`"


def _label(node: proto.NodeProto) -> str:
    return node.name or next(iter(node.output), "")
