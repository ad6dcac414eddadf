"""An L2 ball as hints. The dual norm is the bound with a push on the ball's row and a tangent to each square."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nesalc.audit.bound import Hints, Intervals
from nesalc.audit.model import Model
from nesalc.bounds.circuit import Ball
from nesalc.ir.build import SQUARE
from nesalc.ir.exact import Array

_ROUNDS = 5


@dataclass(frozen=True)
class BallRow:
    """A row of every case: the weighted sum of the squares of `factors * variable + shifts` is at most `room`."""

    row: int
    place: int  # The stage of the squares, which only this row reads.
    squares: Array
    variables: Array
    factors: Array  # [squares, 1, 1], like the rest.
    shifts: Array
    weights: Array
    room: float

    @staticmethod
    def of(model: Model) -> BallRow | None:
        readers = [(place, *link) for place, stage in enumerate(model.stages) for link in stage.links]
        for place, stage in (each for each in enumerate(model.stages) if each[1].op == SQUARE):
            own = [(reader, link) for reader, source, link in readers if source == place]
            is_plain = [(source, link.geometry) for source, link in stage.links] == [(0, None)]
            if is_plain and len(own) == 1 and own[0][0] == model.rows:
                reading = np.flatnonzero(own[0][1].absolute.push(np.ones((stage.size, 1))))
                if len(reading) == 1 and reading[0] in model.common and (ball := _ball(model, place, int(reading[0]))):
                    return ball
        return None

    def for_engine(self, size: int) -> Ball:
        centre, weights = np.zeros((2, size, 1))
        centre[self.variables] = (-self.shifts / self.factors)[:, 0]
        weights[self.variables] = (self.weights * self.factors**2 / self.room)[:, 0]
        return Ball(centre, weights)

    def added_to(self, hints: Hints, slopes: Array, state: Intervals) -> Hints:
        """With what makes the most of the ball, for a bound that has these slopes [variables, columns, branches]."""
        lower, upper = (side[self.place][self.squares, None] for side in (state.lower, state.upper))
        descent = -slopes[self.variables] / self.factors / self.weights
        room, is_free = self.room, np.ones(descent.shape, bool)
        for _ in range(_ROUNDS):
            # The values that no side of the box holds take up all the room that the others leave.
            scale = np.sqrt(room / ((self.weights * descent**2 * is_free).sum(0) + 1e-60))
            points = np.clip(scale * descent, lower, upper)
            is_free = (lower < points) & (points < upper)
            room = (self.room - (self.weights * points**2 * ~is_free).sum(0)).clip(min=1e-3 * self.room)
        turns = 2 * points - state.lines(self.place).slope[0, self.squares]
        rows, pushes = hints.pushes.get(state.model.rows, (np.zeros(0, int), np.zeros((0, *scale.shape))))
        others = rows != self.row
        rows, pushes = np.append(rows[others], self.row), np.concatenate([pushes[others], 0.5 / scale[None]])
        order = np.argsort(rows)
        return replace(
            hints,
            turns={**hints.turns, self.place: (self.squares, turns[None].astype(np.float32))},
            pushes={**hints.pushes, state.model.rows: (rows[order], pushes[order].astype(np.float32))},
        )


def _ball(model: Model, place: int, row: int) -> BallRow | None:
    stage, rows = model.stages[place], model.stages[model.rows]
    read = [(source, link.rows(np.array([row]), rows.size)[:, 0]) for source, link in rows.links]
    weights, matrix = dict(read)[place], stage.links[0][1].weight
    squares, variables = matrix.nonzero()
    squares, variables = squares[weights[squares] != 0], variables[weights[squares] != 0]
    is_fixed = ~np.isin(np.arange(stage.size), squares)
    room = -rows.bias[row].sum() - weights[is_fixed] @ stage.bias[is_fixed, 0] ** 2
    is_diagonal = len(np.unique(squares)) == len(np.unique(variables)) == len(squares) > 0
    if not is_diagonal or room <= 0 or (weights < 0).any() or sum(each.any() for _, each in read) > 1:
        return None
    numbers = matrix[squares, variables], stage.bias[squares, 0], weights[squares]
    factors, shifts, weights = (each[:, None, None] for each in numbers)
    return BallRow(row, place, squares, variables, factors, shifts, weights, float(room))
