import signal
import sys
import time

import psutil
import pytest

from tests.support.commands import start
from tests.support.programs import write_hard_program, write_program
from tests.support.scripted import has_ended, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these use signals and /dev/full")


def hear_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell ignores them for a job in the background.


def test_interrupts_in_quick_succession_are_one(tmp_path):
    program = write_hard_program(tmp_path)
    with start("check", program, program, "--jobs", "2", preexec_fn=hear_interrupts) as process:
        assert "easy" in process.stdout.readline() + process.stdout.readline()
        workers = psutil.Process(process.pid).children(recursive=True)
        for pause in (0.0005, 0.002, 0.01, 0.01, 0):
            process.send_signal(signal.SIGINT)
            time.sleep(pause)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, "not finished" in out, "Traceback" in err) == (130, True, False)
    wait_until(lambda: all(has_ended(each.pid) for each in workers))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process(tmp_path, stop):
    with start("check", write_hard_program(tmp_path), "--jobs", "1", preexec_fn=hear_interrupts) as process:
        assert "easy" in process.stdout.readline() + process.stdout.readline()
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        out, err = process.communicate()
    assert workers
    wait_until(lambda: all(has_ended(each.pid) for each in workers))
    assert "Traceback" not in err
    if stop != signal.SIGKILL:
        assert process.returncode == 130
        assert "1 holds, 1 not finished" in out


def test_a_closed_pipe_is_quiet(tmp_path):
    with start("check", write_program(tmp_path)) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_full_disk_is_an_error(tmp_path):
    with open("/dev/full", "w") as full, start("check", write_program(tmp_path), stdout=full) as process:
        (message,) = process.stderr.read().splitlines()
        assert ("No space left" in message, process.wait()) == (True, 2)
