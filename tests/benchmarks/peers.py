"""nesalc beside other verifiers: one process for each instance, pinned to one core, start-up included. Linux only."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from nesalc.data.files import read_bytes
from tests.benchmarks.suites import Score
from tests.support.commands import COMMAND, ENVIRONMENT

_STANDARD = ["verify", "{query}", "--network", "N={network}", "--timeout", "{timeout}"]
_TOOLS = {
    "nesalc": [*COMMAND, *_STANDARD],
    "vibecheck": ["vibecheck", *_STANDARD],
    "Marabou": ["Marabou", "{network}", "{query}", "--verbosity", "0"],
}
_VERDICTS = {"unsat": "holds", "sat": "violated"}
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def installed():
    return [name for name, command in _TOOLS.items() if shutil.which(command[0])]


def race(tool, suite, timeout):
    if not suite.is_vnnlib:
        raise ValueError(f"peers read only VNN-LIB, and {suite.name} holds programs")
    results = [_run(_TOOLS[tool], item, timeout) for item in suite.items]
    return Score(suite, results, sum(result["seconds"] for result in results))


def _run(template, item, timeout):
    with tempfile.TemporaryDirectory() as scratch:
        network, query = Path(scratch, "network.onnx"), Path(scratch, "query.vnnlib")
        for source, copy in zip(item.paths, (network, query), strict=True):
            copy.write_bytes(read_bytes(source))  # Not every tool reads gzip.
        command = [word.format(network=network, query=query, timeout=timeout) for word in template]
        started = time.perf_counter()
        lines = _output(command, scratch, timeout).splitlines()
        seconds = time.perf_counter() - started
    verdicts = (_VERDICTS[line.strip()] for line in lines if line.strip() in _VERDICTS)
    return {"verdict": next(verdicts, "unknown"), "seconds": seconds}


def _output(command, folder, timeout):
    """Nothing, if the tool outlasts the limit. Some ignore their own."""
    core = min(os.sched_getaffinity(0))
    with subprocess.Popen(
        command,
        cwd=folder,
        env=ENVIRONMENT | _ONE_THREAD,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: os.sched_setaffinity(0, {core}),
    ) as process:
        try:
            return process.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            return ""
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
