"""Some features of an individual: fields of a record by their names, or elements of a vector by their positions."""

import numpy as np

from nesalc.ir.tensor import Tensor
from nesalc.semantics import records, shaping
from nesalc.semantics.faults import Fault
from nesalc.semantics.values import (
    Categories,
    Category,
    Real,
    Record,
    Value,
    as_real,
    as_tensor,
    cheapest,
    describe,
    shape_of,
)


def _positions(record: Record, names: Value) -> list[int]:
    members = names.members if isinstance(names, Categories) else [names]
    texts = [each.text for each in members if isinstance(each, Category) and each.text is not None]
    if len(texts) < len(members):
        example = record.type.fields[0].name
        raise Fault(f"the fields of a record go by name, but this is {describe(names)}", f'write it like `"{example}"`')
    return [records.position_of(record.type, text) for text in texts]


def numbers(record: Record, names: Value) -> Real:
    """A truth value is 1 or 0."""
    positions = _positions(record, names)
    for field in (record.type.fields[at] for at in positions):
        if field.categories:
            raise Fault(f"`{field.name}` is a category, and so has no order and no distance")
    values = [record.values[at] for at in positions]
    return shaping.stack(values) if isinstance(names, Categories) else values[0]


def merge(own: Value, other: Value, features: Value) -> Value:
    if isinstance(own, Record) and isinstance(other, Record) and own.type == other.type:
        taken = _positions(own, features)
        return Record(own.type, tuple((other if at in taken else own).values[at] for at in range(len(own.values))))
    if isinstance(own, Record) or isinstance(other, Record) or shape_of(as_real(own)) != shape_of(as_real(other)):
        raise Fault(f"{describe(own)} cannot take features from {describe(other)}")
    tensors = [as_tensor(as_real(each)) for each in (own, other)]
    if not tensors[0].shape:
        raise Fault("a number has no features")
    is_taken = np.zeros(tensors[0].shape, bool)
    is_taken[shaping.subscript(features, len(is_taken))] = True
    return cheapest(Tensor.join(tensors, lambda pair: np.where(is_taken, pair[1], pair[0])))
