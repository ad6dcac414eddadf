"""Which numeric searches to try on a formula, the cheapest first."""

import logging
from collections.abc import Generator
from itertools import chain

import numpy as np

from nesalc.audit.tree import Visit
from nesalc.bounds.dual import TIGHTENING_PACE
from nesalc.certify.boxes import prove_by_boxes
from nesalc.certify.mirror import Mirror
from nesalc.certify.neurons import AuditedNeurons, AuditedTightening
from nesalc.certify.race import Runner, race
from nesalc.certify.script import Attempt
from nesalc.certify.sweep import bound_rows, instability, sweep
from nesalc.certify.twins import twins_of
from nesalc.certify.work import RecordedVisit, Work
from nesalc.ir.build import RELU
from nesalc.ir.nodes import Formula

_FEW_VARIABLES = 8  # Up to here, splitting the box is the best search.
_SOME_VARIABLES = 24  # Up to here, it is worth a try.
_FEW_NEURONS = 120  # Up to here, a linear program for each branch pays.
_MANY_ROWS = 16
_MANY_VALUES = 4000  # From here on, intervals are so much cheaper than passes that they get a try of their own.
_HEAD_START = 0.3  # Seconds in which a search of few variables has no rival.
_CHEAP_TIGHTENING = 2e8  # In the units of `Root.tightening_cost`.
_GLANCE = 0.03  # Work for each `_CHEAP_TIGHTENING`.

_LOG = logging.getLogger(__name__)


def prove_by_bounds(formula: Formula) -> Attempt:
    work = Work(formula)
    model, box = work.model, work.model.stages[0]
    if not np.isfinite(np.subtract(box.highest, box.lowest)).all():
        visit = work.visit(0)
        return work.script if work.leave(visit).all() else None
    twins, has_few_variables = twins_of(model), box.size <= _FEW_VARIABLES and len(model.common) <= _MANY_ROWS
    _LOG.debug("bounds on %d variables, %d values, %d cases", box.size, model.starts[-1], len(model.own))
    runners, wait = [], _HEAD_START * has_few_variables
    if twins:
        search = prove_by_boxes if box.size <= _SOME_VARIABLES else _prove_at_once
        runners.append(Runner("twins", search(Work(formula, twins)), 6 if has_few_variables else 1))
    if box.size <= _SOME_VARIABLES:
        runners.append(Runner("boxes", prove_by_boxes(work.fork()), wait=wait * bool(twins)))
    runners.append(Runner("the whole box", _prove_from_root(work, twins, has_few_variables, runners), wait=wait))
    return (yield from race(runners))


def prove_as_boxes(formula: Formula, conjunct: int) -> Attempt:
    """The options of that conjunct differ only in their constants, so their boxes are bounded in batches."""
    work = Work(formula, boxes=conjunct)
    widths = -np.array([branch.ends.sum(0) for branch in work.tree.branches.values()])[:, ~work.model.is_idle]
    if not (widths < np.inf).all() or (widths > 0).sum(1).max() > _SOME_VARIABLES:
        return None
    _LOG.debug("bounds on %d boxes, %d values", len(widths), work.model.starts[-1])
    return (yield from prove_by_boxes(work))


def _bound_root(work: Work, narrows: bool = True) -> Generator[float, None, RecordedVisit]:
    visit = work.visit(0)
    for _ in sweep(visit, narrows):
        yield 0.0
    for _ in bound_rows(visit):
        yield 0.0
    work.leave(visit)
    return visit


def _prove_at_once(work: Work, narrows: bool = True) -> Attempt:
    yield from _bound_root(work, narrows)
    return work.script if work.is_done else None


def _prove_from_root(
    work: Work, twins: list[tuple[int, int]], has_few_variables: bool, runners: list[Runner]
) -> Attempt:
    """Bounds on the whole box. If they fail, the searches on neurons join the race."""
    model = work.model
    if model.starts[-1] > _MANY_VALUES and (script := (yield from _prove_at_once(work.fork(), narrows=False))):
        return script
    root = (yield from _bound_root(work)).state
    if work.is_done:
        return work.script
    if has_few_variables and _count_unstable(root) > _FEW_NEURONS:
        return None
    mirror = Mirror.of(root, work.ball)
    cost = mirror.root.tightening_cost / _CHEAP_TIGHTENING
    # A search for a fraction of the work that tightening would take.
    if cost > 1 and (script := (yield from AuditedNeurons(work.fork(), mirror).attempt(_GLANCE * cost))):
        return script
    visit = work.visit(0)
    for _ in chain(mirror.tighten(visit, TIGHTENING_PACE), bound_rows(visit)):
        yield 0.0
    if work.leave(visit).all():
        return work.script
    mirror, unstable = Mirror.of(visit.state, work.ball), _count_unstable(visit.state)
    _LOG.debug("%d unstable values at the root", unstable)
    # Only a linear program makes full use of twins and of many constraints.
    is_coupled = (bool(twins) or len(model.common) > _MANY_ROWS) and not has_few_variables
    if unstable <= _FEW_NEURONS and all(stage.op in (None, RELU) for stage in model.stages):
        from nesalc.certify.programs import prove_by_programs

        runners.append(Runner("linear programs", prove_by_programs(work.fork(), twins), 24 if is_coupled else 1))
    if not has_few_variables:
        runners.append(Runner("neurons", AuditedNeurons(work.fork(), mirror).attempt()))
        if 0 < mirror.root.tightening_cost <= _CHEAP_TIGHTENING:
            runners.append(Runner("tightening", AuditedTightening(work.fork(), mirror).attempt(), 6))
    return None


def _count_unstable(state: Visit) -> int:
    return sum(int((instability(state, place) > 0).sum()) for place in range(len(state.model.stages)))
