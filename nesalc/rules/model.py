"""A model in ONNX Runtime with its layers exposed. Any operator will do, since nothing is imported to the IR."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nesalc.data import files
from nesalc.diagnostics import InputError, Span, did_you_mean
from nesalc.ir.exact import Array, Shape
from nesalc.networks import network_files
from nesalc.networks.runtime import RuntimeRefusedError, run_session
from nesalc.networks.store import Revision, read_model
from nesalc.rules.entrance import Entrance
from nesalc.rules.layers import Layout

_BATCH = 128


def model_digest(path: Path) -> str:
    """The SHA-256 of the file's content, followed by that of its external data."""
    digest = hashlib.sha256()
    for part in network_files(path):
        digest.update(files.read_bytes(part))
    return digest.hexdigest()


class Model:
    """Runs batches of inputs up to chosen tensors. `threads` of 0 means every core."""

    def __init__(self, path: Path, output: str | None = None, threads: int = 0) -> None:
        self.path, self._place, self._threads = path, Span(str(path)), threads
        file = read_model(Revision.of(path))
        self._message = file.message
        self.input = Entrance.of(file)
        self.layout = Layout.of(file.message.graph, file.inputs)
        self.output = self.checked(output or next(iter(file.outputs)))

    def checked(self, tensor: str) -> str:
        if tensor != self.input.name and tensor not in self.layout.producers:
            hint = did_you_mean(tensor, self.layout.producers) or "`nesalc inspect` lists the tensors"
            raise InputError.at(self._place, f"no tensor named `{tensor}` depends on the model's input", hint)
        return tensor

    def tap(self, tensors: Sequence[str]) -> "Tap":
        """A session that gives just these tensors, so that the runtime stays free to fuse the rest."""
        import onnxruntime

        computed = list(dict.fromkeys(name for name in map(self.checked, tensors) if name != self.input.name))
        if not computed:
            return Tap(self.input, None, (), self._place)
        message = type(self._message)()
        message.CopyFrom(self._message)
        del message.graph.output[:]
        for name in computed:
            message.graph.output.add(name=name)
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, self._threads
        try:
            session = onnxruntime.InferenceSession(message.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:  # The runtime's errors have no common base.
            raise InputError.at(self._place, f"ONNX Runtime cannot load the model: {error}") from None
        return Tap(self.input, session, tuple(computed), self._place)


@dataclass(frozen=True)
class Tap:
    entrance: Entrance
    session: Any
    tensors: tuple[str, ...]
    place: Span

    def run(self, inputs: Array) -> dict[str, Array]:
        """The input and each tensor, as [input, neuron], for what `Entrance.shaped` gave."""
        parts = defaultdict(list)
        for batch in self.batches(inputs):
            for name in self.tensors:
                parts[name].append(batch[name])
        return {self.entrance.name: _flat(inputs)} | {name: np.concatenate(parts[name]) for name in self.tensors}

    def batches(self, inputs: Array) -> Iterator[dict[str, Array]]:
        """The same, a few inputs at a time."""
        for start in range(0, len(inputs), _BATCH):
            batch = inputs[start : start + _BATCH]
            results = self._together(batch) or self._one_by_one(batch)
            yield {self.entrance.name: _flat(batch)} | dict(zip(self.tensors, map(_flat, results), strict=True))

    def shapes(self, inputs: Array) -> dict[str, Shape]:
        """The shape of each tensor for one input, without a batch axis."""
        results = self._call(self.entrance.single_feeds(inputs[0]))
        shapes = [each.shape[1:] if each.ndim > 1 and len(each) == 1 else each.shape for each in results]
        return {self.entrance.name: inputs.shape[1:]} | dict(zip(self.tensors, shapes, strict=True))

    def _together(self, batch: Array) -> list[Array] | None:
        """None unless the model takes a batch and keeps it on the first axis."""
        if not self.entrance.takes_any_batch:
            return None
        try:
            results = self._call(self.entrance.feeds(batch))
        except InputError:  # Some exporters declare an open batch, yet reshape to a batch of one.
            return None
        return results if all(result.shape[:1] == (len(batch),) for result in results) else None

    def _one_by_one(self, batch: Array) -> list[Array]:
        singles = [self._call(self.entrance.single_feeds(row)) for row in batch]
        return [np.stack(rows) for rows in zip(*singles, strict=True)]

    def _call(self, feeds: Mapping[str, Array]) -> list[Array]:
        if self.session is None:
            return []
        try:
            results = list(map(np.asarray, run_session(self.session, feeds)))
        except RuntimeRefusedError as error:
            raise InputError.at(self.place, f"ONNX Runtime cannot run the model on these inputs: {error}") from None
        for name, result in zip(self.tensors, results, strict=True):
            if result.dtype.kind not in "biuf" or not result.size:
                raise InputError.at(self.place, f"the tensor `{name}` holds no numbers", "choose another tensor")
        return results


def _flat(values: Array) -> Array:
    return values.reshape(len(values), -1)
