"""The ways of getting a verdict out of nesalc."""

import os
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

import z3

from nesalc.backends.registry import BACKEND_NAMES, make_backend
from nesalc.diagnostics import InputError
from nesalc.driver.decider import Decider
from nesalc.driver.options import RunOptions
from nesalc.emit import emit
from nesalc.files import write_atomically
from nesalc.outcome import Budget, Verdict
from nesalc.passes.cegar import abstract_query
from nesalc.vnnlib import read_instances

SECONDS = 10

_HOLDS = {Verdict.HOLDS: True, Verdict.VIOLATED: False, Verdict.UNKNOWN: None, "unsat": True, "sat": False}


@dataclass(frozen=True)
class Answer:
    holds: bool | None = None
    vacuous: bool | None = None
    witness: dict | None = None  # Lists of fractions, by input.
    reason: str | None = None  # Why there is no verdict.

    def if_proof(self):
        """For a relaxed query, whose counterexamples mean nothing."""
        return Answer(reason="a relaxation is satisfiable") if self.holds is False else self


def _check(instance, folder, **options):
    result = Decider(RunOptions(timeout=SECONDS, **options), lambda: 1, lambda *_: None).decide(instance)
    point = result.counterexample and {name: each.fractions() for name, each in result.counterexample.point.items()}
    return Answer(_HOLDS[result.verdict], result.vacuous, point, result.reason)


def _solve_smtlib(path):
    solver = z3.SimpleSolver()
    solver.set(timeout=1000 * SECONDS)
    solver.from_file(str(path))
    return Answer(_HOLDS.get(str(solver.check())))


def _solve_marabou(path):
    command = shutil.which("Marabou", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    try:
        run = subprocess.run(
            [command, "--input-query", path, "--verbosity", "0"], capture_output=True, text=True, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        return Answer(reason="Marabou ran out of time")
    verdicts = [_HOLDS[line] for line in run.stdout.splitlines() if line in ("sat", "unsat")]
    return Answer(verdicts[0]).if_proof() if verdicts else Answer(reason="Marabou failed")


def _solve_vnnlib(path):
    (row,) = read_instances(path.with_name("instances.csv"))
    outcome = make_backend("z3").solve(row.load()[0].query, Budget.of(SECONDS))
    return Answer(_HOLDS[outcome.verdict], reason=outcome.reason)


def _emit(instance, folder, target, solve):
    try:
        emitted = emit([instance], target)
    except InputError:
        return Answer(reason="the target refuses the query")
    for name, content in emitted.files.items():
        write_atomically(folder / name, content)
    answer = solve(folder / next(iter(emitted.files)))
    return answer.if_proof() if emitted.warnings else answer


def _emit_abstraction(instance, folder):
    query, sizes = abstract_query(instance.query)
    answer = _emit(replace(instance, query=query), folder, "smtlib", _solve_smtlib)
    return answer if sizes is None else answer.if_proof()


_SOLVERS = {"smtlib": _solve_smtlib, "marabou": _solve_marabou, "vnnlib": _solve_vnnlib, "vnnlib2": _solve_vnnlib}
_ALL = {
    **{name: partial(_check, backend=name) for name in BACKEND_NAMES},
    "cegar": partial(_check, cegar=True),
    **{f"emit-{target}": partial(_emit, target=target, solve=solve) for target, solve in _SOLVERS.items()},
    "emit-cegar": _emit_abstraction,
}

# Each takes an instance and an empty folder, and gives an `Answer`. Marabou has no wheel for some platforms.
CHECKS = {name: check for name, check in _ALL.items() if "marabou" not in name or find_spec("maraboupy")}
