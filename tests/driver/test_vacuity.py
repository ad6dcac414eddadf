import pytest

from nesalc.driver.options import RunOptions
from nesalc.driver.result import Result
from nesalc.driver.run import run_instances
from nesalc.driver.vacuity import Vacuity
from nesalc.outcome import Budget, Outcome, Verdict
from tests.support.programs import instances_of


def proof_of(triple):
    (result,) = run_instances(instances_of(f"property p(x: real[2]): {triple}"), RunOptions())
    assert result.verdict == "holds"
    return result


@pytest.mark.parametrize(
    ("triple", "vacuous"),
    [
        ("{ 0 <= x <= 1 } { x[0] < 2 }", False),
        ("{ 1 <= x <= 1 } { x[0] < 2 }", False),
        ("{ 1 < x <= 1 } { x[0] > 2 }", True),
        ("{ false } { x[0] > 2 }", True),
        ("{ 0 <= x <= 1 and sum(x) > 3 } { x[0] > 2 }", True),
        ("{ 0 <= x <= 1 } { sum(x) > 3 -> x[0] > 2 }", True),
        ("{ 0 <= x <= 1 } { sum(x) > 1.5 -> x[0] > 0.25 }", False),
    ],
)
def test_vacuity(triple, vacuous):
    result = proof_of(triple)
    assert result.vacuous is vacuous
    assert len(result.diagnostics) == vacuous


def test_an_impossible_guard_only_warns():
    result = proof_of("{ 0 <= x <= 1 } { (x[0] > 0.5 -> sum(x) > 0.25) and (sum(x) > 3 -> x[1] < 0) }")
    assert result.vacuous is False
    (warning,) = result.diagnostics
    assert "sum(x) > 3" in warning.message


@pytest.mark.parametrize(("verdict", "vacuous", "searches"), [("holds", True, 1), ("unknown", None, 3)])
def test_siblings_share_an_answer_but_not_the_lack_of_one(verdict, vacuous, searches):
    asked = []
    vacuity = Vacuity(lambda query, _: asked.append(query) or Outcome(Verdict(verdict), "any"))
    for each in instances_of("property p(x: real[2]) for n in range(3): { 0 <= x <= 1 } { sum(x) > 3 -> x[0] > n }"):
        assert vacuity.of_proof(each, Result.of(each, Outcome(Verdict.HOLDS, "any")), Budget.of(9)).vacuous is vacuous
    assert len(asked) == searches
