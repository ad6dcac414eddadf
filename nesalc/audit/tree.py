"""Numeric proofs: a tree of branches, each with an interval for every value and the cases that are still open.

The invariant: every solution of the formula lies within the intervals of some branch, and meets one of its open
cases. No step can break it, whatever its fields say. The proof is complete when no branch is left.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nesalc.audit.bound import Hints, Intervals, Linear, Observer
from nesalc.audit.boxes import as_boxes
from nesalc.audit.forests import Forests
from nesalc.audit.maps import Map
from nesalc.audit.model import Model
from nesalc.audit.operators import Relu
from nesalc.audit.records import (
    MOST_ELEMENTS,
    Reader,
    Record,
    Rejected,
    distinct_indices,
    floats,
    index,
    indices,
    require,
)
from nesalc.audit.stages import Stage
from nesalc.audit.windows import Window
from nesalc.ir import logic
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Formula

MOST_BYTES = 2**32  # If every open branch had intervals of its own.
_MOST_SPLITS = 2**10  # Between two visits of a branch.
_WINDOW_ELEMENTS = 2**21  # In one pass.


class Branch(NamedTuple):
    """Branches share the intervals of their last visit, and keep only their splits since then."""

    ends: Array  # [2, values]: lower ends, and negated upper ends. Stages that were added later are missing.
    is_open: Array  # [cases]
    splits: tuple[tuple[int, int, float], ...] = ()  # Places in `ends`, each with a number that it is raised to.


class Visit(Intervals):
    """Some branches, taken from the tree to be worked on together."""

    def __init__(self, model: Model, branches: list[Branch]) -> None:
        starts = model.starts
        require(0 < len(branches) * (starts[-1] + model.own.size) <= MOST_ELEMENTS or len(branches) == 1, "too many")
        by_branch = np.full((len(branches), 2, starts[-1]), -np.inf)
        for ends, branch in zip(by_branch, branches, strict=True):
            ends[:, : branch.ends.shape[1]] = branch.ends
            for side, value, end in branch.splits:
                ends[side, value] = max(ends[side, value], end)
        self._all = np.ascontiguousarray(by_branch[:, 0].T), np.ascontiguousarray(-by_branch[:, 1].T)
        super().__init__(model, *self._all)
        self.is_open = np.array([branch.is_open for branch in branches]).T
        for place, stage in enumerate(model.stages):
            self.shrink(place, stage.lowest, stage.highest)
        alone = np.flatnonzero(self.is_open.sum(0) == 1)
        own = model.own[self.is_open[:, alone].argmax(0)], alone[:, None]
        self.upper[model.rows][own] = np.minimum(self.upper[model.rows][own], 0)

    def open_cases(self) -> Array:
        """[cases, branches]. A case is closed by a row above zero, and all are by an empty interval."""
        self.is_open &= ~(self.lower[self.model.rows] > 0)[self.model.own].any(1)
        self.is_open &= ~(self._all[0] > self._all[1]).any(0)
        return self.is_open

    def branch(self, column: int) -> Branch:
        return Branch(np.array([self._all[0][:, column], -self._all[1][:, column]]), self.is_open[:, column].copy())

    def narrow(self, place: int, goals: Array, hints: Hints, observe: Observer | None = None) -> Linear:
        """Bound some values of a stage. Positions from its size on stand for upper ends."""
        linear = self.bound(len(goals), hints, (place, goals), observe)
        self._raise_ends(place, goals, self.least(linear))
        return linear

    def narrow_in_window(self, place: int, goals: Array) -> None:
        """The same, with no hints."""
        is_upper, values = np.divmod(goals, self.model.stages[place].size)
        window = Window(self, place, values)
        inner = np.searchsorted(kept := window.elements[place], values) + is_upper * len(kept)
        step = max(1, _WINDOW_ELEMENTS // window.model.starts[-1] // self.count)
        parts = np.split(inner, range(step, len(inner), step))
        self._raise_ends(
            place, goals, np.vstack([window.least(window.bound(len(p), Hints(), (place, p))) for p in parts])
        )

    def _raise_ends(self, place: int, goals: Array, least: Array) -> None:
        stage = self.model.stages[place]
        ends = np.full((2, stage.size, self.count), -np.inf)
        ends.reshape(-1, self.count)[goals, np.arange(self.count)] = least
        ends = ends if stage.originals is None else np.maximum(ends, ends[:, stage.originals])
        self.shrink(place, ends[0], -ends[1])

    def summarise(self, place: int, hints: Hints) -> Linear:
        """Bound a loop's state, and keep the bounds as a shortcut: later passes need not go back through every step."""
        stage = self.model.stages[place]
        require(stage.operator is None, "the stage has an operator")
        linear = self.narrow(place, np.arange(2 * stage.size)[:, None].repeat(self.count, axis=1), hints)
        self.remember(place, linear)
        return linear

    def refute(self, hints: Hints, observe: Observer | None = None) -> Array:
        values: Array = self.least(self.bound(1, hints, None, observe))[0]
        self.is_open[:, values > 0] = False
        return values

    def clip(self, rows: Array, observe: Observer | None = None) -> Linear:
        """Bound these rows, and shrink each box to where all linear bounds of some open case can be at most zero."""
        model, goals = self.model, rows[:, None].repeat(self.count, axis=1)
        slopes, offset = linear = self.narrow(model.rows, goals, Hints(), observe)
        columns = np.full(model.stages[model.rows].size, len(rows))  # The others get a column that says nothing.
        columns[rows] = np.arange(len(rows))
        for _ in range(2):
            lower, upper = self.lower[0][:, None], self.upper[0][:, None]
            room = -self.least(linear)
            # Each variable can leave its best end by no more than this. The offset's allowance covers the sum.
            reach = np.where(room < 0, -np.inf, (room + 2.0**-500) / abs(slopes) * (1 + 2.0**-40))
            reach += 2.0**-40 * (abs(lower) + abs(upper)) + 2.0**-500
            ends = np.where(slopes <= 0, upper - reach, -np.inf), np.where(slopes >= 0, -lower - reach, -np.inf)
            sides = []
            for end, old in zip(ends, (lower, -upper), strict=True):
                end = np.concatenate([np.fmax(end, old), old], axis=1)
                shared = end[:, columns[model.common]].max(1, initial=-np.inf)[:, None]
                sides.append(np.maximum(end[:, columns[model.own]].max(2), shared))
            self.is_open &= ~(sides[0] > -sides[1]).any(0)
            hull = [np.where(self.open_cases(), side, np.inf).min(1) for side in sides]
            survives = self.is_open.any(0)
            self.shrink(0, np.where(survives, hull[0], -np.inf), np.where(survives, -hull[1], np.inf))
        return Linear(slopes, offset)


