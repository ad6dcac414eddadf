"""Leading each search straight to the counterexample.

Every branch that says something false of it is dropped, as if proved. So a search reaches the depth where its bounds
are tight in a few steps, and one wrong bound or split anywhere on the way ends in a proof. A search that is not
known here runs as it is.
"""

from contextlib import ExitStack, contextmanager
from functools import cache, partial
from unittest.mock import patch

import numpy as np

from nesalc.engine.boxes import BoxSearch
from nesalc.engine.neurons import NeuronSearch
from nesalc.engine.problem import Problem
from nesalc.engine.simplex import SimplexSearch
from nesalc.engine.tightening import TighteningSearch
from tests.stress.planted.points import ROUNDED, Values, in_variables, stage_values


@contextmanager
def guided(point):
    guide = _Guide(point)
    filters = [
        (BoxSearch, "expand", guide.among_boxes),
        (NeuronSearch, "expand", guide.among_splits),
        (TighteningSearch, "expand", guide.among_splits),
        (SimplexSearch, "_children", guide.among_nodes),
    ]
    with ExitStack() as stack:
        stack.enter_context(patch.object(Problem, "of", partial(guide.note, Problem.of)))
        for search, name, keep in filters:
            stack.enter_context(patch.object(search, name, _filtered(getattr(search, name), keep)))
        yield


def _filtered(method, keep):
    return lambda search, *arguments: keep(search, method(search, *arguments))


def _stacked(values):
    return Values(*map(np.vstack, zip(*values, strict=True)))


class _Guide:
    def __init__(self, point):
        self._point, self._arguments = point, cache(self._arguments)
        self._problems = {}  # By their cases.

    def note(self, make, *arguments):
        if (problem := make(*arguments)) is not None:
            self._problems[problem.cases] = problem
        return problem

    def _arguments(self, problem, circuit):
        """Each stage's at the point, and the cases that the point may be in."""
        if (variables := in_variables(problem, self._point)) is None:
            return None, np.zeros(len(problem.cases), bool)
        arguments, _ = stage_values(circuit, variables, ROUNDED)
        return arguments, problem.cases.margins(1.0 * (-arguments[-1]).are_below(0))[:, 0] == 0

    def among_boxes(self, search, boxes):
        arguments, cases = self._arguments(search._problem, search._circuits[False])
        if not cases.any():
            return boxes.take(slice(0))
        is_lost = arguments[0].are_outside(boxes.lower, boxes.upper).any(axis=0)
        is_lost |= _stacked(arguments).are_outside(boxes.known_lower, boxes.known_upper).any(axis=0)
        return boxes.take(np.flatnonzero(~is_lost & boxes.is_open[cases].any(axis=0))[-2:])

    def among_splits(self, search, splits):
        arguments, cases = self._arguments(self._problems[search._cases], search._root.circuit)
        if not cases.any():
            return splits.take(slice(0))
        is_lost = _stacked(arguments[index] for index in search._arguments).are_outside(splits.lower, splits.upper)
        is_lost[search._rows] &= splits.sides[search._rows] != 0
        return splits.take(np.flatnonzero(~is_lost.any(axis=0) & cases[splits.case]))

    def among_nodes(self, search, nodes):
        arguments, cases = self._arguments(search._problem, search._root.circuit)
        if not (nodes and cases[nodes[0].case]):
            return []
        relus = _stacked(arguments[index] for index in search._root.unstable)
        first, second = map(relus.take, search._program(nodes[0].case)._twins)
        gates = _stacked([relus, Values(second.middle - first.middle, second.doubt + first.doubt)]).take((..., 0))
        return [node for node in nodes if not gates.are_outside(*node.bounds).any()]
