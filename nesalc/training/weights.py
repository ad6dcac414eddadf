"""The layers of an ONNX model that repair may change: finding them in the IR, and writing them back.

The importer transposes and reshapes weights, and equal ones are one in the IR. So the program is compiled with a copy
of the model in which each weight is off by a trace of noise, and a layer is found by its values.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from nesalc.diagnostics import InputError, Span
from nesalc.driver.load import choices
from nesalc.ir import graph
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Conv, Dense
from nesalc.ir.query import Network
from nesalc.networks.model import Model
from nesalc.networks.schema import ELEMENT_TYPES, attributes, from_array, proto, to_array

_PRODUCTS = ("Gemm", "MatMul", "Conv", "ConvTranspose", "Einsum")
_COPIES = ("Identity", "Transpose", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten")


@dataclass(frozen=True, eq=False)
class Layer:
    term: Dense | Conv
    weight: str  # The names of stored tensors.
    bias: str | None
    axes: tuple[int, ...]  # The stored weight, transposed so, has the elements in the IR's order.
    bias_scale: float  # A change of the bias for each unit that is added to the product.
    results: tuple[str, ...]  # Tensors that name it too.

    @property
    def channels(self) -> int:
        if isinstance(self.term, Dense):
            return self.term.size
        return (self.term.geometry.source if self.term.transposed else self.term.geometry.target)[0]


class Editable:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._stored = {name: to_array(tensor) for name, tensor in _float_tensors(model.message)}
        self._readers: dict[str, list[Any]] = defaultdict(list)
        for node in model.message.graph.node:
            for name in node.input:
                self._readers[name].append(node)
        random = np.random.default_rng(0)
        self._products = {name: nodes for name in self._stored if (nodes := list(self._multiplying(name)))}
        self._tagged = {name: _with_noise(self._stored[name], random) for name in self._products}

    def _multiplying(self, name: str) -> Iterator[Any]:
        for node in self._readers[name]:
            if node.op_type in _COPIES and node.input[0] == name:
                yield from self._multiplying(node.output[0])
            elif node.op_type in _PRODUCTS and name in node.input[:2]:
                yield node

    def tagged(self) -> bytes:
        return self._serialized(self._tagged)

    def _serialized(self, values: Mapping[str, Array]) -> bytes:
        message = proto.ModelProto()
        message.CopyFrom(self._model.message)
        for name, tensor in _float_tensors(message):
            if name in values:
                tensor.CopyFrom(from_array(tensor.name, values[name].astype(self._stored[name].dtype)))
        content: bytes = message.SerializeToString()
        return content

    def layers(self, network: Network, chosen: Sequence[str]) -> list[Layer]:
        """Of a network that was loaded from `tagged`, from first to last. No names choose all."""
        terms = graph.walk(output.node for output in network.outputs.values())
        distinct = {term.weight.key: term for term in terms if isinstance(term, Dense | Conv)}
        found = {layer.weight: layer for term in distinct.values() if (layer := self._layer(term))}
        place = Span(self._model.name)
        if not found:
            hint = "repair changes the stored weights of dense and convolutional layers"
            raise InputError.at(place, "the network has no layer that can be repaired", hint)
        layers = list(found.values())
        names = {name: layer for layer in layers for name in (layer.weight, layer.bias, *layer.results) if name}
        names = {"first": layers[0], "last": layers[-1]} | names
        for name in chosen:
            if name not in names:
                raise InputError.at(
                    place, f"there is no layer `{name}` to change", choices(name, ["first", "last", *found])
                )
        return [layer for layer in layers if not chosen or any(names[name] is layer for name in chosen)]

    def _layer(self, term: Dense | Conv) -> Layer | None:
        values = term.weight.floats.ravel()
        for name, tagged in self._tagged.items():
            orders = permutations(range(tagged.ndim)) if tagged.size == values.size else ()
            for axes in orders:
                if np.array_equal(tagged.transpose(axes).ravel(), values):
                    (node, *others), layer = self._products[name], Layer(term, name, None, axes, 1, ())
                    bias, scale, results = self._bias(node, layer.channels)
                    return Layer(term, name, None if others else bias, axes, scale, results)
        return None

    def _bias(self, node: Any, channels: int) -> tuple[str | None, float, tuple[str, ...]]:
        results, scale, names = [node.output[0]], 1.0, list(node.input[2:3])
        if node.op_type == "Gemm":
            settings = attributes(node)
            scale = settings.get("alpha", 1.0)
            scale, names = (scale / beta, names) if (beta := settings.get("beta", 1.0)) else (scale, [])
            scale = scale if names else settings.get("alpha", 1.0)
        readers = self._readers[node.output[0]]
        if not any(names) and len(readers) == 1 and readers[0].op_type == "Add":
            names = [name for name in readers[0].input if name in self._stored]
            # Broadcasting must put it on the channels.
            axis = -1 if node.op_type in ("Gemm", "MatMul") else 0
            names = [name for name in names if _lies_along(self._stored[name], axis)]
            results += readers[0].output
        fits = [
            n for n in names if n in self._stored and self._stored[n].size == channels and len(self._readers[n]) == 1
        ]
        return next(iter(fits), None), scale, tuple(results)

    def original(self, layer: Layer) -> Array:
        return self._stored[layer.weight].transpose(layer.axes).reshape(layer.term.weight.shape)

    def written(self, changes: Mapping[Layer, tuple[Array, Array]]) -> bytes:
        """The model with so much added to each layer's weight and channels."""
        values = {}
        for layer, (change, shift) in changes.items():
            stored = self._stored[layer.weight]
            change = change.reshape(stored.transpose(layer.axes).shape).transpose(np.argsort(layer.axes))
            values[layer.weight] = stored + change
            if layer.bias is not None:
                bias = self._stored[layer.bias]
                values[layer.bias] = bias + layer.bias_scale * shift.reshape(bias.shape)
        return self._serialized(values)


def _lies_along(bias: Array, axis: int) -> bool:
    if axis == -1:
        return bool(bias.size == (bias.shape or (1,))[-1])
    return bias.ndim > 1 and bias.shape[-1] == 1


def _float_tensors(message: Any) -> Iterator[tuple[str, Any]]:
    named = [(tensor.name, tensor) for tensor in message.graph.initializer]
    constants = (node for node in message.graph.node if node.op_type == "Constant")
    named += [(node.output[0], each.t) for node in constants for each in node.attribute if each.name == "value"]
    return ((name, t) for name, t in named if t.data_type in ELEMENT_TYPES and ELEMENT_TYPES[t.data_type].kind == "f")


def _with_noise(weight: Array, random: np.random.Generator) -> Array:
    unit = np.spacing(abs(weight).max(initial=1e-3).astype(weight.dtype))
    return np.asarray(weight + random.integers(1, 9, weight.shape) * unit, weight.dtype)
