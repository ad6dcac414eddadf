"""Writing the records of a certificate."""

from __future__ import annotations

import gzip
import json
from collections.abc import Generator
from typing import Any

import numpy as np

from nesalc.audit.bound import Hints
from nesalc.audit.records import VERSION, Record
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Formula


class Script:
    """Records in order, encoded."""

    def __init__(self, start: Script | None = None) -> None:
        self._chunks: list[bytes] = [] if start is None else list(start._chunks)

    def write(self, step: str, **fields: Any) -> None:
        self.append({"step": step, **fields})

    def append(self, record: Record) -> None:
        arrays: list[bytes] = []

        def described(values: Array) -> Record:
            values = _stored(values)
            arrays.append(values.tobytes())
            return {"type": values.dtype.str[1:], "shape": values.shape}

        line = json.dumps(record, default=described, separators=(",", ":"))
        self._chunks.append(b"".join([line.encode(), b"\n", *arrays]))

    def extend(self, other: Script) -> Script:
        self._chunks += other._chunks
        return self

    def as_certificate(self, formula: Formula) -> bytes:
        whole = Script()
        whole.write("certificate", version=VERSION, formula=formula.key.hex())
        return gzip.compress(b"".join(whole.extend(self)._chunks), compresslevel=4, mtime=0)


# A search for a proof. It yields the share that it has proved so far, and returns its records, or None if it gives up.
Attempt = Generator[float, None, Script | None]


def _stored(values: Array) -> Array:
    """Indices in the smallest type that holds them, and all in little-endian order."""
    kind = values.dtype if values.dtype.kind == "f" else np.min_scalar_type(int(values.max(initial=0)))
    return values.astype(kind.newbyteorder("<"), copy=False)


def as_read(record: Record) -> Record:
    """The record as the auditor will see it."""
    return {name: _stored(value) if isinstance(value, np.ndarray) else value for name, value in record.items()}


def stored_rationals(values: Exact) -> Array | list[str]:
    if values.is_double:
        return values.floats
    numerators, denominator = values.integers()
    return [f"{each:x}" for each in (*numerators.tolist(), denominator)]


def stored_hints(hints: Hints) -> Record:
    fields = {"turns": hints.turns, "pushes": hints.pushes}
    stored = {name: [[int(place), *each] for place, each in part.items()] for name, part in fields.items() if part}
    return {**stored, "horizon": hints.horizon} if hints.horizon else stored
