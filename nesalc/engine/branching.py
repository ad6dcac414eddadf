"""Which ReLU to split: the one whose chord costs both halves most, by estimates that learn from earlier splits."""

import numpy as np

from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.ops.definition import Plane

_BETTER_HALF = 0.55  # The exponent of the larger gain in the worth of a split.
_PRIOR = 0.3  # A neuron starts as if it had been split so often, with the mean success.
_FLOOR = 1e-3  # Of what the chord costs at zero: the least that either half is expected to gain.


def expected_gains(coefficients: Array, plane: Plane, argument: Array, bounds: Bounds) -> Array:
    """[2, neurons, branches]: for the half that is off and the one that is on.

    Either half replaces the chord by the ReLU's own line, which gains their distance where the bound is attained.
    """
    argument = np.minimum(np.maximum(argument, bounds.lower), bounds.upper)
    height = plane.slope * argument + plane.offset * (1 + _FLOOR)
    gains = np.stack([height, height - argument])
    gains *= -np.minimum(coefficients, 0)
    return np.asarray(np.fmax(gains, 0, out=gains))


class Experience:
    """What splits of each neuron have gained, beside what was expected of them: *pseudocosts*."""

    def __init__(self, neurons: int) -> None:
        self._gained, self._expected = np.zeros((2, 2, neurons), np.float32)
        self._count = 0

    def record(self, neurons: Array, is_on: Array, expected: Array, gained: Array) -> None:
        known = np.isfinite(expected + gained)
        places = is_on[known].astype(int), neurons[known]
        np.add.at(self._gained, places, gained[known].clip(min=0))
        np.add.at(self._expected, places, expected[known])
        self._count += int(known.sum())

    def worth(self, gains: Array) -> Array:
        """Of each split, as [neurons, branches]."""
        if (expected := float(self._expected.sum())) > 0 and (gained := float(self._gained.sum())) > 0:
            prior = _PRIOR / self._count
            gains = gains * ((self._gained + prior * gained) / (self._expected + prior * expected))[:, :, None]
        better, worse = np.maximum(*gains), np.minimum(*gains)
        return np.asarray(better**_BETTER_HALF * worse ** (1 - _BETTER_HALF))
