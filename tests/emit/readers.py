"""Deciding what was emitted, with a real solver where the format has one."""

import shutil
import subprocess
import sysconfig

import z3

from nesalc.backends.registry import make_backend
from nesalc.data.files import write_atomically
from nesalc.emit import emit
from nesalc.outcome import Budget, Verdict
from nesalc.vnnlib import read_instances

MARABOU = shutil.which("Marabou", path=sysconfig.get_path("scripts"))
TARGETS = ["smtlib", "vnnlib", "vnnlib2", *(["marabou"] if MARABOU else [])]


def write(instance, target, folder):
    """The path of the query."""
    files = emit([instance], target).files
    for name, content in files.items():
        write_atomically(folder / target / name, content)
    return folder / target / next(iter(files))


def marabou_proves(*arguments):
    run = subprocess.run([MARABOU, *arguments, "--verbosity", "0"], capture_output=True, text=True, timeout=60)
    (answer,) = {"sat", "unsat"}.intersection(run.stdout.splitlines())
    return answer == "unsat"


def holds(instance, target, folder):
    path = write(instance, target, folder)
    if target == "marabou":
        return marabou_proves("--input-query", path)
    if target == "smtlib":
        solver = z3.SimpleSolver()
        solver.from_file(str(path))
        return {"unsat": True, "sat": False}[str(solver.check())]
    (row,) = read_instances(path.with_name("instances.csv"))
    verdict = make_backend("milp").solve(row.load()[0].query, Budget.of(60)).verdict
    return {Verdict.HOLDS: True, Verdict.VIOLATED: False}[verdict]
