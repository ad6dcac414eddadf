"""The value of terms at given inputs: in doubles for a batch, or exactly for one point."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nesalc import ops
from nesalc.ir import build, graph
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, And, Apply, Atom, Conv, Dense, Or, Output, Select, Term


class IrrationalError(ArithmeticError):
    """The value passes through a function, such as a sigmoid, that fractions cannot follow."""


def evaluate(roots: Iterable[Term], given: Mapping[Any, Array]) -> dict[Term, Array]:
    """Rounded values of all terms: [size, batch] for a node and [batch] for a formula.

    `given` holds the inputs, and any other nodes whose values are to be taken as known.
    """
    values: dict[Term, Array] = {node: np.asarray(value, np.float64) for node, value in given.items()}
    batch = max((value.shape[1] for value in values.values()), default=1)
    with np.errstate(all="ignore"):
        for term in graph.walk(roots, given):
            if term not in values:
                values[term] = _rounded(term, [values[child] for child in term.children], batch)
    return values


def _rounded(term: Term, operands: list[Array], batch: int) -> Any:
    match term:
        case Affine():
            total = np.broadcast_to(term.offset.floats[:, None], (term.size, batch))
            for (matrix, _), value in zip(term.terms, operands, strict=True):
                total = total + (value if matrix.is_identity else matrix.multiply(matrix.values.floats, value))
            return total
        case Dense() | Conv():
            return term.product(term.weight.floats, operands[0])
        case Apply():
            return ops.of(term.op).value(*operands)
        case Output():
            return operands[0]
        case Select():
            return np.where(*operands)
        case Atom():
            return holds(term, operands[0])
        case And():
            return np.all([np.ones(batch, bool), *operands], axis=0)
        case Or():
            return np.any([np.zeros(batch, bool), *operands], axis=0)
    raise KeyError(f"no value for {term}")


def holds(atom: Atom, values: Array) -> Any:
    true = values < 0 if atom.strict else values <= 0
    return true.all(axis=0) if atom.every else true.any(axis=0)


def evaluate_exactly(roots: Iterable[Term], values: dict[Term, Any]) -> None:
    """Extend `values`, which holds the flat inputs, by an `Exact` for each node and a bool for each formula."""
    for term in graph.walk(roots, values):
        if term not in values:
            if (value := _exact(term, [values[child] for child in term.children])) is None:
                raise IrrationalError
            values[term] = value


def evaluate_what_is_rational(root: Term, values: dict[Term, Any]) -> None:
    """The same, but it leaves out each term that fractions cannot follow, and all that reads one."""
    for term in graph.walk([root], values):
        is_ready = term not in values and all(child in values for child in term.children)
        if is_ready and (value := _exact(term, [values[child] for child in term.children])) is not None:
            values[term] = value


def _exact(term: Term, operands: list[Any]) -> Exact | bool | None:
    match term:
        case Affine():
            products = (matrix.apply(value) for (matrix, _), value in zip(term.terms, operands, strict=True))
            return sum(products, term.offset)
        case Dense() | Conv():
            image = build.constant(operands[0])
            if isinstance(term, Dense):
                return build.value_of(build.dense(term.weight, image))
            return build.value_of(build.conv(term.weight, term.geometry, image, term.transposed))
        case Apply():
            return ops.of(term.op).exact(*operands)
        case Output():
            return Exact.of(operands[0])
        case Select():
            return Exact.of(operands[1] if operands[0] else operands[2])
        case Atom():
            return bool(holds(term, operands[0].signs()))
        case And() | Or():
            return (all if isinstance(term, And) else any)(operands)
    raise KeyError(f"no value for {term}")
