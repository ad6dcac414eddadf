"""A compiler and verifier for properties of neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING

from nesalc.version import VERSION as __version__

if TYPE_CHECKING:
    from nesalc.api import bound, check, emit_files, loss, repair, threshold
    from nesalc.bisection import Bracket
    from nesalc.diagnostics import Diagnostic, InputError
    from nesalc.driver.result import Counterexample, Result
    from nesalc.emit import Emitted
    from nesalc.outcome import Verdict
    from nesalc.ranges.result import Extent
    from nesalc.report.notebook import Report
    from nesalc.rules.monitor import Monitor
    from nesalc.training.result import Repair

__all__ = [
    "Bracket",
    "Counterexample",
    "Diagnostic",
    "Emitted",
    "Extent",
    "InputError",
    "Monitor",
    "Repair",
    "Report",
    "Result",
    "Verdict",
    "__version__",
    "bound",
    "check",
    "emit_files",
    "loss",
    "repair",
    "threshold",
]

# Imported on first use: the command sets up NumPy's threads before it loads, and pytest imports us in every run.
_HOMES = {
    "Bracket": "bisection",
    "Counterexample": "driver.result",
    "Diagnostic": "diagnostics",
    "Emitted": "emit",
    "Extent": "ranges.result",
    "InputError": "diagnostics",
    "Monitor": "rules.monitor",
    "Repair": "training.result",
    "Report": "report.notebook",
    "Result": "driver.result",
    "Verdict": "outcome",
    "bound": "api",
    "check": "api",
    "emit_files": "api",
    "loss": "api",
    "repair": "api",
    "threshold": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'nesalc' has no attribute {name!r}")
    return getattr(import_module(f"nesalc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
