"""`check --certify`, `--certificates` and `audit`, as a user runs them."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import nesalc as api
from nesalc.certify.script import Script
from nesalc.outcome import Outcome, Verdict
from tests.support.commands import nesalc
from tests.support.programs import FAMILY, write_gap_network, write_program


def check(*arguments):
    return nesalc("check", *arguments, "--jobs=1", "--format=json")


def audit(*arguments):
    return nesalc("audit", *arguments, "--jobs=1", "--format=json")


def field(run, name):
    return [result[name] for result in run.json["results"]]


@pytest.fixture
def program(tmp_path):
    return write_program(tmp_path)


def test_a_proof_is_certified_only_on_request(program):
    assert field(check(program), "certified") == [False]
    assert field(check(program, "--certify"), "certified") == [True]
    assert "holds, certified" in nesalc("check", program, "--certify", "-j1").out
    junit = ElementTree.fromstring(nesalc("check", program, "--certify", "-j1", "--format=junit").out)
    assert junit.find(".//testcase//property").attrib == {"name": "certified", "value": "true"}
    assert api.check(program, certify=True, jobs=1).results[0].certified


def test_a_certificate_is_bound_to_the_constants_and_the_weights(program, tmp_path):
    folder = ["--certificates", tmp_path / "proofs"]
    assert check(program, *folder).status == 0
    run = audit(program, *folder)
    assert (run.status, field(run, "certified"), field(run, "reason")) == (0, [True], [None])
    assert set(run.json["results"][0]) == {"file", "property", "instance", "certified", "reason", "seconds"}
    run = audit(program, *folder, "-D", "limit=3")
    assert (run.status, field(run, "reason")) == (1, ["there is no certificate"])
    write_gap_network(tmp_path / "f.onnx", scale=1.0000001)
    assert audit(program, *folder).status == 1
    assert audit(tmp_path / "absent.nesal", *folder).status == 2


def test_a_damaged_certificate_fails_the_audit_and_is_replaced_by_the_next_check(program, tmp_path):
    folder = ["--certificates", tmp_path / "proofs"]
    check(program, *folder)
    (path,) = folder[1].iterdir()
    path.write_bytes(path.read_bytes()[:-5])
    run = nesalc("audit", program, *folder, "-j1")
    assert run.status == 1 and "not certified" in run.out and "damaged" in run.out
    assert (check(program, *folder).status, audit(program, *folder).status) == (0, 0)


def test_a_family_shares_certificates(tmp_path):
    program, folder = write_program(tmp_path, FAMILY.replace("0.3, 0.6, 2", "0.6, 0.7, 2")), tmp_path / "proofs"
    run = check(program, "--certificates", folder, "-v")
    holding = [verdict == "holds" for verdict in run.verdicts]
    assert field(run, "certified") == holding and "by a sibling's certificate" in run.err
    assert field(audit(program, "--certificates", folder), "certified") == holding
    max(folder.iterdir(), key=lambda path: path.stat().st_size).unlink()
    assert sum(field(audit(program, "--certificates", folder), "certified")) < sum(holding)


def test_a_cached_proof_is_audited_again(program, tmp_path):
    cache = ["--cache", tmp_path / "cache"]
    check(program, *cache)
    first, second = (check(program, *cache, "--certify", "-v") for _ in range(2))
    assert field(first, "cached") == field(first, "certified") == field(second, "certified") == [True]
    assert "by the stored certificate" in second.err and "by the stored certificate" not in first.err


@pytest.mark.parametrize("flags", [["--backend=milp"], ["--backend=z3"], ["--cegar"]], ids=" ".join)
def test_other_routes_to_a_proof_are_certified(program, flags):
    assert field(check(program, "--certify", *flags), "certified") == [True]


def test_a_false_proof_becomes_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr("nesalc.backends.auto.Auto.solve", lambda *_: Outcome(Verdict.HOLDS, "native"))
    program = write_program(tmp_path)
    assert check(program, "-D", "limit=0.5").verdicts == ["holds"]
    run = check(program, "-D", "limit=0.5", "--certify", "--timeout=0.5")
    assert run.verdicts == ["unknown"] and "native proved it, but" in run.out


def test_a_certificate_of_our_own_that_is_rejected_is_a_fault(program, monkeypatch):
    monkeypatch.setattr("nesalc.certify.certifier.find_certificate", lambda *_: Script())
    run = check(program, "--certify")
    (reason,) = field(run, "reason")
    kept = Path(reason.split("report with ")[1].split(": ")[0])
    assert (run.status, kept.exists()) == (3, True) and "a fault in nesalc" in run.err
    shutil.rmtree(kept.parent)


def test_a_folder_that_cannot_hold_certificates_is_an_error(program):
    run = check(program, "--certificates", program)
    assert run.status == 2 and "cannot keep certificates here" in run.err
