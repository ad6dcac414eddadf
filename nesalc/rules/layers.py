"""Which tensors of an ONNX graph count as layers."""

import math
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

_DENSE = {"Gemm", "MatMul"}
_WEIGHTED = _DENSE | {"Conv", "ConvTranspose", "LinearClassifier", "LinearRegressor", "GRU", "LSTM", "RNN"}
_ACTIVATIONS = {"Celu", "Clip", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "PRelu", "Relu"}
_ACTIVATIONS |= {"Selu", "Sigmoid", "Softplus", "Softsign", "Tanh"}
_OTHERS = {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "BatchNormalization", "LayerNormalization"}
_GLUE = {"Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
_RANGES = {"Relu": (0.0, math.inf), "Sigmoid": (0.0, 1.0), "Tanh": (-1.0, 1.0)}


class LayerGroup(StrEnum):
    ALL = "all"
    DENSE = "dense"
    ACTIVATIONS = "activations"
    DENSE_AND_ACTIVATIONS = "dense-and-activations"


@dataclass(frozen=True)
class Layout:
    """The tensors that depend on the model's input."""

    producers: dict[str, Any]  # In the order in which they run.
    consumers: dict[str, list[Any]]

    @staticmethod
    def of(graph: Any, inputs: Container[str]) -> "Layout":
        producers: dict[str, Any] = {}
        consumers: dict[str, list[Any]] = defaultdict(list)
        for node in graph.node:
            sources = [name for name in node.input if name in inputs or name in producers]
            if sources and node.op_type not in ("Shape", "Size"):
                producers |= {name: node for name in node.output if name}
                for name in sources:
                    consumers[name].append(node)
        return Layout(producers, consumers)

    def group(self, group: LayerGroup) -> list[str]:
        dense, activations = self._outputs_of(_DENSE), self._outputs_of(_ACTIVATIONS)
        match group:
            case LayerGroup.DENSE:
                chosen = dense
            case LayerGroup.ACTIVATIONS:
                chosen = activations
            case LayerGroup.DENSE_AND_ACTIVATIONS:
                chosen = dense | {self._past(name, _ACTIVATIONS) for name in dense}
            case LayerGroup.ALL:
                chosen = activations | self._outputs_of(_WEIGHTED | _OTHERS)
        return [name for name in self.producers if name in chosen]

    def is_hidden(self, tensor: str) -> bool:
        """Whether a layer with weights follows. A rule on any later tensor would only restate the prediction."""
        reached = {tensor}
        for name, node in self.producers.items():
            if reached.intersection(node.input):
                reached.add(name)
        return any(self.producers[name].op_type in _WEIGHTED for name in reached - {tensor})

    def range_of(self, tensor: str) -> tuple[float, float]:
        """Bounds that the tensor keeps whatever the input is."""
        while (node := self.producers.get(tensor)) is not None and node.op_type in _GLUE | {"MaxPool"}:
            tensor = node.input[0]
        return _RANGES.get("" if node is None else node.op_type, (-math.inf, math.inf))

    def rectified(self, tensor: str) -> str | None:
        """The result of a ReLU that alone reads the tensor."""
        readers = self.consumers[tensor]
        return str(readers[0].output[0]) if [node.op_type for node in readers] == ["Relu"] else None

    def _outputs_of(self, operators: set[str]) -> set[str]:
        names = {node.output[-1 if node.op_type == "LinearClassifier" else 0] for node in self._nodes(operators)}
        return {self._past(name, {"Add"}) if self.producers[name].op_type in _WEIGHTED else name for name in names}

    def _nodes(self, operators: set[str]) -> list[Any]:
        return [node for node in self.producers.values() if node.op_type in operators and node.output[0]]

    def _past(self, tensor: str, operators: set[str]) -> str:
        """The result of such an operator if it alone reads the tensor, as a bias does; else the tensor."""
        current = tensor
        while len(readers := self.consumers[current]) == 1:
            node = readers[0]
            if node.op_type in operators and sum(name in self.producers for name in node.input) == 1:
                return str(node.output[0])
            if node.op_type not in _GLUE:
                break
            current = node.output[0]
        return tensor
