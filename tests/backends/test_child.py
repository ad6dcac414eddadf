"""Whatever a solver does, it costs one verdict and leaves no process."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from nesalc.backends import child
from nesalc.backends.child import run_in_child
from nesalc.outcome import OUT_OF_TIME, Budget, Outcome, Verdict
from tests.support.commands import ENVIRONMENT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tests fork, and read /proc")

PROOF = Outcome(Verdict.HOLDS, "solver")


def hang(path):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    path.write_text(str(os.getpid()))
    time.sleep(600)
    yield PROOF


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_the_deadline_kills_a_solver_that_ignores_signals(tmp_path):
    outcome = run_in_child(partial(hang, tmp_path / "pid"), "solver", Budget.of(1))
    assert (outcome.verdict, outcome.reason) == (Verdict.UNKNOWN, OUT_OF_TIME)
    assert not any(is_running(int(path.read_text())) for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "solver crashed or ran out of memory (Killed)"),
        (lambda: os._exit(7), "solver crashed or ran out of memory (exit status 7)"),
        (lambda: bytearray(2**60), "solver ran out of memory"),
        (lambda: 1 / 0, "solver failed: ZeroDivisionError('division by zero')"),
    ],
)
def test_a_fault_gives_unknown_with_its_cause(fault, reason):
    assert run_in_child(fault, "solver", Budget.of(60)) == Outcome(Verdict.UNKNOWN, "solver", reason=reason)


@pytest.mark.parametrize("fault", [lambda: os._exit(1), lambda: 1 / 0, lambda: time.sleep(600)])
def test_an_answer_survives_a_fault_while_it_is_improved(fault):
    def work():
        yield PROOF
        fault()

    assert run_in_child(work, "solver", Budget.of(600)) == PROOF


def test_a_solver_cannot_write_into_a_report(capfd):
    def work():
        os.write(1, b"noise")
        os.write(2, b"noise")
        yield PROOF

    assert run_in_child(work, "solver", Budget.of(float("inf"))) == PROOF
    assert capfd.readouterr() == ("", "")


def test_a_solver_dies_with_its_parent(tmp_path):
    script = """
import os, time
from nesalc.backends.child import run_in_child
from nesalc.outcome import Budget
run_in_child(lambda: (os.mkdir(str(os.getpid())), time.sleep(600)), "solver", Budget.of(600))
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=ENVIRONMENT) as parent:
        started = eventually(lambda: list(tmp_path.iterdir()))
        parent.kill()
    assert started and eventually(lambda: not is_running(started[0].name))


def test_the_way_for_platforms_that_cannot_fork(monkeypatch):
    monkeypatch.setattr(child, "START_METHOD", "spawn")
    assert run_in_child(partial(list, [PROOF]), "solver", Budget.of(60)) == PROOF
