"""nesalc beside other verifiers: one process with one thread for each instance, start-up included. Linux only."""

import contextlib
import csv
import os
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from nesalc.data.files import read_bytes
from tests.benchmarks.processor import family_seconds
from tests.benchmarks.suites import Score
from tests.support.commands import COMMAND, ENVIRONMENT

_STANDARD = ["verify", "{query}", "--network", "N={network}", "--timeout", "{timeout}"]
TOOLS = {
    "nesalc": [*COMMAND, *_STANDARD],
    "vibecheck": ["vibecheck", *_STANDARD],
    "Marabou": ["Marabou", "{network}", "{query}", "--verbosity", "0"],
}
_VERDICTS = {"unsat": "holds", "sat": "violated"}
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_FIELDS = ["suite", "instance", "tool", "clock", "limit", "expected", "verdict", "seconds", "remark"]
_POLL_SECONDS = 0.01


def installed():
    return [name for name, command in TOOLS.items() if shutil.which(command[0])]


@dataclass(frozen=True)
class Race:
    timeout: int
    # On a busy machine. Processor time is then limited and reported, and a tool is told this many times the limit.
    stretch: int | None = None
    log: Path | None = None  # A row for each run. A peer's run that is there already is not repeated.

    def score(self, tool, suite):
        results = [self._result(tool, suite, item) for item in suite.items]
        return Score(suite, results, sum(result["seconds"] for result in results))

    def _result(self, tool, suite, item):
        clock = "processor" if self.stretch else "wall"
        names = [suite.folder, " ".join(path.name for path in item.paths), tool, clock, str(self.timeout)]
        key = dict(zip(_FIELDS, names, strict=False))
        earlier = self._logged()
        for row in earlier:
            if tool != "nesalc" and key.items() <= row.items():
                return {"verdict": row["verdict"], "seconds": float(row["seconds"])}
        result = self._run(TOOLS[tool], item)
        if self.log:
            with self.log.open("a" if earlier else "w", newline="") as file:
                writer = csv.DictWriter(file, _FIELDS)
                if not earlier:
                    writer.writeheader()
                writer.writerow(key | {"expected": item.expected[0]["verdict"]} | result)
        return result

    def _logged(self):
        return list(csv.DictReader(self.log.read_text().splitlines())) if self.log and self.log.exists() else []

    def _run(self, template, item):
        with tempfile.TemporaryDirectory() as scratch:
            network, query, out, err = (Path(scratch, name) for name in ("network.onnx", "query.vnnlib", "out", "err"))
            for source, copy in zip(item.paths, (network, query), strict=True):
                copy.write_bytes(read_bytes(source))  # Not every tool reads gzip.
            told = self.timeout * (self.stretch or 1)
            seconds, status = self._wait(
                [word.format(network=network, query=query, timeout=told) for word in template], out, err
            )
            lines, log = (
                [line.strip() for line in each.read_text(errors="replace").splitlines()] for each in (out, err)
            )
        verdict = next((_VERDICTS[line] for line in lines if line in _VERDICTS and status is not None), "unknown")
        remark = "stopped at the limit" if status is None else " ".join(log[-1:] if status else lines[:1])[:160]
        return {"verdict": verdict, "seconds": round(seconds, 2), "remark": remark if verdict == "unknown" else ""}

    def _wait(self, command, out, err):
        """The seconds, and the exit status unless the tool outlasts the limit. Some ignore their own."""
        cores = sorted(os.sched_getaffinity(0))
        with out.open("wb") as stdout, err.open("wb") as stderr:
            started = time.perf_counter()
            process = subprocess.Popen(
                command,
                cwd=out.parent,
                env=ENVIRONMENT | _ONE_THREAD,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                preexec_fn=lambda: os.sched_setaffinity(0, cores[:1]),
            )
        try:
            while True:
                # It is left unreaped, so that its processor time can still be read.
                ended = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                seconds = family_seconds(process.pid) if self.stretch else time.perf_counter() - started
                if (
                    ended
                    or seconds > self.timeout
                    or time.perf_counter() - started > self.timeout * (self.stretch or 1)
                ):
                    return seconds, ended.si_status if ended else None
                time.sleep(_POLL_SECONDS * (20 if self.stretch else 1))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
