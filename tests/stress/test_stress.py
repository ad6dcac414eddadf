from dataclasses import replace
from fractions import Fraction

import pytest

from nesalc.ops.piecewise import _Triangle
from nesalc.outcome import Outcome, Verdict
from tests.stress.__main__ import main
from tests.stress.checks import CHECKS
from tests.stress.trial import run_trial
from tests.support.random_queries import random_case

FALSE_PROOF = "a false property was proved"
PATIENT, HASTY = 60, 0.4  # Seconds. A check that runs out of time is unknown, which is no disagreement.


def disagreements(seeds, checks, seconds=PATIENT, keep=None):
    findings = (each for seed in seeds for each in run_trial(seed, checks, seconds, keep))
    return (each.disagreement for each in findings if each.disagreement)


@pytest.mark.parametrize("seed", range(1, 5))
def test_every_check_agrees_with_the_oracle(seed):
    assert list(disagreements([seed], CHECKS, HASTY)) == []


@pytest.mark.parametrize("seed", [seed for seed in range(10, 34) if not random_case(seed).triple.is_curved])
def test_auto_decides_a_piecewise_linear_query_as_the_oracle_does(seed):
    (finding,) = run_trial(seed, ["auto"], PATIENT)
    assert (finding.unknown, finding.disagreement) == (None, None)


@pytest.mark.parametrize(
    ("seed", "check"), [(10640, "emit-marabou"), (13710, "marabou"), (13819, "marabou"), (20310, "emit-marabou")]
)
def test_an_earlier_disagreement_is_gone(seed, check):
    if check not in CHECKS:
        pytest.skip("Marabou is not installed")
    assert list(disagreements([seed], [check])) == []


def test_the_command_counts_its_checks(capsys):
    assert main(["--queries=4", "--seed=100", "--jobs=1"]) == 0
    summary = capsys.readouterr().out.splitlines()[-1]
    assert summary.startswith("4 queries, 8 checks") and summary.endswith(", 0 disagreements")


def test_a_false_proof_is_noticed_and_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("nesalc.backends.auto.Auto.solve", lambda *_: Outcome(Verdict.HOLDS, "auto"))
    assert FALSE_PROOF in disagreements(range(8), ["auto"], keep=tmp_path)
    assert list(tmp_path.glob("*/query.nesal"))


def test_a_false_witness_is_noticed(monkeypatch):
    def misplaced(question):
        origin = {each.name: [Fraction(0)] * each.size for each in question.instance.query.inputs}
        return replace(CHECKS["z3"](question), witness=origin)

    monkeypatch.setitem(CHECKS, "misplaced", misplaced)
    assert "the witness is no counterexample" in disagreements(range(8), ["misplaced"])


def test_a_bound_that_is_slightly_too_tight_is_noticed(monkeypatch):
    sound = _Triangle._chord.func
    monkeypatch.setattr(
        _Triangle, "_chord", property(lambda self: sound(self)._replace(offset=0.99 * sound(self).offset))
    )
    assert FALSE_PROOF in disagreements([106, 139, 148], ["bounds"])
