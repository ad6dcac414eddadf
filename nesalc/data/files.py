"""Reading users' files and writing ours."""

import gzip
import io
import os
import struct
import uuid
import zlib
from pathlib import Path

from nesalc import limits
from nesalc.diagnostics import InputError, Span, did_you_mean


def extension(path: Path) -> str:
    """The lower-case extension that tells the format: `.onnx` for `model.ONNX.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    """The file's content, decompressed if its name ends in `.gz`."""
    place, content = Span(str(path)), io.BytesIO()
    limit = limits.NETWORK_BYTES if extension(path) in (".onnx", ".nnet") else limits.DECOMPRESSED_BYTES
    try:
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        with gzip.open(path) as file:
            while content.tell() <= limit and (block := file.read(2**20)):
                content.write(block)
    except FileNotFoundError:
        siblings = os.listdir(path.parent) if path.parent.is_dir() else []
        raise InputError.at(place, "no such file", did_you_mean(path.name, siblings)) from None
    except (OSError, EOFError, ValueError, zlib.error, struct.error) as error:
        raise InputError.at(place, f"cannot read the file: {getattr(error, 'strerror', None) or error}") from None
    if content.tell() > limit:
        hint = None if limit == limits.NETWORK_BYTES else "decompress it first"
        raise InputError.at(place, f"it decompresses to more than the limit of {limit // 2**20:,} MiB", hint)
    return content.getvalue()


def read_text(path: Path) -> str:
    """UTF-8 text without its byte-order mark, with line feeds for line endings."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = Span(str(path), error.object.count(b"\n", 0, error.start) + 1, 1)
        raise InputError.at(place, "the file is not UTF-8 text", "save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file whole or leave it as it was."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A pipe or a device must not be replaced.
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError.at(Span(str(path)), f"cannot write the file: {error.strerror}") from None
