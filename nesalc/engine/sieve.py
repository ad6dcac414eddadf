"""A disjunction of many boxes that differ only in their constants, bounded as one batch.

It only proves. An option that it cannot close soon becomes a region of its own.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nesalc.engine.attack import Attack
from nesalc.engine.boxes import Boxes, BoxSearch
from nesalc.engine.cases import cases_of, regions_of
from nesalc.engine.problem import Problem
from nesalc.engine.steps import Proved, Refuted
from nesalc.engine.substitution import Substitution
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph, logic
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, TRUE, Formula, Input, Or, Select
from nesalc.ir.query import Query
from nesalc.outcome import Budget

_MANY_BOXES, _MOST_BOXES = 8, 4096  # In one batch.
_SOME_VARIABLES = 24  # That are free in an option.
_POINT = 1e-9  # A limit that no float holds leaves a width far below this share.
_TURN = 0.1
_LOG = logging.getLogger(__name__)


def sifted_regions(formula: Formula, inputs: tuple[Input, ...], device: str, budget: Budget) -> Iterator[Formula]:
    """As `regions_of`, but without those that the sieve refutes."""
    parts = logic.conjuncts(formula)
    choice = max((part for part in parts if isinstance(part, Or)), key=lambda each: len(each.parts), default=Or(()))
    others = [part for part in parts if part is not choice]
    if len(choice.parts) < _MANY_BOXES or not _suits(
        logic.conjoin([*others, choice.parts[0]]), choice.parts[0], inputs
    ):
        yield from regions_of(formula, inputs)
        return
    # Most queries never get here, and should not wait for these modules.
    from nesalc.audit.boxes import shape_of
    from nesalc.audit.records import Rejected

    groups: dict[object, list[Formula]] = {}
    for option in choice.parts:
        try:
            groups.setdefault(shape_of(option), []).append(option)
        except Rejected:
            groups[option] = [option]
    for group in groups.values():
        for start in range(0, len(group), _MOST_BOXES):
            for option in _not_refuted(others, group[start : start + _MOST_BOXES], inputs, device, budget):
                yield from regions_of(logic.conjoin([*others, option]), inputs)


def _suits(region: Formula, option: Formula, inputs: tuple[Input, ...]) -> bool:
    return split_box(option, inputs)[1] != option and not any(each.whole for each in inputs) and _is_plain(region)


def _is_plain(formula: Formula) -> bool:
    return not (graph.tree_nodes(formula) or any(isinstance(term, Select) for term in graph.walk([formula])))


def _not_refuted(
    others: list[Formula], options: list[Formula], inputs: tuple[Input, ...], device: str, budget: Budget
) -> Iterator[Formula]:
    if len(options) == 1 or (sieve := _sieve_for(others, options, inputs, device)) is None:
        yield from options
        return
    is_given, step = np.zeros(len(options), bool), None
    while not isinstance(step, Proved):
        step = sieve.run(budget, _TURN)
        _LOG.info("a sieve of %d boxes: %d branches, %d left over", len(options), sieve.visited, sieve.is_hard.sum())
        fresh = np.flatnonzero(sieve.is_hard & ~is_given)
        is_given[fresh] = True
        yield from (options[each] for each in fresh)


def _sieve_for(
    others: list[Formula], options: list[Formula], inputs: tuple[Input, ...], device: str
) -> "_Sieve | None":
    """Its variables are the inputs, the options' constants, and last the option's number."""
    from nesalc.audit.boxes import as_boxes
    from nesalc.audit.formulas import variables_of
    from nesalc.audit.records import Rejected

    formula = logic.conjoin([*others, Or(tuple(options))])
    if not _is_plain(formula):
        return None
    if len(inputs) > 1:
        (formula,) = graph.substitute([formula], build.joined_input(inputs)[1])
    parts = logic.conjuncts(formula)
    if not (isinstance(parts[-1], Or) and len(parts[-1].parts) == len(options)):
        return None
    try:
        formula, ends = as_boxes(formula, len(parts) - 1)
    except Rejected:
        return None
    variables, numbers = Input("", (ends.shape[2] + 1,)), np.arange(len(options))
    if formula in (TRUE, FALSE) or (old := variables_of(formula)).size != ends.shape[2]:
        return None
    (formula,) = graph.substitute([formula], {old: build.gather(variables, np.arange(old.size))})
    shared, rest = split_box(formula, (variables,))
    lower = np.maximum(np.vstack([ends[:, 0].T, numbers]), shared.lower[:, None])
    upper = np.minimum(np.vstack([-ends[:, 1].T, numbers]), shared.upper[:, None])
    if (
        not np.isfinite([lower, upper]).all()
        or (upper - lower > _POINT * abs(upper)).sum(axis=0).max() > _SOME_VARIABLES
    ):
        return None
    low, high = (build.constant(Exact(side)) for side in (lower.min(axis=1), upper.max(axis=1)))
    hull = logic.conjoin([logic.less(low, variables, False), logic.less(variables, high, False), rest])
    substitution = Substitution(variables, variables, hull)
    problem = Problem(Query((variables,), hull, FALSE), substitution.box, substitution, *cases_of(rest))
    return _Sieve(problem, Bounds(lower, upper), device)


class _Sieve(BoxSearch):
    deepest = 24

    def __init__(self, problem: Problem, boxes: Bounds, device: str) -> None:
        super().__init__(problem, problem.circuit, Attack(problem, is_on=False), device)
        (root,), kept = self._stack, np.flatnonzero((boxes.lower <= boxes.upper).all(axis=0))[::-1]
        self.is_hard = np.zeros(boxes.lower.shape[1], bool)
        self._stack = []
        for chosen in np.array_split(kept, len(kept) // self.batch + 1) if len(kept) else ():
            # Views, so that waiting boxes take no memory for their stages.
            fields = {name: np.broadcast_to(v, (*v.shape[:-1], len(chosen))) for name, v in vars(root).items()}
            self._stack.append(replace(Boxes(**fields), lower=boxes.lower[:, chosen], upper=boxes.upper[:, chosen]))

    def expand(self, branches: Boxes, budget: Budget) -> Boxes | Refuted:
        branches = branches.take(~self.is_hard[_options(branches)])
        return super().expand(branches, budget) if len(branches) else branches

    def give_up(self, branches: Boxes, chosen: Array) -> None:
        self.is_hard[_options(branches)[chosen]] = True


def _options(branches: Boxes) -> Array:
    return np.asarray(branches.lower[-1].round(), int)
