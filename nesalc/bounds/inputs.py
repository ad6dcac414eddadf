"""Where a linear function meets the variables: its least value over a batch of boxes, and within a ball."""

from nesalc.bounds.backward import Linear, weigh
from nesalc.bounds.circuit import Circuit
from nesalc.floats.rounding import Bounds, as_lower_bound
from nesalc.ir.exact import Array

_ROUNDS = 4


class Inputs:
    def __init__(self, circuit: Circuit, box: Bounds) -> None:
        self.arrays, self._box, self._ball, self._rounding = circuit.arrays, box, circuit.ball, circuit.rounding[0]
        self._middle, self._radius = box.middle, box.width / 2
        self._reach = self._radius + self._rounding * (abs(self._middle) + self._radius)
        self._reach += circuit.arrays.precision.tiny

    def least(self, linear: Linear) -> Array:
        """For each column, rounded down."""
        slopes, arrays = linear.slopes, self.arrays
        least = weigh(arrays, slopes, self._middle) - weigh(arrays, abs(slopes), self._reach)
        if self._ball is not None and len(slopes) == len(self._middle):
            least = arrays.xp.fmax(least, as_lower_bound(self._within_ball(slopes)[0]))
        return as_lower_bound(linear.offset - linear.slack + least)

    def least_of(self, slopes: Array) -> Array:
        """From [variables, count, batch] to [count, batch]."""
        zero = self.arrays.zeros(1)
        return self.least(Linear(slopes.reshape(len(slopes), -1), zero, zero)).reshape(slopes.shape[1:])

    def size_of(self, sizes: Array) -> Array:
        """The most that terms with slopes of these sizes add up to, with the same axes."""
        totals = weigh(self.arrays, sizes.reshape(len(sizes), -1), abs(self._middle) + self._reach)
        return totals.reshape(sizes.shape[1:])

    def minimiser(self, slopes: Array) -> Array:
        """With one box."""
        if self._ball is not None and len(slopes) == len(self._middle):
            return self._within_ball(slopes)[1]
        return self._middle - self.arrays.xp.sign(slopes) * self._radius

    def _within_ball(self, slopes: Array) -> tuple[Array, Array]:
        """The least value and its place.

        For any t > 0, adding (the ball's sum of squares - 1) / 2t can only lower the function within the ball.
        Each variable then has a parabola of its own, which is least at its vertex or at the nearest end.
        """
        assert self._ball is not None
        xp, tiny, batch = self.arrays.xp, self.arrays.precision.tiny, self._middle.shape[1]
        centre, weights = (self.arrays.put(part)[:, :, None] for part in self._ball)
        lower, upper = (side[:, None] - centre for side in self._box)
        slopes = slopes.reshape(len(slopes), -1, batch)
        descent = -slopes / weights.clip(min=tiny)
        energy, room, is_free = weights * descent * descent, 1.0, weights > 0
        for _ in range(_ROUNDS):
            # The variables that no side holds take up all the room that the others leave.
            t = xp.sqrt(room / ((energy * is_free).sum(0) + tiny)).clip(tiny, 1 / tiny)
            moves = xp.minimum(xp.maximum(t * descent, lower), upper)
            is_free, squares = (weights > 0) & (lower < moves) & (moves < upper), weights * moves * moves
            room = (1 - (squares * ~is_free).sum(0)).clip(min=1e-3)
        moves = xp.where(weights > 0, moves, xp.where(slopes > 0, lower, upper))
        points, excess = centre + moves, squares.sum(0)
        size = (abs(slopes) * (abs(centre) + xp.maximum(abs(lower), abs(upper)) + tiny)).sum(0) + (excess + 1) / t
        least = (slopes * points).sum(0) + (excess - 1) / (2 * t) - 2 * self._rounding * size - tiny
        return least.reshape(-1), points.reshape(len(points), -1)
