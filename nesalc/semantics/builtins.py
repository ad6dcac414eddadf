"""The built-in functions. Each is one row of the table at the end."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from sys import maxsize
from typing import Any

import numpy as np

from nesalc.ir.build import RELU
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Op
from nesalc.ir.tensor import Tensor
from nesalc.semantics import arithmetic, connectives, curves, features, loops, shaping
from nesalc.semantics.faults import Fault
from nesalc.semantics.scope import Phrase
from nesalc.semantics.values import (
    Categories,
    Position,
    Real,
    Rows,
    Scalar,
    Value,
    as_exact,
    as_integer,
    as_real,
    as_scalar,
    as_tensor,
    as_truth,
    cheapest,
    check_size,
    shape_of,
)


@dataclass(frozen=True, eq=False)
class Fold:
    """What a function makes of a generator."""

    element: Callable[[Value], Any]
    combine: Callable[[Sequence[Any], Phrase], Value]


@dataclass(frozen=True, eq=False)
class Loop:
    """What a function that repeats a step makes of its third argument."""

    schedule: Callable[[Value], loops.Schedule]
    passes: int  # Arguments of the step that come from it.


@dataclass(frozen=True, eq=False)
class Builtin:
    usage: str
    summary: str
    apply: Callable[..., Value] | None = None
    least: int = 1
    most: int = 1
    takes_empty: bool = False
    takes_any: bool = False  # Records, strings and tables too.
    is_piecewise_linear: bool = True
    fold: Fold | None = None
    loop: Loop | None = None


def _abs(real: Real) -> Real:
    return abs(real) if isinstance(real, Tensor) else arithmetic.maximum([real, -real])


def _relu(real: Real) -> Real:
    return cheapest(as_tensor(real).apply(RELU))


def _sum(real: Real) -> Real:
    return cheapest(as_tensor(real).sum())


def _max(*reals: Real) -> Real:
    return cheapest(as_tensor(reals[0]).max()) if len(reals) == 1 else arithmetic.maximum(reals)


def _min(*reals: Real) -> Real:
    return -_max(*(-real for real in reals))


def _argmax(real: Real) -> Value:
    if isinstance(real, Tensor):
        winner = None if real.node.varies else curves.clear_winner(real)
        return Position(real, {}) if winner is None else winner
    constant = as_exact(real)
    return int(np.argmax((constant - constant.max()).signs()))


def _len(value: Value) -> int:
    if isinstance(value, Categories | Rows):
        return len(value)
    if not shape_of(real := as_real(value, may_be_empty=True)):
        raise Fault("a number has no length")
    return shape_of(real)[0]


def _range(*bounds: Real) -> Real:
    """Steps are exact, so with a step the bounds need not be integers."""
    read: Callable[[Value, str], Scalar] = as_scalar if len(bounds) == 3 else as_integer
    given = [read(bound, "a bound of `range`") for bound in bounds]
    start, stop, step = (0, given[0], 1) if len(given) == 1 else [*given, 1][:3]
    if step == 0:
        raise Fault("the step of `range` cannot be zero")
    count = max(0, math.ceil(Fraction(stop - start) / step))
    check_size(count)
    if isinstance(start, int) and isinstance(step, int) and all(-(2**53) < n < 2**53 for n in (start, stop, step)):
        return Exact(start + step * np.arange(count))
    steps = Exact(np.arange(count))
    return steps if count == 0 else arithmetic.add([arithmetic.multiply(steps, step), start])


def _extreme(pick: Callable[[Sequence[Real]], Real], reals: Sequence[Real], _: Phrase) -> Real:
    if not reals:
        raise Fault("this generator gives no elements, so it has no largest or smallest one")
    return pick(reals)


def _elementwise(name: str, summary: str) -> dict[str, Builtin]:
    return {name: Builtin(f"{name}(t)", summary, partial(curves.apply, Op(name)), is_piecewise_linear=False)}


BUILTINS = {
    **_elementwise("sqrt", "The square root of each element. It is undefined below zero."),
    **_elementwise("exp", "e to the power of each element."),
    **_elementwise("log", "The natural logarithm of each element. It is undefined at zero and below."),
    **_elementwise("sin", "The sine of each element, in radians."),
    **_elementwise("cos", "The cosine of each element, in radians."),
    **_elementwise("tanh", "The hyperbolic tangent of each element."),
    **_elementwise("sigmoid", "1 / (1 + exp(-t)), element by element."),
    **_elementwise("softsign", "t / (1 + abs(t)), element by element."),
    **_elementwise("floor", "Each element, rounded down to a whole number."),
    **_elementwise("round", "The nearest whole number to each element. A half goes to the even side."),
    **_elementwise("sign", "-1, 0 or 1 for each element."),
    "softmax": Builtin(
        "softmax(t)", "exp(t), scaled to a sum of 1 along the last axis.", curves.softmax, is_piecewise_linear=False
    ),
    "abs": Builtin("abs(t)", "The absolute value of each element.", _abs),
    "relu": Builtin("relu(t)", "Each element, or zero if that is larger.", _relu),
    "sum": Builtin(
        "sum(t)", "The sum of all elements.", _sum, fold=Fold(as_real, lambda reals, _: arithmetic.add(reals))
    ),
    "max": Builtin(
        "max(t) or max(a, b)",
        "The largest element of t, or the larger of a and b element by element.",
        _max,
        most=2,
        fold=Fold(as_real, partial(_extreme, arithmetic.maximum)),
    ),
    "min": Builtin(
        "min(t) or min(a, b)",
        "The smallest element of t, or the smaller of a and b element by element.",
        _min,
        most=2,
        fold=Fold(as_real, partial(_extreme, arithmetic.minimum)),
    ),
    "argmax": Builtin("argmax(t)", "The first position of the largest element.", _argmax),
    "argmin": Builtin("argmin(t)", "The first position of the smallest element.", lambda real: _argmax(-real)),
    "len": Builtin("len(t)", "The length of the first axis.", _len, takes_any=True),
    "range": Builtin("range(n) or range(a, b, step)", "From 0 or a up to, but without, n or b.", _range, most=3),
    "concat": Builtin(
        "concat(a, b, ...)", "The tensors joined along their first axis.", shaping.concat, 1, maxsize, takes_empty=True
    ),
    "reshape": Builtin("reshape(t, [dims])", "The same elements in another shape.", shaping.reshape, 2, 2),
    "merge": Builtin(
        "merge(x, z, features)",
        "x with some features taken from z: fields of records by name, or elements of vectors by position.",
        features.merge,
        least=3,
        most=3,
        takes_any=True,
    ),
    "iterate": Builtin(
        "iterate(step, s, n, ...)",
        "The n + 1 states s, step(s), step(step(s)) and so on. Further arguments go to every step.",
        least=3,
        most=maxsize,
        loop=Loop(loops.counted_steps, 0),
    ),
    "scan": Builtin(
        "scan(step, s, w, ...)",
        "The states s, step(s, w[0]) and so on, for each row of w. Further arguments go to every step.",
        least=3,
        most=maxsize,
        loop=Loop(loops.step_for_each_row, 1),
    ),
    "all": Builtin("all(p for i in values)", "True for every value.", fold=Fold(as_truth, connectives.every)),
    "any": Builtin("any(p for i in values)", "True for some value.", fold=Fold(as_truth, connectives.disjunction)),
}
