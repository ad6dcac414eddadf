"""Nodes on constants alone, as ONNX Runtime computes them: whole numbers wrap around, and floats are rounded."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from nesalc.data.memo import remembered
from nesalc.ir.exact import Array
from nesalc.networks import runtime
from nesalc.networks.model import Model
from nesalc.networks.nesting import renamed
from nesalc.networks.operators.operation import UnsupportedError, limited
from nesalc.networks.schema import ELEMENT_TYPES, from_array, proto

_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_REMEMBERED_BYTES = 1024


def fold(model: Model, node: proto.NodeProto, operands: Mapping[str, Array]) -> dict[str, Array]:
    if node.op_type in _RANDOM:
        raise UnsupportedError("its result is random", "make the noise an input of the model")
    with suppress(ValueError):  # Not every operator broadcasts.
        limited(np.broadcast_shapes(*(array.shape for array in operands.values())))
    results = list(filter(None, node.output))
    # With numbers for names, the like nodes of a model's layers are computed once.
    numbers: dict[str, str] = {}

    def number(name: str) -> str:
        return numbers.setdefault(name, str(len(numbers)))

    part = model.blank()
    part.graph.node.append(renamed(node, number))
    part.graph.initializer.extend(from_array(number(name), array) for name, array in operands.items())
    part.graph.output.extend(proto.ValueInfoProto(name=number(name)) for name in results)
    content = part.SerializeToString()
    try:
        values = (_remembered if len(content) <= _REMEMBERED_BYTES else _computed)(content)
    except runtime.RuntimeRefusedError as error:
        raise UnsupportedError(f"ONNX Runtime cannot compute it: {error}") from None
    if not all(isinstance(value, np.ndarray) and value.dtype in ELEMENT_TYPES.values() for value in values):
        raise UnsupportedError("its result is not a tensor of numbers")
    return dict(zip(results, values, strict=True))


def _computed(content: bytes) -> list[Array]:
    try:
        return runtime.run_session(runtime.open_session(content), {})
    except runtime.RuntimeRefusedError:
        values = runtime.run_session(runtime.open_session(runtime.in_single_precision(content)), {})
        return [value.astype(np.float64) if value.dtype == np.float32 else value for value in values]


_remembered = remembered(1024)(_computed)
