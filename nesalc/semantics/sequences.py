"""What a loop runs over: the first axis of a constant, a list of strings, or the rows of a table."""

from collections.abc import Iterable

from nesalc.ir.exact import Exact
from nesalc.semantics import records, shaping
from nesalc.semantics.faults import Fault
from nesalc.semantics.values import (
    Categories,
    Category,
    Real,
    Rows,
    Value,
    as_constant,
    as_real,
    describe,
    elements,
)

Looped = Exact | Categories | Rows


def as_looped(value: Value) -> Looped:
    if isinstance(value, Categories | Rows):
        return value
    if isinstance(value, Category):
        raise Fault(f"a loop cannot run over {describe(value)}", 'write a list, such as `["a", "b"]`')
    constant = as_constant(value, "what a loop runs over", may_be_empty=True)
    if not isinstance(constant, Exact):
        raise Fault("a loop cannot run over one number", "write `range(n)`, or a list such as `[1, 2]`")
    return constant


def length(looped: Looped) -> int:
    return looped.shape[0] if isinstance(looped, Exact) else len(looped)


def members(looped: Looped) -> Iterable[Value]:
    if isinstance(looped, Rows):
        return (records.row_of(looped, index) for index in range(len(looped)))
    return elements(looped) if isinstance(looped, Exact) else looped.members


def part(listed: Categories | Rows, chosen: object) -> Value:
    """By a position, a slice or an array of positions."""
    if isinstance(chosen, int):
        return records.row_of(listed, chosen) if isinstance(listed, Rows) else listed.members[chosen]
    positions = range(len(listed))[chosen] if isinstance(chosen, slice) else chosen
    assert isinstance(positions, Iterable)
    if isinstance(listed, Categories):
        return Categories(tuple(listed.members[at] for at in positions))
    return Rows(listed.type, [[column[at] for at in positions] for column in listed.columns])


def as_element(value: Value) -> Real | Category:
    return value if isinstance(value, Category) else as_real(value)


def listed(parts: list[Real | Category]) -> Value:
    categories = tuple(each for each in parts if isinstance(each, Category))
    if 0 < len(categories) < len(parts):
        raise Fault("a list holds either numbers or strings, but this has both")
    return Categories(categories) if categories else shaping.stack(list(map(as_real, parts)))
