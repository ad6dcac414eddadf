"""Random dense networks as IR, with a forward pass in extended precision that shares no code with nesalc."""

from dataclasses import dataclass, replace

import numpy as np

from nesalc.ir import build
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Op

CURVES = {
    "relu": lambda z: np.maximum(z, 0),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z.clip(min=-700))),
    "tanh": np.tanh,
}


def constant(values):
    return build.constant(Exact(np.asarray(values, dtype=float)))


@dataclass(frozen=True)
class Layered:
    layers: list  # Weights and biases.
    function: str = "relu"

    @staticmethod
    def random(random, sizes, function="relu", scale=1.0):
        shapes = zip(sizes[1:], sizes, strict=False)
        return Layered(
            [(scale * random.normal(size=shape), random.normal(size=shape[0])) for shape in shapes], function
        )

    def rounded(self, digits):
        return replace(self, layers=[(weight.round(digits), bias.round(digits)) for weight, bias in self.layers])

    def node(self, argument):
        for index, (weight, bias) in enumerate(self.layers):
            argument = build.apply(Op(self.function), argument) if index else argument
            argument = build.add(build.dense(Exact(weight), argument), constant(bias))
        return argument

    def arguments(self, points):
        """Each layer's values before its activation, for points as columns."""
        found, values = [], points.astype(np.longdouble)
        for weight, bias in self.layers:
            found.append(weight.astype(np.longdouble) @ values + bias[:, None])
            values = CURVES[self.function](found[-1])
        return found

    @property
    def steps(self):
        """As the exact oracle takes it."""
        return [step for layer in self.layers for step in (("Relu",), ("Gemm", *layer))][1:]


def points_in(random, lower, upper, count=200):
    """Many lie on faces and corners."""
    shares = random.uniform(-0.5, 1.5, (len(lower), count)).clip(0, 1)
    return (lower + shares * (upper - lower)).clip(lower, upper)
