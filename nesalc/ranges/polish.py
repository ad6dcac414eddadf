"""From a point that is just below the level to the bottom of its valley. Nothing here has to be sound."""

from collections.abc import Callable

import numpy as np

from nesalc.bounds.gradient import Run
from nesalc.engine.attack import Attack
from nesalc.engine.problem import Problem
from nesalc.engine.steps import Refuted
from nesalc.ir.exact import Array

_ROUNDS = 24
_STEPS = 16
_MOST_MISSES = 3

# Gives a copy of the problem with its own ceilings and this use for a hit.
Copier = Callable[[Callable[[Array], Refuted | None]], Problem]


class Polisher:
    def __init__(self, problem: Problem, copy: Copier, tolerance: float) -> None:
        self._problem, self._copy, self._tolerance = problem, copy, tolerance

    def improvements(self, values: Array) -> list[Array]:
        """Points of the variables, the most promising first and the given one last."""
        if not len(self._problem.cases.falling) or not self._problem.is_bounded:
            return [values]
        found = [values]

        def keep(hit: Array) -> Refuted:
            found.append(hit)
            return Refuted({})

        problem = self._copy(keep)
        vars(problem)["circuit_and_places"] = self._problem.circuit_and_places
        attack, misses = Attack(problem), 0
        case, value = self._place(values)
        stride = max(self._tolerance, 1e-6 * abs(value), 1e-9)
        for _ in range(_ROUNDS):
            problem.cases.ceilings[problem.cases.falling] = value - stride
            if attack.search_from(found[-1], case, self._problem.box, _STEPS):
                earlier, (case, value) = value, self._place(found[-1])
                stride = (1 if misses else 4) * max(stride, earlier - value)
            elif (misses := misses + 1) == _MOST_MISSES or stride < self._tolerance / 16:
                break
            else:
                stride /= 6
        return [*found[:0:-1][:2], values]

    def _place(self, values: Array) -> tuple[int, float]:
        """The point's best case, and the largest of the falling rows there."""
        cases, rows = self._problem.cases, Run.at(self._problem.circuit, values[:, None]).rows
        case = int(cases.margins(rows).argmin())
        own = np.intersect1d(cases.rows_of(case), cases.falling)
        return case, float(rows[own].max()) if len(own) else 0.0
