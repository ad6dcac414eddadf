import shutil
from pathlib import Path

import pytest

from nesalc.driver.cache import Cache
from nesalc.driver.options import RunOptions
from nesalc.driver.run import run_instances
from tests.support.commands import nesalc
from tests.support.programs import FAMILY, FAMILY_VERDICTS, instances_of, write_gap_network, write_program
from tests.support.scripted import Scripted, scripts

SAMPLES = Path(__file__).with_name("samples")
THIRD = "property p(t: real): { 0 <= t <= 1 } { 3 * t != 1 }"


def check(program, *flags):
    run = nesalc("check", program, "--cache", program.parent / "cache", "--format", "json", *flags)
    return run.verdicts, {result.get("cached", False) for result in run.json["results"]}


def test_content_is_the_key(tmp_path):
    program = write_program(tmp_path, FAMILY)
    assert check(program) == (FAMILY_VERDICTS, {False})
    assert check(write_program(tmp_path, "# Moved.\n" + FAMILY, "q.nesal")) == (FAMILY_VERDICTS, {True})
    assert check(program, "--backend", "native") == (FAMILY_VERDICTS, {False})
    write_gap_network(tmp_path / "f.onnx", scale=100)
    assert check(program) == (["violated"] * 9, {False})


def test_the_samples_of_version_1(tmp_path):
    cache = Cache(tmp_path, RunOptions())
    third, empty = instances_of(THIRD + "\nproperty q(t: real): { 1 < t < 0 } { t > 5 }")
    shutil.copy(SAMPLES / "violated-v1.json", cache.path(third))
    shutil.copy(SAMPLES / "holds-v1.json", cache.path(empty))
    assert cache.recall(third).counterexample.exact == {"t": "1/3"}
    proof = cache.recall(empty)
    assert (proof.vacuous, proof.cegar.abstract, len(proof.diagnostics)) == (True, 2, 1)


@pytest.mark.parametrize(
    "damage", [("1/3", "1/4"), ("1/3", "1/0"), (": 1,", ": 2,"), ('"t"', '"u"'), ("}}", ""), ('"1/3"', "NaN")]
)
def test_a_damaged_entry_is_replaced(tmp_path, damage):
    options = RunOptions(cache=tmp_path)
    cache, (instance,) = Cache(tmp_path, options), instances_of(THIRD)
    cache.path(instance).write_text((SAMPLES / "violated-v1.json").read_text().replace(*damage))
    assert cache.recall(instance) is None
    assert [each.verdict for each in run_instances([instance], options)] == ["violated"]
    assert cache.recall(instance).cached


def test_no_verdict_of_another_release_is_believed(tmp_path, monkeypatch):
    program = write_program(tmp_path, THIRD)
    with monkeypatch.context() as patch:
        patch.setattr("nesalc.driver.cache.VERSION", "0.1.0")
        false_proof = Cache(tmp_path / "cache", RunOptions()).path(instances_of(THIRD)[0])
        false_proof.parent.mkdir()
        shutil.copy(SAMPLES / "holds-v1.json", false_proof)
        assert check(program) == (["holds"], {True})
    assert check(program) == (["violated"], {False})


def test_unknowns_are_not_kept(tmp_path):
    assert [each.verdict for each in run_instances(scripts("fine"), Scripted(cache=tmp_path))] == ["unknown"]
    assert not list(tmp_path.iterdir())


def test_an_unusable_folder_costs_no_result(tmp_path):
    program = write_program(tmp_path)
    run = nesalc("check", program, "--cache", program)
    assert run.status == 0
    assert "not cached" in run.err
