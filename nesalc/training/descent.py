"""Gradient descent whose rate follows from how straight it has gone."""

from collections.abc import Sequence

import torch

from nesalc.training.maps import Tensor

_FIRST_RATE, _MOST_RATE = 4e-5, 2e-2
_STRAIGHT, _VERY_STRAIGHT = 0.65, 0.85  # Of the path's length, for the distance covered.


class Descent:
    """Adam, with one second moment for each tensor, which keeps the directions that the units were chosen for."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters, self.rate, self.steps = parameters, _FIRST_RATE, 0
        self._moments = [(torch.zeros_like(each), torch.zeros(())) for each in parameters]
        self._start, self._path = self._position(), 0.0

    def _position(self) -> Tensor:
        return torch.cat([each.detach().flatten() for each in self._parameters])

    def step(self, loss: Tensor, share: float) -> None:
        """At this share of the rate."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        self.steps, before = self.steps + 1, self._position()
        with torch.no_grad():
            for parameter, gradient, (mean, square) in zip(self._parameters, gradients, self._moments, strict=True):
                gradient = gradient.nan_to_num(0, 0, 0)
                mean.lerp_(gradient, max(0.2, 1 / self.steps))
                square.lerp_(gradient.square().mean(), max(0.02, 1 / self.steps))
                parameter.addcdiv_(mean, square.sqrt() + 1e-20, value=-share * self.rate)
        self._path += float((self._position() - before).norm())

    def adapt(self, is_slow: bool, is_done: bool, is_stuck: bool) -> None:
        """A path that went to and fro since the last call was not held back by the rate, and a higher one does harm."""
        position = self._position()
        straightness = float((position - self._start).norm()) / self._path if self._path else 0.0
        self._start, self._path = position, 0.0
        factor = 3 if straightness > _VERY_STRAIGHT else 2 if straightness > _STRAIGHT else 1.3 if is_stuck else 1
        factor = 0.5 if is_done else factor if is_slow else 1
        self.rate = min(max(factor * self.rate, _FIRST_RATE), _MOST_RATE)
