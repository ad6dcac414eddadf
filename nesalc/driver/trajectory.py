"""The course of a loop at a counterexample: its states, their bounds, and the first step that fails."""

from collections.abc import Mapping

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.simplify import simplify
from nesalc.analysis.undefined import blanked
from nesalc.driver.result import Course
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Affine, And, Apply, Atom, Formula, Junction, Node, Output, Term
from nesalc.ir.query import Instance, Point, Trajectory

_BEFORE = -1  # The step of what reads no state.


def course_of(instance: Instance, point: Point) -> Course | None:
    """Of the first loop that the goal fails on."""
    if not instance.trajectories:
        return None
    query, goal = instance.query, simplify(instance.query.goal)
    given = {each: point[each.name].floats.reshape(-1, 1) for each in query.inputs}
    values = evaluate([goal, *(loop.stacked.node for loop in instance.trajectories)], given)
    for loop in instance.trajectories:
        if (step := _first_failure(goal, _latest_steps(goal, loop), values)) != _BEFORE:
            states = blanked(values[loop.stacked.node], loop.stacked.node, query.inputs, point)
            states, lower, upper = (each.reshape(loop.stacked.shape) for each in (states, *_limits(goal, loop)))
            return Course(loop.text, states, lower, upper, step)
    return None


def _latest_steps(goal: Formula, loop: Trajectory) -> dict[Term, Array]:
    """For each element, the last state that it reads."""
    steps: dict[Term, Array] = {state: np.full(state.size, k) for k, state in reversed(list(enumerate(loop.states)))}
    for source in loop.states[0].children if isinstance(loop.states[0], Affine) else ():
        steps.setdefault(source, np.zeros(source.size, int))
    for term in graph.walk([goal], steps):
        if term in steps:
            continue
        if isinstance(term, Affine):
            steps[term] = np.full(term.size, _BEFORE)
            for matrix, source in term.terms:
                np.maximum.at(steps[term], matrix.rows, steps[source][matrix.columns])
        elif isinstance(term, Apply):
            runs = np.max([steps[each] for each in term.operands], axis=0).reshape(-1, term.op.width).max(axis=1)
            steps[term] = runs if term.op.reduces else runs.repeat(term.op.width)
        elif isinstance(term, Output | Atom):
            steps[term] = steps[term.children[0]]
        else:
            latest = max((steps[child].max() for child in term.children), default=_BEFORE)
            steps[term] = np.full(term.size if isinstance(term, Node) else 1, latest)
    return steps


def _first_failure(goal: Formula, steps: Mapping[Term, Array], values: Mapping[Term, Array]) -> int:
    """The step by which the goal is known to be false. Where doubles see no failure, the nearest miss counts."""
    found: dict[Term, tuple[float, int]] = {}  # By how much each formula fails, and at which step.
    for part in graph.walk([goal]):
        if isinstance(part, Atom):
            every, excesses, when = part.every, np.nan_to_num(values[part.node][:, 0]), steps[part]
            excesses = np.where((excesses == 0) & part.strict, np.finfo(float).tiny, excesses)
        elif isinstance(part, Junction):
            every = isinstance(part, And)
            excesses, when = np.array(
                [found[each] for each in part.parts] or [(-np.inf if every else np.inf, _BEFORE)]
            ).T
        else:
            continue
        failing = (excesses > 0) if (excesses > 0).any() else excesses == excesses.max()
        found[part] = (excesses.max(), int(when[failing].min())) if every else (excesses.min(), int(when.max()))
    return found[goal][1]


def _limits(goal: Formula, loop: Trajectory) -> tuple[Array, Array]:
    """The constant bounds that the goal puts on single elements of the states, flat; infinite where it puts none."""
    elements: dict[tuple[Node, int], list[int]] = {}
    for k, state in enumerate(loop.states):
        for row, (source, column, factor, offset) in _single_rows(state).items():
            if (factor, offset) == (1, 0):
                elements.setdefault((source, column), []).append(k * state.size + row)
    lower, upper = np.full(loop.stacked.size, -np.inf), np.full(loop.stacked.size, np.inf)
    for part in logic.conjuncts(goal):
        if isinstance(part, Atom) and part.every:
            for source, column, factor, offset in _single_rows(part.node).values():
                places, (side, tighter) = (
                    elements.get((source, column), []),
                    ((lower, np.fmax), (upper, np.fmin))[factor > 0],
                )
                side[places] = tighter(side[places], -offset / factor)
    return lower, upper


def _single_rows(node: Node) -> dict[int, tuple[Node, int, float, float]]:
    """The rows that are a factor times one element of a source, plus an offset."""
    terms, offset = build.affine_parts(node)
    counts = np.bincount(np.concatenate([np.zeros(0, int), *(matrix.rows for matrix, _ in terms)]))
    return {
        row: (source, column, factor, float(offset.floats[row]))
        for matrix, source in terms
        for row, column, factor in zip(
            matrix.rows.tolist(), matrix.columns.tolist(), matrix.values.floats.tolist(), strict=True
        )
        if counts[row] == 1 and factor
    }
