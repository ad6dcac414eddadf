"""Random small networks, as the oracle's lists of steps, with the weights that verifiers get wrong."""

import math
import random
from itertools import pairwise

import numpy as np
from onnx import helper

from tests.support.models import make_model
from tests.support.oracle import LEAK

# Inputs of these sizes can be read as images [channel, row, column].
_IMAGES = {4: (1, 2, 2), 9: (1, 3, 3), 12: (2, 2, 3), 25: (1, 5, 5)}
_HIDDEN_SIZES = [[], [1], [2], [2], [3], [3], [4], [6], [2, 2], [3, 2], [1, 1], [3, 3], [2, 2, 2]]


class RandomNetworks(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.arrays = np.random.default_rng(self.getrandbits(64))
        self.whole = self.chance(0.3)  # Small whole weights make ties and exact zeros.

    def chance(self, probability):
        return self.random() < probability

    def network(self, inputs, outputs):
        if inputs in _IMAGES and self.chance(0.5):
            steps, features = self._convolution(_IMAGES[inputs])
            return _in_singles([*steps, *self._dense([features, outputs])])
        ending = [(self.choice(["Sigmoid", "Softmax"]),)] if self.chance(0.04) else []
        return _in_singles([*self._dense([inputs, *self.choice(_HIDDEN_SIZES), outputs]), *ending])

    def perturbed(self, steps):
        """A twin of the network."""
        noise = self.choice([0, 1e-6, 1e-3, 0.05])
        return _in_singles(_map_arrays(steps, lambda array: array * (1 + noise * self.arrays.normal(size=array.shape))))

    def _weights(self, *shape):
        weights = self.arrays.integers(-2, 3, shape).astype(float) if self.whole else self.arrays.normal(size=shape)
        if weights.size <= 12:
            return weights
        # Exact solvers are slow on large matrices, unless they are sparse and their fractions short.
        return np.round(32 * weights) / 32 * (self.arrays.random(shape) < 3 / math.sqrt(weights.size))

    def _activation(self):
        return tuple(self.choices(["Relu", "LeakyRelu", "Sigmoid", "Tanh"], [22, 1, 1, 1]))

    def _convolution(self, image):
        """The steps up to the first dense layer, and the number of values that they give."""
        channels, *sides = image
        large = sides[0] > 3
        filters = 1 if large else self.choice([1, 2])
        kernel, padding = (3, 0) if large else (2, self.choice([0, 1]))
        stride = 2 if large or padding else 1
        rows, columns = ((side + 2 * padding - kernel) // stride + 1 for side in sides)
        kernels = self._weights(filters, channels, kernel, kernel)
        steps = [("Conv", kernels, self._weights(filters), image, stride, padding), self._activation()]
        if self.chance(0.5):
            return steps, filters * rows * columns
        window = min(rows, self.choice([1, 2])), min(columns, 2)
        steps.insert(self.choice([1, 2]), ("MaxPool", (filters, rows, columns), window))
        return steps, filters * (rows - window[0] + 1) * (columns - window[1] + 1)

    def _dense(self, sizes):
        layers = [(self._weights(m, n), self._weights(m)) for n, m in pairwise(sizes)]
        for change in (self._stable_neuron, self._extreme_layers, self._extreme_weights, self._tied_outputs):
            layers = change(layers) if self.chance(0.12) else layers
        redundant = len(sizes) == 3 and sizes[1] <= 2 and self.chance(0.7)
        first, *others = (("Gemm", *layer) for layer in (_with_copies(layers) if redundant else layers))
        activation = self._activation()
        steps = [first, *(step for other in others for step in (activation, other))]
        return self.perturbed(steps) if redundant else steps

    def _stable_neuron(self, layers):
        """Dead or always on, by a large bias or by having no weights."""
        weight, bias = layers[0]
        weight[0] *= self.choice([0, 1])
        bias[0] = self.choice([-100, 0, 100])
        return layers

    def _extreme_layers(self, layers):
        """Layer scales that may cancel, so that extreme weights give ordinary outputs."""
        exponents = [self.randint(-8, 8) for _ in layers]
        if len(layers) > 1 and self.chance(0.5):
            exponents[1] = -exponents[0]
        totals = np.cumsum(exponents).astype(float)
        return [(w * 10.0**own, b * 10**total) for (w, b), own, total in zip(layers, exponents, totals, strict=True)]

    def _extreme_weights(self, layers):
        return [(weight * 10.0 ** self.arrays.integers(-8, 9, weight.shape), bias) for weight, bias in layers]

    def _tied_outputs(self, layers):
        weight, bias = layers[-1]
        weight[-1], bias[-1] = weight[0], bias[0]
        return layers


def _with_copies(layers):
    """Three copies of each hidden neuron, for abstraction to merge."""
    (first, bias), (second, last) = layers
    return [(first.repeat(3, axis=0), bias.repeat(3)), (second.repeat(3, axis=1), last)]


def _map_arrays(steps, function):
    return [tuple(function(part) if isinstance(part, np.ndarray) else part for part in step) for step in steps]


def _in_singles(steps):
    return _map_arrays(steps, lambda array: array.astype(np.float32))


def as_onnx(steps):
    """The tensors between the steps are flat, and named `step_0`, `step_1`, ..."""
    nodes, constants = [], {}

    def add(operator, *arrays, **attributes):
        stored = {f"constant_{len(constants) + index}": np.asarray(array) for index, array in enumerate(arrays)}
        constants.update(stored)
        operand = nodes[-1].output[0] if nodes else "input"
        nodes.append(helper.make_node(operator, [operand, *stored], [f"tensor_{len(nodes)}"], **attributes))

    for index, step in enumerate(steps):
        match step:
            case ("Conv", kernels, bias, image, stride, padding):
                add("Reshape", [-1, *image])
                add("Conv", kernels, bias, strides=[stride] * 2, pads=[padding] * 4)
                add("Flatten")
            case ("MaxPool", image, window):
                add("Reshape", [-1, *image])
                add("MaxPool", kernel_shape=window)
                add("Flatten")
            case ("Gemm", weight, bias):
                add("Gemm", weight, bias, transB=1)
            case ("LeakyRelu",):
                add("LeakyRelu", alpha=LEAK)
            case (activation,):
                add(activation)
        nodes[-1].output[0] = f"step_{index}"
    operator, weight, *rest = steps[0]
    inputs = math.prod(rest[1]) if operator == "Conv" else weight.shape[1]
    return make_model(nodes, {"input": ["batch", inputs]}, list(nodes[-1].output), constants)
