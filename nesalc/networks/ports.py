"""The types and shapes of the tensors at which a network starts and ends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nesalc import limits
from nesalc.ir.build import RELU
from nesalc.ir.exact import Array, Shape
from nesalc.ir.nodes import Node
from nesalc.ir.query import Network
from nesalc.ir.tensor import Tensor
from nesalc.networks.model import Model
from nesalc.networks.operators.operation import Typed
from nesalc.networks.runtime import RuntimeRefusedError, open_session, run_session
from nesalc.networks.schema import declared_shape, element_type, proto, value_info


@dataclass(frozen=True)
class Port:
    name: str
    dtype: np.dtype[Any]
    shape: Shape  # As the model's nodes see it, with a batch of one.
    symbolic_batch: bool = False

    @property
    def unbatched(self) -> Shape:
        batched = self.shape[:1] == (1,) and (self.symbolic_batch or len(self.shape) > 1)
        return self.shape[1:] if batched else self.shape

    @property
    def info(self) -> proto.ValueInfoProto:
        return value_info(self.name, self.dtype, self.shape)

    def taking(self, argument: Node) -> Typed:
        """An input of 8 or 16 bits takes the nearest number that it can hold."""
        tensor = Tensor(argument, self.shape)
        if self.dtype.kind in "iu" and self.dtype.itemsize <= 2:
            least, most = (Tensor.constant(int(end)) for end in (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max))
            tensor = most - (most - least - (tensor - least).apply(RELU)).apply(RELU)
        return Typed(tensor, self.dtype)


def input_port(model: Model, name: str, wanted: Shape | None = None) -> Port:
    """One of the model's inputs. Its symbolic axes take their lengths from `wanted`, if that has the same rank."""
    info = model.inputs[name]
    if not info.type.tensor_type.HasField("shape"):
        raise model.error(f"the input `{name}` has no shape", "export the model with an example input")
    declared = declared_shape(info)
    defaults = wanted if wanted is not None and len(wanted) == len(declared) else (1, *[0] * len(declared))
    shape = tuple(length or default for length, default in zip(declared, defaults, strict=False))
    if 0 in shape:
        raise model.error(
            f"axis {shape.index(0)} of the input `{name}` has no fixed length",
            "export the model with no dynamic axis but the batch",
        )
    if math.prod(shape) > limits.TENSOR_ELEMENTS:
        raise model.error(f"the input `{name}` has more than the limit of {limits.TENSOR_ELEMENTS:,} elements")
    try:
        return Port(name, element_type(info.type.tensor_type.elem_type), shape, declared[:1] == (None,))
    except ValueError as error:
        raise model.error(f"the input `{name}`: {error}") from None


def observe(model: Model, names: Sequence[str]) -> list[Port]:
    """These tensors as the runtime computes them, so that the nodes before them may have any operator."""
    return [Port(name, array.dtype, array.shape) for name, array in run_on_zeros(model, names).items()]


def run_on_zeros(model: Model, names: Sequence[str]) -> dict[str, Array]:
    inputs = [input_port(model, name) for name in model.inputs]
    outputs = (proto.ValueInfoProto(name=name) for name in names)
    part = model.extract(model.nodes_between((), names), (port.info for port in inputs), outputs)
    try:
        session = open_session(part.SerializeToString())
        results = run_session(session, {port.name: np.zeros(port.shape, port.dtype) for port in inputs})
    except RuntimeRefusedError as error:
        raise model.error(f"ONNX Runtime cannot run the model: {error}") from None
    if not all(isinstance(result, np.ndarray) for result in results):
        raise model.error("sequences and maps are not supported, only tensors")
    return dict(zip(names, results, strict=True))


def element_types(network: Network) -> dict[str, np.dtype[Any]]:
    """The type of each input and output, by name."""
    graph = proto.ModelProto.FromString(network.onnx).graph
    return {info.name: element_type(info.type.tensor_type.elem_type) for info in (*graph.input, *graph.output)}
