"""Interval arithmetic on the IR in doubles, rounded outward. Bounds may be infinite."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from nesalc.ir import graph
from nesalc.ir.evaluate import FUNCTIONS
from nesalc.ir.exact import Array
from nesalc.ir.nodes import (
    Activation,
    Affine,
    And,
    Atom,
    Conv,
    Dense,
    Function,
    Max,
    Or,
    Output,
    Select,
    Softmax,
    Term,
)

# For a node, its lower and upper bounds. For a formula, whether it must be true and whether it may be.
Interval = tuple[Any, Any]

_EPSILON = 2.0**-52
_TINY = 2.0**-1000  # Covers underflow.
_LIBRARY_ERROR = 16 * _EPSILON  # Of exp, log and tanh, which common libraries keep within 4 units.


def intervals(roots: Iterable[Term], given: Mapping[Any, Interval]) -> dict[Term, Interval]:
    """Bounds on every term. `given` holds those of the inputs, and any known for other nodes."""
    known: dict[Term, Interval] = dict(given)
    with np.errstate(all="ignore"):
        for term in graph.walk(roots):
            if term.children or term not in given:
                lower, upper = _bound(term, [known[child] for child in term.children])
                if term in given:
                    lower, upper = np.maximum(lower, given[term][0]), np.minimum(upper, given[term][1])
                known[term] = lower, upper
    return known


def _bound(term: Term, operands: list[Interval]) -> Interval:
    match term:
        case Affine():
            return _affine(term, operands)
        case Dense():
            return _sum([_product(np.matmul, term.weight.floats, operands[0])], term.operand.size)
        case Conv():
            product = term.geometry.adjoint if term.transposed else term.geometry.apply
            return _sum([_product(product, term.weight.floats, operands[0])], term.weight.size)
        case Activation():
            return _activation(term.function, *operands[0])
        case Max():
            lower, upper = (side.reshape(-1, term.width).max(axis=1) for side in operands[0])
            return lower, upper
        case Softmax():
            return _softmax(term, *operands[0])
        case Output():
            return operands[0]
        case Select():
            (must, may), then, otherwise = operands
            if must or not may:
                return then if must else otherwise
            return np.minimum(then[0], otherwise[0]), np.maximum(then[1], otherwise[1])
        case Atom():
            compare, quantify = np.less if term.strict else np.less_equal, np.all if term.every else np.any
            return bool(quantify(compare(operands[0][1], 0))), bool(quantify(compare(operands[0][0], 0)))
        case And() | Or():
            join = all if isinstance(term, And) else any
            return join(must for must, _ in operands), join(may for _, may in operands)
    raise KeyError(f"no bounds for {term}")


def _affine(node: Affine, operands: list[Interval]) -> Interval:
    offset = node.offset.floats
    parts = [np.stack([offset, offset, abs(offset)], axis=1)]
    for (matrix, _), bounds in zip(node.terms, operands, strict=True):
        parts.append(_product(matrix.multiply, matrix.values.floats, bounds))
    return _sum(parts, sum(matrix.row_counts for matrix, _ in node.terms))


def _product(multiply: Callable[[Array, Array], Array], weight: Array, bounds: Interval) -> Array:
    """Columns for the product's lower bound, its upper bound and the sum of its terms' magnitudes."""
    ends = np.stack(bounds, axis=1)
    infinite = ~np.isfinite(ends)
    ends = np.where(infinite, 0, ends)
    middle, radius = (ends[:, :1] + ends[:, 1:]) / 2, (ends[:, 1:] - ends[:, :1]) / 2
    magnitude = abs(ends).max(axis=1, keepdims=True)
    center, spread = multiply(weight, middle), multiply(abs(weight), np.hstack([radius, magnitude + _TINY]))
    # The last term covers weights too small for a double.
    total = spread[:, 1:] + _TINY * magnitude.sum()
    result = np.hstack([center - spread[:, :1], center + spread[:, :1], total])
    if infinite.any():
        reached = multiply((weight >= _TINY) * 1.0, infinite * 1.0)
        reached += multiply((weight <= -_TINY) * 1.0, infinite[:, ::-1] * 1.0)
        result[:, :2] = np.where(reached > 0, [-np.inf, np.inf], result[:, :2])
    return result


def _sum(parts: list[Array], terms: Array | int) -> Interval:
    lower, upper, magnitude = np.sum(parts, axis=0).T
    error = (terms + len(parts) + 8) * _EPSILON * magnitude + _TINY
    return np.fmax(lower - error, -np.inf), np.fmin(upper + error, np.inf)  # NaN is no bound.


def _activation(function: Function, lower: Array, upper: Array) -> Interval:
    if function is Function.RELU:
        return np.maximum(lower, 0), np.maximum(upper, 0)
    if function in (Function.LOG, Function.RECIPROCAL):
        lower = np.maximum(lower, 0)
    ends = np.sort([FUNCTIONS[function](lower), FUNCTIONS[function](upper)], axis=0)
    error = _LIBRARY_ERROR * abs(ends) + _TINY
    return np.fmax(ends[0] - error[0], -np.inf), np.fmin(ends[1] + error[1], np.inf)


def _softmax(node: Softmax, lower: Array, upper: Array) -> Interval:
    lower, upper = lower.reshape(-1, node.width), upper.reshape(-1, node.width)
    others = ~np.eye(node.width, dtype=bool)
    ends = []
    for own, rivals, outward in ((lower, upper, 1), (upper, lower, -1)):
        gaps = np.nextafter(rivals[:, None, :] - own[:, :, None], outward * np.inf)
        total = 1 + np.exp(gaps).sum(axis=2, where=others)
        ends.append(np.minimum(total * (1 + outward * (node.width + 1) * _LIBRARY_ERROR), np.inf).ravel())
    least = np.clip(ends[1], 1, np.finfo(float).max / 2)
    low, high = _activation(Function.LOG if node.log else Function.RECIPROCAL, least, ends[0])
    return (-high, -low) if node.log else (low, high)
