"""Powers and functions that are not piecewise linear, and the irrational constants that they give."""

import numpy as np

from nesalc import limits, ops
from nesalc.analysis.definedness import hazards
from nesalc.analysis.interval import intervals
from nesalc.analysis.signs import SIGNS, possible_signs
from nesalc.ir import build, graph, logic, reads
from nesalc.ir.box import split_box
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, TRUE, Atom, Formula, Op
from nesalc.ir.tensor import Tensor
from nesalc.ops.definition import Domain
from nesalc.semantics.faults import Fault
from nesalc.semantics.values import (
    NUMBER_BITS,
    TOO_MANY_DIGITS,
    Real,
    Value,
    as_exact,
    as_integer,
    as_tensor,
    cheapest,
    check_digits,
    shape_of,
    show_number,
)

RECIPROCAL = Op("reciprocal")
_NEEDS = {Domain.POSITIVE: "a positive number", Domain.NOT_NEGATIVE: "a number that is not negative"}


def apply(op: Op, real: Real) -> Real:
    result = ops.apply(op, as_tensor(real))
    return result if result.node.varies else _constant(result)


def softmax(real: Real) -> Real:
    if not shape_of(real):
        raise Fault("`softmax` works along the last axis, and a number has none")
    return apply(Op("softmax", width=shape_of(real)[-1]), real)


def folded(tensor: Tensor) -> Real:
    """A graph that reads no input."""
    return _constant(Tensor(graph.rewrite([tensor.node], ops.fold)[0], tensor.shape))


def _constant(tensor: Tensor) -> Real:
    if tensor.value is not None:
        return cheapest(check_digits(tensor.value))
    partial = hazards([tensor.node])
    signs = possible_signs([each.operand for each in partial], (), split_box(TRUE, ())[0])
    for each in partial:
        domain = ops.traits(each).domain
        if not signs[each.operand][domain.admits(SIGNS)].any(axis=0).all():
            if domain is Domain.NOT_ZERO:
                raise Fault("division by zero")
            raise Fault(f"this constant is undefined: `{each.op.name}` needs {_NEEDS[domain]}")
    lower, upper = intervals([tensor.node], {})[tensor.node]
    # As in `floor(sqrt(10))`.
    return cheapest(Exact(lower).reshape(tensor.shape)) if (np.isfinite(lower) & (lower == upper)).all() else tensor


def as_exponent(value: Value) -> int:
    return as_integer(value, "an exponent")


def power(base: Real, exponent: int) -> Real:
    if exponent < 0:
        return power(apply(RECIPROCAL, base), -exponent)
    if not isinstance(base, Tensor):
        numerators, denominator = as_exact(base).integers()
        if (max(int(n).bit_length() for n in (denominator, *numerators.flat)) - 1) * exponent > NUMBER_BITS:
            raise Fault(TOO_MANY_DIGITS)
        return cheapest(check_digits(Exact.ratio(numerators**exponent, denominator**exponent)))
    if exponent > limits.POWER:
        raise Fault(f"the exponent {show_number(exponent)} is above the limit of {limits.POWER:,}")
    if exponent == 0:
        return cheapest(Tensor(reads.reminder(base.node), base.shape) + Tensor.constant(1))
    return base if exponent == 1 else apply(Op("power", (Exact.of(exponent).item(),)), base)


def decided(formula: Formula) -> Formula:
    """A comparison of irrational constants is true or false, unless it is too close to call."""
    if formula.varies or not isinstance(formula, Atom):
        return formula
    must, may = intervals([formula], {})[formula]
    return formula if must != may else TRUE if must else FALSE


def with_rational_bounds(precondition: Formula) -> Formula:
    """`x <= sqrt(2)` implies a bound that is a fraction, from which the inputs get their box."""
    implied = []
    for part in logic.conjuncts(precondition):
        if isinstance(part, Atom) and part.every and not all(source.varies for source in part.node.children):
            terms, offset = build.affine_parts(part.node)
            constant = build.affine([term for term in terms if not term[1].varies], offset)
            least = intervals([constant], {})[constant][0]
            if np.isfinite(least).all():
                implied.append(logic.atom(build.affine([t for t in terms if t[1].varies], Exact(least)), strict=False))
    return logic.conjoin([precondition, *implied]) if implied else precondition


def clear_winner(constant: Tensor) -> int | None:
    """The position of the largest element, unless two are too close to call."""
    lower, upper = intervals([constant.node], {})[constant.node]
    return int(lower.argmax()) if (upper >= lower.max()).sum() == 1 else None
