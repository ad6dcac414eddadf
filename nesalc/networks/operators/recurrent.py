"""Recurrent layers, written out step by step."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.activations import between, hard_sigmoid, leaky, thresholded
from nesalc.networks.operators.curves import elu
from nesalc.networks.operators.maps import apply
from nesalc.networks.operators.operation import Operation, Operator, UnsupportedError, as_tensor, finite
from nesalc.networks.operators.products import transform

_Activation = Callable[[Tensor], Tensor]
_States = tuple[Tensor, ...]  # Each [batch, hidden]. The first is the layer's output.

# Each function of a tensor and its parameters, with the number of those: none, alpha, or alpha and beta.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], int]] = {
    **{name: (functools.partial(apply, name), 0) for name in ("relu", "sigmoid", "softplus", "softsign", "tanh")},
    "affine": (lambda x, alpha, beta: x * alpha + as_tensor(beta), 2),
    "elu": (elu, 1),
    "hardsigmoid": (hard_sigmoid, 2),
    "leakyrelu": (lambda x, alpha: as_tensor(leaky(x, alpha)), 1),
    "scaledtanh": (lambda x, alpha, beta: apply("tanh", x * beta) * alpha, 2),
    "thresholdedrelu": (thresholded, 1),
}


@dataclass(frozen=True)
class _Cell:
    """One direction of a layer. A step takes the input's share of each gate, with its bias, as [batch, gates]."""

    operation: Operation
    direction: int
    activations: list[_Activation]

    @functools.cached_property
    def size(self) -> int:
        return self.operation.shape(2)[-1]

    @functools.cached_property
    def _weight(self) -> Exact:
        return self.operation.constant(2)[self.direction]

    @functools.cached_property
    def biases(self) -> Exact:
        """[2, gates]: of the input, and of the state."""
        given = self.operation.has(3)
        return (
            self.operation.constant(3)[self.direction] if given else Exact.zeros(2 * self._weight.shape[0])
        ).reshape((2, -1))

    def _recurrence(self, state: Tensor, gates: slice = slice(None)) -> Tensor:
        weight = self._weight if gates == slice(None) else self._weight[gates]
        return transform(weight, state) + as_tensor(self.biases[1, gates])

    def _gate(self, number: int, argument: Tensor) -> Tensor:
        if "clip" in self.operation.attributes:
            limit = self.operation.number("clip", 0)
            argument = between(argument, -limit, limit)
        return self.activations[number](argument)

    def simple(self, given: Tensor, states: _States) -> _States:
        return (self._gate(0, given + self._recurrence(states[0])),)

    def gated(self, given: Tensor, states: _States) -> _States:
        (hidden,), size = states, self.size
        first, last = slice(2 * size), slice(2 * size, None)
        gates = self._gate(0, given[:, first] + self._recurrence(hidden, first))
        update, reset = gates[:, :size], gates[:, size:]
        if self.operation.attributes.get("linear_before_reset"):
            recalled = apply("mul", reset, self._recurrence(hidden, last))
        else:
            recalled = self._recurrence(apply("mul", reset, hidden), last)
        candidate = self._gate(1, given[:, last] + recalled)
        return (candidate + apply("mul", update, hidden - candidate),)

    def long_short_term(self, given: Tensor, states: _States) -> _States:
        (hidden, memory), operation = states, self.operation
        arguments = (given + self._recurrence(hidden)).reshape((-1, 4, self.size))  # Input, output, forget, cell.
        if operation.has(7):
            peepholes = operation.constant(7)[self.direction].reshape((3, -1))
            write, keep = (self._gate(0, arguments[:, gate] + memory * peepholes[gate]) for gate in (0, 2))
        else:
            gates = self._gate(0, arguments[:, :3])
            write, keep = gates[:, 0], gates[:, 2]
        if operation.attributes.get("input_forget"):
            keep = Tensor.constant(1) - write
        memory = apply("mul", keep, memory) + apply("mul", write, self._gate(1, arguments[:, 3]))
        read = self._gate(0, arguments[:, 1] + memory * peepholes[1]) if operation.has(7) else gates[:, 1]
        return apply("mul", read, self.activations[2](memory)), memory


