"""From files of any kind to instances. A fault in one file or row leaves the others as they are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nesalc.data.files import extension
from nesalc.diagnostics import Diagnostic, InputError, Span, did_you_mean
from nesalc.driver.options import LoadOptions
from nesalc.driver.result import plain_numbers
from nesalc.driver.tasks import Member, PendingRow, Task, load_task, members
from nesalc.ir.exact import Exact
from nesalc.ir.query import Instance

if TYPE_CHECKING:
    from nesalc.semantics import Compilation, Source

__all__ = ["LoadOptions", "Loaded", "compile_source", "load_files"]

_NOT_PROGRAMS = (".onnx", ".nnet", ".npy", ".npz", ".pt", ".pth", ".h5", ".keras")
_LISTED_VALUES = 10_000


@dataclass
class Loaded:
    tasks: list[Task] = field(default_factory=list)
    errors: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)  # And notes.
    dependencies: list[Path] = field(default_factory=list)
    sources: dict[tuple[str, str], str] = field(default_factory=dict)  # By file and property.
    names: set[str] = field(default_factory=set)  # What -D can set.
    properties: set[str] = field(default_factory=set)  # Whether `only` chose them or not.
    constants: dict[str, dict[str, Any]] = field(default_factory=dict)  # By program and name, as plain numbers.

    @property
    def instances(self) -> list[Instance]:
        return [load_task(task)[0] for task in self.tasks]

    def require_variables(self, names: Sequence[str]) -> None:
        """Raises `InputError` unless each is a variable of some family."""
        known = {name for task in self.tasks if isinstance(task, Member) for name in task.first.parameters}
        for name in names:
            if name not in known:
                hint = choices(name, known) or "a family is written `property NAME(...) for VARIABLE in ...`"
                raise InputError.at(None, f"no property has a family's variable `{name}` to total by", hint)


def load_files(
    files: Iterable[Path | Source], options: LoadOptions, *, defer_rows: bool = False, libraries: bool = False
) -> Loaded:
    """With `libraries`, a program needs no property. A name that no file knows is an error that loads nothing."""
    loader, files = _Loader(options, defer_rows and options.only is None, libraries), list(files)
    for file in files:
        try:
            loader.add(file)
        except InputError as error:
            loader.loaded.errors += error.diagnostics
    loaded = loader.loaded
    faults = [] if loaded.errors else unknown_names(options, loaded.names, loaded.properties)
    if options.networks and not any(isinstance(file, Path) and _is_query(file) for file in files):
        faults.append(Diagnostic("--network is for VNN-LIB queries", hint="in a program, use -D NAME=PATH"))
    if faults:
        return replace(loaded, tasks=[], errors=loaded.errors + faults)
    return replace(loaded, errors=list(dict.fromkeys(loaded.errors)))


def compile_source(source: Source, options: LoadOptions, pinned: Mapping[str, Fraction] | None = None) -> Compilation:
    from nesalc.semantics import CompileOptions, compile_program

    given = CompileOptions(
        options.defines, options.only, options.models, options.arrays, pinned or {}, changing=options.changing
    )
    return compile_program(source, replace(given, arithmetic=options.arithmetic))


def unknown_names(options: LoadOptions, names: Iterable[str], properties: Iterable[str]) -> list[Diagnostic]:
    faults = [
        Diagnostic(f"there is no const, network or data `{name}` to replace", hint=choices(name, names))
        for name in (*options.defines, *options.models, *options.arrays)
        if name not in names
    ]
    if options.only is not None and options.only not in properties:
        faults.append(Diagnostic(f"there is no property `{options.only}`", hint=choices(options.only, properties)))
    return faults


def choices(name: str, known: Iterable[str]) -> str | None:
    listed = sorted(known)
    shown = ", ".join(f"`{each}`" for each in listed[:8]) + (", ..." if len(listed) > 8 else "")
    return did_you_mean(name, listed) or (f"choose from {shown}" if listed else None)


def _plain(constant: Exact | bool) -> Any:
    """One that is as large as a data set is told by the files that it comes from."""
    if isinstance(constant, bool):
        return constant
    return plain_numbers(constant) if constant.size <= _LISTED_VALUES else f"{constant.size:,} values"


def _is_query(path: Path) -> bool:
    return extension(path) == ".vnnlib"


class _Loader:
    def __init__(self, options: LoadOptions, defer_rows: bool, libraries: bool) -> None:
        self.loaded = Loaded()
        self._options = options
        self._defer_rows = defer_rows
        self._libraries = libraries

    def add(self, file: Path | Source) -> None:
        if not isinstance(file, Path):
            self._add_program(file)
            return
        self.loaded.dependencies.append(file)
        if _is_query(file):
            self._add_query(file)
        elif extension(file) == ".csv":
            self._add_rows(file)
        elif extension(file) in _NOT_PROGRAMS:
            hint = "name it in a .nesal program, or give it to a VNN-LIB query with --network"
            raise InputError.at(Span(str(file)), "expected a .nesal program, a .vnnlib query or an instances.csv", hint)
        else:
            from nesalc.semantics import Source

            self._add_program(Source.read(file))

    def _add_program(self, source: Source) -> None:
        compilation, loaded = compile_source(source, self._options), self.loaded
        if not compilation.properties and not self._libraries:
            hint = "add a `property`, or name a program that imports this file"
            raise InputError.at(Span(str(source.path)), "the file has no property", hint)
        tasks = list(members(compilation))
        loaded.tasks += tasks
        loaded.warnings += compilation.warnings
        loaded.dependencies += compilation.dependencies
        loaded.constants[str(source.path)] = {name: _plain(each) for name, each in compilation.constants.items()}
        loaded.names |= compilation.names
        loaded.properties.update(compilation.properties)
        loaded.sources |= {(t.first.file, t.first.property): compilation.sources[t.first.property] for t in tasks}

    def _add_query(self, path: Path) -> None:
        from nesalc.networks import network_files
        from nesalc.vnnlib import read_query

        strict, arithmetic = self._options.strict_types, self._options.arithmetic
        self._add_instance(*read_query(path, self._options.networks, strict_types=strict, arithmetic=arithmetic))
        self.loaded.dependencies += [file for each in self._options.networks.values() for file in network_files(each)]

    def _add_rows(self, path: Path) -> None:
        from nesalc.vnnlib import read_instances

        for row in read_instances(path):
            pending = PendingRow(row, self._options.strict_types, self._options.arithmetic)
            self.loaded.dependencies += row.files
            if self._defer_rows:
                self.loaded.tasks.append(pending)
                continue
            try:
                self._add_instance(*load_task(pending))
            except InputError as error:
                self.loaded.errors += error.diagnostics

    def _add_instance(self, instance: Instance, notes: Iterable[Diagnostic]) -> None:
        self.loaded.properties.add(instance.property)
        if self._options.only in (None, instance.property):
            self.loaded.tasks.append(instance)
            self.loaded.warnings += notes
