"""Random clauses, as disjunctions and as a network of gates, against enumeration."""

import itertools

import numpy as np
import pytest

from nesalc.engine.decide import decide
from nesalc.engine.strategy import Options
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, Input
from nesalc.ir.query import Query
from nesalc.outcome import Budget, Verdict
from tests.support.certificates import constant, find_proof, objection, records_of, within

SIZE = 9
X = Input("x", (SIZE,))
CORNERS = np.array(list(itertools.product([-1, 1], repeat=SIZE)))


def clauses_until_none_is_left(seed):
    """Rows of signs. Without the last, some corner meets them all."""
    random, rows = np.random.default_rng(seed), np.zeros((0, SIZE))
    while (CORNERS @ rows.T > -3).all(axis=1).any():
        rows = np.vstack([rows, random.permutation([*random.choice([-1, 1], 3), *[0] * (SIZE - 3)])])
    return rows


def as_disjunctions(rows):
    def some(row):
        picked = build.scale(build.gather(X, np.flatnonzero(row)), Exact(-row[row != 0]))
        return logic.atom(picked, True, every=False)

    return logic.conjoin(map(some, rows))


def as_gates(rows):
    """On the box from -1 to 1, the sum is zero just at the corners that meet every clause."""
    hidden = build.add(
        build.dense(Exact(np.vstack([-rows, np.eye(SIZE), -np.eye(SIZE)])), X),
        constant([-1] * len(rows) + [0] * 2 * SIZE),
    )
    total = build.dense(Exact(np.array([[1.0] * len(rows) + [-1.0] * 2 * SIZE])), build.relu(hidden))
    return logic.conjoin([within(X, -1, 1), logic.less(total, constant([-SIZE]), False)])


@pytest.mark.parametrize("spelt", [as_disjunctions, as_gates])
@pytest.mark.parametrize("seed", range(3))
def test_learning_refutes_what_has_no_solution_and_nothing_else(seed, spelt):
    rows = clauses_until_none_is_left(seed)
    impossible, possible = spelt(rows), spelt(rows[:-1])
    verdicts = [
        decide(Query((X,), each, FALSE), Budget(np.inf), Options(only="logic")).verdict
        for each in (impossible, possible)
    ]
    assert verdicts == [Verdict.HOLDS, Verdict.VIOLATED]
    proof = find_proof(impossible, "learning", steps=20_000)
    assert "suppose" in {record["step"] for record in records_of(proof, impossible)}
    assert objection(impossible, proof) is None
    assert objection(possible, proof) is not None
    assert find_proof(possible, "learning", steps=600) is None