def _everything(model: Model) -> Branch:
    return Branch(np.zeros((2, 0)), np.ones(len(model.own), bool))


def add_cuts(model: Model, place: int, neurons: Array, slopes: Array) -> None:
    """Add the values relu(z) - s·x, for any slopes s [variables, neurons]. Each is at most -s·x or z - s·x."""
    stage, box = model.stages[place], Visit(model, [_everything(model)])
    require(isinstance(stage.operator, Relu) and 0 < len(neurons) <= most_columns(model), "the cuts do not fit")
    for earlier in range(1, place + 1):
        box.propagate(earlier)
    negated = box.bound(len(neurons), Hints(), (place, stage.size + neurons[:, None]))
    plane, slack = slopes[:, :, None], model.rounding * (abs(slopes).T @ box.image(0)[2]) + 2.0**-500
    off, on = box.least(Linear(plane, -slack)), box.least(Linear(plane + negated.slopes, negated.offset - slack))
    columns, rows = np.nonzero(slopes)
    links = (
        (place, Map.picking(neurons, stage.size)),
        (0, Map.of_entries(rows, columns, -slopes[columns, rows], slopes.T.shape)),
    )
    model.add(Stage(links, np.zeros_like(off), highest=-np.minimum(off, on)))


class Tree:
    def __init__(self, formula: Formula, boxes: int | None = None, trees: bool = False) -> None:
        """`boxes` names a conjunct whose options start as a branch each."""
        require(boxes is None or not trees, "boxes and trees do not combine")
        self.forests = Forests(formula) if trees else None
        formula, ends = (formula, np.zeros((1, 2, 0))) if boxes is None else as_boxes(formula, boxes)
        self.model = Model(formula) if self.forests is None else Model(self.forests.formula, self.forests.watched)
        self.branches, self._numbered = dict[int, Branch](), 0
        ends = np.where(self.model.is_idle[: ends.shape[2]], -np.inf, ends)
        self._add([_everything(self.model)._replace(ends=each) for each in ends])

    def _add(self, branches: list[Branch]) -> Array:
        """New branches get the next numbers."""
        numbers = range(self._numbered, self._numbered + len(branches))
        self.branches.update(zip(numbers, branches, strict=True))
        self._numbered = numbers.stop
        size = 16 * self.model.starts[-1] + len(self.model.own) + 16 * _MOST_SPLITS
        require(len(self.branches) * size <= MOST_BYTES, "too many branches are open")
        return np.array(numbers, int)

    def visit(self, numbers: Array) -> Visit:
        return Visit(self.model, [self.branches[number] for number in numbers.tolist()])

    def leave(self, numbers: Array, visit: Visit, are_closed: Array) -> None:
        """Drop the branches that the certificate calls closed, and keep the others' new intervals."""
        require(not visit.open_cases()[:, are_closed].any(), "the bounds do not close a branch")
        for column, (number, is_closed) in enumerate(zip(numbers.tolist(), are_closed.tolist(), strict=True)):
            if is_closed:
                del self.branches[number]
            else:
                self.branches[number] = visit.branch(column)

    def split(self, numbers: Array, values: Array, points: Array | None) -> Array:
        """Each branch gives way to two: with the value at most the point, and at least that."""
        children = []
        for column, (number, value) in enumerate(zip(numbers.tolist(), values.tolist(), strict=True)):
            ends, is_open, splits = self.branches.pop(number)
            point = float((ends[0, value] - ends[1, value]) / 2 if points is None else points[column])
            require(abs(point) < np.inf and len(splits) < _MOST_SPLITS, "the branch cannot be split")
            children += [Branch(ends, is_open, (*splits, each)) for each in ((1, value, -point), (0, value, point))]
        return self._add(children)

    def separate(self, number: int, cases: Array) -> Array:
        """Move each of these cases to a branch of its own. The old branch keeps the others, if there are any."""
        branch, everything, numbers = self.branches[number], np.arange(len(self.model.own)), []
        for case in cases:
            numbers += list(self._add([branch._replace(is_open=everything == case)]))
        self.branches[number] = branch._replace(is_open=branch.is_open & ~np.isin(everything, cases))
        return np.array(numbers, int)


