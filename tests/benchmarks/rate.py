"""How near the first pass of bounds comes to the machine's rate for one large matrix product. One core, doubles."""

import math
import time
import timeit
from contextlib import ExitStack, contextmanager
from itertools import product
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from nesalc.analysis.simplify import violation
from nesalc.bounds.maps import Convolution, Matrix
from nesalc.bounds.root import Root
from nesalc.engine.problem import Problem
from nesalc.outcome import Budget
from tests.benchmarks.page import Table

_SIDE = 1500


@contextmanager
def counting(tally):
    """Each dense product and convolution adds its multiplications to the list."""

    def counted(method):
        def call(linear_map, columns):
            pixels = math.prod(linear_map.geometry.target[1:]) if isinstance(linear_map, Convolution) else 1
            tally.append(linear_map.weight.size * pixels * columns.shape[1])
            return method(linear_map, columns)

        return call

    with ExitStack() as stack:
        for kind, name in product((Matrix, Convolution), ("push", "pull")):
            stack.enter_context(patch.object(kind, name, counted(getattr(kind, name))))
        yield


def _row(suite, best):
    query = suite.instances()[0].query
    problem, endless, tally = Problem.of(query, violation(query)), Budget(np.inf), []
    with counting(tally):
        started = time.perf_counter()
        Root.of(problem.circuit, problem.box, "cpu", endless).row_bounds(endless)
        seconds = time.perf_counter() - started
    speed = sum(tally) / seconds
    return [suite.name, f"{seconds:.2f}", f"{speed / 1e9:.1f}", f"{best / 1e9:.1f}", f"{speed / best:.0%}"]


def rate(suites, args):
    """For the first instance of each suite."""
    square = np.ones((_SIDE, _SIDE))
    with threadpool_limits(1):
        best = _SIDE**3 / min(timeit.repeat(lambda: square @ square, number=1))
        rows = [_row(suite, best) for suite in suites]
    return Table(["Suite"], ["Seconds", "Billion multiplications a second", "In one large product", "Share"], rows)
