"""How far a runtime's rounding can move a stage's argument. It joins the stage's error, so no pass need know of it."""

from collections.abc import Callable, Sequence

from nesalc.bounds.circuit import Circuit, Link, Stage
from nesalc.ir.exact import Array

# For a stage, the middle of the sum of its links and its bias, its radius, and the sum of its terms' sizes.
Sums = Callable[[Stage], tuple[Array, Array, Array]]


class Gauges:
    """Of one sweep. A gauge reads only stages before the first one that reads it."""

    def __init__(self, circuit: Circuit, sums: Sums) -> None:
        self._circuit, self._sums = circuit, sums
        self._reaches: dict[int, Array] = {}

    def total(self, noises: Sequence[Link], underflow: Array) -> Array:
        """Rounded up."""
        for index in range(len(self._reaches), 1 + max(source for source, _ in noises)):
            stage, noise = self._circuit.gauges[index]
            middle, radius, magnitude = self._sums(stage)
            size = abs(middle) + radius + self._circuit.gauge_rounding * magnitude + underflow
            size = size + self._total(stage.noises) if stage.noises else size
            self._reaches[index] = noise.reach(size, self._circuit.arrays.precision)
        return self._total(noises)

    def _total(self, noises: Sequence[Link]) -> Array:
        parts = [linear_map.magnitude.push(self._reaches[source]) for source, linear_map in noises]
        return sum(parts[1:], parts[0]) * (1 + self._circuit.gauge_rounding)
