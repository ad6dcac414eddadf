"""Reading a certificate: a gzip stream of records, each a line of JSON and then the bytes of its arrays.

The file is untrusted. Whatever is used as an index, a shape or a rational passes through a function here.
"""

import json
import math
from io import BufferedIOBase
from typing import Any

import numpy as np

from nesalc.ir.exact import Array, Exact, Shape

VERSION = 1
LONGEST_LINE = 2**24
MOST_ELEMENTS = 2**24  # In the arrays of one record, and in any array that a step makes the auditor compute.
MOST_EXACT_BYTES = 2**30  # Roughly, in the formulas or the facts that lead to one step.
_TYPES = ("u1", "u2", "u4", "f2", "f4", "f8")

Record = dict[str, Any]


class Rejected(Exception):
    """The certificate does not prove what it is offered for."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Rejected(complaint)


class Reader:
    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self._room = self._count = 0
        self.place = "the start"

    def __iter__(self) -> "Reader":
        return self

    def __next__(self) -> Record:
        line, self._room = self._stream.readline(LONGEST_LINE), MOST_ELEMENTS
        require(line.endswith(b"\n"), "the certificate ends before the proof does")
        record: Record = json.loads(line, object_hook=self._with_array)
        self._count += 1
        self.place = f"step {self._count} ({record['step']!a:.20})"
        return record

    def _with_array(self, fields: Record) -> Any:
        if "type" not in fields:
            return fields
        shape = [index(length, MOST_ELEMENTS + 1) for length in fields["shape"][:5]]
        self._room -= math.prod(shape)
        require(fields["type"] in _TYPES and self._room >= 0, "an array is too large or of an unknown type")
        kind = np.dtype("<" + fields["type"])
        return np.frombuffer(self._stream.read(math.prod(shape) * kind.itemsize), kind).reshape(shape)

    def finish(self) -> None:
        """Reading to the end also checks gzip's checksum."""
        require(not self._stream.read(1), "the certificate goes on after the proof")


def index(value: object, limit: int) -> int:
    if type(value) is not int or not 0 <= value < limit:
        raise Rejected("an index is out of range")
    return value


def _has_shape(values: object, kind: str, shape: Shape) -> bool:
    """A length of -1 stands for any."""
    if not isinstance(values, np.ndarray) or values.dtype.kind != kind or values.ndim != len(shape):
        return False
    return all(wanted in (-1, length) for wanted, length in zip(shape, values.shape, strict=True))


def indices(values: Array, limit: int, shape: Shape = (-1,)) -> Array:
    require(_has_shape(values, "u", shape) and (values < limit).all(), "an array of indices does not fit")
    return values.astype(np.intp)


def distinct_indices(values: Array, limit: int) -> Array:
    chosen = indices(values, limit)
    require((np.diff(chosen) > 0).all(), "indices do not ascend")
    return chosen


def floats(values: Array, shape: Shape) -> Array:
    require(_has_shape(values, "f", shape), "an array of numbers does not fit")
    return values.astype(np.float64)


def bytes_of(values: Exact) -> int:
    """Roughly what they take in memory."""
    if values.is_double:
        return 8 * values.size
    numerators, denominator = values.integers()
    return sum(40 + (each.bit_length() + denominator.bit_length()) // 8 for each in numerators.flat)


def rationals(values: Any, size: int) -> Exact:
    """An array of finite floats, or hexadecimal integers: the numerators and then their denominator."""
    if isinstance(values, np.ndarray):
        require(np.isfinite(doubles := floats(values, (size,))).all(), "a number is not finite")
        return Exact(doubles)
    *numerators, denominator = (int(text, 16) for text in values)
    require(len(numerators) == size and denominator > 0, "a list of rationals does not fit")
    return Exact(np.array(numerators, dtype=object), denominator)
