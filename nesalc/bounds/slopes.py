"""Bounds that keep exact signs, for rows whose margin is zero.

The difference of two calls is the difference of their arguments times a Jacobian, and each neuron's slope has a known
range. So a row is a linear form in a few variables, with intervals for coefficients. Every allowance for rounding here
is relative to the terms that are summed: zeros stay zeros, and terms of one sign give a sum of that sign.
"""

from collections.abc import Callable, Mapping
from itertools import chain

import numpy as np

from nesalc import ops, work
from nesalc.bounds.sweep import Sweep
from nesalc.bounds.twins import Difference
from nesalc.floats.rounding import DOUBLE, Bounds
from nesalc.ir import graph
from nesalc.ir.box import elements_read
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Input, Node, Term
from nesalc.ops.curve import Curve

_SMALLEST = 1e-100  # No product of two such numbers underflows.


class Slopes:
    def __init__(self, rows: Node, variables: Input) -> None:
        """For a graph that `with_differences` has rewritten."""
        self._rows, self._variables = rows, variables
        # An operator's own result counts as a constant within its bounds, and a twin only gives the slope.
        everything = graph.walk([rows])
        self._ends = {term for term in everything if isinstance(term, Apply)}
        self._terms = graph.walk([rows], self._ends)
        operands = (
            (t.operand,) if isinstance(t, Difference) else t.children for t in self._terms if t not in self._ends
        )
        self.is_linear_form = self._ends.isdisjoint(chain([rows], *operands))
        read = elements_read((term for term in self._terms if term not in self._ends), variables)
        self.columns = np.flatnonzero(read | (rows == variables))
        self.size = (len(self.columns) + 1) * sum(term.size for term in self._terms if isinstance(term, Node))

    def coefficients(self, sweep: Sweep, places: Mapping[Term, int]) -> Bounds:
        """[rows, columns + 1, batch]: of each variable in `columns`, and last of the constant 1. NaN states nothing."""
        count, batch = len(self.columns) + 1, sweep.batch
        work.charge(1e-4 * len(self._terms) + 4e-8 * self.size * batch)
        known: dict[Term, Bounds] = {}
        for term in self._terms:
            assert isinstance(term, Node)
            lower, upper = np.zeros((2, term.size, count, batch))
            if isinstance(term, Input):
                lower[self.columns, np.arange(count - 1)] = upper[self.columns, np.arange(count - 1)] = 1
            elif isinstance(term, Apply):
                lower[:, -1], upper[:, -1] = sweep.enclosures[places[term]].image()
            elif isinstance(term, Difference):
                slope = _slope(term, sweep.bounds[places[term.twin]], sweep.bounds[places[term]])
                lower, upper = _product(Bounds(*(side[:, None] for side in slope)), known[term.operand])
            else:
                lower, upper = _linear(term, known, lower.shape)
            known[term] = _flushed(Bounds(lower, upper))
        return known[self._rows]

    def are_not_negative(self, sweep: Sweep, places: Mapping[Term, int]) -> Array:
        """[rows, batch]"""
        values = Bounds(*(np.vstack([side[self.columns], np.ones((1, sweep.batch))]) for side in sweep.bounds[0]))
        terms = _product(self.coefficients(sweep, places), _flushed(values)).lower
        return np.asarray(terms.sum(axis=1) - DOUBLE.of_sum(terms.shape[1]) * abs(terms).sum(axis=1) >= 0)


def _flushed(bounds: Bounds) -> Bounds:
    """What is nearly zero moves outward."""
    lower, upper = bounds
    return Bounds(
        np.where(abs(lower) < _SMALLEST, -_SMALLEST * (lower < 0), lower),
        np.where(abs(upper) < _SMALLEST, _SMALLEST * (upper > 0), upper),
    )


def _product(left: Bounds, right: Bounds) -> Bounds:
    corners = [a * b for a in left for b in right]
    lower, upper = np.minimum.reduce(corners), np.maximum.reduce(corners)
    return Bounds(lower - 4 * DOUBLE.unit * abs(lower), upper + 4 * DOUBLE.unit * abs(upper))


def _slope(difference: Difference, twin: Bounds, change: Bounds) -> Bounds:
    """Of the operator, anywhere between the two arguments. A rounded sum keeps its sign."""
    definition = ops.of(difference.twin.op)
    traits, between = (
        definition.traits,
        Bounds(twin.lower + change.lower.clip(max=0), twin.upper + change.upper.clip(min=0)),
    )
    if traits.rectifies:
        is_on, is_off = between.lower >= 0, between.upper <= 0
        return Bounds(1.0 * (is_on & ~is_off), 1.0 * ~is_off)
    least, most = np.full(
        (2, *twin.lower.shape), [[[0 if traits.keeps_order else -traits.steepest]], [[traits.steepest]]]
    )
    if isinstance(definition, Curve):
        low, high = definition.slopes(np, DOUBLE.widened(*between))
        pad = DOUBLE.pad(2 * (abs(low) + abs(high) + definition.noise))
        least, most = np.fmax(least, low - pad), np.fmin(most, high + pad)
    return _flushed(Bounds(least, most))


def _linear(term: Node, known: Mapping[Term, Bounds], shape: tuple[int, ...]) -> Bounds:
    products: list[tuple[Callable[[Array, Array], Array], Array, Node]]
    totals, longest = np.zeros((4, *shape)), 0  # Both sides, and the sums of their terms' sizes.
    if isinstance(term, Affine):
        products = [(matrix.multiply, matrix.values.signed_floats, source) for matrix, source in term.terms]
        offset = _flushed(Bounds(term.offset.signed_floats, term.offset.signed_floats))
        totals[:, :, -1] = np.array([*offset, *map(abs, offset)])[..., None]
    else:
        assert isinstance(term, Dense | Conv)
        products = [(term.product, term.weight.signed_floats, term.operand)]
    for multiply, weights, source in products:
        lower, upper = (side.reshape(source.size, -1) for side in known[source])
        rising = multiply(weights.clip(min=0), np.hstack([lower, upper, abs(lower), abs(upper)]))
        falling = multiply((-weights).clip(min=0), np.hstack([-upper, -lower, abs(upper), abs(lower)]))
        totals += (rising + falling).reshape(shape[0], 4, *shape[1:]).swapaxes(0, 1)
        longest += source.size + 2
        if ((weights != 0) & (abs(weights) < _SMALLEST)).any():
            # Such a weight is off by more than its rounding, but by less than this.
            totals[2:] += (_SMALLEST / DOUBLE.unit * (abs(lower) + abs(upper)).sum(axis=0)).reshape(shape[1:])
    error = DOUBLE.of_sum(longest) * totals[2:]
    return Bounds(totals[0] - error[0], totals[1] + error[1])
