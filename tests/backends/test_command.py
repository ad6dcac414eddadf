"""The backend that runs another verifier: nesalc itself, and scripts that misbehave."""

import os
import shlex
import sys
import time
from pathlib import Path

import pytest
import vnnlib

from nesalc.backends.registry import make_backend
from nesalc.diagnostics import InputError
from nesalc.outcome import OUT_OF_TIME, Budget, Verdict
from tests.support.commands import ENVIRONMENT, nesalc
from tests.support.programs import instances_of, write_gap_network

PROGRAM = 'network f = "f.onnx" property p(x) for top in [0.5, 1.5]: { 0 <= x <= 1 } y <- f(x) { y <= top }'


@pytest.fixture
def false_query(tmp_path):
    write_gap_network(tmp_path / "f.onnx")
    return instances_of(PROGRAM, tmp_path)[0].query


@pytest.fixture
def scripted(tmp_path):
    def scripted(code):
        script = tmp_path / "a verifier; true.py"
        script.write_text(f"import os, shutil, subprocess, sys, time\n{code}")
        return make_backend(f"command:{shlex.join([sys.executable, str(script)])}")

    return scripted


def test_nesalc_can_be_its_own_backend(tmp_path, monkeypatch, false_query):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT.get("PYTHONPATH", ""))
    (tmp_path / "p.nesal").write_text(PROGRAM)
    backend = f"command:{shlex.quote(sys.executable)} -m nesalc"
    violated, holds = nesalc("check", tmp_path / "p.nesal", "--backend", backend, "--format=json", "-j1").json[
        "results"
    ]
    assert (violated["verdict"], violated["counterexample"]["replayed"]) == ("violated", True)
    assert (holds["verdict"], holds["backend"]) == ("holds", backend)
    assert any("rests on the word of" in note and "-m nesalc" in note for note in holds["notes"])


def test_the_standards_own_parser_reads_the_query(tmp_path, scripted, false_query):
    code = f"shutil.copy(sys.argv[2], {str(tmp_path / 'seen')!r}); print(*sys.argv[1::2], sys.argv[6])"
    assert "verify --network --timeout 30" in scripted(code).solve(false_query, Budget.of(30)).reason
    [network] = vnnlib.parse_query_file(str(tmp_path / "seen")).networks
    assert list(network.inputs[0].shape) == [1, 2]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (r"print('sat\nX real [1,2]\n0.5\n0.5\nY real [1,1]\n9')", "does not break the property"),
        (r"print('sat\nX real [1,2]\nnan\ninf')", "does not break the property"),
        (r"print('sat\nX real [1,2]\n1')", "without values"),
        (r"print('sat\nX real [1,2]\none\ntwo')", "without values"),
        ("print('unknown')", "answered `unknown`"),
        ("print('timed-out')", OUT_OF_TIME),
        ("print('unsat'); sys.exit('no licence')", "exit status 1): 'no licence'"),
        (r"print('perhaps\nunsat')", "gave no answer"),
        (r"os.write(1, b'\xff\x1b[2J')", r"\x1b[2J"),
    ],
)
def test_only_a_clean_proof_or_a_real_counterexample_is_believed(scripted, false_query, code, reason):
    outcome = scripted(code).solve(false_query, Budget.of(60))
    if outcome.witness is not None:  # What is not finite is moved into the box, where it may well break the property.
        assert "nan" in code and abs(outcome.witness["x"].floats @ [1, -1]) > 0.5
    else:
        assert outcome.verdict is Verdict.UNKNOWN and reason in outcome.reason


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_deadline_ends_the_command_and_its_children_and_removes_its_files(tmp_path, scripted, false_query):
    record = tmp_path / "record"
    code = f"""child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
print(os.getpid(), child.pid, sys.argv[2], file=open({str(record)!r}, "w"), flush=True); time.sleep(600)"""
    for seconds in (1, 4, 16):  # Until it has had the time to start.
        assert scripted(code).solve(false_query, Budget.of(seconds)).reason == OUT_OF_TIME
        if record.exists() and record.read_text():
            break
    *pids, query = record.read_text().split(maxsplit=2)
    for _ in range(200):
        time.sleep(0.05 * any(map(is_running, pids)))
    assert not any(map(is_running, pids)) and not os.path.exists(query.strip())


def test_what_the_format_cannot_say_is_unknown(tmp_path, scripted, false_query):
    query = instances_of(PROGRAM.replace("0 <= x <= 1", "0 <= x"), tmp_path)[0].query
    assert "unbounded" in scripted("print('unsat')").solve(query, Budget.of(60)).reason


@pytest.mark.parametrize(
    ("line", "message"), [("", "no command"), ("'open", "cannot be read"), ("no-such-verifier", "no program")]
)
def test_a_faulty_command_is_explained(line, message):
    with pytest.raises(InputError, match=message):
        make_backend(f"command:{line}")
