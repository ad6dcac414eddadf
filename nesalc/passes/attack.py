"""The engine's attack alone, for its counterexample or else for the points that came closest."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.analysis.simplify import violation
from nesalc.engine.attack import Attack
from nesalc.engine.cases import regions_of
from nesalc.engine.problem import Problem
from nesalc.ir.exact import Array
from nesalc.ir.query import Point, Query
from nesalc.outcome import Budget

_MOST_REGIONS = 8
_STEPS = (20, 50, 60)  # Of each descent, in successive rounds.


class Strike(NamedTuple):
    witness: Point | None  # Confirmed over the reals.
    closest: Array  # [joined inputs, points]


def strike(query: Query, budget: Budget, rounds: int = 1) -> Strike:
    closest = [np.zeros((sum(each.size for each in query.inputs), 0))]
    for region in islice(regions_of(violation(query), query.inputs), _MOST_REGIONS):
        if (problem := Problem.of(query, region)) is None or not problem.is_bounded:
            continue
        attack, inputs = Attack(problem), problem.substitution.inputs
        starts = int(np.clip(2**24 // problem.circuit.cost, 16, 128))
        for turn in range(rounds):
            if found := attack.search(problem.box, starts, _STEPS[min(turn, len(_STEPS) - 1)], budget):
                return Strike(
                    found.witness, np.concatenate([found.witness[x.name].floats for x in query.inputs])[:, None]
                )
        if attack.least_margin < math.inf:
            closest.append(evaluate([inputs], {problem.substitution.variables: attack.closest[:, None]})[inputs])
    return Strike(None, np.hstack(closest))
