"""Checking and emitting from Python. `nesalc` exports these names."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from nesalc.data.decimals import long_integers
from nesalc.data.memo import forget_all
from nesalc.diagnostics import InputError
from nesalc.driver.load import Loaded, load_files
from nesalc.driver.options import LoadOptions, RunOptions
from nesalc.driver.report import Report
from nesalc.driver.run import run_tasks
from nesalc.emit import Emitted, emit
from nesalc.semantics import Source

FilePath = str | os.PathLike[str]


class Serializable(Protocol):
    """Such as an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Model = FilePath | bytes | Serializable


@contextmanager
def _leaving_nothing() -> Iterator[None]:
    """The host may live long, and check one model after another."""
    try:
        with long_integers():
            yield
    finally:
        forget_all()


@_leaving_nothing()
def check(
    file: FilePath | None = None,
    *,
    source: str | None = None,
    models: Mapping[str, Model] | None = None,
    arrays: Mapping[str, ArrayLike] | None = None,
    defines: Mapping[str, object] | None = None,
    only: str | None = None,
    backend: str = "auto",
    timeout: float | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    cegar: bool = False,
    cache: FilePath | None = None,
    scheduler: str | None = None,
) -> Report:
    """Decide a file or a program's text, as `nesalc check` does. What cannot be compiled raises `InputError`.

    `models` and `arrays` replace the program's `network` and `data` declarations by name, and `defines` its constants.
    """
    if (jobs is not None and jobs < 1) or (timeout is not None and not timeout > 0):
        raise ValueError("`jobs` and `timeout` must be positive")
    loaded = _load(file, source, models or {}, arrays or {}, defines or {}, only)
    folder = None if cache is None else Path(cache)
    options = RunOptions(backend, timeout, jobs, device, cegar=cegar, cache=folder, scheduler=scheduler)
    return Report.of(loaded, dict(run_tasks(loaded.tasks, options)))


@_leaving_nothing()
def emit_files(
    file: FilePath | None = None,
    *,
    target: str,
    source: str | None = None,
    models: Mapping[str, Model] | None = None,
    arrays: Mapping[str, ArrayLike] | None = None,
    defines: Mapping[str, object] | None = None,
    only: str | None = None,
) -> Emitted:
    """The files that `nesalc emit` would write, by name, and its warnings."""
    return emit(_load(file, source, models or {}, arrays or {}, defines or {}, only).instances, target)


def _load(
    file: FilePath | None,
    source: str | None,
    models: Mapping[str, Model],
    arrays: Mapping[str, ArrayLike],
    defines: Mapping[str, object],
    only: str | None,
) -> Loaded:
    if file is None and source is None:
        raise TypeError("give a file, or a program's text as `source`")
    path = Path("<source>" if file is None else file)
    texts = {name: _expression(value) for name, value in defines.items()}
    in_memory = {}
    for name, model in models.items():
        if isinstance(model, str | os.PathLike):
            texts[name] = os.fspath(model)
        else:
            in_memory[name] = model if isinstance(model, bytes) else model.SerializeToString()
    options = LoadOptions(texts, only, models=in_memory, arrays={name: np.asarray(a) for name, a in arrays.items()})
    loaded = load_files([path if source is None else Source(source, path)], options)
    if loaded.errors:
        raise InputError(*loaded.errors)
    return loaded


def _expression(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_expression, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
