"""VNN-COMP's `instances.csv`: a network, a query and a time limit in each row."""

import contextlib
import itertools
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from nesalc import limits
from nesalc.data import files
from nesalc.data.decimals import is_number
from nesalc.data.tables import read_table
from nesalc.diagnostics import Diagnostic, InputError, Span
from nesalc.ir.query import Instance
from nesalc.networks import network_files
from nesalc.vnnlib.query import Models, read_query, stem

_QUOTED = r"""\s*(?:'([^']*)'|"([^"]*)")\s*"""
_PAIR = re.compile(rf"[(\[]{_QUOTED},{_QUOTED}[)\]]")
_PAIRS = re.compile(rf"\[(?:\s*{_PAIR.pattern}\s*,?)+\s*\]")
_COLUMNS = "a row is a network, a query and a time limit in seconds"


@dataclass(frozen=True)
class Row:
    """Its cells are read when it is loaded, so that a faulty row costs no other its result."""

    span: Span
    cells: tuple[str, ...]
    separator: str

    @property
    def files(self) -> list[Path]:
        """What loading reads, as far as that can be told."""
        found = []
        with contextlib.suppress(InputError):
            models, query, _ = self._columns()
            found += [query, *models.values()]
            found += [file for model in models.values() for file in network_files(model)[1:]]
        return found

    def load(self, *, strict_types: bool = False, arithmetic: str = "real") -> tuple[Instance, list[Diagnostic]]:
        models, query, seconds = self._columns()
        try:
            instance, notes = read_query(query, models, strict_types=strict_types, arithmetic=arithmetic)
        except InputError as error:
            raise InputError(*map(self._placed_here, error.diagnostics)) from None
        name = f"{'+'.join(dict.fromkeys(map(stem, models.values())))}/{instance.property}"
        return replace(instance, file=self.span.file, property=name, span=self.span, time_limit=seconds), notes

    def _placed_here(self, fault: Diagnostic) -> Diagnostic:
        return replace(fault, message=str(replace(fault, hint=None)), span=self.span)

    def _columns(self) -> tuple[Models, Path, float | None]:
        if len(self.cells) > 3:
            raise InputError.at(self.span, f"expected 3 cells in this row, but found {len(self.cells)}", _COLUMNS)
        if "" in self.cells:
            raise InputError.at(self.span, f"the cell in column {self.cells.index('') + 1} is empty", _COLUMNS)
        network, query = self.cells[:2]
        if _extension(network) == ".vnnlib":
            network, query = query, network
        folder = Path(self.span.file).parent
        return read_models(network, folder, self.span), locate(folder, query), self._seconds()

    def _seconds(self) -> float | None:
        if len(self.cells) < 3:
            return None
        cell = self.cells[2]
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell) and ("," in cell or self.separator == ";"):
            raise InputError.at(self.span, f"the time limit `{cell}` is ambiguous", "write it as a whole number")
        if not is_number(number := cell.replace(",", ".")) or not 0 < float(number) < 1e9:
            raise InputError.at(
                self.span, f"the time limit `{cell[:40]}` in column 3 is not a positive number", _COLUMNS
            )
        return float(number)


def read_instances(path: Path) -> list[Row]:
    table, lines = read_table(path), files.read_text(path).split("\n")
    rows = [row for row in table.rows if not _is_comment(path.parent, row.cells)]
    rows = list(itertools.dropwhile(lambda row: _is_heading(path.parent, row.cells), rows))
    if not rows:
        raise InputError.at(Span(str(path)), "the table lists no instance", _COLUMNS)
    if len(rows) > limits.INSTANCES:
        raise InputError.at(Span(str(path)), f"the table has more than the limit of {limits.INSTANCES:,} instances")
    width = 3 if any(len(row.cells) > 2 for row in rows) else 2  # A table may leave out all of its time limits.

    def place(line: int) -> Span:
        return Span(str(path), line, 1, line, len(lines[line - 1]) + 1, lines[line - 1])

    return [Row(place(line), (*cells, *[""] * (width - len(cells))), table.separator) for line, cells in rows]


def read_models(cell: str, folder: Path, span: Span | None = None) -> Models:
    """A path, or a list such as `[('f', 'a.onnx'), ('g', 'b.onnx')]`."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return {None: locate(folder, cell)}
    pairs = [(match[1] or match[2] or "", match[3] or match[4] or "") for match in _PAIR.finditer(cell)]
    if not _PAIRS.fullmatch(cell) or len(dict(pairs)) < len(pairs):
        raise InputError.at(span, "expected a list with each network once, such as [('f', 'a.onnx'), ('g', 'b.onnx')]")
    return {name: locate(folder, path) for name, path in pairs}


def locate(folder: Path, name: str) -> Path:
    """The file itself or, where it is missing, its compressed or its decompressed twin."""
    name = name.replace("\\", "/")
    candidates = [folder / each for each in (name, f"{name}.gz", f"{name}.GZ", re.sub(r"(?i)\.gz$", "", name))]
    return next(filter(os.path.isfile, candidates), candidates[0])


def _extension(cell: str) -> str:
    return files.extension(Path(cell))


def _names_a_file(folder: Path, cell: str) -> bool:
    return os.path.isfile(locate(folder, cell))


def _is_comment(folder: Path, cells: list[str]) -> bool:
    return cells[0].startswith("#") and not _names_a_file(folder, cells[0])


def _is_heading(folder: Path, cells: list[str]) -> bool:
    """A title or a header has no cells that look like a row's, and names no file."""
    looks_like_a_row = len(cells) > 1 and any(_extension(cell) in (".vnnlib", ".onnx", ".nnet") for cell in cells)
    return not (looks_like_a_row or any(_names_a_file(folder, cell) for cell in cells))
