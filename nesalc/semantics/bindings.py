"""Binding `network` and `data` declarations to files, or to what the caller gave in their place."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from nesalc.data.arrays import checked, load_array
from nesalc.data.files import extension
from nesalc.data.memo import remembered
from nesalc.data.record_tables import columns_of, read_records
from nesalc.data.tables import Row, Table
from nesalc.diagnostics import Diagnostic, InputError, Span
from nesalc.ir.exact import Exact
from nesalc.ir.records import RecordType
from nesalc.networks import Rounds, load_network, network_files
from nesalc.semantics.faults import Log
from nesalc.semantics.options import CompileOptions
from nesalc.semantics.symbols import NamedNetwork
from nesalc.semantics.values import Real, Rows, cheapest
from nesalc.syntax import ast
from nesalc.syntax.source import Source


class Binder:
    def __init__(self, options: CompileOptions, log: Log) -> None:
        self._options, self._log = options, log
        self.files: dict[Path, None] = {}

    def network(self, node: ast.Network, source: Source) -> NamedNetwork:
        name = node.name.text
        model = self._options.models[name] if name in self._options.models else self._path(node, source)
        first, last = (None if cut is None else cut.text for cut in (node.first, node.last))
        with reported_at(source.span(ast.Node(node.path.start, node.end))):
            rounds = Rounds.ALL if self._options.arithmetic == "float" else Rounds.NOTHING
            network = load_network(model, first, last, rounds=rounds)
            self.files.update(dict.fromkeys(network_files(model) if isinstance(model, Path) else ()))
        changing = self._options.changing
        return NamedNetwork(name, network, changing.index(name) + 1 if name in changing else 0)

    def data(self, node: ast.Data, source: Source) -> Real:
        if (array := self._options.arrays.get(node.name.text)) is not None:
            return cheapest(Exact.of(checked(np.asarray(array), source.span(node.name))))
        path = self._path(node, source)
        replaced_by_one_array = node.name.text in self._options.defines and extension(path) != ".npz"
        key = None if node.key is None or replaced_by_one_array else node.key.text
        with reported_at(source.span(ast.Node(node.path.start, node.end))):
            values, warnings = _load(path, key, _stamp(path))
        self._log.add(*warnings)
        return cheapest(values)

    def rows(self, node: ast.Data, record: RecordType, source: Source) -> Rows:
        if (array := self._options.arrays.get(node.name.text)) is not None:
            if (names := np.asarray(array).dtype.names) is None:
                raise source.error(node.name, f"`{node.name.text}` holds records, but the array has no named fields")
            lines = [names, *np.asarray(array).ravel().tolist()]
            table = Table(";", [Row(line, list(map(str, cells))) for line, cells in enumerate(lines, 1)], len(names))
            return Rows(record, columns_of(Path(node.name.text), table, record))
        path = self._path(node, source)
        if node.key is not None or extension(path) in (".npy", ".npz"):
            raise source.error(node.path, "records are read from a text table with a header, such as a CSV file")
        with reported_at(source.span(node.path)):
            return _load_rows(path, record, _stamp(path))

    def _path(self, node: ast.Network | ast.Data, source: Source) -> Path:
        given = self._options.defines.get(node.name.text)
        path = source.path.parent / node.path.text if given is None else Path(given)
        self.files[path] = None
        return path


@remembered(4)
def _load(path: Path, key: str | None, stamp: object) -> tuple[Exact, list[Diagnostic]]:
    """Cached until the stamp changes, since an editor compiles at every keystroke."""
    return load_array(path, key)


@remembered(4)
def _load_rows(path: Path, record: RecordType, stamp: object) -> Rows:
    return Rows(record, read_records(path, record))


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def reported_at(span: Span) -> Iterator[None]:
    """Show the errors of a file where the program names it."""

    def moved(error: Diagnostic) -> Diagnostic:
        return replace(error, message=str(replace(error, hint=None)), span=span)

    try:
        yield
    except InputError as error:
        raise InputError(*map(moved, error.diagnostics)) from None
