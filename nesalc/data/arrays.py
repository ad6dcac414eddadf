"""Users' data: `.npy`, `.npz` and text tables."""

import io
import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from nesalc import limits
from nesalc.data.files import extension, read_bytes
from nesalc.data.numeric_tables import read_numeric_table
from nesalc.diagnostics import Diagnostic, InputError, Span, did_you_mean
from nesalc.ir.exact import Array, Exact

_TABLES = (".csv", ".tsv", ".txt")
_SAVE_HINT = "write it with numpy.save or numpy.savez"
# NumPy parses a header as Python, and zipfile has an exception for each kind of damage.
_DAMAGE = (
    *(OSError, EOFError, ValueError, TypeError, SyntaxError, tokenize.TokenError),
    *(RuntimeError, zipfile.BadZipFile, zlib.error),
)


def load_array(path: Path, key: str | None = None) -> tuple[Exact, list[Diagnostic]]:
    """The exact values in a file, and warnings about how it was read."""
    _check_format(path, key)
    if extension(path) not in _TABLES:
        return Exact.of(_read_binary(path, key)), []
    table = read_numeric_table(path)
    return Exact.of(table.values)[table.choices], table.warnings


def load_numeric(path: Path, key: str | None = None) -> Array:
    """The values in the type that they were stored in; a table's as doubles."""
    _check_format(path, key)
    if extension(path) not in _TABLES:
        return _read_binary(path, key)
    table = read_numeric_table(path)
    return checked(np.array(table.values, dtype=np.float64)[table.choices], Span(str(path)))


def checked(array: Array, place: Span | None) -> Array:
    """The array itself, if it holds finite real numbers."""
    _check_layout(array.shape, array.dtype, place)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        position = np.unravel_index(np.argmin(np.isfinite(array)), array.shape)
        message = f"the element at {[int(i) for i in position]} is {array[position]}"
        raise InputError.at(place, message, "every value must be finite")
    return array


def _check_format(path: Path, key: str | None) -> None:
    if extension(path) not in (".npy", ".npz", *_TABLES):
        raise InputError.at(Span(str(path)), "this is not a known kind of data file", "use .npy, .npz or .csv")
    if key is not None and extension(path) != ".npz":
        raise InputError.at(Span(str(path)), "only a .npz file has named arrays", f"leave out `{key}`")


def _check_layout(shape: tuple[int, ...], dtype: np.dtype[np.generic], place: Span | None) -> None:
    if dtype.kind not in "biuf":
        kinds = {"O": "Python objects", "U": "text", "S": "text", "c": "complex numbers", "V": "records"}
        message = f"the array holds {kinds.get(dtype.kind, dtype.name)}, not real numbers"
        raise InputError.at(place, message, "convert it with `.astype(float)` before saving")
    if 0 in shape:
        raise InputError.at(place, f"the array is empty: its shape is {list(shape)}")
    if math.prod(shape) > limits.DATA_ELEMENTS:
        message = f"the array has {math.prod(shape):,} elements, above the limit of {limits.DATA_ELEMENTS:,}"
        raise InputError.at(place, message, "save only the part that you need")


def _read_binary(path: Path, key: str | None) -> Array:
    place = Span(str(path))
    content = read_bytes(path)
    if not content:
        raise InputError.at(place, "the file is empty", _SAVE_HINT)
    if content.startswith(b"version https://git-lfs"):
        raise InputError.at(place, "this is a Git LFS pointer, not the data", "run `git lfs pull`")
    try:
        if not content.startswith(b"PK"):
            return _read_npy(io.BytesIO(content), place)
        with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open(_member(archive, key, place)) as stream:
            return _read_npy(stream, place)
    except _DAMAGE as error:
        raise InputError.at(place, f"the file is damaged, or not NumPy's: {error}", _SAVE_HINT) from None


def _member(archive: zipfile.ZipFile, key: str | None, place: Span) -> zipfile.ZipInfo:
    members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
    listing = "it holds " + (", ".join(f"`{name}`" for name in list(members)[:20]) or "nothing")
    if key is None and len(members) != 1:
        raise InputError.at(place, "say which of its arrays to use", listing)
    if key is not None and key not in members:
        raise InputError.at(place, f"it has no array `{key}`", did_you_mean(key, members) or listing)
    member = members[next(iter(members)) if key is None else key]
    if member.file_size > max(member.compress_size, limits.DECOMPRESSED_BYTES):
        message = f"it decompresses to more than the limit of {limits.DECOMPRESSED_BYTES // 2**20} MiB"
        raise InputError.at(place, message, "save it without compression")
    return member


def _read_npy(stream: IO[bytes], place: Span) -> Array:
    """The header is judged first, so that nothing is allocated or unpickled on its word."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    _check_layout(shape, dtype, place)
    stream.seek(0)
    return checked(npy.read_array(stream, allow_pickle=False), place)
