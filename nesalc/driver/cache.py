"""Verdicts on disk, one file each, named by a digest of the query with its weights.

Entries are written whole or not at all, so runs may share a folder and be killed at any time.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from nesalc.data.files import read_text, write_atomically
from nesalc.diagnostics import Diagnostic, InputError
from nesalc.driver.counterexample import explain
from nesalc.driver.options import RunOptions
from nesalc.driver.result import Result
from nesalc.driver.vacuity import with_vacuity
from nesalc.ir.exact import Exact
from nesalc.ir.query import Instance
from nesalc.outcome import Abstraction, Outcome, Verdict
from nesalc.replay.confirm import confirm
from nesalc.version import VERSION

FORMAT = 1


@dataclass(frozen=True)
class Cache:
    folder: Path
    options: RunOptions

    def recall(self, instance: Instance) -> Result | None:
        """The stored result. A missing or damaged entry is none, and the next result replaces it."""
        try:
            entry = json.loads(read_text(self.path(instance)))
            result = self._restore(instance, entry) if entry["version"] == FORMAT else None
        except (InputError, ValueError, TypeError, LookupError, ArithmeticError):
            return None
        return result and replace(result, cached=True)

    def keep(self, instance: Instance, result: Result) -> Result:
        """Store the result if nothing in it is open. It comes back with a note if the folder cannot take it."""
        if result.counterexample is None and result.idle_guards is None:
            return result
        try:
            write_atomically(self.path(instance), json.dumps(_entry(result)))
        except InputError as error:
            message = f"results are not cached in {self.folder}: {error.diagnostics[0].message}"
            return result.noting([Diagnostic(message, severity="note")])
        return result

    def path(self, instance: Instance) -> Path:
        query = instance.query
        terms = (*query.inputs, query.precondition, query.premise, query.goal, *(g.formula for g in instance.guards))
        # Whoever names another backend wants its opinion.
        digest = hashlib.sha256(repr((VERSION, self.options.backend, self.options.cegar)).encode())
        digest.update(b"".join(term.key for term in terms))
        if query.arithmetic != "real":
            digest.update(repr((query.arithmetic, query.float_types)).encode() + query.overflow.key)
        return self.folder / f"{digest.hexdigest()}.json"

    def _restore(self, instance: Instance, entry: dict[str, Any]) -> Result | None:
        abstraction = entry["cegar"] and Abstraction(**entry["cegar"])
        outcome = Outcome(Verdict(entry["verdict"]), entry["backend"], abstraction=abstraction)
        result = Result.of(instance, outcome)
        if outcome.verdict is Verdict.HOLDS:
            return with_vacuity(instance, result, entry["vacuous"], tuple(entry["idle_guards"]))
        point = {each.name: _exact(entry["witness"][each.name]).reshape(each.size) for each in instance.query.inputs}
        if not confirm(instance.query, point):
            return None
        return replace(result, counterexample=explain(instance, point, self.options.references))


def _entry(result: Result) -> dict[str, Any]:
    entry = {
        "version": FORMAT,
        "verdict": result.verdict,
        "backend": result.backend,
        "cegar": result.cegar and asdict(result.cegar),
    }
    if result.counterexample is None:
        return entry | {"vacuous": result.vacuous, "idle_guards": result.idle_guards}
    return entry | {"witness": {name: _cells(values) for name, values in result.counterexample.point.items()}}


def _cells(values: Exact) -> list[Any]:
    return values.floats.ravel().tolist() if values.is_double else [str(each) for each in values.fractions()]


def _exact(cells: list[Any]) -> Exact:
    return Exact.of([Fraction(cell) if isinstance(cell, str) else float(cell) for cell in cells])
