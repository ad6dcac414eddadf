"""A circuit that is equal to another on one box, and has operators only for the neurons that are unstable there."""

from typing import NamedTuple

from nesalc.bounds.circuit import Circuit
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array


class Reduced(NamedTuple):
    circuit: Circuit  # In NumPy doubles, like the bounds.
    bounds: list[Bounds]
    places: list[int]  # For each stage, the one that it comes from.
    elements: list[Array]  # And the positions of its argument in that one's.
