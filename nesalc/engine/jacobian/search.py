"""Branch and bound on a point, until the intervals of the Jacobian in each box make a claim true."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.slopes import Slopes
from nesalc.bounds.sweep import Sweep
from nesalc.engine.boxes import split_scores
from nesalc.engine.discrete.relations import Relations
from nesalc.engine.frontier import Branches, Search
from nesalc.engine.jacobian.claims import Claim
from nesalc.engine.steps import Refuted
from nesalc.floats.rounding import Bounds
from nesalc.ir import graph
from nesalc.ir.box import elements_read
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Input, Node
from nesalc.outcome import Budget

_BATCH_ELEMENTS, _MOST_SLOPES = 2**18, 2**23
_SOME_VARIABLES = 32  # With more, splitting is hopeless, and only the whole box is tried.
_DEEPEST = 100
_CURVE_WEIGHT = 0.05  # A curve's slope changes gently, and mostly keeps its sign.
_PROBED = 32
_MOST_REFUSALS = 5  # Points at which the claim is false, though the goal is not.

Refute = Callable[[Array, Array], Refuted | None]  # From the variables' values, and a move from there.


class Space(NamedTuple):
    variables: Input  # The point's elements, and then the step's, come last.
    box: Bounds
    is_whole: Array
    relations: Relations


@dataclass
class _Boxes(Branches):
    lower: Array  # [variables, branches]
    upper: Array


class JacobianSearch(Search[_Boxes]):
    name, shares_are_volumes = "the Jacobian", False

    def __init__(self, claim: Claim, rows: Node, space: Space, refute: Refute) -> None:
        """`rows` is the claim's change over a step from the point. In the space's box, that step is zero."""
        self._claim, self._space, self._refute, self._refusals = claim, space, refute, 0
        variables, box = space.variables, space.box
        self._circuit, self._places = build_circuit(variables, rows)
        self._slopes, self._is_read = Slopes(rows, variables), elements_read(graph.walk([rows]), variables)
        self._splits = (self._is_read & (box.width > 0)).sum() <= _SOME_VARIABLES
        root = _Boxes(np.ones(1), np.full(1, -np.inf), box.lower[:, None], box.upper[:, None])
        super().__init__(root, int(np.clip(_BATCH_ELEMENTS // self._slopes.size, 4, 1024)))

    def reads_only(self, step: Array) -> bool:
        """Whether the rows are a Jacobian of a fair size times these variables, and nothing else."""
        slopes = self._slopes
        return slopes.is_linear_form and slopes.size <= _MOST_SLOPES and np.array_equal(slopes.columns, step)

    def _jacobian(self, box: Bounds, budget: Budget) -> tuple[Sweep, Bounds]:
        """NaN where the rows have a constant part."""
        sweep = Sweep(self._circuit, Bounds(*(np.where(self._is_read[:, None], side, 0) for side in box)), budget)
        sides = self._slopes.coefficients(sweep, self._places)
        return sweep, Bounds(*(np.where(side[:, -1:] == 0, side[:, :-1], np.nan) for side in sides))

    def expand(self, branches: _Boxes, budget: Budget) -> _Boxes | Refuted:
        box = self._space.relations.narrow(Bounds(branches.lower, branches.upper), self._space.is_whole)
        branches = _Boxes(branches.share, branches.bound, *box).take(np.flatnonzero(~(box.lower > box.upper).any(0)))
        if not len(branches):
            return branches
        sweep, jacobian = self._jacobian(Bounds(branches.lower, branches.upper), budget)
        excess = np.where(np.isnan(jacobian).any(axis=(0, 1, 2)), np.inf, self._claim.excess(jacobian))
        order = np.argsort(excess)
        order = order[~(excess[order] <= 0)]
        if len(order) and (found := self._probe(branches.take(order[:: -1 - len(order) // _PROBED]), budget)):
            return found
        scores, mildest = self._scores(sweep), np.clip(0, *jacobian)
        variables, is_false = scores.argmax(axis=0), self._claim.excess(Bounds(mildest, mildest)) > 0
        middle = sweep.bounds[0].middle[variables, np.arange(len(branches))]
        can_split = (scores.max(axis=0) > 0) & (abs(middle) < 2**52) & (branches.share > 2.0**-_DEEPEST) & ~is_false
        can_split &= self._refusals < _MOST_REFUSALS
        self.give_up(branches, order[~can_split[order]])
        parents = order[can_split[order]]
        children, low, variables = branches.take(parents).doubled(), 2 * np.arange(len(parents)), variables[parents]
        is_whole = self._space.is_whole[variables]
        middle = np.where(is_whole, np.floor(middle[parents]), middle[parents])
        children.upper[variables, low], children.lower[variables, low + 1] = middle, middle + is_whole
        return children

    def _scores(self, sweep: Sweep) -> Array:
        """Zero where the network is linear. Where the neurons say nothing else, the widest variable leads."""
        stages, width = self._circuit.stages, sweep.bounds[0].width
        costs = {
            at: each.instability().clip(min=0) * (1 if stages[at].rectifies else _CURVE_WEIGHT)
            for at, each in sweep.enclosures.items()
            if stages[at].twin is None
        }
        is_bent = sum((cost.any(axis=0) for cost in costs.values()), np.zeros(sweep.batch)) > 0
        widest = 1e-20 * is_bent * np.nan_to_num(width / self._space.box.width[:, None])
        return np.asarray(self._splits * (split_scores(sweep, costs, 0 * width, width) + widest))

    def _probe(self, branches: _Boxes, budget: Budget) -> Refuted | None:
        """The Jacobian in the middle of each box may show a move that breaks the claim."""
        box, is_whole = Bounds(branches.lower.copy(), branches.upper.copy()), self._space.is_whole
        for variable in np.flatnonzero(is_whole & self._is_read):
            box.lower[variable] = box.upper[variable] = np.floor(box.middle[variable])
            box = self._space.relations.narrow(box, is_whole)
        points = np.nan_to_num(box.middle)
        slopes = self._jacobian(Bounds(points, points), budget)[1].middle
        excess = np.nan_to_num(self._claim.excess(Bounds(slopes, slopes))) * ~(box.lower > box.upper).any(axis=0)
        if excess[chosen := excess.argmax()] <= 0:
            return None
        self._refusals += 1
        move = self._claim.worst_move(slopes[..., chosen])
        room = box.width[self._slopes.columns - len(move), chosen] / 2
        return self._refute(points[:, chosen], move * np.min(room / abs(move), where=move != 0, initial=1e9))
