"""The records of a counterexample."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.driver.result import RecordValue
from nesalc.ir.exact import Array
from nesalc.ir.query import Instance, Point
from nesalc.ir.records import Field, RecordType


def record_values(instance: Instance, point: Point) -> tuple[RecordValue, ...]:
    given = {each: point[each.name].floats.reshape(-1, 1) for each in instance.query.inputs}
    known = evaluate([node for record in instance.records for node in record.nodes], given)
    values, firsts = [], dict[RecordType, dict[str, Any]]()
    for record in instance.records:
        pairs = zip(record.type.fields, record.nodes, strict=True)
        fields = {field.name: _plain(field, known[node][:, 0]) for field, node in pairs}
        first = firsts.setdefault(record.type, fields)
        changed = tuple(name for name, value in fields.items() if value != first[name])
        values.append(RecordValue(record.text, record.type.name, fields, record.is_input, changed))
    return tuple(values)


def _plain(field: Field, values: Array) -> Any:
    if field.kind == "category":
        return field.categories[int(values.argmax())]
    if field.kind == "bool":
        return bool(values[0])
    return int(values[0]) if field.kind == "int" and abs(values[0]) < 2**63 else float(values[0])


def with_records(inputs: Mapping[str, Array], records: tuple[RecordValue, ...]) -> dict[str, Array]:
    """The inputs of each record's fields become one structured scalar."""
    fields = {record.text: record.fields for record in records if record.is_input}
    owners = {name: name.partition(".")[0] if name.partition(".")[0] in fields else name for name in inputs}
    return {owner: _structured(fields[owner]) if owner in fields else inputs[name] for name, owner in owners.items()}


def _structured(fields: Mapping[str, Any]) -> Array:
    return np.array(tuple(fields.values()), [(name, np.asarray(value).dtype) for name, value in fields.items()])
