"""Which regions the search over cells takes."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from nesalc import work
from nesalc.engine.discrete.jumps import has_jumps
from nesalc.engine.steps import NO_USE, Open, Proved, Step
from nesalc.engine.strategy import UNBOUNDED, Options
from nesalc.ir import build, graph
from nesalc.ir.nodes import Atom, Formula, Input
from nesalc.ir.query import Query
from nesalc.outcome import Budget

if TYPE_CHECKING:
    from nesalc.engine.discrete.lifting import Lifting

_PATIENCE = 0.05  # The other searches' head start, where only a margin of zero calls for this one.
_SOME_VARIABLES = 24
_MOST_BITS = 400  # With more variables, it takes whole ones that so many halvings would fix.
_WORK_TO_LIFT = 0.01
_SHORTEST_TURN, _LONGEST_TURN = 0.02, 0.5
_LOG = logging.getLogger(__name__)


def cell_steps(query: Query, region: Formula, options: Options, budget: Budget, is_alone: bool) -> Iterator[Step]:
    """Beside other searches, it leaves as soon as it sees that they will do better."""
    is_for_ties = not (is_alone or has_jumps(region))
    if is_for_ties:
        yield Open(idles=_PATIENCE)
        if not _may_tie(region):
            yield NO_USE
    # Most queries never get here, and should not wait for these modules.
    from nesalc.engine.discrete.cells import CellSearch
    from nesalc.engine.discrete.leaves import TooManyLeavesError
    from nesalc.engine.discrete.lifting import Lifting, problem_of
    from nesalc.engine.discrete.mutation import Mutation

    work.charge(_WORK_TO_LIFT)
    try:
        problem = problem_of(query, region)
        lifting = None if problem is None else Lifting(problem, options.differential, budget)
    except TooManyLeavesError:
        yield Open(failure="the trees have too many paths")
        return
    if problem is None or lifting is None or lifting.is_empty:
        yield Proved("an empty box")
        return
    if is_for_ties and not len(lifting.ties):
        yield NO_USE
    attack = Mutation(problem, lifting, options.attack)
    search, start = CellSearch(lifting, attack), work.spent()
    while True:
        step = search.run(budget, float(np.clip((work.spent() - start) / 3, _SHORTEST_TURN, _LONGEST_TURN)))
        _LOG.info("cells: %d branches, %.2f%% closed", search.visited, 100 * search.share_closed)
        yield step
        if not search.is_bounded:
            yield Open(failure=UNBOUNDED)
        if not (is_alone or _pays(lifting, is_for_ties)):
            yield NO_USE


def _may_tie(region: Formula) -> bool:
    """Whether a row on results has no constant, or two have constants that cancel."""
    constants: set[float] = set()
    for atom in (term for term in graph.walk([region]) if isinstance(term, Atom)):
        terms, offset = build.affine_parts(atom.node)
        constants.update(*(offset.floats[m.rows].tolist() for m, source in terms if not isinstance(source, Input)))
    return any(-each in constants for each in constants)


def _pays(lifting: "Lifting", is_for_ties: bool) -> bool:
    if is_for_ties:
        ties = lifting.ties[lifting.ties < 2 * lifting.rows.stated]
        offsets = build.affine_parts(lifting.rows.node)[1][ties]
        return lifting.own <= _SOME_VARIABLES and not offsets.signs().all()
    bits = np.log2(1 + lifting.box.width[lifting.is_whole]).sum()
    return lifting.own <= _SOME_VARIABLES or bits <= _MOST_BITS
