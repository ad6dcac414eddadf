"""Where the bounding code computes: NumPy arrays or PyTorch tensors, in single or double precision.

That code uses only functions that both libraries spell alike, through `Arrays.xp`, and is typed as NumPy's.
"""

import importlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from nesalc.diagnostics import InputError
from nesalc.floats.rounding import DOUBLE, SINGLE, Bounds, Precision, in_singles
from nesalc.ir.exact import Array

_TORCH_DEVICES = {"cuda": "cuda", "torch-cpu": "cpu"}


# Once it has freed a block this large, glibc keeps smaller ones and stops faulting in each temporary array anew.
np.empty(30 * 2**20, np.uint8)


class Library(Protocol):
    def __getattr__(self, name: str) -> Callable[..., Array]: ...


NUMPY = cast(Library, np)


@dataclass(frozen=True)
class Arrays:
    device: str = "cpu"
    single: bool = False

    @cached_property
    def xp(self) -> Library:
        if self.device == "cpu":
            return NUMPY
        torch = importlib.import_module("torch")
        torch.set_float32_matmul_precision("highest")  # TF32 would void the rounding analysis.
        torch.set_num_threads(1)  # The searches run their own.
        return cast(Library, torch)

    @cached_property
    def precision(self) -> Precision:
        return SINGLE if self.single else DOUBLE

    @property
    def batch_scale(self) -> int:
        """A processor wants batches that fit its cache, and a GPU far larger ones."""
        return 64 if self.device == "cuda" else 1

    @cached_property
    def _placement(self) -> dict[str, Any]:
        dtype = self.xp.float32 if self.single else self.xp.float64
        return {"dtype": dtype, "device": _TORCH_DEVICES.get(self.device, "cpu")}

    def put(self, values: Array) -> Array:
        if self.device != "cpu" and isinstance(values, np.ndarray):
            values = values.copy()  # PyTorch takes neither read-only memory nor negative strides.
        return self.xp.asarray(values, **self._placement)

    def put_bounds(self, bounds: Bounds) -> Bounds:
        """From NumPy, rounded outward."""
        return Bounds(*map(self.put, in_singles(bounds) if self.single else bounds))

    def put_indices(self, indices: Array) -> Array:
        return self.xp.asarray(np.ascontiguousarray(indices), device=self._placement["device"])

    def put_sparse(self, matrix: Any) -> Array:
        """From a SciPy sparse array."""
        if self.device == "cpu":
            return cast(Array, matrix.tocsr().astype(self._placement["dtype"]))
        entries = matrix.tocoo()
        positions = self.put_indices(np.stack(entries.coords).astype(np.int64))
        with warnings.catch_warnings(action="ignore"):
            tensor: Any = self.xp.sparse_coo_tensor(positions, self.put(entries.data), matrix.shape)
        return cast(Array, tensor.coalesce())

    def get(self, values: Any) -> Array:
        return np.asarray(values if self.device == "cpu" else values.cpu())

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, **self._placement)


def check_device(name: str) -> None:
    if name == "cpu":
        return
    if name not in _TORCH_DEVICES:
        raise InputError.at(None, f"unknown device `{name}`", "use cpu or cuda")
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        raise InputError.at(None, f"the device `{name}` needs PyTorch", "install nesalc's `cuda` extra") from None
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError.at(None, "PyTorch finds no CUDA device", "leave out `--device` to use the processor")
