"""Random small networks and properties that lean towards the hard cases: ties, thin regions and extreme scales."""

import random
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from tests.support.models import write_dense
from tests.support.oracle import TRUE, Oracle, Triple

_INFIX = {"+", "-", "*", "<", "<=", ">", ">=", "==", "!=", "and", "or", "->", "<->"}
# A threshold's distance from the exact optimum, as a share of it.
_OFFSETS = [0, 0, *(sign * Fraction(1, 10**digits) for sign in (1, -1) for digits in (0, 1, 1, 3, 6, 9, 14)), 1, 3]


@dataclass(frozen=True)
class Case:
    triple: Triple
    oracle: Oracle

    @property
    def program(self):
        triple = self.triple
        postcondition = triple.goal if triple.premise == TRUE else ("->", triple.premise, triple.goal)
        lines = [
            *(f'network {name} = "{name}.onnx"' for name in triple.networks),
            f"property p({', '.join(f'{name}: real[{size}]' for name, size in triple.inputs.items())}):",
            f"  {{ {render(triple.precondition)} }}",
            *(f"  {result} <- {network}({render(argument)})" for result, network, argument in triple.calls),
            f"  {{ {render(postcondition)} }}",
        ]
        return "\n".join(lines) + "\n"

    def write(self, folder):
        """Write the networks and the program, and return the program's path."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, layers in self.triple.networks.items():
            write_dense(folder / f"{name}.onnx", layers)
        (folder / "query.nesal").write_text(self.program)
        return folder / "query.nesal"


def render(expression):
    match expression:
        case ("true",):
            return "true"
        case ("name", name):
            return name
        case ("numbers", value):
            return f"({Fraction(value)})"
        case ("numbers", *values):
            return f"[{', '.join(str(Fraction(value)) for value in values)}]"
        case ("index", operand, position):
            return f"{render(operand)}[{position}]"
        case ("if", condition, then, otherwise):
            return f"(if {render(condition)} then {render(then)} else {render(otherwise)})"
        case ("not", operand):
            return f"(not {render(operand)})"
        case (name, left, right) if name in _INFIX:
            return f"({render(left)} {name} {render(right)})"
        case (name, operand):
            return f"{name}({render(operand)})"


def random_case(seed):
    return _Generator(seed).case()


def _name(name):
    return "name", name


def _numbers(*values):
    return "numbers", *values


class _Generator(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.arrays = np.random.default_rng(self.getrandbits(64))
        self.width, self.classes = self.choice([1, 2, 2, 3]), self.choice([1, 2, 2, 3])
        self.whole = self.chance(0.3)  # Small whole weights make ties and exact zeros.
        self.unit = Fraction(10) ** self.choice([0] * 8 + [-6, -3, 3, 6])  # The scale of the inputs.

    def chance(self, probability):
        return self.random() < probability

    def number(self):
        return Fraction(self.randint(-6, 6), self.choice([1, 2] if self.whole else [1, 2, 3, 4, 10]))

    def weights(self, *shape):
        return self.arrays.integers(-2, 3, shape).astype(float) if self.whole else self.arrays.normal(size=shape)

    def network(self, inputs, outputs):
        hidden = self.choice([[], [1], [2], [3], [3], [4], [2, 2], [3, 2], [1, 1]])
        layers = [(self.weights(m, n), self.weights(m)) for n, m in pairwise([inputs, *hidden, outputs])]
        changes = [self.with_stable_neuron, self.with_extreme_layers, self.with_extreme_weights, self.with_tied_outputs]
        for change in changes:
            if self.chance(0.12):
                layers = change(layers)
        if len(hidden) == 1 and hidden[0] <= 2 and self.chance(0.6):
            layers = self.with_copies(layers)
        return _in_singles(layers)

    def with_stable_neuron(self, layers):
        """Dead or always on, by a large bias or by having no weights."""
        weight, bias = layers[0]
        weight[0] *= self.choice([0, 1])
        bias[0] = self.choice([-100, 0, 100])
        return layers

    def with_extreme_layers(self, layers):
        """Layer scales that may cancel, so that extreme weights give ordinary outputs."""
        exponents = [self.randint(-8, 8) for _ in layers]
        if len(layers) == 2 and self.chance(0.5):
            exponents[1] = -exponents[0]
        totals = np.cumsum(exponents).astype(float)
        return [(w * 10.0**own, b * 10**total) for (w, b), own, total in zip(layers, exponents, totals, strict=True)]

    def with_extreme_weights(self, layers):
        return [(weight * 10.0 ** self.arrays.integers(-8, 9, weight.shape), bias) for weight, bias in layers]

    def with_tied_outputs(self, layers):
        weight, bias = layers[-1]
        weight[-1], bias[-1] = weight[0], bias[0]
        return layers

    def with_copies(self, layers):
        """Near copies of each hidden neuron, for abstraction to merge."""
        (first, bias), (second, last) = layers
        return self.perturbed([(first.repeat(3, axis=0), bias.repeat(3)), (second.repeat(3, axis=1), last)])

    def perturbed(self, layers):
        noise = self.choice([0, 1e-6, 1e-3, 0.05])
        return _in_singles([[a * (1 + noise * self.arrays.normal(size=a.shape)) for a in layer] for layer in layers])

    def box(self, x):
        lower = [self.number() * self.unit for _ in range(self.width)]
        widths = [0] if self.chance(0.08) else [0, Fraction(1, 10**7), Fraction(1, 10), 1, 1, 2, 3, 5, 8]
        upper = [each + self.choice(widths) * self.unit for each in lower]
        below, above = ("<" if self.chance(0.06) else "<=" for _ in range(2))
        return "and", (below, _numbers(*lower), x), (above, x, _numbers(*upper))

    def region(self, x):
        centre = _numbers(*(self.number() * self.unit for _ in range(self.width)))
        radius = _numbers(abs(self.number()) * self.unit)
        regions = [
            (12, self.box(x)),
            (2, ("<=", ("norm_inf", ("-", x, centre)), radius)),
            (1, ("<=", ("norm_1", ("-", x, centre)), radius)),
            (1, ("or", self.box(x), self.box(x))),
            (1, ("and", self.box(x), (self.choice(["<", "<=", "=="]), ("sum", x), radius))),
            (1, (">=", x, centre)),
            (1, TRUE),
        ]
        weights, choices = zip(*regions, strict=True)
        return self.choices(choices, weights)[0]

    def relation(self, x, z):
        """How a second input depends on the first."""
        step = _numbers(abs(self.number()) * self.unit / self.choice([1, 100]))
        return self.choice(
            [
                ("<=", ("norm_inf", ("-", x, z)), step),
                ("and", ("<=", x, z), ("<=", z, ("+", x, step))),
                ("and", self.box(z), ("==", ("index", x, 0), ("index", z, 0))),
                ("==", z, x),
            ]
        )

    def frame(self):
        """The networks, inputs, precondition and calls. The results are `y` and, unless there is one call, `w`."""
        x, z, first = _name("x"), _name("z"), self.network(self.width, self.classes)
        single = Triple({"f": first}, {"x": self.width}, self.region(x), (("y", "f", x),))
        match self.choice(["single", "single", "pair", "twins", "related", "shifted", "composed"]):
            case "pair":
                second, call = self.network(self.width, self.classes), ("w", "g", x)
            case "twins":
                second, call = self.perturbed(first), ("w", "g", x)
            case "composed":
                second, call = self.network(self.classes, self.classes), ("w", "g", _name("y"))
            case "shifted":
                shift = _numbers(*(self.number() * self.unit / 10 for _ in range(self.width)))
                return replace(single, calls=(*single.calls, ("w", "f", ("+", x, shift))))
            case "related":
                precondition = ("and", single.precondition, self.relation(x, z))
                inputs = {"x": self.width, "z": self.width}
                return Triple(single.networks, inputs, precondition, (*single.calls, ("w", "f", z)))
            case _:
                return single
        return replace(single, networks={"f": first, "g": second}, calls=(*single.calls, call))

    def vector(self, results):
        if len(results) == 2 and self.chance(0.6):
            return "-", *results
        vector = self.choice(results)
        return (self.choice(["abs", "relu"]), vector) if self.chance(0.15) else vector

    def scalar(self, results, depth=1):
        match self.choice(["element"] * 4 + ["reduction"] * 3 + ["sum", "input", "if"] * depth):
            case "element":
                return "index", self.vector(results), self.randrange(self.classes)
            case "reduction":
                return self.choice(["sum", "max", "min", "norm_inf", "norm_1"]), self.vector(results)
            case "sum":
                return "+", self.scalar(results, 0), ("*", _numbers(self.number()), self.scalar(results, 0))
            case "input":
                return "-", self.scalar(results, 0), ("index", _name("x"), self.randrange(self.width))
        return "if", self.formula(results, 0), self.scalar(results, 0), self.scalar(results, 0)

    def formula(self, results, depth=1):
        match self.choice(["scalars", "vector", "class"] + ["junction", "junction", "not"] * depth):
            case "scalars":
                other = self.scalar(results, 0) if self.chance(0.4) else _numbers(self.number())
                return self.choice(["<", "<=", ">", ">=", "<=", ">=", "==", "!="]), self.scalar(results, 0), other
            case "vector":
                return self.choice(["<", "<=", ">", ">="]), self.vector(results), _numbers(self.number())
            case "class":
                extreme = self.choice(["argmax", "argmax", "argmin"])
                other = (extreme, results[-1]) if len(results) == 2 else _numbers(self.randrange(self.classes))
                return self.choice(["==", "==", "!="]), (extreme, results[0]), other
            case "not":
                return "not", self.formula(results, 0)
        return self.choice(["and", "or", "<->"]), self.formula(results, 0), self.formula(results, 0)

    def bound(self, results, oracle):
        """A threshold at or near the exact optimum."""
        scalar = self.scalar(results)
        optimum = oracle.supremum(scalar)
        threshold = self.number() if optimum is None else optimum + self.choice(_OFFSETS) * (abs(optimum) or 1)
        if self.chance(0.3):
            threshold = Fraction(float(threshold))
        return self.choice(["<", "<=", "<="]), scalar, _numbers(threshold)

    def case(self):
        triple = self.frame()
        results = [_name(result) for result, _, _ in triple.calls]
        if self.chance(0.25):
            triple = replace(triple, premise=self.formula(results))
        oracle = Oracle(triple)
        goal = self.bound(results, oracle) if self.chance(0.7) else self.formula(results)
        if self.chance(0.2):
            goal = self.choice([("or", goal, self.formula(results, 0)), ("and", goal, self.bound(results, oracle))])
        return Case(replace(triple, goal=goal), oracle)


def _in_singles(layers):
    return [(weight.astype(np.float32), bias.astype(np.float32)) for weight, bias in layers]
