"""From a query on two calls to a search over one point that stands for every point between their arguments.

The elements in which the arguments agree keep their assumptions. Each other element ranges over the hull of both.
"""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np

from nesalc import work
from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.interval import intervals
from nesalc.analysis.region import enclosing_box
from nesalc.analysis.simplify import simplify
from nesalc.bounds.twins import with_differences
from nesalc.engine.discrete.relations import Relations
from nesalc.engine.discrete.rows import expand_for_twins
from nesalc.engine.discrete.whole import Counted, rounded, whole_variables
from nesalc.engine.jacobian.claims import claim_of, rows_of
from nesalc.engine.jacobian.search import JacobianSearch, Space
from nesalc.engine.steps import NO_USE, Open, Refuted, Step
from nesalc.engine.substitution import Substitution, substitution_for
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph, logic
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Atom, Input, Node, Output
from nesalc.ir.query import Call, Query
from nesalc.outcome import Budget
from nesalc.replay.confirm import witness_near

_PATIENCE, _WORK_TO_START, _TURN = 0.02, 0.01, 0.15
_FAVOUR = 0.8  # So much of its work does not count in the race, since no other search is likely to prove a tie.
_LENGTHS = (1, 2**-4, 2**-8)  # Of a move, since the assumptions may allow only short ones.
_LOG = logging.getLogger(__name__)


def jacobian_steps(query: Query, budget: Budget) -> Iterator[Step]:
    """For a query over the reals with two calls of one network."""
    yield Open(idles=_PATIENCE)
    work.charge(_WORK_TO_START)
    if (search := _search_for(query)) is None:
        yield NO_USE
        return
    while isinstance(step := search.run(budget, _TURN), Open) and not step.is_close:
        _LOG.info("the Jacobian: %d branches, %.2f%% closed", search.visited, 100 * search.share_closed)
        yield Open(idles=-_FAVOUR * _TURN)
    yield NO_USE if isinstance(step, Open) else step


def _search_for(query: Query) -> JacobianSearch | None:
    substitution, is_whole, parts = _assumptions(query)
    old = substitution.variables
    first, second = graph.substitute([build.concat(call.arguments) for call in query.calls], parts)
    terms, offset = build.affine_parts(gap := build.subtract(second, first))
    moving = np.flatnonzero(sum(matrix.row_counts for matrix, _ in terms) + abs(offset.signs()))
    if not len(moving) or any(source != old for _, source in terms):
        return None
    stated = enclosing_box(substitution.formula, (old,))
    box = Bounds(np.maximum(stated.lower, substitution.box.lower), np.minimum(stated.upper, substitution.box.upper))
    claim = claim_of(query.goal, build.gather(gap, moving), box, lambda node: graph.substitute([node], parts)[0])
    if claim is None or not _is_difference(claim.change, *query.calls):
        return None

    # The new variables are the old ones, the point, and a step from it.
    variables, count = Input("", (old.size + 2 * len(moving),)), len(moving)
    kept: dict[Node, Node] = {old: build.gather(variables, np.arange(old.size))}
    places = np.full(first.size, -1)
    places[moving] = old.size + np.arange(count)
    still = build.scale(graph.substitute([first], kept)[0], Exact(1.0 * (places < 0)))
    point = build.add(still, build.gather(variables, places))
    stepped = build.add(point, build.gather(variables, np.where(places < 0, -1, places + count)))
    results: dict[Node, Node] = {}
    for call, argument in zip(query.calls, (point, stepped), strict=True):
        results |= zip(call.results, _called_on(call, argument), strict=True)
    rows = with_differences(graph.rewrite(graph.substitute([claim.change], results), expand_for_twins)[0])
    if rows is None:
        return None
    ends = [_range(build.gather(each, moving), substitution, box) for each in (first, second)]
    lower = np.concatenate([box.lower, np.minimum(ends[0].lower, ends[1].lower), np.zeros(count)])
    upper = np.concatenate([box.upper, np.maximum(ends[0].upper, ends[1].upper), np.zeros(count)])
    relations = Relations(graph.substitute([substitution.rest], kept)[0], variables)
    space = Space(variables, Bounds(lower, upper), np.pad(is_whole, (0, 2 * count)), relations)
    both = build.concat([build.gather(each, moving) for each in (first, second)])
    refute = partial(_refutation, query, build.concat([*parts.values()]), both, old, is_whole)
    search = JacobianSearch(claim, rows, space, refute)
    return search if search.reads_only(old.size + count + np.arange(count)) else None


