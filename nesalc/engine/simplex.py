"""Branch and bound on neurons with a linear program at each branch, for few neurons under many constraints."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nesalc.bounds.root import Root
from nesalc.engine.attack import Attack
from nesalc.engine.frontier import Branches, Search
from nesalc.engine.problem import Problem
from nesalc.engine.steps import NO_PROGRESS, Refuted
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.lp.relaxation import Solution, TriangleProgram
from nesalc.outcome import Budget, Progress

_DIVE = 32  # Branches that one thread takes in a row, so that each program starts from a near basis.
_TOLERANCE = 1e-9


class _Split(NamedTuple):
    neuron: int
    side: int  # 0 for off, 1 for on.
    loss: float  # What the neuron's relaxation was priced at.


class _Node(NamedTuple):
    case: int
    share: float
    margin: float = -np.inf  # The parent's.
    bounds: Bounds | None = None  # None at a root.
    split: _Split | None = None


@dataclass
class _Nodes(Branches):
    nodes: Array


def _pack(nodes: list[_Node]) -> _Nodes:
    shares, margins = np.array([node.share for node in nodes]), np.array([node.margin for node in nodes])
    return _Nodes(shares, margins, np.fromiter(nodes, object, len(nodes)))


class SimplexSearch(Search[_Nodes]):
    name, shares_are_volumes = "linear programs", False

    def __init__(self, problem: Problem, root: Root, cases: Array, attack: Attack) -> None:
        self._problem, self._root, self._attack = problem, root, attack
        self._own = threading.local()
        # What splits of each neuron have gained for each unit of loss, by side.
        neurons = sum(root.circuit.stages[index].size for index in root.unstable)
        self._gains, self._splits = np.zeros((2, neurons, 2))
        super().__init__(_pack([_Node(int(case), 1 / len(problem.cases)) for case in cases]), batch=1)

    @property
    def progress(self) -> Progress:
        """The margins of open branches are only the word of HiGHS."""
        return NO_PROGRESS

    def _program(self, case: int) -> TriangleProgram:
        if getattr(self._own, "case", None) != case:
            root, get = self._root, self._root.sweep.circuit.arrays.get
            errors = [np.zeros(0), *map(get, root.sweep.errors[1:])]
            self._own.program = TriangleProgram(root.circuit, root.bounds, errors, self._problem.cases.rows_of(case))
            self._own.case = case
        program: TriangleProgram = self._own.program
        if len(self._problem.cases.falling):
            program.set_ceilings(self._problem.cases.ceilings)
        return program

    def expand(self, branches: _Nodes, budget: Budget) -> _Nodes | Refuted:
        stack: list[_Node] = list(branches.nodes)
        for _ in range(_DIVE):
            if not stack or self._refuted:
                break
            stack += self._children(stack.pop(), budget)
        return _pack(stack)

    def _children(self, node: _Node, budget: Budget) -> list[_Node]:
        """What stays open of the node, also after a counterexample, since the search may go on."""
        program = self._program(node.case)
        program.restrict(node.bounds or program.first_bounds)
        is_closed, solution = program.solve(budget)
        if node.split is not None and (is_closed or solution is not None) and np.isfinite(node.margin):
            self._learn(node.split, (0 if solution is None else min(solution.margin, 0)) - node.margin)
        if not is_closed and node.bounds is None:
            if found := self._scout(program, node, solution, budget):
                self._refuted = found
                return [node]
            is_closed, solution = program.solve(budget) if program.tighten(budget) else (True, None)
        if is_closed:
            return []
        children = self._split(node, program.bounds, solution)
        if found := self._try(solution, is_last=not children):
            self._refuted = found
            return children or [node]
        if not children:
            self.give_up(_pack([node]), np.zeros(1, int))
        return children

    def _scout(
        self, program: TriangleProgram, node: _Node, solution: Solution | None, budget: Budget
    ) -> Refuted | None:
        """One dive for a counterexample, far cheaper than the tightening that it may spare. It proves nothing."""
        for _ in range(_DIVE * self._attack.is_on):
            if found := self._try(solution, is_last=False):
                return found
            if solution is None or not (children := self._split(node, program.bounds, solution)):
                break
            node = children[-1]
            program.restrict(node.bounds or program.first_bounds)
            _, solution = program.solve(budget)
        program.restrict(program.first_bounds)
        return None

    def _try(self, solution: Solution | None, is_last: bool) -> Refuted | None:
        if solution is None or not self._attack.is_on:
            return None
        found = self._attack.try_points(solution.variables[:, None], self._problem.box)
        return found or (self._problem.refutation_near(solution.variables) if is_last else None)

    def _learn(self, split: _Split, gain: float) -> None:
        self._gains[split.neuron, split.side] += max(gain, 0) / split.loss
        self._splits[split.neuron, split.side] += 1

    def _split(self, node: _Node, bounds: Bounds, solution: Solution | None) -> list[_Node]:
        losses = np.nan_to_num(self._losses(bounds, solution))
        if not losses.any():
            return []
        rates = np.where(self._splits > 0, self._gains / self._splits.clip(min=1), 1) + 1e-6
        neuron = int((losses * np.sqrt(rates.prod(axis=1))).argmax())
        is_chosen = np.arange(len(bounds.lower)) == neuron
        halves = (
            bounds._replace(upper=np.where(is_chosen, 0, bounds.upper)),
            bounds._replace(lower=np.where(is_chosen, 0, bounds.lower)),
        )
        margin = node.margin if solution is None else solution.margin
        children = [
            _Node(node.case, node.share / 2, margin, half, _Split(neuron, side, losses[neuron]))
            for side, half in enumerate(halves)
        ]
        # The side that holds the worst point goes last, to be taken first.
        return children if solution is not None and solution.arguments[neuron] > 0 else children[::-1]

    def _losses(self, bounds: Bounds, solution: Solution | None) -> Array:
        """Positive for each neuron that is worth a split."""
        lower, upper = (side[: len(self._gains)] for side in bounds)
        heights = np.where((lower < 0) & (upper > 0), -lower * upper / (upper - lower), 0)
        if solution is None:
            return heights
        excess = solution.results - solution.arguments.clip(min=0)
        return np.where((heights > 0) & (excess > _TOLERANCE * heights), solution.losses, 0)
