"""Where a program uses an operator, for the messages of targets and backends that cannot express it."""

from nesalc.diagnostics import Span
from nesalc.ir import graph
from nesalc.ir.nodes import Apply, Op, Term
from nesalc.ir.query import Query


def locate(op: Op, query: Query) -> tuple[str, Span | None]:
    """Words for the operator, and the first place where it is computed for the query's formulas."""
    used = set(graph.walk([query.negation]))
    seen: set[Term] = set()
    fallback: tuple[str, Span | None] = f"`{op.name}`", None
    for place in query.places:
        found = [term for term in graph.walk([place.node], seen) if term not in seen]
        seen.update(found)
        if matches := [term for term in found if isinstance(term, Apply) and term.op == op]:
            here = f"`{op.name}`" + (f" in the network `{place.network}`" if place.network else ""), place.span
            if used.intersection(matches):
                return here
            fallback = fallback if fallback[1] else here
    return fallback
