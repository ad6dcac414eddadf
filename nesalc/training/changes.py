"""The parameters that a repair trains: what it adds to each layer."""

import torch

from nesalc.ir.exact import Array
from nesalc.ir.nodes import Conv, Dense
from nesalc.training.maps import Tensor
from nesalc.training.weights import Layer

_WIDEST_WHITENED = 1024
_DAMPING = 0.02  # Of the mean variance of a layer's inputs.


class Change:
    """What training adds to a layer, in units in which each direction moves its results on the data about alike.

    Directions that the data hardly excite are then cheap, and they are where a repair costs least.
    """

    def __init__(self, layer: Layer, original: Array, inputs: Tensor, results: Tensor) -> None:
        """With the layer's operand and product on some rows of the data, as columns."""
        self.layer, self._original = layer, torch.tensor(original, dtype=torch.float32)
        width, self._unit = original[0].size, float(results.square().mean().sqrt()) or 1.0
        self._has_bias, self._whitening = layer.bias is not None, None
        self._size = float(inputs.square().mean().sqrt()) or 1.0
        if isinstance(layer.term, Dense) and width <= _WIDEST_WHITENED:
            extended = torch.cat([inputs, torch.full_like(inputs[:1], self._size)]).double() / self._size
            extended = extended if self._has_bias else extended[:-1]
            variances, directions = torch.linalg.eigh(extended @ extended.T / inputs.shape[1])
            scales = (variances.clamp(min=0) + _DAMPING).rsqrt()
            self._whitening = ((directions * scales) @ directions.T).float()
        self._unit /= width**0.5
        self.parameters = [torch.zeros(len(original), width + 1, requires_grad=True)]
        if isinstance(layer.term, Conv) and layer.term.transposed:
            self.parameters.append(torch.zeros(layer.channels, requires_grad=True))

    def added(self) -> tuple[Tensor, Tensor]:
        step = self.parameters[0] * self._unit
        if self._whitening is not None:
            count = len(self._whitening)
            step = torch.cat([step[:, :count] @ self._whitening, step[:, count:]], 1)
        shift = step[:, -1] if len(self.parameters) == 1 else self.parameters[1] * self._unit
        return step[:, :-1].reshape(self._original.shape) / self._size, shift * self._has_bias

    def current(self) -> tuple[Tensor, Tensor]:
        change, shift = self.added()
        return self._original + change, shift
