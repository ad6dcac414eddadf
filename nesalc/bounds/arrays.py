"""Where the bounding code computes: NumPy arrays or PyTorch tensors, in single or double precision.

That code uses only functions that both libraries spell alike, through `Arrays.xp`.
"""

import importlib
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array

# A NumPy array or a PyTorch tensor.
Values = Any

_TORCH_DEVICES = {"cuda": "cuda", "torch-cpu": "cpu"}


# Once it has freed a block this large, glibc keeps smaller ones and stops faulting in each temporary array anew.
np.empty(30 * 2**20, np.uint8)


@dataclass(frozen=True)
class Arrays:
    device: str = "cpu"
    single: bool = False

    @cached_property
    def xp(self) -> Any:
        if self.device == "cpu":
            return np
        torch = importlib.import_module("torch")
        torch.set_float32_matmul_precision("highest")  # TF32 would void the rounding analysis.
        torch.set_num_threads(1)  # The searches run their own.
        return torch

    @property
    def epsilon(self) -> float:
        """The largest relative error of one rounding."""
        return 2.0**-24 if self.single else 2.0**-53

    @property
    def tiny(self) -> float:
        """Far above the error of one underflow, even where a device flushes subnormal numbers to zero."""
        return 2.0**-80 if self.single else 2.0**-500

    @property
    def batch_scale(self) -> int:
        """A processor wants batches that fit its cache, and a GPU far larger ones."""
        return 64 if self.device == "cuda" else 1

    @cached_property
    def _placement(self) -> dict[str, Any]:
        dtype = self.xp.float32 if self.single else self.xp.float64
        return {"dtype": dtype, "device": _TORCH_DEVICES.get(self.device, "cpu")}

    def put(self, values: Values) -> Values:
        if self.device != "cpu" and isinstance(values, np.ndarray):
            values = values.copy()  # PyTorch takes neither read-only memory nor negative strides.
        return self.xp.asarray(values, **self._placement)

    def put_indices(self, indices: Array) -> Values:
        return self.xp.asarray(np.ascontiguousarray(indices), device=self._placement["device"])

    def put_sparse(self, matrix: Any) -> Values:
        """From a SciPy sparse array."""
        if self.device == "cpu":
            return matrix.tocsr().astype(self._placement["dtype"])
        entries = matrix.tocoo()
        positions = self.put_indices(np.stack(entries.coords).astype(np.int64))
        with warnings.catch_warnings(action="ignore"):
            return self.xp.sparse_coo_tensor(positions, self.put(entries.data), matrix.shape).coalesce()

    def get(self, values: Values) -> Array:
        return np.asarray(values if self.device == "cpu" else values.cpu())

    def as_lower_bound(self, values: Values) -> Values:
        """With minus infinity wherever an overflow has left no number."""
        finite = self.xp.isfinite(values)
        return values if finite.all() else self.xp.where(finite, values, -np.inf)

    def zeros(self, *shape: int) -> Values:
        return self.xp.zeros(shape, **self._placement)


def singles_below(values: Array) -> Array:
    """Rounded down to single precision."""
    singles = values.astype(np.float32)
    return (
        singles if values.dtype == np.float32 else np.where(singles > values, np.nextafter(singles, -np.inf), singles)
    )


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
