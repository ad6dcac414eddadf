"""The audit of one certificate. A stack holds the formulas that are still to be refuted, and each step takes one."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from nesalc.audit import exact, formulas, tree
from nesalc.audit.records import MOST_EXACT_BYTES, VERSION, Reader, Rejected, require
from nesalc.ir.nodes import FALSE, Formula

_LONGEST_CITATION_CHAIN = 8
# What reading nonsense can raise. None of it can lead to acceptance.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, EOFError, zlib.error)


class Auditor:
    """Checks the certificates in a folder. Each is named by the key of the formula that it refutes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._refuted: set[bytes] = set()

    def path(self, formula: Formula) -> Path:
        return self.folder / f"{formula.key.hex()}.cert"

    def audit(self, formula: Formula, depth: int = 0) -> None:
        """Returns if no input satisfies the formula. Otherwise it raises `Rejected`."""
        if formula.key in self._refuted:
            return
        require(depth <= _LONGEST_CITATION_CHAIN, "citations go too deep")
        try:
            with gzip.open(self.path(formula)) as stream, np.errstate(all="ignore"):
                self._read(Reader(stream), formula, depth)
        except FileNotFoundError:
            raise Rejected("there is no certificate") from None
        except OSError as error:
            raise Rejected(f"the certificate cannot be read: {error.strerror or error}") from None
        self._refuted.add(formula.key)

    def _read(self, reader: Reader, formula: Formula, depth: int) -> None:
        try:
            header = next(reader)
            require(header["step"] == "certificate" and header["version"] == VERSION, "the format is unknown")
            require(header["formula"] == formula.key.hex(), "it is for another formula")
            self._refute(reader, formula, depth)
            reader.finish()
        except Rejected as rejection:
            raise Rejected(f"the certificate is rejected at {reader.place}: {rejection}") from None
        except (*_DAMAGE, MemoryError) as error:
            raise Rejected(f"the certificate is damaged at or after {reader.place}: {error!r:.100}") from None

    def _refute(self, reader: Reader, formula: Formula, depth: int) -> None:
        """Each formula comes with the bytes that the steps to it have made. All that is open branches off those."""
        pending = [(formula, 0)]
        while pending:
            (formula, size), record = pending.pop(), next(reader)
            match record["step"]:
                case "false":
                    require(formula == FALSE, "the formula is not `false`")
                case "exact":
                    exact.check(formula, reader)
                case "bounds":
                    tree.check(formula, record, reader)
                case "cite":
                    self.audit(formula, depth + 1)
                case _:
                    successors = formulas.apply(formula, record)
                    size += formulas.bytes_added(formula, successors)
                    require(size <= MOST_EXACT_BYTES, "the formulas grow too large")
                    pending += [(each, size) for each in reversed(successors)]
