"""Any verifier with the `verify` command of the VNN-LIB standard, run on one fused model."""

import math
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from nesalc.analysis.simplify import violation
from nesalc.backends.child import run_in_child
from nesalc.diagnostics import InputError, Span
from nesalc.emit.target import Job
from nesalc.emit.vnnlib import translate
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array
from nesalc.ir.query import Instance, Query
from nesalc.outcome import OUT_OF_TIME, Budget, Outcome, Verdict
from nesalc.replay.confirm import confirm, witness_near

_ANSWERS = ("sat", "unsat", "unknown", "timed-out")
_LONGEST_TIMEOUT = 10**6
_MOST_OUTPUT = 2**26  # In bytes.
_LONGEST_QUOTE = 200


@dataclass(frozen=True)
class Command:
    name: str  # As the user wrote it, prefix included.
    words: tuple[str, ...]

    @classmethod
    def of(cls, name: str, line: str) -> Self:
        """The line is split as a shell would split it, but no shell runs."""
        try:
            words = shlex.split(line, posix=os.name == "posix")
        except ValueError as error:
            raise InputError.at(None, f"the backend's command cannot be read: {error}") from None
        if not words:
            raise InputError.at(None, "the backend has no command", "write --backend command:PROGRAM")
        if (program := shutil.which(os.path.expanduser(words[0]))) is None:
            raise InputError.at(None, f"there is no program `{words[0]}`", "give its path, or put it on the PATH")
        return cls(name, (program, *words[1:]))

    def solve(self, query: Query, budget: Budget) -> Outcome:
        # The folder belongs to this process, since the deadline kills the child and all that it started.
        with tempfile.TemporaryDirectory(prefix="nesalc-", ignore_cleanup_errors=True) as folder:
            return run_in_child(partial(self._decide, query, Path(folder), budget), self.name, budget, leader=True)

    def _decide(self, query: Query, folder: Path, budget: Budget) -> Iterator[Outcome]:
        if hint := next((hint for hint in budget.hints if confirm(query, hint)), None):
            yield Outcome(Verdict.VIOLATED, self.name, hint)
            return
        try:
            product = translate(Job(Instance("", "query", {}, query, Span("")), "vnnlib", ()))
        except InputError as error:
            yield self._unknown(error.diagnostics[0].message)
            return
        [(network, model)] = product.models
        (folder / "query.vnnlib").write_text(_in_version_2(product.query, network), encoding="utf-8")
        (folder / "model.onnx").write_bytes(model)
        seconds = math.ceil(min(max(budget.remaining, 1), _LONGEST_TIMEOUT))
        arguments = [folder / "query.vnnlib", "--network", f"{network}={folder / 'model.onnx'}", "--timeout", seconds]
        with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
            words = [*self.words, "verify", *map(str, arguments)]
            status = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=out, stderr=err).returncode
        yield self._judge(query, status, _lines(folder / "out"), _lines(folder / "err"))

    def _judge(self, query: Query, status: int, lines: list[str], log: list[str]) -> Outcome:
        answer = lines[0] if lines else None
        # The standard leaves exit statuses open, but a proof is not taken from a program that failed.
        if answer not in _ANSWERS or (answer == "unsat" and status):
            said = f": {last[:_LONGEST_QUOTE]!a}" if (last := next(iter(log[-1:] + lines[:1]), "")) else ""
            return self._unknown(f"the command failed or gave no answer (exit status {status}){said}")
        if answer == "unsat":
            note = f"this proof rests on the word of `{self.name.partition(':')[2].strip()}`; nesalc did not check it"
            return Outcome(Verdict.HOLDS, self.name, notes=(note,))
        if answer != "sat":
            return self._unknown(OUT_OF_TIME if answer == "timed-out" else "the command answered `unknown`")
        if (values := _assignment(lines[1:], sum(each.size for each in query.inputs))) is None:
            return self._unknown("the command answered `sat` without values for the input")
        if (witness := witness_near(query, split_box(violation(query), query.inputs)[0], values)) is None:
            return self._unknown("the command answered `sat`, but its point does not break the property")
        return Outcome(Verdict.VIOLATED, self.name, witness)

    def _unknown(self, reason: str) -> Outcome:
        return Outcome(Verdict.UNKNOWN, self.name, reason=reason)


def _in_version_2(query: str, network: str) -> str:
    """The standard's command reads VNN-LIB 2.0, which spells the same limits with tensors."""
    inputs, outputs = (len(re.findall(rf"^\(declare-const {name}_", query, re.MULTILINE)) for name in "XY")
    tensors = f"(declare-input X real [1,{inputs}]) (declare-output Y real [1,{outputs}])"
    limits = re.sub(r"\b([XY])_(\d+)", r"\1[0,\2]", re.sub(r"^(;|\(declare-const ).*\n", "", query, flags=re.MULTILINE))
    return f"(vnnlib-version <2.0>)\n(declare-network {network} {tensors})\n{limits}"


def _lines(path: Path) -> list[str]:
    with path.open("rb") as stream:
        return [
            line for each in stream.read(_MOST_OUTPUT).decode(errors="replace").splitlines() if (line := each.strip())
        ]


def _assignment(lines: list[str], size: int) -> Array | None:
    """The first values of the input tensor, which is declared first. Any after them belong to the translation."""
    if len(lines) <= size or lines[0].split()[0] != "X":
        return None
    try:
        return np.array(lines[1 : size + 1], dtype=np.float64)
    except ValueError:
        return None
