import time

import pytest

from nesalc.backends.auto import Auto
from nesalc.driver.conjuncts import ByConjunct, independent_goals
from nesalc.ir import logic
from nesalc.outcome import Budget, Outcome, Progress, Verdict
from nesalc.replay.confirm import confirm
from tests.support.programs import instances_of, write_gap_network


@pytest.fixture
def query_of(tmp_path):
    write_gap_network(tmp_path / "f.onnx")
    start = 'network f = "f.onnx" property p(x): { 0 <= x <= 1 } a <- f(x) b <- f(2 * x) c <- f(3 * x)'
    return lambda goal: instances_of(f"{start} {{ {goal} }}", tmp_path)[0].query


@pytest.mark.parametrize(
    ("goal", "count"),
    [
        ("a < 2 and b < 3 and c < 4", 3),
        ("a < 2 and b < 3 and a > -1", 2),
        ("a < 2 and b < 3 and c < 4 and a - c < 1", 2),
        ("a < b and b < c", 1),
        ("a < 2 or b < 3", 1),
        ("x < 2 and a < 2 and b < 3 and x > -1", 2),
    ],
)
def test_groups_cover_the_goal(query_of, goal, count):
    query = query_of(goal)
    goals = independent_goals(query)
    assert len(goals) == count
    assert {part for each in goals for part in logic.conjuncts(each)} == set(logic.conjuncts(query.goal))


@pytest.mark.parametrize("cores", [1, 2, 3])
def test_verdicts(query_of, cores):
    budget = Budget(time.monotonic() + 60, lambda: cores)
    assert ByConjunct(Auto()).solve(query_of("a < 1.5 and b < 2.5 and c < 3.5"), budget).verdict == "holds"
    query = query_of("a < 1.5 and b < 2.5 and c < 2.5")
    assert confirm(query, ByConjunct(Auto()).solve(query, budget).witness)


class StuckOnOne:
    def __init__(self, goal):
        self.goal = goal

    def solve(self, query, budget):
        if query.goal != self.goal:
            return Auto().solve(query, Budget.of(60))
        while budget.remaining > 0:
            time.sleep(0.01)
        return Outcome(Verdict.UNKNOWN, "stuck", reason="stuck", progress=Progress(2.0, 0.5))


@pytest.mark.parametrize("cores", [1, 2])
def test_a_hard_part_hides_no_violation(query_of, cores):
    backend = ByConjunct(StuckOnOne(query_of("a < 2").goal))
    budget = Budget(time.monotonic() + 6, lambda: cores)
    assert backend.solve(query_of("a < 2 and b < 1"), budget).verdict == "violated"


def test_one_unknown_part_leaves_the_whole_unknown(query_of):
    outcome = ByConjunct(StuckOnOne(query_of("a < 2").goal)).solve(query_of("b < 3 and a < 2"), Budget.of(0.2))
    assert (outcome.verdict, outcome.reason, outcome.progress) == ("unknown", "stuck", Progress(2.0, 0.5))
