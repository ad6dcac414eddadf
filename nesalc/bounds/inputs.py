"""Where a linear function meets the variables: its least value over a batch of boxes."""

from nesalc.bounds.backward import Linear, weigh
from nesalc.bounds.circuit import Circuit
from nesalc.floats.rounding import Bounds, as_lower_bound
from nesalc.ir.exact import Array


class Inputs:
    def __init__(self, circuit: Circuit, box: Bounds) -> None:
        self._arrays = circuit.arrays
        self._middle, self._radius = box.middle, box.width / 2
        self._reach = self._radius + circuit.rounding[0] * (abs(self._middle) + self._radius)
        self._reach += circuit.arrays.precision.tiny

    def least(self, linear: Linear) -> Array:
        """For each column, rounded down."""
        spread = weigh(self._arrays, abs(linear.slopes), self._reach)
        return as_lower_bound(linear.offset - linear.slack + weigh(self._arrays, linear.slopes, self._middle) - spread)

    def minimiser(self, slopes: Array) -> Array:
        """With one box."""
        return self._middle - self._arrays.xp.sign(slopes) * self._radius
