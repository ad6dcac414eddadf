"""Interval arithmetic on the IR in doubles, rounded outward. Bounds may be infinite."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nesalc import ops
from nesalc.analysis.evaluate import holds
from nesalc.floats.rounding import DOUBLE, Bounds, as_bounds
from nesalc.ir import graph
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Affine, And, Apply, Atom, Conv, Dense, Or, Output, Select, Term

# For a node, its lower and upper bounds. For a formula, whether it must be true and whether it may be.
Interval = tuple[Any, Any]


def intervals(roots: Iterable[Term], given: Mapping[Any, Interval]) -> dict[Term, Interval]:
    """Flat bounds on every term. `given` holds those of the inputs, and any known for other nodes."""
    columns = {node: Bounds(lower[:, None], upper[:, None]) for node, (lower, upper) in given.items()}
    return {term: (lower[..., 0], upper[..., 0]) for term, (lower, upper) in batch_intervals(roots, columns).items()}


def batch_intervals(roots: Iterable[Term], given: Mapping[Any, Bounds]) -> dict[Term, Bounds]:
    """The same for many boxes: [size, batch] for a node and [batch] for a formula."""
    known: dict[Term, Bounds] = dict(given)
    batch = max((bounds.lower.shape[1] for bounds in given.values()), default=1)
    with np.errstate(all="ignore"):
        for term in graph.walk(roots):
            if term.children or term not in given:
                found = _bound(term, [known[child] for child in term.children], batch)
                if term in given:
                    found = Bounds(np.fmax(found.lower, given[term].lower), np.fmin(found.upper, given[term].upper))
                known[term] = found
    return known


def _bound(term: Term, operands: list[Bounds], batch: int) -> Bounds:
    match term:
        case Affine():
            return _affine(term, operands, batch)
        case Dense() | Conv():
            return _layer(term, operands[0])
        case Apply():
            return ops.of(term.op).interval(*operands)
        case Output():
            return operands[0]
        case Select():
            (must, may), then, otherwise = operands
            either = np.minimum(then.lower, otherwise.lower), np.maximum(then.upper, otherwise.upper)
            return Bounds(
                *(np.where(must, a, np.where(may, both, b)) for a, b, both in zip(then, otherwise, either, strict=True))
            )
        case Atom():
            return Bounds(holds(term, operands[0].upper), holds(term, operands[0].lower))
        case And() | Or():
            neutral = np.full(batch, isinstance(term, And))
            join = np.logical_and if isinstance(term, And) else np.logical_or
            return Bounds(*(join.reduce([neutral, *(each[side] for each in operands)]) for side in (0, 1)))
    raise KeyError(f"no bounds for {term}")


def _affine(node: Affine, operands: list[Bounds], batch: int) -> Bounds:
    """Each side by itself, so that a huge or infinite upper bound costs the lower one nothing."""
    offset = node.offset.floats[:, None]
    totals = np.zeros((node.size, 4, batch))  # Both sides, and the sums of their terms' sizes.
    longest = 0
    for (matrix, _), (lower, upper) in zip(node.terms, operands, strict=True):
        weights = matrix.values.signed_floats[:, None, None]
        ends = np.stack([lower, upper], axis=1)[matrix.columns]
        ends = np.where(weights > 0, ends, ends[:, ::-1])
        sizes = abs(ends) * (abs(weights) + DOUBLE.tiny)
        totals += matrix.row_sums(np.concatenate([weights * ends, sizes], axis=1))
        longest += int(matrix.row_counts.max()) + 1
    error = DOUBLE.of_sum(longest) * (totals[:, 2:] + abs(offset)[:, None]) + DOUBLE.tiny
    return as_bounds(totals[:, 0] + offset - error[:, 0], totals[:, 1] + offset + error[:, 1])


def _layer(node: Dense | Conv, operand: Bounds) -> Bounds:
    weight, infinite = node.weight.signed_floats, ~np.isfinite(operand)
    finite = Bounds(*np.where(infinite, 0, operand))
    size: Array = np.abs(finite).max(axis=0) + DOUBLE.tiny
    longest = (
        node.operand.size if isinstance(node, Dense) else node.weight.size // (1 if node.transposed else len(weight))
    )
    reach = node.product(abs(weight), abs(finite.width) / 2 + DOUBLE.of_sum(2 * longest) * size)
    reach += DOUBLE.tiny * (1 + DOUBLE.unit * size.sum(axis=0))
    middle = node.product(weight, finite.middle)
    sides = [middle - reach, middle + reach]
    for side, end in enumerate((-np.inf, np.inf)) if infinite.any() else ():
        reached = node.product((weight > 0) * 1.0, infinite[side] * 1.0)
        sides[side][reached + node.product((weight < 0) * 1.0, infinite[1 - side] * 1.0) > 0] = end
    return as_bounds(*sides)
