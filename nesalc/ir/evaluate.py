"""The value of terms at given inputs: in doubles for a batch, or exactly for one point."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from nesalc.ir import build, graph
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import (
    Activation,
    Affine,
    And,
    Atom,
    Conv,
    Dense,
    Function,
    Input,
    Max,
    Or,
    Output,
    Select,
    Softmax,
    Term,
)

FUNCTIONS: dict[Function, Callable[[Array], Array]] = {
    Function.RELU: lambda z: np.maximum(z, 0),
    Function.SIGMOID: lambda z: 1 / (1 + np.exp(-z)),
    Function.TANH: np.tanh,
    Function.EXP: np.exp,
    Function.LOG: np.log,
    Function.RECIPROCAL: np.reciprocal,
}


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
        case Dense():
            return term.weight.floats @ operands[0]
        case Conv():
            product = term.geometry.adjoint if term.transposed else term.geometry.apply
            return product(term.weight.floats, operands[0])
        case Activation():
            return FUNCTIONS[term.function](operands[0])
        case Max():
            return operands[0].reshape(-1, term.width, batch).max(axis=1)
        case Softmax():
            runs = operands[0].reshape(-1, term.width, batch)
            logarithms = (runs - np.logaddexp.reduce(runs, axis=1, keepdims=True)).reshape(-1, batch)
            return logarithms if term.log else np.exp(logarithms)
        case Output():
            return operands[0]
        case Select():
            return np.where(*operands)
        case Atom():
            true = operands[0] < 0 if term.strict else operands[0] <= 0
            return true.all(axis=0) if term.every else true.any(axis=0)
        case And():
            return np.all([np.ones(batch, bool), *operands], axis=0)
        case Or():
            return np.any([np.zeros(batch, bool), *operands], axis=0)
    raise KeyError(f"no value for {term}")


def evaluate_exactly(roots: Iterable[Term], values: dict[Term, Any]) -> None:
    """Extend `values`, which holds the flat inputs, by an `Exact` for each node and a bool for each formula."""
    for term in graph.walk(roots, values):
        if term not in values:
            values[term] = _exact(term, [values[child] for child in term.children])


def _exact(term: Term, operands: list[Any]) -> Exact | bool | None:
    match term:
        case Affine():
            products = (matrix.apply(value) for (matrix, _), value in zip(term.terms, operands, strict=True))
            return sum(products, term.offset)
        case Dense():
            return term.weight @ Exact.of(operands[0])
        case Conv():
            image = build.constant(operands[0])
            return build.value_of(build.conv(term.weight, term.geometry, image, term.transposed))
        case Activation(function=Function.RELU):
            return Exact.zeros(1).maximum(operands[0])
        case Max():
            return Exact.of(operands[0]).reshape((-1, term.width)).max(axis=1)
        case Output():
            return Exact.of(operands[0])
        case Select():
            return Exact.of(operands[1] if operands[0] else operands[2])
        case Atom():
            true = operands[0].signs() < (0 if term.strict else 1)
            return bool(true.all() if term.every else true.any())
        case And():
            return all(operands)
        case Or():
            return any(operands)
        case Input():
            raise KeyError(f"no value for the input {term.name}")
    raise IrrationalError
