"""The data of a repair as rows of the network's joined inputs: from an array, or from a table of records."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.data.arrays import checked
from nesalc.data.files import extension
from nesalc.data.record_tables import columns_of, heading_of
from nesalc.data.tables import Row, Table, read_table
from nesalc.diagnostics import InputError, Span
from nesalc.ir import build
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Input, Node
from nesalc.ir.query import Network
from nesalc.ir.records import RecordType
from nesalc.rules.data import Dataset, DataSource
from nesalc.semantics.calls import record_arguments
from nesalc.semantics.faults import Fault
from nesalc.semantics.records import variable
from nesalc.semantics.symbols import NamedNetwork

Data = DataSource | Array


def dataset(data: Data, name: str) -> Dataset:
    return data.load() if isinstance(data, DataSource) else Dataset(checked(data, Span(name)), Span(name))


def input_rows(data: Data, name: str, network: Network, records: Iterable[RecordType]) -> Dataset:
    """A table holds records if it has a column for some field of a record that the network takes."""
    path = data.path if isinstance(data, DataSource) else Path("inputs")
    takers = {record: found for record in records if (found := _arguments(record, name, network))}
    if takers and (table := _table(data)) is not None:
        cells = {heading_of(cell) for row in table.rows for cell in row.cells}
        named = {record: sum(heading_of(field.column) in cells for field in record.fields) for record in takers}
        if named[record := max(named, key=named.__getitem__)]:
            inputs, joined = takers[record]
            columns = (np.array(each, float) for each in columns_of(path, table, record))
            given = {
                each: (np.arange(each.size)[:, None] == column) * 1.0 if each.one_hot else column[None]
                for each, column in zip(inputs, columns, strict=True)
            }
            return Dataset(evaluate([joined], given)[joined].T, Span(str(path)))
    if network.vocabularies:
        hint = "give a table whose header names the fields of the record"
        raise InputError.at(Span(str(path)), f"`{name}` takes strings, which an array of numbers cannot hold", hint)
    if not isinstance(data, DataSource) and data.dtype.names:
        data = np.stack([data[column] for column in data.dtype.names], axis=1)
    loaded = dataset(data, "inputs")
    return Dataset(loaded.rows(sum(each.size for each in network.inputs), f"the input of `{name}`"), loaded.place)


def _arguments(record: RecordType, name: str, network: Network) -> tuple[list[Input], Node] | None:
    value, inputs, _ = variable("row", record)
    with suppress(Fault):
        return inputs, build.concat([each.node for each in record_arguments(NamedNetwork(name, network, 0), value)])
    return None


def _table(data: Data) -> Table | None:
    if isinstance(data, DataSource):
        return None if extension(data.path) in (".npy", ".npz") else read_table(data.path)
    if (names := data.dtype.names) is None:
        return None
    lines = [names, *data.ravel().tolist()]
    return Table(";", [Row(line, list(map(str, cells))) for line, cells in enumerate(lines, 1)], len(names))
