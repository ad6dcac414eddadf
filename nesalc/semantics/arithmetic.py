"""Arithmetic on reals, with the language's stricter broadcasting."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

import numpy as np

from nesalc.ir import build, reads
from nesalc.ir.exact import Exact, Shape
from nesalc.ir.nodes import Formula
from nesalc.ir.tensor import Tensor
from nesalc.semantics import curves
from nesalc.semantics.faults import Fault
from nesalc.semantics.values import (
    Real,
    Scalar,
    as_exact,
    as_tensor,
    cheapest,
    check_digits,
    check_size,
    shape_of,
    size_of,
)


def common_shape(left: Shape, right: Shape) -> Shape:
    if left == right or not left or not right:
        return left or right
    if any(a != b and 1 not in (a, b) for a, b in zip(left[::-1], right[::-1], strict=False)):
        hint = "`reshape` one of them" if math.prod(left) == math.prod(right) else None
        raise Fault(f"the shapes {list(left)} and {list(right)} do not fit together", hint)
    shape = np.broadcast_shapes(left, right)
    if math.prod(shape) > max(math.prod(left), math.prod(right)):
        message = f"the shapes {list(left)} and {list(right)} would both be enlarged, to {list(shape)}"
        raise Fault(message, "`reshape` one of them to match the other")
    return shape


def broadcast(reals: Sequence[Real]) -> list[Tensor]:
    shape = reduce(common_shape, map(shape_of, reals))
    return [
        real.broadcast_to(shape) if isinstance(real, Tensor) else Tensor.constant(_spread(as_exact(real), shape))
        for real in reals
    ]


def _spread(constant: Exact, shape: Shape) -> Exact:
    return constant if constant.shape == shape else constant.rearrange(lambda values: np.broadcast_to(values, shape))


def add(terms: Sequence[Real]) -> Real:
    """One pass over all terms, so that a long sum takes linear time."""
    reduce(common_shape, [(), *map(shape_of, terms)])
    constant: Real = 0
    for term in terms:
        if isinstance(term, Scalar) and isinstance(constant, Scalar):
            constant = check_digits(constant + term)
        elif not isinstance(term, Tensor):
            assert not isinstance(constant, Tensor)
            constant = check_digits(as_exact(constant) + as_exact(term))
    varying: list[Real] = [term for term in terms if isinstance(term, Tensor)]
    if not varying:
        return cheapest(constant)
    parts = broadcast(varying if constant == 0 else [*varying, constant])
    return cheapest(Tensor(reads.add(*(part.node for part in parts)), parts[0].shape))


def multiply(left: Real, right: Real) -> Real:
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return cheapest(check_digits(left * right))
    common_shape(shape_of(left), shape_of(right))
    if isinstance(right, Tensor):
        left, right = right, left
    if isinstance(right, Tensor):
        return as_tensor(left).apply(build.MUL, right)
    if isinstance(left, Tensor):
        return cheapest(left * as_exact(right))
    return check_digits(as_exact(left) * as_exact(right))


def divide(left: Real, right: Real) -> Real:
    if isinstance(right, Tensor):
        return multiply(left, curves.apply(curves.RECIPROCAL, right))
    if not (right.signs().all() if isinstance(right, Exact) else right):
        raise Fault("division by zero")
    return multiply(left, right.reciprocal() if isinstance(right, Exact) else 1 / Fraction(right))


def matrix_product(left: Real, right: Real) -> Real:
    _check_product(shape_of(left), shape_of(right))
    if isinstance(right, Tensor):
        if isinstance(left, Tensor):
            return cheapest(left.matmul(right))
        return cheapest(right.premultiply(as_exact(left)))
    if isinstance(left, Tensor):
        return cheapest(left @ as_exact(right))
    return cheapest(check_digits(as_exact(left) @ as_exact(right)))


def _check_product(left: Shape, right: Shape) -> None:
    if not left or not right or left[-1] != right[-min(len(right), 2)]:
        hint = "use `*` for a scalar" if not left or not right else "the inner lengths must be equal"
        raise Fault(f"the shapes {list(left)} and {list(right)} cannot be multiplied by `@`", hint)
    columns = right[-1] if len(right) > 1 else 1
    check_size(math.prod(common_shape(left[:-2], right[:-2])) * math.prod(left[-2:]) * columns)


PRODUCTS = {"*": multiply, "/": divide, "@": matrix_product}


def maximum(reals: Sequence[Real]) -> Real:
    """Element by element."""
    if all(isinstance(real, Scalar) for real in reals):
        return max(reals)  # type: ignore[type-var]
    parts = broadcast(reals)
    check_size(len(parts) * size_of(parts[0]))
    return cheapest(Tensor.join(parts, np.stack).max(axes=[0]))


def minimum(reals: Sequence[Real]) -> Real:
    return -maximum([-real for real in reals])


def select(condition: Formula, then: Real, otherwise: Real) -> Real:
    first, second = broadcast([then, otherwise])
    return cheapest(Tensor(reads.select(condition, first.node, second.node), first.shape))
