"""From a formula that a backend calls unsatisfiable to a file that the auditor accepts."""

import logging
import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence

import numpy as np

from nesalc.audit import formulas
from nesalc.audit.check import Auditor
from nesalc.audit.records import Rejected
from nesalc.certify.prover import Prover
from nesalc.certify.script import Script, as_read, stored_rationals
from nesalc.data.files import write_atomically
from nesalc.ir import build
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Formula
from nesalc.outcome import OUT_OF_TIME, Budget

# A certified formula that this one implies: its key, and the offset of each atom.
Parent = tuple[bytes, Sequence[Exact]]

_LOG = logging.getLogger(__name__)


class Uncertified(Exception):
    """With the step that failed."""


class Certifier:
    def __init__(self, auditor: Auditor) -> None:
        self._auditor = auditor

    def certify(
        self, formula: Formula, budget: Budget, parents: Iterable[Parent] = (), expects_tie: bool = False
    ) -> bool:
        """Returns whether the certificate has a proof of its own, and does not cite a parent's."""
        if self._is_accepted(formula):
            _LOG.info("certified by the stored certificate")
            return False
        for parent in parents:
            if (citation := _citation(formula, *parent)) and self._auditor.path(citation[1]).exists():
                self._write(formula, citation[0])
                if self._is_accepted(formula):
                    _LOG.info("certified by a sibling's certificate")
                    return False
        started = time.monotonic()
        size = self._write(formula, find_certificate(formula, budget, expects_tie))
        found = time.monotonic()
        try:
            self._auditor.audit(formula)
        except Rejected as rejection:
            raise Uncertified(self._report_fault(formula, rejection)) from None
        _LOG.info("certified: search %.3f s, audit %.3f s, %d bytes", found - started, time.monotonic() - found, size)
        return True

    def _is_accepted(self, formula: Formula) -> bool:
        try:
            self._auditor.audit(formula)
        except Rejected as rejection:
            _LOG.debug("%s", rejection)
            return False
        return True

    def _write(self, formula: Formula, proof: Script) -> int:
        content = proof.as_certificate(formula)
        write_atomically(self._auditor.path(formula), content)
        return len(content)

    def _report_fault(self, formula: Formula, rejection: Rejected) -> str:
        """The search closes a leaf only by the auditor's own bound, so this is never for lack of margin."""
        kept = shutil.move(self._auditor.path(formula), tempfile.mkdtemp(prefix="nesalc-rejected-"))
        message = f"a fault in nesalc, which we ask you to report with {kept}: {rejection}"
        _LOG.warning("%s", message)
        return message


def find_certificate(formula: Formula, budget: Budget, expects_tie: bool) -> Script:
    attempt, proved = Prover(expects_tie).prove(formula), 0.0
    try:
        with np.errstate(all="ignore"):
            while budget.remaining > 0:
                proved = next(attempt)
    except Rejected as rejection:
        raise Uncertified(str(rejection)) from None
    except StopIteration as end:
        if isinstance(end.value, Script):
            return end.value
        raise Uncertified("some case is too close for the auditor's bounds, and beyond its rationals") from None
    raise Uncertified(f"{OUT_OF_TIME} with {int(100 * proved)}% of the certificate found")


def _citation(formula: Formula, key: bytes, offsets: Sequence[Exact]) -> tuple[Script, Formula] | None:
    """The steps to the parent's formula, and that formula."""
    atoms = formulas.atoms_of(formula)
    pairs = enumerate(zip(atoms, offsets, strict=True))
    changed = [place for place, (atom, offset) in pairs if build.affine_parts(atom.node)[1].key != offset.key]
    step = {
        "step": "weaken",
        "atoms": np.array(changed, np.uint32),
        "offsets": [stored_rationals(offsets[i]) for i in changed],
    }
    (parent,) = formulas.apply(formula, as_read(step))
    if parent.key != key or not changed:
        return None
    script = Script()
    script.append(step)
    script.write("cite")
    return script, parent
