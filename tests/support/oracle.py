"""The exact meaning of a small property, in fractions and in z3's terms. It shares no code with nesalc.

An expression is a tuple: an operator's name, then its operands. Every real value is a list of terms, and a list of
one term is broadcast. A network is a list of steps: the name of an ONNX operator, then its parameters.
"""

import operator
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cached_property, reduce
from itertools import product

import numpy as np
import z3

TRUE = ("true",)
LEAK = 0.125  # The slope of a LeakyRelu below zero.
UNLIMITED = 0  # As z3 spells it.

_CURVES = {"Sigmoid", "Tanh", "Softmax"}
_DIGITS = 150
_FARTHEST = 500


@dataclass(frozen=True)
class Triple:
    networks: dict  # By name.
    inputs: dict  # Their sizes, by name.
    precondition: tuple
    calls: tuple  # The result's name, the network's name and the argument.
    premise: tuple = TRUE
    goal: tuple = TRUE

    @property
    def is_curved(self):
        return any(step[0] in _CURVES for steps in self.networks.values() for step in steps)


def _symbolic(value):
    if isinstance(value, z3.ExprRef):
        return value
    return z3.BoolVal(value) if isinstance(value, bool) else z3.RealVal(value)


def _if(condition, then, otherwise):
    if isinstance(condition, bool):
        return then if condition else otherwise
    return z3.If(condition, _symbolic(then), _symbolic(otherwise))


def _all(conditions):
    return all(conditions) if all(isinstance(each, bool) for each in conditions) else z3.And(conditions)


def _not(condition):
    return not condition if isinstance(condition, bool) else z3.Not(condition)


def _larger(a, b):
    return _if(a >= b, a, b)


