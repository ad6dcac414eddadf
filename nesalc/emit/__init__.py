"""Writing the negated property for other verifiers. Each target is a module here with a function `translate`."""

from nesalc.emit.bundle import TARGETS, Emitted, emit

__all__ = ["TARGETS", "Emitted", "emit"]
