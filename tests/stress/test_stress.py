from dataclasses import replace

import pytest

from nesalc.outcome import Outcome, Verdict
from tests.stress.__main__ import main
from tests.stress.checks import CHECKS
from tests.stress.trial import run_trial


@pytest.mark.parametrize("seed", range(16))
def test_every_check_agrees_with_the_oracle(seed):
    findings = run_trial(seed, CHECKS)
    assert [each for each in findings if each.disagreement] == []
    assert [each for each in findings if each.unknown and each.check in ("auto", "z3", "cegar")] == []


def test_the_command_counts_its_checks(capsys):
    assert main(["--queries=12", "--seed=100", "--jobs=1", "--each=2", "--checks", "auto", "z3", "native"]) == 0
    summary = capsys.readouterr().out.splitlines()[-1]
    assert summary.startswith("12 queries, 24 checks") and summary.endswith(", 0 disagreements")


def test_a_false_proof_is_noticed_and_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("nesalc.backends.auto.Auto.solve", lambda *_: Outcome(Verdict.HOLDS, "auto"))
    faults = [each for seed in range(8) for each in run_trial(seed, ["auto"], tmp_path) if each.disagreement]
    assert "a false property was proved" in [each.disagreement for each in faults]
    assert (tmp_path / str(faults[0].seed) / "query.nesal").exists()


def test_a_false_witness_is_noticed(monkeypatch):
    def misplaced(instance, folder):
        origin = {each.name: [0] * each.size for each in instance.query.inputs}
        return replace(CHECKS["z3"](instance, folder), witness=origin)

    monkeypatch.setitem(CHECKS, "misplaced", misplaced)
    findings = [each for seed in range(4) for each in run_trial(seed, ["misplaced"])]
    assert any("is no counterexample" in (each.disagreement or "") for each in findings)
