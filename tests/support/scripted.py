"""A backend that misbehaves on request, and ways to watch the processes that run it."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

from nesalc.driver.options import RunOptions
from nesalc.outcome import Outcome, Verdict
from tests.support.programs import instances_of


def scripts(*names):
    """An instance for each name, which tells `Scripted` what to do."""
    return instances_of("\n".join(f"property {name}({name}: real): {{ true }} {{ {name} < 0 }}" for name in names))


@dataclass(frozen=True)
class Scripted(RunOptions):
    """Its backend answers `unknown`, with what it saw as the reason."""

    log: Path | None = None  # Where a hanging worker writes its own process's id and its solver's.

    def make_backend(self):
        return self

    def solve(self, query, budget):
        reason = None
        match query.inputs[0].name:
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "memory":
                raise MemoryError
            case "bug":
                raise KeyError("bug")
            case "hang":
                self._hang()
            case "greedy":
                wait_until(lambda: budget.cores() == self.jobs)
            case "blas":
                reason = f"{max((each['num_threads'] for each in threadpool_info()), default=1)} thread"
        return Outcome(Verdict.UNKNOWN, "scripted", reason=reason or f"{budget.cores()} cores")

    def _hang(self):
        solver = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
        self.log.write_text(f"{os.getpid()} {solver.pid}")
        solver.wait()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