def check(formula: Formula, header: Record, reader: Reader) -> None:
    boxes = index(header["boxes"], len(logic.conjuncts(formula))) if "boxes" in header else None
    tree = Tree(formula, boxes, "trees" in header)
    model = tree.model
    for first, second in indices(header["twins"], model.rows, (-1, 2)).tolist():
        model.subtract_twin(first, second)
    while tree.branches:
        record, stages = next(reader), model.stages
        match record["step"]:
            case "visit":
                _visit(tree, indices(record["branches"], 2**32), reader)
            case "split":
                numbers = indices(record["branches"], 2**32)
                points = None if record["points"] is None else floats(record["points"], numbers.shape)
                tree.split(numbers, indices(record["values"], model.starts[-1], numbers.shape), points)
            case "separate":
                tree.separate(index(record["branch"], 2**32), distinct_indices(record["cases"], len(model.own)))
            case "relate":
                model.relate_twins(index(record["first"], model.rows), index(record["second"], model.rows))
            case "cut":
                place = index(record["stage"], model.rows)
                neurons = distinct_indices(record["neurons"], stages[place].size)
                add_cuts(model, place, neurons, floats(record["slopes"], (stages[0].size, len(neurons))))
            case _:
                raise Rejected("there is no such step")


def most_columns(model: Model) -> int:
    """For all branches of one step together."""
    return max(1, 4 * MOST_ELEMENTS // model.starts[-1])


def _visit(tree: Tree, numbers: Array, reader: Reader) -> None:
    require(len(np.unique(numbers)) == len(numbers), "a branch is named twice")
    visit, stages = tree.visit(numbers), tree.model.stages
    while (record := next(reader))["step"] != "leave":
        match record["step"]:
            case "propagate":
                for place in distinct_indices(record["stages"], len(stages)).tolist():
                    require(place, "the variables have no equation")
                    visit.propagate(place)
            case "narrow" | "window":
                require(place := index(record["stage"], len(stages)), "the variables have no equation")
                goals = indices(record["goals"], 2 * stages[place].size, (-1, visit.count))
                if record["step"] == "window":
                    visit.narrow_in_window(place, goals)
                else:
                    visit.narrow(place, goals, _hints(record, visit, len(goals)))
            case "summarise":
                require(place := index(record["stage"], len(stages)), "the variables have no equation")
                require(2 * visit.count * stages[0].size * tree.model.starts[-1] <= 4 * MOST_ELEMENTS, "too many")
                visit.summarise(place, _hints(record, visit, 2 * stages[place].size))
            case "trees" if tree.forests is not None:
                tree.forests.narrow(visit)
            case "refute":
                visit.refute(_hints(record, visit, 1))
            case "clip":
                rows = distinct_indices(record["rows"], stages[tree.model.rows].size)
                widest = len(rows) + tree.model.own.size + len(tree.model.common)
                is_small = len(rows) * visit.count <= most_columns(tree.model)
                require(is_small and widest * stages[0].size * visit.count <= MOST_ELEMENTS, "the step is too large")
                visit.clip(rows)
            case _:
                raise Rejected("there is no such step")
    tree.leave(numbers, visit, indices(record["closed"], 2, numbers.shape) == 1)


def _hints(record: Record, visit: Visit, columns: int) -> Hints:
    require(columns * visit.count <= most_columns(visit.model), "the step is too large")
    stages, shape, turns, pushes = visit.model.stages, (columns, visit.count), {}, {}
    for place, chosen, values in record.get("turns", ()):
        stage = stages[index(place, len(stages))]
        chosen = distinct_indices(chosen, stage.results)
        turns[place] = chosen, floats(values, (stage.size // stage.results, len(chosen), *shape))
    for place, chosen, values in record.get("pushes", ()):
        chosen = distinct_indices(chosen, stages[index(place, len(stages))].size)
        pushes[place] = chosen, floats(values, (len(chosen), *shape))
    return Hints(turns, pushes, index(record.get("horizon", 0), len(stages)))