def _pairs(left, right):
    size = max(len(left), len(right))
    return zip(left * (size // len(left)), right * (size // len(right)), strict=True)


def _argmax(values):
    """The first largest position."""
    best, position = values[0], 0
    for index, value in enumerate(values[1:], 1):
        best, position = _larger(best, value), _if(value > best, index, position)
    return position


_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
_FUNCTIONS = {
    "not": _not,
    "and": lambda a, b: _all([a, b]),
    "or": lambda a, b: _if(a, True, b),
    "->": lambda a, b: _if(a, b, True),
    "<->": lambda a, b: _if(a, b, _not(b)),
    "+": lambda a, b: [x + y for x, y in _pairs(a, b)],
    "-": lambda a, b: [x - y for x, y in _pairs(a, b)],
    "*": lambda a, b: [x * y for x, y in _pairs(a, b)],
    "abs": lambda a: [_larger(x, -x) for x in a],
    "relu": lambda a: [_larger(x, Fraction(0)) for x in a],
    "sum": lambda a: [sum(a)],
    "max": lambda a: [reduce(_larger, a)],
    "min": lambda a: [-reduce(_larger, [-x for x in a])],
    "norm_inf": lambda a: [reduce(_larger, _FUNCTIONS["abs"](a))],
    "norm_1": lambda a: [sum(_FUNCTIONS["abs"](a))],
    "argmax": lambda a: [_argmax(a)],
    "argmin": lambda a: [_argmax([-x for x in a])],
    "if": lambda condition, a, b: [_if(condition, x, y) for x, y in _pairs(a, b)],
}


def _decay(distance):
    """`exp(-distance)` to 150 digits. Far out, where it is below 1e-217, it only keeps on falling."""
    near = min(distance, _FARTHEST)
    with localcontext(prec=_DIGITS):
        return Fraction((-Decimal(near.numerator) / near.denominator).exp()) / max(1, distance / _FARTHEST)


def _sigmoid(x):
    decay = _decay(abs(x))
    return (1 if x > 0 else decay) / (1 + decay)


def _softmax(values):
    powers = [_decay(max(values) - x) for x in values]
    return [each / sum(powers) for each in powers]


def _weighted_sum(weights, values, bias):
    return sum((Fraction(w) * x for w, x in zip(weights, values, strict=True) if w), Fraction(bias))


def _gemm(values, weight, bias):
    return [_weighted_sum(row, values, b) for row, b in zip(weight.tolist(), bias.tolist(), strict=True)]


def _windows(values, image, window, stride, padding=0):
    """The values under a window [channel, row, column] at each of its places, row by row."""
    sides = [(0, 0), (padding, padding), (padding, padding)]
    positions = np.pad(np.arange(len(values)).reshape(image), sides, constant_values=-1)
    rows, columns = (range(0, positions.shape[axis] - window[axis] + 1, stride) for axis in (1, 2))
    for channel, row, column in product(range(0, image[0], window[0]), rows, columns):
        under = positions[channel:, row:, column:][: window[0], : window[1], : window[2]]
        yield [values[position] if position >= 0 else Fraction(0) for position in under.ravel()]


def _conv(values, kernels, bias, image, stride, padding):
    windows = list(_windows(values, image, kernels.shape[1:], stride, padding))
    filters = zip(kernels.reshape(len(kernels), -1).tolist(), bias.tolist(), strict=True)
    return [_weighted_sum(kernel, window, b) for (kernel, b), window in product(filters, windows)]


_STEPS = {
    "Gemm": _gemm,
    "Conv": _conv,
    "MaxPool": lambda values, image, size: [reduce(_larger, each) for each in _windows(values, image, (1, *size), 1)],
    "Relu": _FUNCTIONS["relu"],
    "LeakyRelu": lambda values: [_larger(x, Fraction(LEAK) * x) for x in values],
    "Sigmoid": lambda values: [_sigmoid(x) for x in values],
    "Tanh": lambda values: [2 * _sigmoid(2 * x) - 1 for x in values],
    "Softmax": _softmax,
}


class Meaning:
    """The values of expressions, given each input as a list of fractions or of z3's variables."""

    def __init__(self, triple, inputs):
        self._values = dict(inputs)
        for result, network, argument in triple.calls:
            values = self.of(argument)
            for name, *parameters in triple.networks[network]:
                values = _STEPS[name](values, *parameters)
            self._values[result] = values
        self.assumptions = _all([self.of(triple.precondition), self.of(triple.premise)])

    def of(self, expression):
        match expression:
            case ("true",):
                return True
            case ("name", name):
                return self._values[name]
            case ("numbers" | "threshold", *values):
                return [Fraction(value) for value in values]
            case ("index", operand, position):
                return [self.of(operand)[position]]
            case ("!=", left, right):
                return _not(self.of(("==", left, right)))
            case (name, left, right) if name in _COMPARISONS:
                return _all([_COMPARISONS[name](x, y) for x, y in _pairs(self.of(left), self.of(right))])
        name, *operands = expression
        return _FUNCTIONS[name](*map(self.of, operands))

    def violation(self, goal):
        return _all([self.assumptions, _not(self.of(goal))])


class ExactOracle:
    """For piecewise linear networks. Each answer is None if z3 does not find it within the effort.

    Each question gets a context of its own: in a shared one, the work that it takes depends on all earlier questions.
    """

    def __init__(self, triple, effort=UNLIMITED):
        self._effort = effort
        variables = {name: [z3.Real(f"{name}{i}") for i in range(size)] for name, size in triple.inputs.items()}
        self._meaning = Meaning(triple, variables)

    def holds(self, goal):
        return self._impossible(self._meaning.violation(goal))

    def vacuous(self):
        return self._impossible(self._meaning.assumptions)

    def supremum(self, scalar):
        """The least upper bound under the precondition and the premise, if it is finite."""
        context = z3.Context()
        optimiser = z3.Optimize(ctx=context)
        optimiser.set(rlimit=self._effort // 4)
        optimiser.add(_symbolic(self._meaning.assumptions).translate(context))
        objective = optimiser.maximize(_symbolic(self._meaning.of(scalar)[0]).translate(context))
        try:
            if optimiser.check() != z3.sat:
                return None
        except z3.Z3Exception:  # The optimiser raises when its effort runs out.
            return None
        infinite, finite, _ = (Fraction(part.as_string()) for part in objective.upper_values())
        return None if infinite else finite

    def _impossible(self, formula):
        context = z3.Context()
        solver = z3.SimpleSolver(context)
        solver.set(rlimit=self._effort)
        solver.add(_symbolic(formula).translate(context))
        answer = solver.check()
        return None if answer == z3.unknown else answer == z3.unsat


@dataclass(frozen=True)
class SampledOracle:
    """For networks with curves. It knows the given points only, so it refutes a claim or else answers None."""

    triple: Triple
    points: list

    @cached_property
    def _admitted(self):
        meanings = (Meaning(self.triple, point) for point in self.points)
        return [meaning for meaning in meanings if meaning.assumptions]

    def holds(self, goal):
        return False if any(meaning.violation(goal) for meaning in self._admitted) else None

    def vacuous(self):
        return False if self._admitted else None

    def supremum(self, scalar):
        """The largest value at the points, as a double."""
        return max((Fraction(float(meaning.of(scalar)[0])) for meaning in self._admitted), default=None)
