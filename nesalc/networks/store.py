"""Models by path, read again only when one of their files has changed."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from nesalc.data import files
from nesalc.data.memo import remembered
from nesalc.diagnostics import InputError, Span
from nesalc.networks import onnx_file
from nesalc.networks.model import Model
from nesalc.networks.nnet import parse_nnet
from nesalc.networks.schema import proto
from nesalc.networks.strings import with_coded_strings

_IN_MEMORY = "<model in memory>"

Stamp = tuple[int, ...]


@dataclass(frozen=True)
class Revision:
    """A model as its files are now: a key for caches."""

    source: Path | bytes = field(repr=False)
    stamps: tuple[Stamp, ...] = ()

    @staticmethod
    def of(source: Path | bytes) -> "Revision":
        if isinstance(source, bytes):
            return Revision(source)
        return Revision(source, tuple(map(stamp, network_files(source))))


def network_files(path: Path) -> tuple[Path, ...]:
    """The model's file and those of its external data."""
    return path, *(path.parent / location for location in _locations(path, stamp(path)))


def tensor_names(source: Path | bytes) -> tuple[str, ...]:
    """The tensors that `from` and `to` can name."""
    return read_model(Revision.of(source)).tensor_names


def output_names(source: Path | bytes) -> tuple[str, ...]:
    return tuple(read_model(Revision.of(source)).outputs)


@remembered(4)
def read_model(revision: Revision) -> Model:
    source = revision.source
    if isinstance(source, bytes):
        message = onnx_file.parse(_IN_MEMORY, source)
        if onnx_file.external_locations(message):
            raise InputError.at(Span(_IN_MEMORY), "a model in memory cannot have external data", "pass its path")
        return with_coded_strings(Model(_IN_MEMORY, onnx_file.with_dense_weights(_IN_MEMORY, message)))
    if _is_nnet(source):
        return parse_nnet(str(source), files.read_text(source))
    message = _parse(source, revision.stamps[0])
    if len(revision.stamps) > 1:
        message = onnx_file.with_external_data(message, source)
    return with_coded_strings(Model(str(source), onnx_file.with_dense_weights(str(source), message)))


def _is_nnet(path: Path) -> bool:
    return files.extension(path) == ".nnet"


def stamp(path: Path) -> Stamp:
    """What changes when the file does."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()  # Reading the file will tell why.
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@remembered(1)
def _parse(path: Path, when: Stamp) -> proto.ModelProto:
    return onnx_file.parse(str(path), files.read_bytes(path))


@remembered(1024)
def _locations(path: Path, when: Stamp) -> tuple[str, ...]:
    return () if _is_nnet(path) else onnx_file.external_locations(_parse(path, when))
