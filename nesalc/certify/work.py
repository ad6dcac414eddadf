"""The auditor's tree, with each step on it written down. A leaf is closed only if the auditor's bound says so."""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np

from nesalc.audit.bound import Hints, Linear, Observer
from nesalc.audit.forests import Forests
from nesalc.audit.records import Record
from nesalc.audit.tree import Tree, Visit, add_cuts
from nesalc.certify.balls import BallRow
from nesalc.certify.script import Script, stored_hints
from nesalc.certify.twins import twins_of
from nesalc.ir import graph
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Formula


class RecordedVisit:
    """Nothing reaches the tree or the script until `Work.leave`, so a visit that gains nothing costs no bytes."""

    def __init__(self, numbers: Array, state: Visit, ball: BallRow | None) -> None:
        self.numbers, self.state, self.ball = numbers, state, ball
        self.records: list[Record] = [{"step": "visit", "branches": numbers}]

    def propagate(self, place: int) -> None:
        self.state.propagate(place)
        last = self.records[-1]
        if last["step"] == "propagate" and last["stages"][-1] < place:
            last["stages"] = np.append(last["stages"], place)
        else:
            self.records.append({"step": "propagate", "stages": np.array([place])})

    def narrow(self, place: int, goals: Array, hints: Hints | None = None) -> Linear:
        hints = self._with_ball(hints or Hints(), len(goals), (place, goals))
        self.records.append({"step": "narrow", "stage": int(place), "goals": goals, **stored_hints(hints)})
        return self.state.narrow(place, goals, in_doubles(hints))

    def narrow_in_window(self, place: int, goals: Array) -> None:
        self.records.append({"step": "window", "stage": int(place), "goals": goals})
        self.state.narrow_in_window(place, goals)

    def summarise(self, place: int, hints: Hints) -> None:
        self.records.append({"step": "summarise", "stage": place, **stored_hints(hints)})
        self.state.summarise(place, hints)

    def narrow_by_trees(self, forests: Forests) -> tuple[Array, Array]:
        self.records.append({"step": "trees"})
        return forests.narrow(self.state)

    def clip(self, rows: Array, observe: Observer) -> Linear:
        self.records.append({"step": "clip", "rows": rows})
        return self.state.clip(rows, observe)

    def refute(self, hints: Hints) -> Array:
        hints = self._with_ball(hints, 1, None)
        values = self.state.refute(in_doubles(hints))
        if (values > 0).any():
            self.records.append({"step": "refute", **stored_hints(hints)})
        return values

    def _with_ball(self, hints: Hints, columns: int, goal: tuple[int, Array] | None) -> Hints:
        if self.ball is None:
            return hints
        hints = replace(hints, turns={place: each for place, each in hints.turns.items() if place != self.ball.place})
        return self.ball.added_to(hints, self.state.bound(columns, in_doubles(hints), goal).slopes, self.state)

    @property
    def are_closed(self) -> Array:
        return np.asarray(~self.state.open_cases().any(0))


def in_doubles(hints: Hints) -> Hints:
    parts = (hints.turns, hints.pushes)
    turns, pushes = ({place: (at, values.astype(float)) for place, (at, values) in part.items()} for part in parts)
    return Hints(turns, pushes, hints.horizon)


class Work:
    """A numeric proof under way."""

    def __init__(self, formula: Formula, twins: list[tuple[int, int]] | None = None, boxes: int | None = None) -> None:
        trees = graph.tree_nodes(formula) > 0
        self.tree, self.script = Tree(formula, boxes, trees), Script()
        self.model = self.tree.model
        if self.tree.forests is not None and self.tree.forests.has_twins:
            twins = twins_of(self.model)
        for pair in twins or []:
            self.model.subtract_twin(*pair)
        self.ball = BallRow.of(self.model)
        fields = {"trees": True} if trees else {} if boxes is None else {"boxes": boxes}
        self.script.write("bounds", twins=np.array(twins or [], int).reshape(-1, 2), **fields)

    def fork(self) -> Work:
        """A copy for another search to go on with."""
        other = copy.copy(self)
        other.model, other.tree, other.script = copy.copy(self.model), copy.copy(self.tree), Script(self.script)
        other.tree.model, other.tree.branches = other.model, dict(self.tree.branches)
        return other

    @property
    def is_done(self) -> bool:
        return not self.tree.branches

    def visit(self, numbers: Array | int) -> RecordedVisit:
        numbers = np.atleast_1d(numbers)
        return RecordedVisit(numbers, self.tree.visit(numbers), self.ball)

    def leave(self, visit: RecordedVisit) -> Array:
        """Returns which branches are closed."""
        are_closed = visit.are_closed
        self.tree.leave(visit.numbers, visit.state, are_closed)
        for record in visit.records:
            self.script.append(record)
        self.script.write("leave", closed=are_closed)
        return are_closed

    def split(self, numbers: Array, values: Array, points: Array | None = None) -> Array:
        """Returns the children: for each branch the lower half, and then the upper."""
        if len(numbers):
            self.script.write("split", branches=numbers, values=values, points=points)
        return self.tree.split(numbers, values, points)

    def separate(self, number: int) -> tuple[Array, Array]:
        """Give each open case a branch of its own. Returns the cases and the branches."""
        cases = np.flatnonzero(self.tree.branches[number].is_open)
        self.script.write("separate", branch=number, cases=cases[1:])
        return cases, np.append(number, self.tree.separate(number, cases[1:]))

    def relate(self, first: int, second: int) -> None:
        self.script.write("relate", first=first, second=second)
        self.model.relate_twins(first, second)

    def cut(self, place: int, neurons: Array, slopes: Array) -> int:
        """Returns the new stage."""
        self.script.write("cut", stage=place, neurons=neurons, slopes=slopes)
        add_cuts(self.model, place, neurons, slopes.astype(float))
        return len(self.model.stages) - 1
