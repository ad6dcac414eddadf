"""One random query through some checks, each judged by the oracle."""

import re
import shutil
import tempfile
import time
import traceback
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.stress.checks import CHECKS, Question, load
from tests.support.random_queries import random_case

_CRASH = re.compile(r"\b(failed|crashed)\b")  # nesalc turns a solver's exception into an unknown verdict.


@dataclass(frozen=True)
class Finding:
    seed: int
    check: str
    seconds: float = 0.0
    unknown: str | None = None  # Why nesalc gave no verdict.
    unjudged: bool = False  # A verdict that the oracle could neither confirm nor refute.
    disagreement: str | None = None  # A wrong answer, or a crash.


def run_trial(seed, checks, seconds, keep=None):
    """A finding for each check. The files of a query with a disagreement are copied to a folder in `keep`."""
    with tempfile.TemporaryDirectory() as scratch:
        findings = _Trial(seed).findings(checks, seconds, Path(scratch))
        faults = [f"{each.check}: {each.disagreement}\n" for each in findings if each.disagreement]
        if faults and keep is not None:
            Path(scratch, "disagreements.txt").write_text("".join(faults))
            shutil.copytree(scratch, keep / str(seed), dirs_exist_ok=True)
    return findings


class _Trial:
    def __init__(self, seed):
        self._seed, self._case = seed, random_case(seed)

    def findings(self, checks, seconds, folder):
        program = self._case.write(folder)
        try:
            question = Question(program, load(program), seconds)
        except Exception:
            return [Finding(self._seed, "compile", disagreement=traceback.format_exc())]
        return [self._finding(check, question) for check in checks]

    def _finding(self, check, question):
        started = time.perf_counter()
        try:
            answer = CHECKS[check](question)
        except Exception:
            return Finding(self._seed, check, disagreement=traceback.format_exc())
        seconds = time.perf_counter() - started
        if answer.holds is None:
            reason = answer.reason or "the solver gave up"
            return Finding(self._seed, check, seconds, reason, disagreement=reason if _CRASH.search(reason) else None)
        unjudged = answer.witness is None and self._holds is None
        return Finding(self._seed, check, seconds, unjudged=unjudged, disagreement=self._disagreement(answer))

    def _disagreement(self, answer):
        if answer.witness is not None:
            return None if self._case.violated_at(answer.witness) else "the witness is no counterexample"
        if {answer.holds, self._holds} == {True, False}:
            return "a false property was proved" if answer.holds else "a true property was called violated"
        if answer.vacuous is not None and self._vacuous == (not answer.vacuous):
            return f"vacuous should be {self._vacuous}"
        return None

    @cached_property
    def _holds(self):
        return self._case.oracle.holds(self._case.triple.goal)

    @cached_property
    def _vacuous(self):
        return self._case.oracle.vacuous()