def _activations(operation: Operation, defaults: list[str]) -> Iterator[_Activation]:
    """The functions that have parameters take them from two lists, in turn."""
    lists = [iter(operation.attributes.get(f"activation_{name}", ())) for name in ("alpha", "beta")]
    for name in operation.attributes.get("activations", defaults):
        if name.lower() not in _ACTIVATIONS:
            raise UnsupportedError(f"the activation `{name}` is not supported")
        function, count = _ACTIVATIONS[name.lower()]
        parameters = [next(each, None) for each in lists[:count]]
        if None in parameters:
            raise UnsupportedError(f"the parameters of the activation `{name}` must be given")
        yield functools.partial(_activate, function, [finite(name, np.array(each)) for each in parameters])


def _activate(function: Callable[..., Tensor], parameters: list[Exact], argument: Tensor) -> Tensor:
    return function(argument, *parameters)


_Step = Callable[[_Cell, Tensor, _States], _States]


def _layer(step: _Step, state_count: int, defaults: list[str], operation: Operation) -> list[Tensor]:
    direction = operation.attributes.get("direction", "forward")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    activations = list(_activations(operation, defaults * len(backwards)))
    sequence, outputs, finals = operation.tensor(0), [], []
    for index, is_backward in enumerate(backwards):
        cell = _Cell(operation, index, activations[index * len(defaults) :])
        zeros = Tensor.constant(np.zeros((sequence.shape[1], cell.size)))
        states = tuple(operation.tensor(5 + n)[index] if operation.has(5 + n) else zeros for n in range(state_count))
        output, final = _unrolled(step, cell, sequence, states, is_backward)
        outputs.append(output)
        finals.append(final)
    # The axes are [time, direction, batch, hidden] and [direction, batch, hidden].
    return [
        Tensor.join(outputs, lambda parts: np.stack(parts, 1)),
        *(Tensor.join(states, np.stack) for states in zip(*finals, strict=True)),
    ]


def _unrolled(step: _Step, cell: _Cell, sequence: Tensor, states: _States, backward: bool) -> tuple[Tensor, _States]:
    operation, (length, batch, _) = cell.operation, sequence.shape
    weight = operation.constant(1)[cell.direction]
    lengths = operation.array(4)[:, None] if operation.has(4) else np.full((batch, 1), length)
    outputs: list[Tensor] = []
    for time in reversed(range(length)) if backward else range(length):
        following = step(cell, transform(weight, sequence[time]) + as_tensor(cell.biases[0]), states)
        # A sequence that has ended keeps its states, and gives zeros.
        states = tuple(_chosen(time < lengths, new, old) for new, old in zip(following, states, strict=True))
        outputs.append(_chosen(time < lengths, following[0], Tensor.constant(0)))
    return Tensor.join(outputs[::-1] if backward else outputs, np.stack), states


def _chosen(mask: Array, then: Tensor, otherwise: Tensor) -> Tensor:
    return then if mask.all() else Tensor.join([then, otherwise], lambda pair: np.where(mask, pair[0], pair[1]))


def _operator(step: _Step, state_count: int, defaults: list[str], own: str = "") -> Operator:
    shared = "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size"
    translate = functools.partial(_layer, step, state_count, defaults)
    return Operator(translate, f"7 {shared} {own}; 14 layout=0; 22", weights=(1, 2, 3, 5, 6, 7))


OPERATORS = {
    "GRU": _operator(_Cell.gated, 1, ["Sigmoid", "Tanh"], "linear_before_reset?"),
    "LSTM": _operator(_Cell.long_short_term, 2, ["Sigmoid", "Tanh", "Tanh"], "input_forget?"),
    "RNN": _operator(_Cell.simple, 1, ["Tanh"]),
}
