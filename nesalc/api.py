"""Checking, bounding, repairing and emitting from Python. `nesalc` exports these names."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from nesalc.bisection import Bracket, Range, Thresholds
from nesalc.data.decimals import long_integers
from nesalc.data.files import extension
from nesalc.data.memo import forget_all
from nesalc.diagnostics import InputError
from nesalc.driver.load import Loaded, load_files
from nesalc.driver.options import ARITHMETICS, LoadOptions, RunOptions
from nesalc.driver.provenance import Digest, Provenance
from nesalc.driver.run import run_tasks
from nesalc.driver.totals import parse_share
from nesalc.emit import Emitted, emit
from nesalc.ir.exact import Array
from nesalc.ranges.result import Extent
from nesalc.ranges.run import DEFAULT_TOLERANCE, Ranges
from nesalc.report.notebook import Report
from nesalc.rules.data import DataSource
from nesalc.semantics import Source
from nesalc.semantics.options import Measure
from nesalc.training import require_torch
from nesalc.training.result import Repair

if TYPE_CHECKING:
    from nesalc.training.objective import Loss

FilePath = str | os.PathLike[str]
Number = float | Fraction | str


class Serializable(Protocol):
    """Such as an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Model = FilePath | bytes | Serializable


def check(
    file: FilePath | None = None,
    *,
    source: str | None = None,
    network: Model | None = None,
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
    certify: bool = False,
    certificates: FilePath | None = None,
    worst: bool = False,
    counterexamples: int = 1,
    by: str | Sequence[str] = (),
    at_least: Number | None = None,
    out: FilePath | None = None,
    arithmetic: str = "real",
) -> Report:
    """Decide a file or a program's text, as `nesalc check` does. What cannot be compiled raises `InputError`.

    `models` and `arrays` replace the program's `network` and `data` declarations by name, and `defines` its constants.
    A VNN-LIB query takes its networks from `models`, or its only one from `network`.
    """
    options = _run_options(backend, timeout, jobs, device, cegar, cache, scheduler)
    if counterexamples < 1:
        raise ValueError("`counterexamples` must be positive")
    options = replace(options, references=True, worst=worst, counterexamples=counterexamples)
    options = replace(options, certify=certify, certificates=None if certificates is None else Path(certificates))
    names = (by,) if isinstance(by, str) else tuple(by)
    least = None if at_least is None else parse_share(str(at_least))
    options.require_arithmetic(arithmetic)
    with _given(file, source, network, models, arrays, defines, only, arithmetic) as given:
        loaded = given.load()
        loaded.require_variables(names)
        provenance = Provenance.of(loaded, options, given.digests())
        answers = dict(run_tasks(loaded.tasks, options))
    report = replace(Report.of(loaded, answers), provenance=provenance, by=names, at_least=least)
    if out is not None:
        report.write(out)
    return report


def threshold(
    file: FilePath | None = None,
    *,
    const: str,
    range: tuple[Number, Number],
    tolerance: Number | None = None,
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
    arithmetic: str = "real",
) -> list[Bracket]:
    """Bisect a const or a family's variable for the value at which each property stops holding."""
    options = _run_options(backend, timeout, jobs, device, cegar, cache, scheduler)
    low, high = map(_fraction, range)
    span = Range.checked(const, low, high, None if tolerance is None else _fraction(tolerance))
    options.require_arithmetic(arithmetic)
    with _given(file, source, None, models, arrays, defines, only, arithmetic) as given:
        searches = Thresholds(given.source, span, given.options, options)
        searches.narrow()
        return searches.brackets()


def bound(
    file: FilePath | None = None,
    *,
    of: str,
    where: str | None = None,
    tolerance: Number = DEFAULT_TOLERANCE,
    end: str = "both",
    source: str | None = None,
    models: Mapping[str, Model] | None = None,
    arrays: Mapping[str, ArrayLike] | None = None,
    defines: Mapping[str, object] | None = None,
    only: str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    certify: bool = False,
) -> list[Extent]:
    """The proved range of an expression in each instance of one property, as `nesalc bound` gives it."""
    options = _engine_options(timeout, jobs, device, certify)
    with _given(file, source, None, models, arrays, defines, only) as given:
        return list(
            Ranges(given.source, Measure(of, where), end, float(_fraction(tolerance)), given.options, options).narrow()
        )


def repair(
    *files: FilePath,
    fix: str,
    inputs: ArrayLike | FilePath,
    labels: ArrayLike | FilePath | None = None,
    layers: str | Sequence[str] = (),
    out: FilePath | None = None,
    source: str | None = None,
    models: Mapping[str, Model] | None = None,
    arrays: Mapping[str, ArrayLike] | None = None,
    defines: Mapping[str, object] | None = None,
    only: str | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    certify: bool = False,
) -> Repair:
    """Change the weights of the network `fix` until every property is proved, as `nesalc repair` does."""
    require_torch("repair")
    from nesalc.training.repairing import Repairer, Request

    options = _engine_options(timeout, jobs, device, certify)
    # A data frame keeps the names of its columns.
    rows = _data(inputs.to_records(index=False) if hasattr(inputs, "to_records") else inputs)
    wanted = None if labels is None else _data(labels)
    with _given(files[0] if files else None, source, None, models, arrays, defines, only) as given:
        programs = [given.source, *(Source.read(Path(each)) for each in files[1:])]
        chosen = (layers,) if isinstance(layers, str) else tuple(layers)
        request = Request(programs, fix, rows, wanted, chosen, None if out is None else Path(out))
        return Repairer(request, given.options, options).run()