def _refutation(
    query: Query, inputs: Node, both: Node, old: Input, is_whole: Array, variables: Array, move: Array
) -> Refuted | None:
    """With the old variables changed so that the moving elements of `both` arguments are the point and beyond it."""
    values, point = variables[: old.size], variables[old.size : old.size + len(move)]
    at_units = evaluate([both], {old: np.eye(old.size, old.size + 1, 1)})[both]
    slopes = at_units[:, 1:] - at_units[:, :1]
    for length in _LENGTHS:
        lack = np.append(point, point + length * move) - evaluate([both], {old: values[:, None]})[both][:, 0]
        if not np.isfinite([*lack, *slopes.flat]).all():
            break
        moved = values + np.linalg.lstsq(slopes, lack)[0]
        joined = evaluate([inputs], {old: np.where(is_whole, moved.round(), moved)[:, None]})[inputs][:, 0]
        if witness := witness_near(query, split_box(simplify(query.precondition), query.inputs)[0], joined):
            return Refuted(witness)
    return None


def _assumptions(query: Query) -> tuple[Substitution, Array, dict[Node, Node]]:
    """Those on the inputs alone, which variables are whole, and each input in the variables."""
    stated = logic.conjuncts(logic.conjoin([query.precondition, query.premise]))
    plain = (part for part in stated if not any(isinstance(term, Output) for term in graph.walk([part])))
    formula, inputs, originals = rounded(simplify(logic.conjoin(plain)), query.inputs), query.inputs, list[Node]()
    if (counted := Counted.of(formula, inputs)) is not None:
        formula, inputs, originals = counted.query.precondition, counted.query.inputs, [*counted.originals.values()]
    substitution = substitution_for(inputs, formula)
    owners = np.repeat(np.arange(len(inputs)), [each.size for each in inputs])
    parts: dict[Node, Node] = {
        each: build.gather(substitution.inputs, np.flatnonzero(owners == at)) for at, each in enumerate(inputs)
    }
    is_whole_input = np.array([each.whole for each in inputs])[owners]
    is_whole = whole_variables(substitution.inputs, is_whole_input, substitution.variables)
    return substitution, is_whole, dict(zip(query.inputs, graph.substitute(originals or inputs, parts), strict=True))


def _is_difference(change: Node, first: Call, second: Call) -> bool:
    """Whether it is a linear map of one call's results less the other's."""
    as_first: dict[Node, Node] = dict(zip(second.results, first.results, strict=True))
    terms, offset = build.affine_parts(change)
    if offset.signs().any() or not all(source in first.results + second.results for _, source in terms):
        return False
    return build.value_of(build.affine([(m, as_first.get(source, source)) for m, source in terms], offset)) is not None


def _called_on(call: Call, joined: Node) -> tuple[Output, ...]:
    owners = np.repeat(np.arange(len(call.arguments)), [each.size for each in call.arguments])
    arguments = [build.gather(joined, np.flatnonzero(owners == at)) for at in range(len(call.arguments))]
    return call.network.call(call.name, arguments).results


def _range(node: Node, substitution: Substitution, box: Bounds) -> Bounds:
    """By intervals, and by each assumption that limits just one of its elements."""
    lower, upper = (side.copy() for side in intervals([node], {substitution.variables: box})[node])
    own = {row.direction: (at, row) for at, row in enumerate(rows_of(node)) if row is not None}
    atoms = (part for part in logic.conjuncts(substitution.rest) if isinstance(part, Atom) and part.every)
    for limit in (row for atom in atoms for row in rows_of(atom.node) if row is not None and row.direction in own):
        at, row = own[limit.direction]
        end = Exact.of([row.factor * (row.offset - limit.offset)])
        if (row.factor > 0) == (limit.factor > 0):
            upper[at] = min(upper[at], end.rounded_up()[0])
        else:
            lower[at] = max(lower[at], -(-end).rounded_up()[0])
    return Bounds(lower, upper)
