"""A model in ONNX Runtime with its layers exposed. Any operator will do, since nothing is imported to the IR."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nesalc import files
from nesalc.diagnostics import InputError, Span, did_you_mean
from nesalc.ir.exact import Array, Shape
from nesalc.networks import network_files
from nesalc.networks.schema import ELEMENT_TYPES, declared_shape
from nesalc.networks.store import Revision, read_model
from nesalc.rules.data import Dataset
from nesalc.rules.layers import Layout

_BATCH = 128


def model_digest(path: Path) -> str:
    """The SHA-256 of the file's content, followed by that of its external data."""
    digest = hashlib.sha256()
    for part in network_files(path):
        digest.update(files.read_bytes(part))
    return digest.hexdigest()


@dataclass(frozen=True)
class Port:
    """The model's input. A length that the model leaves open is None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]  # Of one input.
    has_batch_axis: bool
    batch: int | None


class Model:
    """Runs batches of inputs up to chosen tensors. `threads` of 0 means every core."""

    def __init__(self, path: Path, output: str | None = None, threads: int = 0) -> None:
        self.path, self._place, self._threads = path, Span(str(path)), threads
        self._file = read_model(Revision.of(path))
        self._proto = self._file.message
        self.input = self._find_input()
        self.layout = Layout.of(self._proto.graph, self.input.name)
        self.output = self.checked(output or next(iter(self._file.outputs)))

    def checked(self, tensor: str) -> str:
        if tensor != self.input.name and tensor not in self.layout.producers:
            hint = did_you_mean(tensor, self.layout.producers) or "`nesalc inspect` lists the tensors"
            raise InputError.at(self._place, f"no tensor named `{tensor}` depends on the model's input", hint)
        return tensor

    def shaped(self, inputs: Dataset) -> Array:
        """The inputs as the model takes them. As in NeSAL, a row may be flat, or differ by axes of length 1."""
        values, shape = inputs.values, self.input.shape
        lengths = [length for length in shape if length is not None]
        if len(lengths) == len(shape):
            inputs.rows(math.prod(lengths), "the model's input")
            given = _squeezed(values.shape[1:])
            if len(given) > 1 and given != _squeezed(tuple(lengths)):
                message = f"each row has the shape {list(values.shape[1:])}, but the model takes {lengths}"
                raise InputError.at(inputs.place, message, "move the axes into the model's order, or flatten each row")
            values = values.reshape(len(values), *lengths)
        return np.ascontiguousarray(values, dtype=self.input.dtype)

    def tap(self, tensors: Sequence[str]) -> "Tap":
        """A session that gives just these tensors, so that the runtime stays free to fuse the rest."""
        import onnxruntime

        computed = list(dict.fromkeys(name for name in map(self.checked, tensors) if name != self.input.name))
        if not computed:
            return Tap(self.input, None, (), self._place)
        proto = type(self._proto)()
        proto.CopyFrom(self._proto)
        del proto.graph.output[:]
        for name in computed:
            proto.graph.output.add(name=name)
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, self._threads
        try:
            session = onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:  # The runtime's errors have no common base.
            raise InputError.at(self._place, f"ONNX Runtime cannot load the model: {error}") from None
        return Tap(self.input, session, tuple(computed), self._place)

    def _find_input(self) -> Port:
        inputs = list(self._file.inputs.values())
        if len(inputs) != 1 or inputs[0].type.tensor_type.elem_type not in ELEMENT_TYPES:
            hint = "record a layer yourself and pass it with --activations"
            raise InputError.at(self._place, f"rules need a model with one input tensor; it has {len(inputs)}", hint)
        tensor, shape = inputs[0].type.tensor_type, declared_shape(inputs[0])
        dtype = ELEMENT_TYPES[tensor.elem_type]
        if not tensor.HasField("shape"):
            return Port(inputs[0].name, dtype, (None,), True, None)
        if shape and (shape[0] is None or (shape[0] == 1 and len(shape) > 1)):
            return Port(inputs[0].name, dtype, shape[1:], True, shape[0])
        return Port(inputs[0].name, dtype, shape, False, 1)


@dataclass(frozen=True)
class Tap:
    port: Port
    session: Any
    tensors: tuple[str, ...]
    place: Span

    def run(self, inputs: Array) -> dict[str, Array]:
        """The input and each tensor, as [input, neuron], for what `Model.shaped` gave."""
        parts = defaultdict(list)
        for batch in self.batches(inputs):
            for name in self.tensors:
                parts[name].append(batch[name])
        return {self.port.name: _flat(inputs)} | {name: np.concatenate(parts[name]) for name in self.tensors}

    def batches(self, inputs: Array) -> Iterator[dict[str, Array]]:
        """The same, a few inputs at a time."""
        for start in range(0, len(inputs), _BATCH):
            batch = inputs[start : start + _BATCH]
            results = self._call(batch) if self.port.batch is None else None
            if results is None or any(result.shape[:1] != (len(batch),) for result in results):
                singles = [self._call(row[None] if self.port.has_batch_axis else row) for row in batch]
                results = [np.stack(rows) for rows in zip(*singles, strict=True)]
            yield {self.port.name: _flat(batch)} | dict(zip(self.tensors, map(_flat, results), strict=True))

    def shapes(self, inputs: Array) -> dict[str, Shape]:
        """The shape of each tensor for one input, without a batch axis."""
        results = self._call(inputs[:1] if self.port.has_batch_axis else inputs[0])
        shapes = [each.shape[1:] if each.ndim > 1 and len(each) == 1 else each.shape for each in results]
        return {self.port.name: inputs.shape[1:]} | dict(zip(self.tensors, shapes, strict=True))

    def _call(self, argument: Array) -> list[Array]:
        if self.session is None:
            return []
        try:
            return [np.asarray(result) for result in self.session.run(None, {self.port.name: np.asarray(argument)})]
        except Exception as error:  # The runtime's errors have no common base.
            raise InputError.at(self.place, f"ONNX Runtime cannot run the model on these inputs: {error}") from None


def _flat(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)
