"""Running nesalc on a whole suite."""

import json
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from tests.benchmarks.processor import ProcessorBudget
from tests.benchmarks.suites import Score
from tests.support.commands import COMMAND, ENVIRONMENT


def check(suite, timeout, *flags):
    """One `nesalc check` for the suite, on every core."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [*COMMAND, "check", *suite.files(Path(scratch)), "--format=json", f"--timeout={timeout}", *flags]
        started = time.perf_counter()
        run = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    if run.returncode not in (0, 1, 3) or not run.stdout:
        raise RuntimeError(f"nesalc failed on {suite.name}:\n{run.stderr}")
    return Score(suite, json.loads(run.stdout)["results"], seconds)


def save(score, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"results": score.results, "wall_seconds": score.seconds}))


def recall(suite, path):
    """From a file of `save`, or from nesalc's own JSON, which has no wall time."""
    document = json.loads(path.read_text())
    return Score(suite, document["results"], document.get("wall_seconds"))


def solve_each(suite, timeout, backends, jobs):
    """A score for each backend, in processor time. An instance has one core, and loading is not timed."""
    with ProcessPoolExecutor(jobs, initializer=_prepare_worker) as pool:
        parts = [replace(suite, items=(item,)) for item in suite.items]
        futures = [[pool.submit(_solve, part, timeout, backend) for part in parts] for backend in backends]
        results = [[result for future in own for result in future.result()] for own in futures]
    return [Score(suite, own, sum(result["seconds"] for result in own)) for own in results]


def _prepare_worker():
    import_module("scipy.cluster.hierarchy")  # Or else the first instance to be abstracted pays for it.
    threadpool_limits(1)


def _solve(suite, timeout, backend):
    results = []
    for instance in suite.instances():
        outcome = backend.solve(instance.query, budget := ProcessorBudget.of(timeout))
        seconds = timeout - max(budget.remaining, 0)
        details = {"cegar": outcome.abstraction, "notes": " ".join(outcome.notes)}
        results.append({"verdict": outcome.verdict, "seconds": seconds, **details})
    return results
