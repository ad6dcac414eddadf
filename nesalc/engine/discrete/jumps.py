"""Whether a region calls for the search on cells. Most do not, and need not load it."""

from nesalc.ir import graph
from nesalc.ir.nodes import Apply, Formula, Input, Op

MOST_SIGNS = 128  # More of them are left to their planes, like any other operator.
SIGN = Op("sign")


def has_jumps(region: Formula) -> bool:
    terms = graph.walk([region])
    signs = sum(term.size for term in terms if isinstance(term, Apply) and term.op == SIGN)
    return 0 < signs <= MOST_SIGNS or any(isinstance(term, Input) and term.whole for term in terms)
