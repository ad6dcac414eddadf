"""What a run was about: enough to tell later which files, constants and settings its verdicts speak of."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from nesalc.data.files import extension
from nesalc.driver.load import Loaded
from nesalc.driver.options import RunOptions

_KINDS = {
    ".nesal": "program",
    ".vnnlib": "query",
    **dict.fromkeys((".onnx", ".nnet"), "network"),
    **dict.fromkeys((".npy", ".npz", ".csv", ".tsv", ".txt"), "data"),
}


@dataclass(frozen=True)
class Digest:
    """Of a file as it is stored, or of something given in memory under a name."""

    kind: str
    path: str | None
    sha256: str | None  # None for what cannot be read a second time, such as a pipe.
    name: str | None = None

    @classmethod
    def of_file(cls, path: Path) -> Self:
        kind = _KINDS.get(extension(path), "other")
        try:
            if path.is_file():
                with path.open("rb") as file:
                    return cls(kind, str(path), hashlib.file_digest(file, "sha256").hexdigest())
        except (OSError, ValueError):
            pass  # Loading has said why, or will.
        return cls(kind, str(path), None)

    @classmethod
    def in_memory(cls, kind: str, name: str, content: bytes) -> Self:
        return cls(kind, None, hashlib.sha256(content).hexdigest(), name)


@dataclass(frozen=True)
class Provenance:
    started: datetime
    options: RunOptions
    files: tuple[Digest, ...]
    constants: Mapping[str, Mapping[str, Any]]  # By program and name.

    @classmethod
    def of(cls, loaded: Loaded, options: RunOptions, given: Iterable[Digest] = ()) -> Self:
        """To be taken before the run, during which the files may change."""
        files = (*given, *map(Digest.of_file, dict.fromkeys(loaded.dependencies)))
        return cls(datetime.now(UTC).replace(microsecond=0), options, files, loaded.constants)
