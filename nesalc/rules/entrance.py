"""How rows of data become what a model takes."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array, Shape
from nesalc.networks.model import Model
from nesalc.networks.schema import ELEMENT_TYPES, declared_shape
from nesalc.rules.data import Dataset

_OTHERWISE = "record a layer yourself and pass it with --activations"


@dataclass(frozen=True)
class Port:
    """One of the model's inputs."""

    name: str
    dtype: np.dtype[Any]
    shape: Shape | None  # Of one row; None if the model leaves a length open.
    has_batch_axis: bool
    takes_any_batch: bool

    @classmethod
    def of(cls, model: Model, name: str) -> Self:
        tensor, shape = model.inputs[name].type.tensor_type, declared_shape(model.inputs[name])
        if tensor.elem_type not in ELEMENT_TYPES:
            raise model.error(f"the input `{name}` is not a tensor of numbers", _OTHERWISE)
        dtype = ELEMENT_TYPES[tensor.elem_type]
        if not tensor.HasField("shape"):
            return cls(name, dtype, None, True, True)
        takes_any_batch = shape[:1] == (None,)
        has_batch_axis = takes_any_batch or (shape[:1] == (1,) and len(shape) > 1)
        row = shape[has_batch_axis:]
        lengths = tuple(filter(None, row))
        return cls(name, dtype, lengths if lengths == row else None, has_batch_axis, takes_any_batch)

    @property
    def size(self) -> int:
        return math.prod(self.shape or ())


@dataclass(frozen=True)
class Entrance:
    """All of the model's inputs. If there are several, a row holds them flat, one after another."""

    ports: tuple[Port, ...]

    @classmethod
    def of(cls, model: Model) -> Self:
        ports = tuple(Port.of(model, name) for name in model.inputs)
        if not ports:
            raise model.error("the model has no input")
        if len(ports) > 1 and any(port.shape is None for port in ports):
            raise model.error("of several inputs, each needs fixed lengths after its batch axis", _OTHERWISE)
        return cls(ports)

    @property
    def name(self) -> str:
        """What the input is called as a layer."""
        return "+".join(port.name for port in self.ports)

    @property
    def takes_any_batch(self) -> bool:
        return all(port.takes_any_batch for port in self.ports)

    def shaped(self, data: Dataset) -> Array:
        """The rows as the model sees them. Either may be flat, and they may differ by axes of length 1."""
        if len(self.ports) > 1:
            rows = data.rows(sum(port.size for port in self.ports), f"the model's input `{self.name}`")
            return np.hstack([part.reshape(len(rows), -1) for part in self.feeds(rows).values()])
        [port], values = self.ports, data.values
        if port.shape is not None:
            data.rows(port.size, "the model's input")
            given, taken = _squeezed(values.shape[1:]), _squeezed(port.shape)
            if given != taken and min(len(given), len(taken)) > 1:
                message = f"each row has the shape {list(values.shape[1:])}, but the model takes {list(port.shape)}"
                raise InputError.at(data.place, message, "move the axes into the model's order, or flatten each row")
            values = values.reshape(len(values), *port.shape)
        return np.ascontiguousarray(values, dtype=port.dtype)

    def feeds(self, rows: Array) -> dict[str, Array]:
        """Each input of a batch, by name."""
        if len(self.ports) == 1:
            return {self.name: rows}
        parts = np.split(rows, np.cumsum([port.size for port in self.ports]), axis=1)
        return {
            port.name: part.astype(port.dtype).reshape(len(rows), *port.shape or ())
            for port, part in zip(self.ports, parts, strict=False)
        }

    def single_feeds(self, row: Array) -> dict[str, Array]:
        feeds = self.feeds(np.asarray(row)[None])
        return {port.name: feeds[port.name] if port.has_batch_axis else feeds[port.name][0, ...] for port in self.ports}


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)
