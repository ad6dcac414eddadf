"""Holding proofs to the auditor: where certificates are kept, and what becomes of a proof without one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from nesalc.audit.check import Auditor
from nesalc.audit.records import Rejected
from nesalc.certify.certifier import Certifier, Uncertified
from nesalc.diagnostics import InputError, Span
from nesalc.driver.implication import Profile
from nesalc.driver.options import RunOptions
from nesalc.driver.result import Result
from nesalc.driver.sharing import Memory
from nesalc.ir.query import Instance
from nesalc.outcome import Budget, Outcome, Verdict


def expects_tie(backend: str) -> bool:
    """`auto` turns to the exact solvers for a tie."""
    return backend in ("z3", "cvc5")


@contextmanager
def with_certificate_folder(options: RunOptions) -> Iterator[RunOptions]:
    """The options with a folder that all workers share: the one given, or one in the cache, or a temporary one."""
    if options.certificates is not None:
        if not options.audit_only:
            _make_writable(options.certificates)
        yield options
        return
    if options.cache is not None:
        with suppress(InputError):  # The cache says so itself.
            options = replace(options, certificates=_make_writable(options.cache / "certificates"))
    with tempfile.TemporaryDirectory(prefix="nesalc-") as temporary:
        yield replace(options, certificates=options.certificates or Path(temporary))


def _make_writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError.at(Span(str(folder)), f"cannot keep certificates here: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise InputError.at(Span(str(folder)), "cannot keep certificates here: the folder is not writable")
    return folder


class Certification:
    def __init__(self, folder: Path | None, memory: Memory) -> None:
        if folder is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="nesalc-")
            folder = Path(self._scratch.name)
        self._auditor, self._memory = Auditor(folder), memory
        self._certifier = Certifier(self._auditor)

    def of_proof(self, instance: Instance, proof: Result, budget: Budget) -> Result:
        """The proof as certified, or else an unknown."""
        formula = instance.query.negation
        profile = Profile.of(formula)
        parents = [(each.key, [offset for offset, _ in each.atoms]) for each in self._memory.certified_around(profile)]
        try:
            if self._certifier.certify(formula, budget, parents, expects_tie(proof.backend)):
                self._memory.note_certified(profile, proof.backend)
        except Uncertified as failure:
            reason = f"{proof.backend} proved it, but the proof is not certified: {failure}"
            return Result.of(instance, Outcome(Verdict.UNKNOWN, proof.backend, reason=reason))
        return replace(proof, certified=True)

    def audit(self, instance: Instance) -> Result:
        """Of the stored certificate, with no search."""
        try:
            self._auditor.audit(instance.query.negation)
        except Rejected as rejection:
            return Result.of(instance, Outcome(Verdict.UNKNOWN, "audit", reason=str(rejection)))
        return replace(Result.of(instance, Outcome(Verdict.HOLDS, "audit")), certified=True)
