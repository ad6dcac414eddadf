"""One random query through some checks, each judged by the oracle."""

import shutil
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

from nesalc.semantics import CompileOptions, Source, compile_program
from tests.stress.checks import CHECKS
from tests.support.random_queries import random_case


@dataclass(frozen=True)
class Finding:
    seed: int
    check: str
    unknown: str | None = None  # Why nesalc or the oracle gave no verdict.
    disagreement: str | None = None


def run_trial(seed, checks, keep=None):
    """A finding for each check. The files of a query with a disagreement are copied to a folder in `keep`."""
    case = random_case(seed)
    with tempfile.TemporaryDirectory() as scratch:
        findings = _findings(seed, case, checks, Path(scratch))
        faults = [f"{each.check}: {each.disagreement}\n" for each in findings if each.disagreement]
        if faults and keep is not None:
            Path(scratch, "disagreements.txt").write_text("".join(faults))
            shutil.copytree(scratch, keep / str(seed), dirs_exist_ok=True)
    return findings


def _findings(seed, case, checks, folder):
    try:
        (instance,) = compile_program(Source.read(case.write(folder)), CompileOptions()).instances
    except Exception:
        return [Finding(seed, "compile", disagreement=traceback.format_exc())]
    holds = case.oracle.holds(case.triple.goal)
    vacuous = holds and case.oracle.vacuous()
    findings = []
    for check in checks:
        try:
            answer = CHECKS[check](instance, folder / check)
        except Exception:
            findings.append(Finding(seed, check, disagreement=traceback.format_exc()))
            continue
        unknown = "the oracle gave up" if holds is None else None
        if answer.holds is None:
            unknown = answer.reason or "the solver gave up"
        findings.append(Finding(seed, check, unknown, _disagreement(case, answer, holds, vacuous)))
    return findings


def _disagreement(case, answer, holds, vacuous):
    if answer.witness is not None and not case.oracle.violated_at(case.triple.goal, answer.witness):
        return f"the witness {answer.witness} is no counterexample"
    if {answer.holds, holds} == {True, False}:
        return "a false property was proved" if answer.holds else "a true property was called violated"
    if {answer.vacuous, vacuous} == {True, False}:
        return f"vacuous should be {vacuous}"
    return None
