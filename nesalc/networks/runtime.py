"""Running networks in ONNX Runtime."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nesalc.data.memo import remembered
from nesalc.ir.exact import Array
from nesalc.ir.query import Network
from nesalc.networks.nesting import all_nodes, graphs, stored_tensors
from nesalc.networks.schema import from_array, proto, to_array

_ERRORS_ONLY_BY_EXCEPTION = 4
_TYPES = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}
WHOLE_INPUTS = ("bool", "uint8", "int8", "uint16", "int16", "int32", "int64")
_TYPES |= {f"tensor({name})": name for name in WHOLE_INPUTS}


class RuntimeRefusedError(Exception):
    """ONNX Runtime cannot load or run the model."""


def open_session(model: bytes) -> Any:
    """A session that runs the nodes as they are written. It starts no thread, so it survives a fork."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _ERRORS_ONLY_BY_EXCEPTION
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # The runtime's exceptions share no base class.
        raise RuntimeRefusedError(_reason(error)) from None


def run_session(session: Any, feeds: Mapping[str, Array | list[Array]]) -> list[Array]:
    try:
        return list(session.run(None, feeds))
    except Exception as error:
        raise RuntimeRefusedError(_reason(error)) from None


def as_feeds(session: Any, arguments: Sequence[Array]) -> dict[str, Array]:
    """Flat arguments in the shapes of the model's inputs, rounded to their types."""
    with np.errstate(over="ignore"):
        return {
            each.name: _in_type(np.asarray(value, np.float64), np.dtype(_TYPES[each.type])).reshape(each.shape)
            for each, value in zip(session.get_inputs(), arguments, strict=True)
        }


def _in_type(values: Array, dtype: np.dtype[Any]) -> Array:
    is_narrow = dtype.kind in "iu" and dtype.itemsize <= 2
    return (values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max) if is_narrow else values).astype(dtype)


shared_session = remembered(16)(open_session)


def run_network(network: Network, arguments: Sequence[Array]) -> list[Array]:
    """The flat results, as doubles, for flat arguments. Raises `RuntimeRefusedError`."""
    session = shared_session(network.onnx)
    return [result.astype(np.float64).ravel() for result in run_session(session, as_feeds(session, arguments))]


def in_single_precision(content: bytes) -> bytes:
    """The model with float32 for float64, in which the runtime lacks many operators."""
    part = proto.ModelProto.FromString(content)
    single, double = proto.TensorProto.FLOAT, proto.TensorProto.DOUBLE
    for tensor in stored_tensors(part):
        if tensor.data_type == double:
            with np.errstate(over="ignore"):
                tensor.CopyFrom(from_array(tensor.name, to_array(tensor).astype(np.float32)))
    for info in (each for graph in graphs(part) for each in (*graph.input, *graph.output, *graph.value_info)):
        for tensor_type in (info.type.tensor_type, info.type.sequence_type.elem_type.tensor_type):
            if tensor_type.elem_type == double:
                tensor_type.elem_type = single
    for attribute in (each for node in all_nodes(part) for each in node.attribute):
        if attribute.name in ("to", "dtype") and attribute.i == double:
            attribute.i = single
    return bytes(part.SerializeToString())


def _reason(error: Exception) -> str:
    """The message without the runtime's codes."""
    return " ".join(str(error).split(" : ", 3)[-1].split())
