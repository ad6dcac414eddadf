"""Bounding the stages of some branches from front to back, with the auditor's default slopes."""

from collections.abc import Iterator

import numpy as np

from nesalc.audit.bound import Hints
from nesalc.audit.operators import Noise, Relu, ReluDifference
from nesalc.audit.stages import Stage
from nesalc.audit.tree import Visit, most_columns
from nesalc.certify.windows import read_values, tiles
from nesalc.certify.work import RecordedVisit
from nesalc.ir.exact import Array

_FEW_VARIABLES = 24  # Up to here the box may be split, by slopes on all variables.
_HORIZON = 32  # The steps of a loop through which a state's own bound goes back.
_CHUNK_ELEMENTS = 2**19  # Enough for fast products, and few enough for the cache.


def instability(visit: Visit, place: int) -> Array:
    """For each value of a stage's argument: positive where a narrower interval would give tighter lines."""
    stage, lower, upper = visit.model.stages[place], visit.lower[place], visit.upper[place]
    if isinstance(stage.operator, Relu):
        return np.asarray(np.minimum(-lower, upper))
    if isinstance(stage.operator, ReluDifference):
        assert stage.twin is not None
        least, most = visit.lower[stage.twin] + lower.clip(max=0), visit.upper[stage.twin] + upper.clip(min=0)
        return np.asarray(np.minimum(-least, most))
    return np.zeros_like(lower) if isinstance(stage.operator, Noise | None) else np.asarray(upper - lower)


def _is_merged(stage: Stage) -> bool:
    """Intervals do not see that two maps from one stage cancel."""
    return len({source for source, _ in stage.links}) == len(stage.links)


def columns_at_once(visit: Visit) -> int:
    widest = max(stage.size for stage in visit.model.stages)
    return max(1, min(max(16, _CHUNK_ELEMENTS // widest // visit.count), most_columns(visit.model) // visit.count))


def sweep(visit: RecordedVisit, narrows: bool = True) -> Iterator[tuple[int, Array, Array] | None]:
    """Yields each stage, the values [count, branches] bounded in it, and their bounds' slopes on the variables.

    For a window, which has only some of the variables, it yields None.
    """
    state, is_read = visit.state, None
    step, states = max(1, columns_at_once(state) // 2), list[int]()
    can_summarise = visit.ball is None and state.count * state.model.stages[0].size <= most_columns(state.model) // 2
    for place in range(1, len(state.model.stages)) if visit.ball else ():  # The ball's row is in the last stage.
        visit.propagate(place)
    if uses_windows := narrows and visit.ball is None and state.model.stages[0].size > _FEW_VARIABLES:
        is_read = read_values(state)
    for place, stage in enumerate(state.model.stages[1:], 1):
        visit.propagate(place)
        if stage.is_state and narrows and can_summarise and stage.size <= step:
            visit.summarise(place, Hints(horizon=states[-_HORIZON] if len(states) >= _HORIZON else 0))
            states.append(place)
        # On a box, intervals are already exact for a stage that reads only the variables.
        is_loose = any(source for source, _ in stage.links) if visit.ball is None else place != visit.ball.place
        if not (narrows and stage.operator is not None and (is_loose or not _is_merged(stage))):
            continue
        scores = instability(state, place)
        if stage.originals is not None:
            scores = np.where((stage.originals == np.arange(stage.size))[:, None], scores, 0)
        if is_read is not None and place < len(is_read):
            scores = np.where(is_read[place][:, None], scores, 0)
        if uses_windows and not states and (groups := tiles(state, place, np.flatnonzero(scores[:, 0] > 0))):
            for values in groups:
                visit.narrow_in_window(place, np.append(values, values + stage.size)[:, None])
                yield None
            continue
        # All branches bound equally many values, so a few keep some intervals.
        count = int(np.sort((scores > 0).sum(0))[int(0.8 * state.count)])
        chosen = np.argsort(-scores, axis=0)[:count]
        chosen = np.sort(chosen, axis=0)  # So they compress better.
        for start in range(0, count, step):
            values = chosen[start : start + step]
            slopes = visit.narrow(
                place, np.vstack([values, values + stage.size]), Hints(horizon=max(states, default=0))
            ).slopes
            yield place, values, slopes


def bound_rows(visit: RecordedVisit) -> Iterator[None]:
    """Lower bounds on the rows of the open cases of one branch."""
    state, model = visit.state, visit.state.model
    rows = np.union1d(model.common, model.own[state.open_cases()[:, 0]])
    step = columns_at_once(state)
    for start in range(0, len(rows), step):
        if not visit.are_closed.all():
            visit.narrow(model.rows, rows[start : start + step, None])
            yield
