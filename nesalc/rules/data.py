"""Data arguments: `rows.npy`, `rows.csv` or `set.npz:key`, with one input or label in each row."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nesalc.data.arrays import load_numeric
from nesalc.diagnostics import InputError, Span
from nesalc.ir.exact import Array


@dataclass(frozen=True)
class DataSource:
    path: Path
    key: str | None = None

    @classmethod
    def parse(cls, argument: str) -> Self:
        member = re.fullmatch(r"(.*?\.npz):(.+)", argument, re.IGNORECASE)
        return cls(Path(member[1]), member[2]) if member else cls(Path(argument))

    def __str__(self) -> str:
        return str(self.path) if self.key is None else f"{self.path}:{self.key}"

    def load(self) -> "Dataset":
        return Dataset(load_numeric(self.path, self.key), Span(str(self)))


@dataclass(frozen=True, eq=False)
class Dataset:
    values: Array  # The first axis counts the rows.
    place: Span | None = None

    def __post_init__(self) -> None:
        if self.values.ndim == 0 or self.values.size == 0:
            raise InputError.at(self.place, "the data hold no rows")
        if not np.isfinite([self.values.min(), self.values.max()]).all():
            row = np.argwhere(~np.isfinite(self.values))[0, 0]
            raise InputError.at(self.place, f"row {row} holds a value that is not finite")

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, size: int, needed_by: str) -> Array:
        """The values as [row, size]."""
        if self.values[0].size != size:
            message = f"each row has {self.values[0].size} values, but {needed_by} has {size}"
            raise InputError.at(self.place, message, f"the data's shape is {list(self.values.shape)}, rows first")
        return self.values.reshape(len(self), size)


@dataclass(frozen=True)
class Split:
    """Training or validation data."""

    inputs: DataSource
    labels: DataSource | None = None

    def load(self) -> tuple[Dataset, Dataset | None]:
        inputs = self.inputs.load()
        labels = self.labels.load() if self.labels else None
        if labels is not None and len(labels) != len(inputs):
            raise InputError.at(labels.place, f"{len(labels)} labels for the {len(inputs)} inputs of {self.inputs}")
        return inputs, labels
