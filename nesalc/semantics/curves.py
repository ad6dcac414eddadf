"""Powers and functions that are not piecewise linear, and the irrational constants that they give."""

from typing import Any

import numpy as np

from nesalc import limits, ops
from nesalc.analysis.interval import Interval, intervals
from nesalc.ir import build, graph, logic, reads
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, TRUE, Affine, Apply, Atom, Formula, Input, Node, Op, Term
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


class _Enclosed:
    """A constant keeps its interval, so that a loop on constants does not bound its earlier steps again."""

    def __contains__(self, term: object) -> bool:
        return "enclosure" in vars(term)


_ENCLOSED = _Enclosed()


def apply(op: Op, real: Real) -> Real:
    result = ops.apply(op, as_tensor(real))
    return result if result.node.varies else _constant(result)


def softmax(real: Real) -> Real:
    if not shape_of(real):
        raise Fault("`softmax` works along the last axis, and a number has none")
    return apply(Op("softmax", width=shape_of(real)[-1]), real)


def folded(tensor: Tensor) -> Real:
    """A graph that reads no input."""
    done: dict[Term, Any] = {}
    for term in graph.walk([tensor.node], _ENCLOSED):
        is_old = term in _ENCLOSED
        done[term] = term if is_old else ops.fold(graph.with_children(term, [done[each] for each in term.children]))
    return _constant(Tensor(done[tensor.node], tensor.shape))


def _constant(tensor: Tensor) -> Real:
    if tensor.value is not None:
        return cheapest(check_digits(tensor.value))
    for term in graph.walk([tensor.node], _ENCLOSED):
        if isinstance(term, Apply) and term.op.is_partial and term not in _ENCLOSED:
            _require_defined(term)
    lower, upper = _enclosure(tensor.node)
    # As in `floor(sqrt(10))`.
    return cheapest(Exact(lower).reshape(tensor.shape)) if (np.isfinite(lower) & (lower == upper)).all() else tensor


def _require_defined(node: Apply) -> None:
    """What is too close to call is left to the guards."""
    domain, value = ops.traits(node).domain, build.value_of(node.operand)
    ends = np.sign(_enclosure(node.operand)) if value is None else value.signs()[None]
    if not domain.admits(ends).any(axis=0).all():
        if domain is Domain.NOT_ZERO:
            raise Fault("division by zero")
        raise Fault(f"this constant is undefined: `{node.op.name}` needs {_NEEDS[domain]}")


def _enclosure(constant: Term) -> Interval:
    terms = graph.walk([constant], _ENCLOSED)
    known = {term: vars(term)["enclosure"] for term in terms if isinstance(term, Node) and term in _ENCLOSED}
    stand_ins = {node: Input(str(number), (node.size,)) for number, node in enumerate(known)}
    images = graph.substitute(terms, stand_ins)
    found = intervals(images, {stand_ins[node]: bounds for node, bounds in known.items()})
    for term, image in zip(terms, images, strict=True):
        if isinstance(term, Node):
            vars(term)["enclosure"] = found[image]
    return found[images[-1]]


def as_exponent(value: Value) -> int:
    return as_integer(value, "an exponent")


def power(base: Real, exponent: int) -> Real:
    if exponent < 0:
        return power(apply(RECIPROCAL, base), -exponent)
    if not isinstance(base, Tensor):
        exact = as_exact(base)
        if (exact.bits - 1) * exponent > NUMBER_BITS:
            raise Fault(TOO_MANY_DIGITS)
        return cheapest(check_digits(exact**exponent))
    if exponent > limits.POWER:
        raise Fault(f"the exponent {show_number(exponent)} is above the limit of {limits.POWER:,}")
    if exponent == 0:
        return cheapest(Tensor(reads.reminder(base.node), base.shape) + Tensor.constant(1))
    return base if exponent == 1 else apply(Op("power", (Exact.of(exponent).item(),)), base)


def decided(formula: Formula) -> Formula:
    """A comparison of irrational constants is true or false, unless it is too close to call."""
    if formula.varies or not isinstance(formula, Atom):
        return formula
    must, may = _enclosure(formula)
    return formula if must != may else TRUE if must else FALSE


def with_rational_bounds(precondition: Formula) -> Formula:
    """`x <= sqrt(2)` implies a bound that is a fraction, from which the inputs get their box."""
    implied = []
    for part in logic.conjuncts(precondition):
        if isinstance(part, Atom) and part.every and isinstance(part.node, Affine):
            terms, offset = part.node.terms, part.node.offset
            if all(source.varies for _, source in terms):
                continue
            constant = build.affine([term for term in terms if not term[1].varies], offset)
            least = _enclosure(constant)[0]
            if np.isfinite(least).all():
                implied.append(logic.atom(build.affine([t for t in terms if t[1].varies], Exact(least)), strict=False))
    return logic.conjoin([precondition, *implied]) if implied else precondition


def clear_winner(constant: Tensor) -> int | None:
    """The position of the largest element, unless two are too close to call."""
    lower, upper = _enclosure(constant.node)
    return int(lower.argmax()) if (upper >= lower.max()).sum() == 1 else None
