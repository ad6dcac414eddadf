"""Comparing an imported network with ONNX Runtime, so that a fault in the import is an error and never a verdict.

Most networks agree from end to end. Where one does not, its layers may only be amplifying the runtime's rounding,
so each node is then compared alone, on the operands that the runtime gave it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.ir.exact import Array
from nesalc.ir.query import Network
from nesalc.ir.tensor import Tensor
from nesalc.networks import runtime
from nesalc.networks.model import Model, stored_tensors
from nesalc.networks.operators.operation import Typed, as_tensor, as_value
from nesalc.networks.schema import from_array, proto, to_array
from nesalc.networks.translate import Translation, describe

# What one node's rounding may come to, relative to the size of its terms. Far below what a wrong operator changes.
_TOLERANCES = {"float16": 4e-3, "float32": 3e-5, "float64": 1e-7}
# The runtime approximates these to an absolute error, however small the result.
_APPROXIMATED = ("Sigmoid", "Tanh", "LogSoftmax", "Softplus", "LinearClassifier")
_NUDGE = 1e-3


def check_against_runtime(model: Model, network: Network, translation: Translation) -> None:
    try:
        try:
            _check(model, network, network.onnx, translation)
        except runtime.RuntimeRefusedError:
            # The runtime lacks double-precision kernels for many operators.
            _check(model, network, _in_single_precision(network.onnx), translation)
    except runtime.RuntimeRefusedError as error:
        hint = f"if the runtime does not know opset {model.opset}, export the model with another, such as 17"
        raise model.error(
            f"ONNX Runtime cannot run the model: {error}", hint if "opset" in str(error) else None
        ) from None


def _check(model: Model, network: Network, content: bytes, translation: Translation) -> None:
    session, random = runtime.shared_session(content), np.random.default_rng(0)
    ranges = (0, 1), (-1, 1), (-0.05, 0.05), (-20, 20)
    samples = [
        runtime.as_feeds(session, [random.uniform(low, high, each.size) for each in network.inputs])
        for low, high in ranges
    ]
    given = {each: np.stack([feeds[each.name].ravel() for feeds in samples], axis=1) for each in network.inputs}
    values = evaluate([output.node for output in network.outputs.values()], given)
    disputed = [
        feeds
        for index, feeds in enumerate(samples)
        for output, theirs in zip(network.outputs.values(), runtime.run_session(session, feeds), strict=True)
        if not _agree(values[output.node][:, index], theirs, 0)
    ]
    if disputed:
        _check_each_node(model, content, translation, disputed)


def _agree(ours: Array, theirs: Array, magnitude: float) -> bool:
    if ours.size != theirs.size or theirs.dtype.kind != "f":
        return np.array_equal(ours, theirs.ravel())
    scale = magnitude + abs(ours).max(initial=0) + float(np.finfo(theirs.dtype).tiny)
    with np.errstate(all="ignore"):
        overflowed = ~np.isfinite(theirs.ravel()) & (scale > float(np.finfo(theirs.dtype).max) / 2)
        return bool((overflowed | (abs(ours - theirs.ravel()) <= _TOLERANCES[theirs.dtype.name] * scale)).all())


def _check_each_node(model: Model, content: bytes, translation: Translation, samples: list[dict[str, Array]]) -> None:
    part = proto.ModelProto.FromString(content)
    exits = [info.name for info in part.graph.output]
    nodes = model.nodes_between(samples[0], exits)
    names = [name for node in nodes for name in node.output if name in exits or translation.varies(name)]
    del part.graph.output[:]
    part.graph.output.extend(proto.ValueInfoProto(name=name) for name in names)
    session = runtime.open_session(part.SerializeToString())
    traces = [feeds | dict(zip(names, runtime.run_session(session, feeds), strict=True)) for feeds in samples]
    for node in nodes:
        if not _node_agrees(node, translation, traces):
            raise model.error(
                f"the import of {describe(node)} disagrees with ONNX Runtime, so no verdict could be trusted",
                "please report this model as a fault in nesalc",
            )


def _node_agrees(node: proto.NodeProto, translation: Translation, traces: list[dict[str, Array]]) -> bool:
    compared = [name for name in node.output if name in traces[0]]
    if not compared:
        return True
    operands = {name: Tensor.input(name, traces[0][name].shape) for name in node.input if translation.varies(name)}
    if node.op_type == "Normalizer" or (node.op_type == "Div" and node.input[1] in operands):
        # Its translation looks at the nodes before it.
        return _normalizer_agrees(node, traces)
    results = translation.apply(node, {name: Typed(each, translation[name].dtype) for name, each in operands.items()})
    floor = float(node.op_type in _APPROXIMATED)
    return all(
        translation.tensor(name).shape == trace[name].shape
        and _result_agrees(as_tensor(as_value(name, results[name])), operands, trace, name, floor)
        for name in compared
        for trace in traces
        if all(np.isfinite(trace[operand]).all() for operand in operands)
    )


def _normalizer_agrees(node: proto.NodeProto, traces: list[dict[str, Array]]) -> bool:
    pairs = ((trace[node.input[0]].astype(np.float64), trace[node.output[0]]) for trace in traces)
    return all(_agree((x / x.sum(-1, keepdims=True)).ravel(), y, 0) for x, y in pairs if x.sum(-1).all())


def _result_agrees(
    result: Tensor, operands: Mapping[str, Tensor], trace: Mapping[str, Array], name: str, floor: float
) -> bool:
    random = np.random.default_rng(0)
    given: dict[Any, Array] = {}
    for operand, tensor in operands.items():
        # How the result moves when each operand is nudged shows the size of the terms that cancel in it.
        nudges = np.hstack([np.zeros((tensor.size, 1)), random.choice([-_NUDGE, _NUDGE], (tensor.size, 4))])
        given[tensor.node] = trace[operand].astype(np.float64).reshape(-1, 1) * (1 + nudges)
    values = evaluate([result.node], given)[result.node]
    return _agree(values[:, 0], trace[name], floor + abs(values - values[:, :1]).max(initial=0) / _NUDGE)


def _in_single_precision(content: bytes) -> bytes:
    part = proto.ModelProto.FromString(content)
    single, double = proto.TensorProto.FLOAT, proto.TensorProto.DOUBLE
    for tensor in stored_tensors(part):
        if tensor.data_type == double:
            with np.errstate(over="ignore"):
                tensor.CopyFrom(from_array(tensor.name, to_array(tensor).astype(np.float32)))
    for info in (*part.graph.input, *part.graph.output):
        if info.type.tensor_type.elem_type == double:
            info.type.tensor_type.elem_type = single
    for attribute in (each for node in part.graph.node for each in node.attribute):
        if attribute.name == "to" and attribute.i == double:
            attribute.i = single
    return bytes(part.SerializeToString())
