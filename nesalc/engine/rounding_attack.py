"""The search for inputs at which only rounding breaks a property. It has no gradient, so it asks the runtime itself."""

import numpy as np

from nesalc import work
from nesalc.analysis.evaluate import evaluate
from nesalc.engine.problem import Problem
from nesalc.engine.steps import Refuted
from nesalc.floats.rounding import Bounds
from nesalc.ir import logic
from nesalc.ir.exact import Array
from nesalc.replay.floats import Columns, runtime_results

_POINTS, _FEWEST_POINTS = 48, 4
_MOST_CONFIRMED = 3
_WORK_PER_ROUND, _WORK_PER_RUN = 1e-3, 4e-5


class RoundingAttack:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._random = problem, np.random.default_rng(0)

    def around(self, closest: Array, box: Bounds) -> Refuted | None:
        """Points at all distances from the one whose real margin is least: each is rounded differently."""
        problem, query, size = self._problem, self._problem.query, len(box.lower)
        count = int(np.clip(2**26 // problem.circuit.cost, _FEWEST_POINTS, _POINTS))
        centre = closest[:, None] if len(closest) else box.middle
        distances = np.exp(self._random.uniform(-14, 2, count)).clip(max=1) * (np.arange(count) > 0)
        points = (centre + distances * self._random.uniform(-1, 1, (size, count)) * box.width).clip(*box)
        work.charge(_WORK_PER_ROUND + _WORK_PER_RUN * count * len(query.calls))
        problem.circuit.charge(count, calls=12)
        joined = evaluate([problem.substitution.inputs], {problem.substitution.variables: points})
        parts = np.split(joined[problem.substitution.inputs], np.cumsum([each.size for each in query.inputs]))
        inputs: Columns = dict(zip(query.inputs, parts, strict=False))
        if (results := runtime_results(query, inputs)) is None:
            return None
        post = logic.implies(query.premise, query.goal)
        suspects = np.flatnonzero(~evaluate([post], inputs | results)[post])
        found = (problem.refutation_near(points[:, column]) for column in suspects[:_MOST_CONFIRMED])
        return next(filter(None, found), None)
