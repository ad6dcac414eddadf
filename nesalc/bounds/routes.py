"""Linear bounds on chosen neurons of one stage, by a pass through a circuit, a window of it, or a loop's shortcuts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nesalc.bounds.backward import Band, Pullable, accumulate, backward
from nesalc.bounds.circuit import Circuit, Link
from nesalc.bounds.inputs import Inputs
from nesalc.ir.exact import Array


class RowBounds(NamedTuple):
    """`slopes` [variables, rows, batch] times the variables plus `offset` [rows, batch] is at most each row."""

    slopes: Array
    offset: Array
    least: Array  # The minimum of that over the box.


class Route(NamedTuple):
    circuit: Circuit
    top: int  # The stage whose neurons are bounded.
    first: tuple[Link, ...]  # Its links.
    error: Array  # Its error, as [size, batch].
    links: Sequence[Sequence[tuple[int, Pullable]]]
    bands: Sequence[Band]  # With each stage's bias and error.
    inputs: Inputs
    bottom: int  # No pass goes below this stage but by a shortcut.

    def bound(
        self, neurons: Array, signs: Sequence[int], watch: Callable[[int, Array], None] | None = None
    ) -> RowBounds:
        """On the neurons [count, batch] times each of the signs in turn. `watch` sees each stage's coefficients."""
        arrays, variables, batch = self.circuit.arrays, self.circuit.stages[0].size, self.error.shape[1]
        xp, shape, columns = arrays.xp, (len(signs) * len(neurons), batch), len(signs) * len(neurons) * batch
        self.circuit.charge(columns * (0.6 if self.circuit.all_dense else 1), 40, self.top - 1, self.bottom)
        seeds = {} if self.first else {0: arrays.zeros(variables, columns)}
        for source, linear_map in self.first:
            rows = linear_map.rows(neurons.reshape(-1))
            seed = arrays.zeros(len(rows), len(signs), rows.shape[1])
            for place, sign in enumerate(signs):
                xp.multiply(rows, sign, out=seed[:, place])
            accumulate(seeds, source, seed.reshape(len(rows), columns))

        def band_of(index: int, coefficients: Array) -> Band:
            if watch is not None:
                watch(index, coefficients)
            return self.bands[index]

        linear = backward(arrays, self.links, band_of, seeds)
        bias = self.circuit.stages[self.top].bias[neurons, 0]
        error = self.error[neurons, xp.arange(batch, device=neurons.device)]
        linear.offset[:] += xp.concatenate([sign * bias - error for sign in signs]).reshape(-1)
        slopes = xp.broadcast_to(linear.slopes, (variables, columns)).reshape(variables, *shape)
        return RowBounds(
            slopes, (linear.offset - linear.slack).reshape(shape), self.inputs.least(linear).reshape(shape)
        )
