"""All that is known of each operator, with a file for each family. A file lists its own in `OPERATORS`."""

import pkgutil
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module
from typing import TypeGuard, TypeVar

from nesalc.ir import build
from nesalc.ir.nodes import Apply, Node, Op, Output, Term
from nesalc.ir.tensor import Tensor
from nesalc.ops.definition import Composite, Definition, Primitive, Traits

T = TypeVar("T", bound=Term)


@cache
def catalogue() -> dict[str, Callable[[Op], Definition]]:
    families = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return {name: define for family in families for name, define in getattr(family, "OPERATORS", {}).items()}


@lru_cache(maxsize=1024)
def of(op: Op) -> Definition:
    return catalogue()[op.name](op)


def primitive(op: Op) -> Primitive:
    """For an operator that `expand` leaves as it is."""
    definition = of(op)
    assert isinstance(definition, Primitive)
    return definition


def traits(node: Apply) -> Traits:
    return of(node.op).traits


def is_rectifier(term: Term) -> TypeGuard[Apply]:
    return isinstance(term, Apply) and traits(term).rectifies


def is_maximum(term: Term) -> TypeGuard[Apply]:
    return isinstance(term, Apply) and traits(term).takes_largest


def apply(op: Op, first: Tensor, *others: Tensor) -> Tensor:
    """An operator that keeps the shape. A constant result is folded if it is rational."""
    result = first.apply(op, *others)
    folded = fold(result.node)
    return result if folded is result.node else Tensor(folded, result.shape)


def fold(term: T) -> T | Node:
    """A rule for `graph.rewrite`. What is undefined stays as it is."""
    if isinstance(term, Apply):
        values = [value for each in term.operands if (value := build.value_of(each)) is not None]
        definition = of(term.op)
        is_defined = len(values) == len(term.operands) and definition.traits.domain.admits(values[0].signs()).all()
        if is_defined and (result := definition.exact(*values)) is not None:
            return build.constant(result)
    return term


def expand(term: Term) -> Term:
    """A rule for `graph.rewrite` that leaves only primitive operators, and the marks on a loop's states."""
    if isinstance(term, Apply) and isinstance(definition := of(term.op), Composite):
        return definition.expansion(*term.operands)
    return term.operand if type(term) is Output else fold(term)


def expand_maxima(term: Term) -> Term:
    return expand(term) if is_maximum(term) else term
