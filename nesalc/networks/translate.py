"""Running a model's nodes on symbolic tensors, which gives their meaning in the IR."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.model import Model
from nesalc.networks.operators import CONSTANT_OPERATORS, OPERATORS
from nesalc.networks.operators.operation import Operation, Typed, UnsupportedError, as_tensor, as_value
from nesalc.networks.schema import attributes, proto, to_array

_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
# What NumPy and the operators raise where a node's operands and attributes do not fit each other.
_MALFORMED = (ValueError, IndexError, KeyError, TypeError, ArithmeticError)


class Translation:
    """The value of each tensor so far, by its name in the model."""

    def __init__(self, model: Model, inputs: Mapping[str, Typed]) -> None:
        self._model = model
        self._tensors = dict(inputs)
        self._inputs = frozenset(inputs)

    def run(self, nodes: Iterable[proto.NodeProto]) -> None:
        for node in nodes:
            for name, result in self.apply(node, {}).items():
                self._tensors.setdefault(name, result)

    def __getitem__(self, name: str) -> Typed:
        if name in self._tensors:
            return self._tensors[name]
        if name not in self._model.weights:
            what = describe(self._model.producers[name])
            raise self._model.error(f"the tensor `{name}` of {what} is not supported", "use the node's other result")
        try:
            stored = to_array(self._model.weights[name])
        except ValueError as error:
            raise self._model.error(f"cannot read the weight `{name}`: {error}") from None
        return Typed(self._model.decimals.get(name, stored), stored.dtype)

    def varies(self, name: str) -> bool:
        return name in self._tensors and isinstance(self._tensors[name].value, Tensor)

    def tensor(self, name: str) -> Tensor:
        try:
            return as_tensor(as_value(name, self[name]))
        except UnsupportedError as error:
            raise self._model.error(error.reason, error.hint) from None

    def apply(self, node: proto.NodeProto, replaced: Mapping[str, Typed]) -> dict[str, Typed]:
        """The node's results, with some of its operands replaced."""
        operands = [(replaced.get(name) or self[name]) if name else None for name in node.input]
        constant = not any(each and isinstance(each.value, Tensor) for each in operands)
        operator = (constant and CONSTANT_OPERATORS.get(node.op_type)) or OPERATORS.get(node.op_type)
        if operator is None or node.domain not in _DOMAINS:
            raise self._unknown_operator(node)
        try:
            operation = Operation(self._model, node, operands, attributes(node))
            results = operator(operation)
            listed = zip(node.output, results if isinstance(results, list) else [results], strict=False)
            return {name: _typed(result, operation) for name, result in listed if name and result is not None}
        except UnsupportedError as error:
            raise self._model.error(f"{describe(node)}: {error.reason}", error.hint) from None
        except _MALFORMED as error:
            raise self._model.error(f"{describe(node)} is not valid: {error}") from None

    def _unknown_operator(self, node: proto.NodeProto) -> InputError:
        scope = " except on constants" if node.op_type in CONSTANT_OPERATORS else ""
        before = next((name for name in node.input if name in self._model.tensor_names), None)
        hint = f'`to "{before}"` ends the network before it' if before and before not in self._inputs else None
        operator = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
        return self._model.error(
            f"the operator {operator} is not supported{scope} (node `{_label(node)}`)",
            hint or "`nesalc supports --onnx-operators` lists those that are",
        )


def _typed(result: Any, operation: Operation) -> Typed:
    """A result has its first operand's type unless the operator gives one. Constants leave the graph."""
    if isinstance(result, Typed):
        return result
    if isinstance(result, np.ndarray | np.generic):
        return Typed(np.asarray(result), result.dtype)
    folded = result if isinstance(result, Exact) else result.value
    return Typed(result if folded is None else folded, operation.dtype())


def describe(node: proto.NodeProto) -> str:
    return f"the {node.op_type} node `{_label(node)}`"


def _label(node: proto.NodeProto) -> str:
    return node.name or next(iter(node.output), "")
