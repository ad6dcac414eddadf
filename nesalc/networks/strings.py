"""Rewriting a model that takes strings as one that takes a whole number for each, which means the same."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nesalc.ir.query import Vocabulary
from nesalc.networks.model import Model
from nesalc.networks.schema import from_array, proto

_STRING, _WHOLE = proto.TensorProto.STRING, proto.TensorProto.INT64
_ENCODERS = ("OneHotEncoder", "LabelEncoder")
_MOVES = {"ArrayFeatureExtractor", "Concat", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze"}
_MOVES |= {"Transpose", "Unsqueeze", "Where"}
_RENAMED = {"cats_strings": "cats_int64s", "keys_strings": "keys_int64s", "values_strings": "values_int64s"}


def with_coded_strings(model: Model) -> Model:
    """Its one-hot encoders give zeros for what they do not know, where the model may fail."""
    named = [name for name, info in model.inputs.items() if info.type.tensor_type.elem_type == _STRING]
    if not named and not any(node.op_type in _ENCODERS for node in model.message.graph.node):
        return model
    message = proto.ModelProto()
    message.CopyFrom(model.message)
    coder = _Coder(replace(model, message=message), named)
    for node in coder.model.nodes_between((), coder.model.producers):
        coder.rewrite(node)
    for info in (*message.graph.input, *message.graph.value_info):
        if info.name in coder.origins:
            info.type.tensor_type.elem_type = _WHOLE
    return replace(model, message=message, vocabularies={name: coder.vocabulary(name) for name in named})


class _Coder:
    def __init__(self, model: Model, inputs: list[str]) -> None:
        self.model = model
        self.origins = {name: {name} for name in inputs}  # For each tensor of codes, the inputs that it comes from.
        self._codes: dict[str, int] = {}
        self._known: dict[str, dict[str, int]] = {name: {} for name in inputs}
        self._closed: set[str] = set()
        self._stored: dict[str, list[bytes]] = {}

    def vocabulary(self, name: str) -> Vocabulary:
        return Vocabulary(self._known[name], name in self._closed)

    def _coded(self, strings: Iterable[bytes], origins: set[str]) -> list[int]:
        texts = [each.decode(errors="replace") for each in strings]
        codes = [self._codes.setdefault(text, len(self._codes)) for text in texts]
        for name in origins:
            self._known[name].update(zip(texts, codes, strict=True))
        return codes

    def rewrite(self, node: proto.NodeProto) -> None:
        takes_codes = any(name in self.origins for name in node.input)
        origins = {origin for name in node.input for origin in self.origins.get(name, ())}
        if node.op_type in _ENCODERS:
            self._encoder(node, origins, takes_codes)
        elif not takes_codes or node.op_type == "Shape":
            return
        elif node.op_type == "Cast" and node.attribute and node.attribute[0].i == _STRING:
            node.attribute[0].i, self.origins[node.output[0]] = _WHOLE, origins
        elif node.op_type in _MOVES or node.op_type == "Equal":
            for name in node.input:
                self._constant(name, origins)
            self.origins.update(dict.fromkeys(node.output if node.op_type in _MOVES else (), origins))
        else:
            message = f"the operator {node.op_type} is not supported on strings (node `{node.name or node.output[0]}`)"
            raise self.model.error(message, "a string can be moved, compared by `Equal`, and encoded")

    def _constant(self, name: str, origins: set[str]) -> None:
        maker = self.model.producers.get(name)
        held = [each.t for each in maker.attribute] if maker is not None and maker.op_type == "Constant" else []
        for tensor in [self.model.weights[name]] if name in self.model.weights else held:
            if tensor.data_type == _STRING:
                self._stored[name] = list(tensor.string_data)
                self._tensor(tensor, origins)
        self._coded(self._stored.get(name, ()), origins)

    def _tensor(self, tensor: proto.TensorProto, origins: set[str]) -> None:
        codes = np.array(self._coded(tensor.string_data, origins), np.int64)
        tensor.CopyFrom(from_array(tensor.name, codes.reshape(tuple(tensor.dims))))

    def _encoder(self, node: proto.NodeProto, origins: set[str], takes_codes: bool) -> None:
        settings = {each.name: each for each in node.attribute}
        if "zeros" in settings and not settings["zeros"].i:
            settings["zeros"].i = 1
            self._closed |= origins
        gives_strings = "values_strings" in settings or (
            "values_tensor" in settings and _is_text(settings["values_tensor"])
        )
        if (
            gives_strings
            and not takes_codes
            and any(each.name in node.output for each in self.model.message.graph.output)
        ):
            return  # It names a classifier's label.
        for name, setting in settings.items():
            readers = origins if name.startswith(("cats", "keys")) else set()
            if name in _RENAMED and setting.strings:
                codes = self._coded(setting.strings, readers)
                setting.CopyFrom(proto.AttributeProto(name=_RENAMED[name], type=setting.INTS, ints=codes))
            elif _is_text(setting):
                self._tensor(setting.t, readers)
        if gives_strings:
            default = self._coded([settings["default_string"].s if "default_string" in settings else b"_Unused"], set())
            for index in reversed([i for i, each in enumerate(node.attribute) if each.name == "default_int64"]):
                del node.attribute[index]
            node.attribute.add(name="default_int64", type=proto.AttributeProto.INT, i=default[0])
            self.origins[node.output[0]] = origins


def _is_text(setting: proto.AttributeProto) -> bool:
    return bool(setting.type == setting.TENSOR and setting.t.data_type == _STRING)
