import numpy as np
import pytest

from nesalc import ops
from nesalc.engine.strategy import SEARCHES
from tests.stress.planted import certified, seeding
from tests.stress.planted.__main__ import main
from tests.stress.planted.checks import CHECKS, PROVED_AWAY
from tests.stress.planted.errors import ERRORS, MENDED
from tests.stress.planted.planting import FEWEST_NEURONS, HAIR, MOST_NEURONS, plant
from tests.stress.planted.steps import Operator, as_fraction, in_order
from tests.stress.planted.trial import run_trial


@pytest.mark.parametrize("check", CHECKS)
def test_no_counterexample_is_proved_away(check):
    assert [run_trial(seed, check, neurons=60).fault for seed in (1, 2, 3)] == [None] * 3


@pytest.mark.parametrize("search", [each for each in SEARCHES if each != "logic"])
def test_each_search_gets_branches_to_bound(search):
    assert any(run_trial(seed, search, 0.1, neurons=FEWEST_NEURONS, radius=0.1).branches for seed in range(8))


def test_every_operator_occurs_and_each_goal_is_broken_by_a_hair():
    missing = set(ops.catalogue())
    for seed in range(200):
        planted = plant(seed, names={"relu", *sorted(missing)[:3]}, is_piecewise=False, neurons=80)
        excess = as_fraction(planted.values[planted.goal.step][0]) - planted.goal.thresholds[0]
        assert np.isclose(float(excess) / planted.range, HAIR, atol=0)
        assert FEWEST_NEURONS <= planted.neurons <= MOST_NEURONS
        missing -= {step.op.name for step in in_order([planted.goal.step]) if isinstance(step, Operator)}
        if not missing:
            break
    assert not missing


@pytest.mark.parametrize("file", ["bounds/inputs.py", "engine/problem.py", "lp/relaxation.py", "ops/piecewise.py"])
def test_a_seeded_error_is_noticed(file):
    error = next(each for each in ERRORS if each.file == file)
    assert seeding.first_notice(error._replace(wishes={"neurons": 60} | error.wishes), range(40))


def test_a_seeded_error_gets_no_certificate():
    error = next(each for each in ERRORS if each.file == "ops/piecewise.py")
    error = error._replace(wishes={"neurons": 60} | error.wishes)
    assert certified.certified_seeds(error, [seeding.first_notice(error, range(40)).seed], amount=0.02) == []


def test_a_lenient_auditor_would_be_noticed(monkeypatch):
    monkeypatch.setattr("nesalc.audit.bound._lower_bound", lambda values: values + 1)
    error = MENDED[0]._replace(wishes={"neurons": 60})
    assert any(certified.certified_seeds(error, [seed]) for seed in range(12))


def test_the_command_counts_its_cases(capsys):
    assert main(["--cases=2", "--seed=1", "--jobs=1"]) == 0
    summary = capsys.readouterr().out.splitlines()[-1]
    assert summary.startswith("2 cases of") and summary.endswith(", 0 faults")


def test_a_search_that_drops_its_branches_is_noticed(monkeypatch):
    monkeypatch.setattr("nesalc.engine.boxes.BoxSearch.expand", lambda _, boxes, budget: boxes.take(slice(0)))
    assert PROVED_AWAY in (run_trial(seed, "boxes", assumptions=[]).fault for seed in range(12))
