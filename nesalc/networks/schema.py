"""ONNX's message classes and their tensors, without the second that `import onnx` takes."""

import importlib.machinery
import importlib.util
import math
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from nesalc import limits
from nesalc.ir.exact import Array, Shape


def _generated_module() -> ModuleType:
    """Protobuf keeps one class for each message, so a later `import onnx` gets these same classes."""
    package = importlib.util.find_spec("onnx")
    spec = package and importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        return importlib.import_module("onnx")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx as proto
else:
    proto = _generated_module()

__all__ = ["proto"]

# The element types that NumPy has, by their numbers in ONNX.
ELEMENT_TYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(name)
    for number, name in {
        1: "float32",
        2: "uint8",
        3: "int8",
        4: "uint16",
        5: "int16",
        6: "int32",
        7: "int64",
        9: "bool",
        10: "float16",
        11: "float64",
        12: "uint32",
        13: "uint64",
    }.items()
}
_NUMBERS = {dtype: number for number, dtype in ELEMENT_TYPES.items()}
_LIST_FIELDS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}


def element_type(number: int) -> np.dtype[Any]:
    if number not in ELEMENT_TYPES:
        raise ValueError(f"the element type {proto.TensorProto.DataType.Name(number).lower()} is not supported")
    return ELEMENT_TYPES[number]


def to_array(tensor: "proto.TensorProto") -> Array:
    dtype = element_type(tensor.data_type)
    if tensor.HasField("raw_data"):
        values = np.frombuffer(tensor.raw_data, dtype.newbyteorder("<"))
    elif dtype == np.float16:
        values = np.array(tensor.int32_data, np.uint16).view(dtype)
    else:
        values = np.array(getattr(tensor, _LIST_FIELDS.get(dtype.name, "int32_data")), dtype)
    return values.reshape(tuple(tensor.dims))


def sparse_to_array(tensor: "proto.SparseTensorProto") -> Array:
    values, indices, shape = to_array(tensor.values), to_array(tensor.indices), tuple(tensor.dims)
    if math.prod(shape) > limits.DATA_ELEMENTS:
        raise ValueError(f"it has more than the limit of {limits.DATA_ELEMENTS:,} elements")
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
    return dense.reshape(shape)


def from_array(name: str, values: Array) -> "proto.TensorProto":
    content = values.astype(values.dtype.newbyteorder("<")).tobytes()
    return proto.TensorProto(name=name, dims=values.shape, data_type=_NUMBERS[values.dtype], raw_data=content)


def value_info(name: str, dtype: np.dtype[Any], shape: Shape) -> "proto.ValueInfoProto":
    info = proto.ValueInfoProto(name=name)
    info.type.tensor_type.elem_type = _NUMBERS[dtype]
    info.type.tensor_type.shape.SetInParent()
    for length in shape:
        info.type.tensor_type.shape.dim.add(dim_value=length)
    return info


def declared_shape(info: "proto.ValueInfoProto") -> tuple[int | None, ...]:
    """None stands for a symbolic length."""
    return tuple(axis.dim_value if axis.dim_value > 0 else None for axis in info.type.tensor_type.shape.dim)


def domain_of(owner: "proto.NodeProto | proto.OperatorSetIdProto") -> str:
    """The default domain has two names."""
    return "" if owner.domain == "ai.onnx" else owner.domain


def attributes(node: "proto.NodeProto") -> dict[str, Any]:
    """A node's attributes, by name."""
    if not node.attribute:
        return {}
    kinds = proto.AttributeProto
    readers: dict[int, Any] = {
        kinds.FLOAT: lambda attribute: attribute.f,
        kinds.INT: lambda attribute: attribute.i,
        kinds.STRING: lambda attribute: attribute.s.decode(errors="replace"),
        kinds.TENSOR: lambda attribute: to_array(attribute.t),
        kinds.FLOATS: lambda attribute: list(attribute.floats),
        kinds.INTS: lambda attribute: list(attribute.ints),
        kinds.STRINGS: lambda attribute: [each.decode(errors="replace") for each in attribute.strings],
        kinds.SPARSE_TENSOR: lambda attribute: sparse_to_array(attribute.sparse_tensor),
        kinds.GRAPH: lambda attribute: attribute.g,
    }
    if unreadable := next((each.name for each in node.attribute if each.type not in readers), None):
        raise ValueError(f"the attribute `{unreadable}` has an unknown type")
    return {each.name: readers[each.type](each) for each in node.attribute}
