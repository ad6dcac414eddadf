"""Reading an ONNX file with its external data, and saying what is wrong with one that cannot be read."""

import os
from pathlib import Path

from google.protobuf.message import DecodeError

from nesalc.diagnostics import InputError, Span
from nesalc.networks.nesting import all_nodes, graphs, stored_tensors, subgraphs
from nesalc.networks.schema import from_array, proto, sparse_to_array

_FROM_PYTORCH = 'export it with `torch.onnx.export(model, (example,), "model.onnx")`'
_FROM_KERAS = 'export it with `model.export("model.onnx", format="onnx")`'

# What other formats begin with, what they are, and what to do.
_IMPOSTORS = (
    (b"\x89HDF", "a Keras file", _FROM_KERAS),
    (b"PK\x03\x04", "a zip archive, as PyTorch and Keras save", f"PyTorch: {_FROM_PYTORCH}; Keras: {_FROM_KERAS}"),
    (b"\x80", "a pickle, as PyTorch and scikit-learn save", f"PyTorch: {_FROM_PYTORCH}; scikit-learn: use skl2onnx"),
    (b"\x1f\x8b", "compressed with gzip", "add `.gz` to its name"),
    (b"<", "a web page or other markup", "download the model itself"),
)


def parse(name: str, content: bytes) -> proto.ModelProto:
    message = proto.ModelProto()
    try:
        message.ParseFromString(content)
    except DecodeError:
        raise _not_a_model(name, content) from None
    if not (message.graph.output and message.opset_import and _names_are_text(message)):
        raise _not_a_model(name, content)
    for node in message.graph.node:
        if node.op_type == "ZipMap":  # It only attaches the names of classes to their scores.
            node.CopyFrom(proto.NodeProto(op_type="Identity", name=node.name, input=node.input, output=node.output))
    return message


def _names_are_text(message: proto.ModelProto) -> bool:
    """Protobuf gives bytes for a string that is not UTF-8."""
    nodes = list(all_nodes(message))
    every = [message.graph, *(graph for node in nodes for graph in subgraphs(node))]
    names = [each.name for graph in every for each in (*graph.input, *graph.output, *graph.initializer)]
    names += [each.name for graph in every[1:] for each in graph.value_info]
    names += [each.domain for owner in (message, *message.functions) for each in owner.opset_import]
    names += [name for node in nodes for name in (node.op_type, node.domain, *node.input, *node.output)]
    return all(each.name for each in message.graph.output) and set(map(type, names)) == {str}


def refuse_lfs_pointer(name: str, text: str) -> None:
    if text.startswith("version https://git-lfs"):
        raise InputError.at(
            Span(name), "this is a Git LFS pointer, not the file itself", "fetch it with `git lfs pull`"
        )


def _not_a_model(name: str, content: bytes) -> InputError:
    refuse_lfs_pointer(name, content[:100].decode("latin-1"))
    place = Span(name)
    if not content:
        return InputError.at(place, "the model file is empty", "export or download it again")
    for start, what, hint in _IMPOSTORS:
        if content.startswith(start):
            return InputError.at(place, f"this is not an ONNX model: it is {what}", hint)
    if content.startswith(b"\x08"):  # The tag of `ir_version`, which comes first.
        return InputError.at(place, "the ONNX model is truncated or damaged", "export or download it again")
    return InputError.at(place, "this is not an ONNX model", "a network is an `.onnx` or `.nnet` file")


def external_locations(message: proto.ModelProto) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_reference(tensor).get("location", "") for tensor in _external_tensors(message)))


def with_external_data(message: proto.ModelProto, path: Path) -> proto.ModelProto:
    whole = proto.ModelProto()
    whole.CopyFrom(message)
    for tensor in _external_tensors(whole):
        tensor.raw_data = _read_external(path, _reference(tensor))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return whole


def with_dense_weights(name: str, message: proto.ModelProto) -> proto.ModelProto:
    if not any(graph.sparse_initializer for graph in graphs(message)):
        return message
    whole = proto.ModelProto()
    whole.CopyFrom(message)
    for graph in graphs(whole):
        for sparse in graph.sparse_initializer:
            try:
                graph.initializer.append(from_array(sparse.values.name, sparse_to_array(sparse)))
            except (ValueError, IndexError) as error:
                raise InputError.at(Span(name), f"cannot read the weight `{sparse.values.name}`: {error}") from None
        graph.ClearField("sparse_initializer")
    return whole


def _external_tensors(message: proto.ModelProto) -> list[proto.TensorProto]:
    return [tensor for tensor in stored_tensors(message) if tensor.data_location == proto.TensorProto.EXTERNAL]


def _reference(tensor: proto.TensorProto) -> dict[str, str]:
    return {entry.key: str(entry.value) for entry in tensor.external_data}


def _read_external(model: Path, reference: dict[str, str]) -> bytes:
    place, location = Span(str(model)), reference.get("location", "")
    try:
        file = Path(os.path.realpath(model.parent / location))
        if not any(file.is_relative_to(folder) for folder in (model.parent.resolve(), model.resolve().parent)):
            raise InputError.at(place, f"its external data `{location}` lies outside the model's folder")
        if not file.is_file():
            raise InputError.at(place, f"its external data `{location}` is missing", "copy that file beside the model")
        size, offset = file.stat().st_size, int(reference.get("offset", 0))
        length = int(reference.get("length", size - offset))
        if not 0 <= offset <= offset + length <= size:
            raise InputError.at(place, f"its external data `{location}` is truncated", "copy or export it again")
        with file.open("rb") as stream:
            stream.seek(offset)
            return stream.read(length)
    except (OSError, ValueError) as error:
        raise InputError.at(place, f"cannot read its external data `{location}`: {error}") from None
