"""Comparisons of reals, and of the positions that `argmax` gives, as formulas."""

import numpy as np

from nesalc.ir import build, logic, reads
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, TRUE, Formula, Output
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.semantics import arithmetic, curves, records
from nesalc.semantics.faults import Fault
from nesalc.semantics.values import (
    Categories,
    Category,
    Position,
    Real,
    Record,
    Rows,
    Truth,
    Value,
    as_integer,
    check_size,
    shape_of,
    show_number,
)

_NoNumber = Category | Categories | Record | Rows


def compare(sign: str, left: Value, right: Value) -> Formula:
    if isinstance(left, Truth) or isinstance(right, Truth):
        raise Fault("truth values cannot be compared", "write `a <-> b` to say that both are true or neither is")
    if isinstance(left, _NoNumber) or isinstance(right, _NoNumber):
        return records.compare(sign, left, right)
    if isinstance(left, Position):
        return _compare_position(sign, left, right)
    if isinstance(right, Position):
        return _compare_position(sign, right, left)
    arithmetic.common_shape(shape_of(left), shape_of(right))
    low, high = (right, left) if sign[0] == ">" else (left, right)
    excess = arithmetic.add([low, -high])
    if sign in ("==", "!="):
        equal = logic.conjoin([_below_zero(excess, strict=False), _below_zero(-excess, strict=False)])
        return equal if sign == "==" else logic.negate(equal)
    return _below_zero(excess, strict="=" not in sign)


def looks_like_a_class(scores: Value, other: Value) -> bool:
    """Whether a network's whole vector of scores is compared with a number that could be a position in it."""
    if not (isinstance(scores, Tensor) and isinstance(scores.node, Output) and isinstance(other, int)):
        return False
    return scores.size > 1 and scores.size in scores.shape and 0 <= other < scores.size


def _below_zero(real: Real, strict: bool) -> Formula:
    if isinstance(real, Tensor):
        return curves.decided(logic.atom(real.node, strict))
    largest = real.signs().max() if isinstance(real, Exact) else real
    return TRUE if (largest < 0 if strict else largest <= 0) else FALSE


def _compare_position(sign: str, position: Position, other: Real | Position) -> Formula:
    if sign not in ("==", "!="):
        raise Fault(f"`argmax` and `argmin` cannot be compared by `{sign}`", "use `==` or `!=`")
    scores = position.scores
    if isinstance(other, Position):
        formula = _same_winner(scores, other.scores) if sign == "==" else _other_winner(scores, other.scores)
        return reads.provided(scores.node, reads.provided(other.scores.node, formula))
    winner = as_integer(other, "a class")
    if not 0 <= winner < scores.size:
        message = f"the position {show_number(winner)} is out of range for {scores.size} elements"
        raise Fault(message, f"positions run from 0 to {scores.size - 1}")
    return reads.provided(scores.node, _wins(scores, winner) if sign == "==" else logic.negate(_wins(scores, winner)))


def _wins(scores: Tensor, winner: int) -> Formula:
    """The first of equal scores wins, so earlier rivals are strictly lower and later ones at most equal."""
    if winner >= scores.size:
        return FALSE
    atoms = []
    for rivals, strict in ((np.arange(winner), True), (np.arange(winner + 1, scores.size), False)):
        if count := len(rivals):
            columns = np.append(rivals, np.full(count, winner))
            signs = Exact(np.repeat([1.0, -1.0], count))
            leads = Sparse.of(count, scores.size, np.tile(np.arange(count), 2), columns, signs)
            atoms.append(logic.atom(build.linear(leads, scores.node), strict))
    return logic.conjoin(atoms)


# Each of the two is written so that its negation, which a search must satisfy, is one case for each class.


def _same_winner(first: Tensor, second: Tensor) -> Formula:
    check_size(first.size * max(first.size, second.size))
    if first.node == second.node:
        return TRUE
    return logic.conjoin(logic.implies(_wins(first, k), _wins(second, k)) for k in range(first.size))


def _other_winner(first: Tensor, second: Tensor) -> Formula:
    check_size(first.size * max(first.size, second.size))
    return logic.negate(logic.disjoin(logic.conjoin([_wins(first, k), _wins(second, k)]) for k in range(first.size)))