def loss(
    file: FilePath | None = None,
    *,
    modules: Mapping[str, Any],
    margin: float = 0.0,
    shapes: Mapping[str, Sequence[int]] | None = None,
    source: str | None = None,
    models: Mapping[str, Model] | None = None,
    arrays: Mapping[str, ArrayLike] | None = None,
    defines: Mapping[str, object] | None = None,
    only: str | None = None,
) -> Loss:
    """A program's properties as a differentiable loss, with a `torch.nn.Module` in place of each network named."""
    require_torch("a loss")
    from nesalc.training.modules import compile_loss

    with _given(file, source, None, models, arrays, defines, only) as given:
        return compile_loss(given.source, given.options, modules, shapes or {}, margin)


def emit_files(
    file: FilePath | None = None,
    *,
    target: str,
    source: str | None = None,
    network: Model | None = None,
    models: Mapping[str, Model] | None = None,
    arrays: Mapping[str, ArrayLike] | None = None,
    defines: Mapping[str, object] | None = None,
    only: str | None = None,
) -> Emitted:
    """The files that `nesalc emit` would write, by name, and its warnings."""
    with _given(file, source, network, models, arrays, defines, only) as given:
        return emit(given.load().instances, target)


def _data(given: ArrayLike | FilePath) -> DataSource | Array:
    return DataSource.parse(os.fspath(given)) if isinstance(given, str | os.PathLike) else np.asarray(given)


def _engine_options(timeout: float | None, jobs: int | None, device: str, certify: bool) -> RunOptions:
    return replace(_run_options("auto", timeout, jobs, device, False, None, None), certify=certify)


def _run_options(
    backend: str,
    timeout: float | None,
    jobs: int | None,
    device: str,
    cegar: bool,
    cache: FilePath | None,
    scheduler: str | None,
) -> RunOptions:
    if (jobs is not None and jobs < 1) or (timeout is not None and not timeout > 0):
        raise ValueError("`jobs` and `timeout` must be positive")
    folder = None if cache is None else Path(cache)
    return RunOptions(backend, timeout, jobs, device, cegar=cegar, cache=folder, scheduler=scheduler)


@dataclass(frozen=True)
class _Given:
    """A call's file or text, and what replaces parts of it."""

    file: Path | Source
    options: LoadOptions
    stand_ins: Mapping[Path, Digest] = field(default_factory=dict)  # Temporary files, for a query's models in memory.

    @property
    def source(self) -> Source:
        return self.file if isinstance(self.file, Source) else Source.read(self.file)

    def load(self) -> Loaded:
        loaded = load_files([self.file], self.options)
        if loaded.errors:
            raise InputError(*loaded.errors)
        not_read = {*self.stand_ins, *([self.file.path] if isinstance(self.file, Source) else [])}
        return replace(loaded, dependencies=[each for each in loaded.dependencies if each not in not_read])

    def digests(self) -> Iterator[Digest]:
        """Of what was given in memory. An array's is that of the file that `numpy.save` would write."""
        if isinstance(self.file, Source):
            yield Digest.in_memory("program", str(self.file.path), self.file.text.encode(errors="surrogatepass"))
        yield from self.stand_ins.values()
        yield from (Digest.in_memory("network", name, model) for name, model in self.options.models.items())
        for name, array in self.options.arrays.items():
            np.save(stream := io.BytesIO(), array, allow_pickle=False)
            yield Digest.in_memory("data", name, stream.getvalue())


@contextmanager
def _given(
    file: FilePath | None,
    source: str | None,
    network: Model | None,
    models: Mapping[str, Model] | None,
    arrays: Mapping[str, ArrayLike] | None,
    defines: Mapping[str, object] | None,
    only: str | None,
    arithmetic: str = "real",
) -> Iterator[_Given]:
    """Nothing is left of it afterwards, since the host may live long and check one model after another."""
    if file is None and source is None:
        raise TypeError("give a file, or a program's text as `source`")
    if arithmetic not in ARITHMETICS:
        raise ValueError(f"`arithmetic` must be one of {ARITHMETICS}")
    path = Path("<source>" if file is None else file)
    named = {name: _path_or_bytes(model) for name, model in (models or {}).items()}
    with long_integers(), ExitStack() as scope:
        scope.callback(forget_all)
        texts = {name: _expression(value) for name, value in (defines or {}).items()}
        options = LoadOptions(texts, only, arrays={name: np.asarray(each) for name, each in (arrays or {}).items()})
        options = replace(options, arithmetic=arithmetic)
        if source is None and extension(path) == ".vnnlib":
            unnamed = [] if network is None else [(None, _path_or_bytes(network))]
            yield _query(path, options, [*named.items(), *unnamed], scope)
            return
        if network is not None:
            raise TypeError("`network` is for a VNN-LIB query; name a program's networks in `models`")
        texts |= {name: str(model) for name, model in named.items() if isinstance(model, Path)}
        in_memory = {name: model for name, model in named.items() if isinstance(model, bytes)}
        yield _Given(path if source is None else Source(source, path), replace(options, models=in_memory))


def _query(
    path: Path, options: LoadOptions, models: Sequence[tuple[str | None, Path | bytes]], scope: ExitStack
) -> _Given:
    networks, stand_ins = {}, {}
    for name, model in models:
        if isinstance(model, Path):
            networks[name] = model
        else:
            networks[name] = Path(scope.enter_context(tempfile.TemporaryDirectory()), "model in memory.onnx")
            networks[name].write_bytes(model)
            stand_ins[networks[name]] = Digest.in_memory("network", name or "network", model)
    return _Given(path, replace(options, networks=networks), stand_ins)


def _path_or_bytes(model: Model) -> Path | bytes:
    if isinstance(model, str | os.PathLike):
        return Path(model)
    return model if isinstance(model, bytes) else model.SerializeToString()


def _fraction(number: Number) -> Fraction:
    """A float means the decimal that Python prints."""
    return Fraction(str(number))


def _expression(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_expression, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
