"""Bounds on every node of a query, for the consumers that work neuron by neuron."""

import numpy as np

from nesalc.bounds.interval import Interval, intervals
from nesalc.ir.box import Box
from nesalc.ir.nodes import Formula, Input, Term


def node_bounds(formula: Formula, inputs: tuple[Input, ...], box: Box) -> dict[Term, Interval]:
    """Sound bounds, infinite where need be, on each term of the formula for inputs in the box."""
    cuts = np.cumsum([each.size for each in inputs])
    given = dict(zip(inputs, zip(np.split(box.lower, cuts), np.split(box.upper, cuts), strict=True), strict=False))
    return intervals([formula], given)
