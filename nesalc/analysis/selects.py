"""An `if` as arithmetic on signs, for where taking each combination of conditions in turn would never end."""

from nesalc.analysis.normal_form import largest_of
from nesalc.ir import build
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import And, Atom, Formula, Node, Op, Select, Term
from nesalc.ir.tensor import Tensor

_SIGN = Op("sign")


def without_selects(term: Term) -> Term:
    """A rule for `graph.rewrite`."""
    if not isinstance(term, Select):
        return term
    chosen = Tensor(_indicator(term.condition), ()).broadcast_to((term.size,)).node
    return build.add(term.otherwise, build.multiply(chosen, build.subtract(term.then, term.otherwise)))


def _indicator(formula: Formula) -> Node:
    """1 where it is true, and else 0."""
    if isinstance(formula, Atom):
        signs, every = build.apply(_SIGN, formula.node), formula.every
        ones = build.constant(Exact.of([1] * signs.size))
        values = build.relu(build.negate(signs)) if formula.strict else build.subtract(ones, build.relu(signs))
    else:
        values, every = build.concat([_indicator(part) for part in formula.parts]), isinstance(formula, And)
    return build.negate(largest_of(build.negate(values))) if every else largest_of(values)
