"""Branch and bound on neurons with a linear program at each branch, for few neurons under many constraints."""

import threading

import numpy as np

from nesalc.bounds.root import Root
from nesalc.engine.attack import Attack
from nesalc.engine.frontier import Branches, Search
from nesalc.engine.problem import Problem
from nesalc.ir.exact import Array
from nesalc.lp.relaxation import Relaxation, Solution
from nesalc.outcome import Budget
import os
E_=lambda k,d: float(os.environ.get(k,d))

_DIVE = 64  # Branches that one thread takes in a row, so that each program starts from a near basis.
_TOLERANCE = 1e-9


class SimplexSearch(Search):
    def __init__(self, problem: Problem, root: Root, cases: Array, attack: Attack) -> None:
        self._problem, self._root, self._attack = problem, root, attack
        self._own = threading.local()
        lower, upper = (np.vstack([np.zeros((0, 1)), *(root.bounds[i][side] for i in root.undecided)]) for side in (0, 1))
        roots = {
            "lower": lower.repeat(len(cases), axis=1),
            "upper": upper.repeat(len(cases), axis=1),
            "case": cases,
            "depth": np.zeros(len(cases), int),
            "share": np.full(len(cases), 1 / len(problem.cases)),
            "bound": np.full(len(cases), -np.inf),
        }
        super().__init__(roots, batch=1)

    def _program(self, case: int) -> Relaxation:
        if getattr(self._own, "case", None) != case:
            root, get = self._root, self._root.sweep.circuit.arrays.get
            errors = [None if error is None else get(error) for error in root.sweep.errors]
            self._own.program = Relaxation(root.circuit, root.bounds, errors, self._problem.cases.rows_of(case))
            self._own.case = case
        program: Relaxation = self._own.program
        return program

    def expand(self, branches: Branches, budget: Budget) -> Branches:
        stack = [{name: values[..., 0] for name, values in branches.items()}]
        program = self._program(int(branches["case"][0]))
        for _ in range(_DIVE):
            if stack:
                self.visited += 1
                stack += self._children(program, stack.pop(), budget)
        if not stack:
            return {name: values[..., :0] for name, values in branches.items()}
        return {name: np.stack([branch[name] for branch in stack], axis=-1) for name in branches}

    def _children(self, program: Relaxation, branch: Branches, budget: Budget) -> list[Branches]:
        program.restrict(branch["lower"], branch["upper"])
        closed, solution = program.solve(budget)
        if closed:
            return []
        if solution is not None:
            self._attack.try_points(solution.variables[:, None], self._problem.box)
        d=int(branch["depth"])
        if d % int(E_("TE",1)) == 0 and d < E_("TD",1):
            for _ in range(int(E_("TR",1))):
                if not program.tighten(budget):
                    return []
            closed, solution = program.solve(budget)
            if closed:
                return []
        lower, upper = program.bounds
        neuron = self._choose(lower, upper, solution)
        if neuron is None:
            if solution is not None:
                self._problem.offer(solution.variables)
            self.stuck.append(float(branch["share"]))
            return []
        child = {**branch, "depth": branch["depth"] + 1, "share": branch["share"] / 2}
        if solution is not None:
            child["bound"] = np.asarray(solution.margin)
        is_chosen = np.arange(len(lower)) == neuron
        off = {**child, "lower": lower, "upper": np.where(is_chosen, 0, upper)}
        on = {**child, "lower": np.where(is_chosen, 0, lower), "upper": upper}
        return [off, on] if solution is not None and solution.arguments[neuron] > 0 else [on, off]

    def _choose(self, lower: Array, upper: Array, solution: Solution | None) -> int | None:
        undecided = (lower < 0) & (upper > 0)
        height = np.where(undecided, -lower * upper / (upper - lower), 0)
        if solution is None:
            return int(height.argmax()) if undecided.any() else None
        excess = (solution.results - solution.arguments.clip(min=0)) * undecided
        if not (excess > _TOLERANCE * height).any():
            return None
        m=E_("BR",0)
        p=solution.chord_prices+1e-6
        return int([excess*p, (excess>_TOLERANCE*height)*height*p, excess,excess*p*height][int(m)].argmax())
