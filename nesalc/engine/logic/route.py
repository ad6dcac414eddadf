"""Try a formula with the networks' results free, and define more of them while it stays satisfiable."""

import logging
import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from nesalc import work
from nesalc.engine.logic.encoding import Choice, Encoding, Row, TooLargeError, at_most, constant
from nesalc.engine.logic.parts import limits_on_parts
from nesalc.engine.steps import NO_USE, Open, Proved, Refuted, Step
from nesalc.engine.strategy import Options
from nesalc.ir import graph
from nesalc.ir.box import split_box
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Apply, Atom, Dense, Formula, Input, Select, State
from nesalc.ir.query import Query
from nesalc.outcome import Budget
from nesalc.replay.confirm import as_point, confirm, snap_into, witness_near

_PATIENCE = 0.02  # The other searches' head start.
_WORK_PER_ROW = 1e-3  # They also get several times what it would take to write the rows in fractions.
_TURN = 0.05
_TINY_WEIGHTS = 64  # Beyond, layers stay closed...
_MOST_GATE_WEIGHTS = 40_000  # ...unless they are made of gates.
_MOST_ROWS, _MOST_RESULTS = 4096, 600
_FREE_WORK, _LATER_IDLING = 0.08, 7  # After so much work it gets an eighth of the others', unless there are gates.
_LOG = logging.getLogger(__name__)


def has_gates(formula: Formula) -> bool:
    """Whether it has sparse layers in which some neurons read one value, as when a network spells out logic."""
    layers = [term.weight for term in graph.walk([formula]) if isinstance(term, Dense)]
    if sum(layer.size for layer in layers) > 100 * _MOST_GATE_WEIGHTS:
        return False
    counts = [np.count_nonzero(layer.floats, axis=1) for layer in layers if layer.shape[1] > 1]
    is_small = sum(each.sum() for each in counts) <= _MOST_GATE_WEIGHTS
    return is_small and any((each == 1).mean() > 0.05 for each in counts)


def logic_steps(query: Query, formula: Formula, options: Options, budget: Budget) -> Iterator[Step]:
    yield Open(idles=_PATIENCE)
    terms, is_favoured = graph.walk([split_box(formula, query.inputs)[1]]), has_gates(formula)
    rows = sum(term.node.size for term in terms if isinstance(term, Atom))
    width = max((term.operand.size for term in terms if isinstance(term, Dense)), default=0)
    yield Open(idles=0 if is_favoured else _WORK_PER_ROW * rows * (1 + min(width, 256) / 32))
    start = work.spent()
    spent = turn = 0.0
    try:
        for step in _search(query, formula, is_favoured, options):
            budget.check()
            if work.spent() > budget.most_work:
                raise TimeoutError
            # Gates get a long first turn, since no other search suits them.
            if step is not None or (turn := work.spent() - start) > _TURN * (20 if is_favoured else 1):
                yield step or Open(idles=turn * _LATER_IDLING * (spent > _FREE_WORK and not is_favoured))
                spent, start = spent + turn, work.spent()
    except (TooLargeError, RecursionError):
        yield NO_USE


def _search(query: Query, formula: Formula, has_gates: bool, options: Options) -> Iterator[Step | None]:
    box, rest = split_box(formula, query.inputs)
    if box.is_empty:
        yield Proved("an empty box")
    terms = graph.walk([rest])
    is_tiny = sum(term.weight.size for term in terms if isinstance(term, Dense)) <= _TINY_WEIGHTS
    rows = sum(term.node.size for term in terms if isinstance(term, Atom))
    if rows > _MOST_ROWS or any(isinstance(term, State) for term in terms):
        raise TooLargeError
    encoding = Encoding(query.inputs, box, opens_layers := has_gates or is_tiny or options.only == "logic")
    facts = encoding.facts(rest)
    implied = [limits_on_parts(encoding, fact) if isinstance(fact, Row) and opens_layers else [] for fact in facts]
    encoding.add([*facts, *(fact for each in implied for fact in each)])
    is_exact = opens_layers or not any(isinstance(term, Dense) for term in terms)
    while True:
        yield from encoding.learner.solve()
        _LOG.info("logic: %d unknowns, %d conflicts", len(encoding.elements), encoding.learner.conflicts)
        if encoding.learner.refutation is not None:
            yield Proved("logic")
        values = encoding.learner.simplex.solution()
        if is_exact and options.attack and (found := _refutation(query, encoding, values)):
            yield found
        results = sum(isinstance(node, Apply | Select) for node, _ in encoding.elements)
        if results > _MOST_RESULTS * (1 + 9 * has_gates) or not (encoding.define_more() or _cut(encoding, values)):
            yield NO_USE


def _cut(encoding: Encoding, values: dict[int, Fraction]) -> bool:
    """Rule out the gap in which a whole input lies, if one does."""
    for unknown, (node, _) in enumerate(encoding.elements):
        if isinstance(node, Input) and node.whole and (value := values.get(unknown, Fraction(0))).denominator > 1:
            own, below = {unknown: Fraction(1)}, math.floor(value)
            encoding.add([Choice([[at_most(own, constant(below))], [at_most(constant(below + 1), own)]])])
            return True
    return False


def _refutation(query: Query, encoding: Encoding, values: dict[int, Fraction]) -> Refuted | None:
    if not query.inputs:
        return None
    work.charge(0.005)
    joined = snap_into(encoding.box, np.zeros(len(encoding.box.lower)), np.float32).fractions()
    for unknown, position in encoding.positions.items():
        joined[position] = values.get(unknown, Fraction(0))
    exact = as_point(query.inputs, Exact.of(joined))
    if not confirm(query, exact):
        return None
    return Refuted(witness_near(query, encoding.box, Exact.of(joined).floats) or exact)
