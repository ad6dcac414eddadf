"""A computation as plain data, and its meaning. Nothing here calls nesalc.

Each step has a `unit`. nesalc is given its values times that, which changes no truth, but may leave a float's range.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import mpmath as mp
import numpy as np
from scipy.sparse import csr_array

from tests.ops.references import REFERENCES


@dataclass(eq=False)
class Dense:
    matrix: np.ndarray


@dataclass(eq=False)
class Scattered:
    shape: tuple
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @staticmethod
    def picking(indices, width, factor=1.0):
        count = len(indices)
        return Scattered((count, width), np.arange(count), np.asarray(indices), np.full(count, factor, float))

    @cached_property
    def matrix(self):
        if self.shape[0] * self.shape[1] > 4096:
            return csr_array((self.values, (self.rows, self.columns)), self.shape)
        matrix = np.zeros(self.shape)
        np.add.at(matrix, (self.rows, self.columns), self.values)
        return matrix


def windows(image, kernel, stride, padding):
    """The pixels under each window, as [channels, rows, columns, kernel, kernel]. Padding is -1."""
    pixels = np.pad(np.arange(np.prod(image)).reshape(image), [(0, 0), *[(padding, padding)] * 2], constant_values=-1)
    return np.lib.stride_tricks.sliding_window_view(pixels, (kernel, kernel), (1, 2))[:, ::stride, ::stride]


@dataclass(eq=False)
class Convolution:
    filters: np.ndarray  # [results, channels, kernel, kernel]
    image: tuple
    stride: int
    padding: int

    @cached_property
    def _windows(self):
        return windows(self.image, self.filters.shape[2], self.stride, self.padding)

    @property
    def target(self):
        return len(self.filters), *self._windows.shape[1:3]

    @cached_property
    def matrix(self):
        rows = np.arange(np.prod(self.target)).reshape(self.target)[:, None, :, :, None, None]
        rows, columns, values = np.broadcast_arrays(rows, self._windows, self.filters[:, :, None, None])
        shape, inside = (np.prod(self.target), np.prod(self.image)), columns >= 0
        return Scattered(shape, rows[inside], columns[inside], values[inside]).matrix


@dataclass(eq=False)
class Step:
    sources: tuple
    size: int
    unit: Fraction = field(default=Fraction(1), kw_only=True)


@dataclass(eq=False)
class Variable(Step):
    name: str


@dataclass(eq=False)
class Sum(Step):
    maps: tuple  # One for each source.
    bias: np.ndarray


@dataclass(eq=False)
class Operator(Step):
    op: object


class Choice(Step):
    """The second source where the first, a scalar, is at most zero, and else the third."""


class Result(Step):
    """Its source, as what a network returns."""


class Carried(Result):
    """Its source, as the state of a loop."""


@dataclass(frozen=True)
class Limit:
    """Every element of the step, or some element, is at most its threshold."""

    step: Step
    thresholds: tuple  # Fractions.
    every: bool = True
    strict: bool = False


def in_order(roots):
    """Sources first."""
    found = {}

    def visit(step):
        if step not in found:
            for source in step.sources:
                visit(source)
            found[step] = None

    for root in roots:
        visit(root)
    return list(found)


def run(steps, given, operate, blur=None):
    """`given` with each step's value [size, points]. `blur` may disturb a sum, and sees the sizes of its terms."""
    values = dict(given)
    for step in (step for step in steps if step not in given):
        operands = [values[source] for source in step.sources]
        if isinstance(step, Sum):
            terms = list(zip(step.maps, operands, strict=True))
            value = sum((each.matrix @ operand for each, operand in terms), step.bias[:, None])
            if blur is not None:
                value = blur(value, sum(abs(each.matrix) @ abs(operand) for each, operand in terms))
        elif isinstance(step, Operator):
            value = operate(step.op, operands)
        else:
            value = np.where(operands[0] <= 0, *operands[1:]) if isinstance(step, Choice) else operands[0]
        values[step] = value
    return values


def true_values(steps, point):
    """At one point: sums in the widest floats that there are, and operators to 40 digits."""
    given = {variable: values.astype(np.longdouble)[:, None] for variable, values in point.items()}
    return {step: values[:, 0] for step, values in run(steps, given, _by_reference).items()}


def _by_reference(op, operands):
    alike = (each for known, each in REFERENCES.items() if (known.name, known.parameters) == (op.name, op.parameters))
    function = REFERENCES.get(op) or next(alike)
    is_exact = op.name in ("relu", "max")  # In any floats, which are far quicker.
    numbers = [list(operand[:, 0]) if is_exact else _as_numbers(operand[:, 0]) for operand in operands]
    runs = ([operand[start : start + op.width] for operand in numbers] for start in range(0, len(numbers[0]), op.width))
    results = [result for each in runs for result in function(*each)]
    if is_exact:
        return np.array(results, np.longdouble)[:, None]
    heads = [float(result) for result in results]
    tails = [float(result - head) for result, head in zip(results, heads, strict=True)]
    return (np.array(heads, np.longdouble) + tails)[:, None]


def _as_numbers(values):
    heads = values.astype(float)
    return [
        mp.mpf(head) + tail for head, tail in zip(heads.tolist(), (values - heads).astype(float).tolist(), strict=True)
    ]


def as_fraction(value):
    return Fraction(*value.as_integer_ratio())
