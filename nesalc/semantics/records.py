"""What can be done with records and categories."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from nesalc.diagnostics import did_you_mean
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, TRUE, Affine, Apply, Formula, Input, Node, Select, Term, Unary
from nesalc.ir.records import Field, RecordType, ShownRecord
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.semantics import arithmetic
from nesalc.semantics.faults import Fault
from nesalc.semantics.scope import Phrase
from nesalc.semantics.values import (
    Category,
    Real,
    Record,
    Rows,
    Truth,
    Value,
    as_real,
    as_tensor,
    as_truth,
    cheapest,
    describe,
    size_of,
)

_HALF = Fraction(1, 2)  # A bit is compared with this, so that neither answer lies at a tie.
_STEPS = ("floor", "round", "sign")
_KEEP_WHOLE = ("relu", "max", "mul", "power")


def variable(name: str, record: RecordType) -> tuple[Record, list[Input], Formula]:
    """A record of inputs, and what makes it valid."""
    inputs, facts = [], []
    for field in record.fields:
        is_category = field.kind == "category"
        each = Input(f"{name}.{field.name}", (field.size,) * is_category, field.kind != "real", one_hot=is_category)
        tensor = Tensor(each, each.shape)
        least, greatest = (field.least, field.greatest) if field.kind in ("int", "real") else (0, 1)
        facts += [] if least is None else [logic.atom((Tensor.constant(least) - tensor).node, False)]
        facts += [] if greatest is None else [logic.atom((tensor - Tensor.constant(greatest)).node, False)]
        facts += [logic.equal(tensor.sum().node, Tensor.constant(1).node)] if is_category else []
        inputs.append(each)
    return Record(record, tuple(Tensor(each, each.shape) for each in inputs)), inputs, logic.conjoin(facts)


def shown(text: str, record: Record, is_input: bool = False) -> ShownRecord:
    return ShownRecord(text, record.type, tuple(as_tensor(each).node for each in record.values), is_input)


def row_of(rows: Rows, index: int) -> Record:
    pairs = zip(rows.type.fields, (column[index] for column in rows.columns), strict=True)
    values = (Exact(np.arange(field.size) == cell) if field.categories else cheapest(cell) for field, cell in pairs)
    return Record(rows.type, tuple(values))


def as_record(value: Value) -> Record:
    if not isinstance(value, Record):
        hint = "take one row first, as in `rows[0]`" if isinstance(value, Rows) else None
        raise Fault(f"expected a record, found {describe(value)}", hint)
    return value


def position_of(record: RecordType, name: str) -> int:
    names = [field.name for field in record.fields]
    if name not in names:
        raise Fault(f"`{record.name}` has no field `{name}`", did_you_mean(name, names) or f"it has {_listed(names)}")
    return names.index(name)


def field_of(record: Record, position: int, phrase: Phrase) -> Value:
    field, value = record.type.fields[position], record.values[position]
    if field.kind == "bool":
        return Truth(_is_set(value), phrase, bit=value)
    return Category(field.categories, value) if field.kind == "category" else value


def _is_set(bit: Real) -> Formula:
    return logic.atom(as_tensor(arithmetic.add([_HALF, -bit])).node, strict=False)


def bit_of(truth: Truth) -> Real:
    if truth.formula in (TRUE, FALSE):
        return int(truth.formula == TRUE)
    return arithmetic.select(truth.formula, 1, 0) if truth.bit is None else truth.bit


def stored(field: Field, value: Value) -> Real:
    """As the field holds it."""
    if field.kind == "category":
        return indicators(_as_category(value, f"`{field.name}`"), field.categories)
    if field.kind == "bool":
        return bit_of(as_truth(value))
    real = as_real(value)
    if size_of(real) != 1:
        raise Fault(f"`{field.name}` is one number, but this is {describe(real)}")
    if field.kind == "int" and not is_whole(as_tensor(real).node):
        raise Fault(f"`{field.name}` is an `int`, but this may not be whole", "round it with `floor` or `round`")
    return cheapest(as_tensor(real).reshape(()))


def replaced(record: Record, position: int, value: Real) -> Record:
    return Record(record.type, (*record.values[:position], value, *record.values[position + 1 :]))


def is_whole(node: Node) -> bool:
    """By construction."""
    known: dict[Term, bool] = {}
    for term in graph.walk([node]):
        known[term] = _is_whole(term, known)
    return known[node]


def _is_whole(term: Term, known: Mapping[Term, bool]) -> bool:
    inherits = all(known[child] for child in term.children)
    match term:
        case Input():
            return term.whole
        case Affine():
            return inherits and term.offset.is_whole and all(matrix.values.is_whole for matrix, _ in term.terms)
        case Apply():
            return term.op.name in _STEPS or (inherits and term.op.name in _KEEP_WHOLE)
        case Select():
            return known[term.then] and known[term.otherwise]
        case Unary():
            return inherits and getattr(term, "weight", Exact.zeros(1)).is_whole
    return False


def _as_category(value: Value, other: str) -> Category:
    if not isinstance(value, Category):
        raise Fault(f"{other} is a category, but this is {describe(value)}", 'write one of its strings, such as "a"')
    return value


def indicators(category: Category, names: tuple[str, ...]) -> Real:
    """One-hot in the order of these names."""
    if category.names == names:
        return category.indicators
    if not category.is_spelt and set(category.names) != set(names):
        raise Fault(f"the categories differ: {_listed(category.names)} against {_listed(names)}")
    if unknown := [name for name in category.names if name not in names]:
        raise Fault(
            f'there is no category "{unknown[0]}"', did_you_mean(unknown[0], names) or f"choose from {_listed(names)}"
        )
    moves = Sparse.selection(
        np.array([category.names.index(n) if n in category.names else -1 for n in names]), len(category.names)
    )
    return cheapest(Tensor(build.linear(moves, as_tensor(category.indicators).node), (len(names),)))


def _alike(left: Category, right: Category) -> tuple[Category, Category]:
    fields = [each.names for each in (left, right) if not each.is_spelt]
    names = fields[0] if fields else tuple(dict.fromkeys(left.names + right.names))
    return Category(names, indicators(left, names), not fields), Category(names, indicators(right, names), not fields)


def compare(sign: str, left: Value, right: Value) -> Formula:
    """One side at least is a record or a category."""
    kind = "records" if isinstance(left, Record) or isinstance(right, Record) else "categories"
    if sign not in ("==", "!="):
        raise Fault(f"{kind} have no order, and cannot be compared by `{sign}`", "use `==` or `!=`")
    if isinstance(left, Record) and isinstance(right, Record) and left.type == right.type:
        pairs = list(zip(left.values, right.values, strict=True))
    elif isinstance(left, Category) and isinstance(right, Category):
        first, second = _alike(left, right)
        pairs = [(first.indicators, second.indicators)]
    else:
        raise Fault(f"{describe(left)} cannot be compared with {describe(right)}")
    equal = logic.conjoin(_equal(*map(as_tensor, pair)) for pair in pairs)
    return equal if sign == "==" else logic.negate(equal)


def _equal(left: Tensor, right: Tensor) -> Formula:
    for known, other in ((left.value, right), (right.value, left)):
        if known is not None and known.shape and not other.node.partial:
            return _is_set(other[int(known.floats.argmax())])
    gap = (left - right).node
    return logic.conjoin([logic.atom(gap, False), logic.atom(build.negate(gap), False)])


def select(condition: Formula, then: Value, otherwise: Value) -> Value:
    """One branch at least is a record or a category."""
    if isinstance(then, Record) and isinstance(otherwise, Record) and then.type == otherwise.type:
        pairs = zip(then.values, otherwise.values, strict=True)
        return Record(then.type, tuple(arithmetic.select(condition, *pair) for pair in pairs))
    if isinstance(then, Category) and isinstance(otherwise, Category):
        first, second = _alike(then, otherwise)
        return Category(first.names, arithmetic.select(condition, first.indicators, second.indicators), first.is_spelt)
    raise Fault(f"one branch is {describe(then)} and the other {describe(otherwise)}")


def _listed(names: list[str] | tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names[:12]) + ", ..." * (len(names) > 12)
