"""What a step of the engine returns."""

from dataclasses import dataclass

from nesalc.ir.query import Point
from nesalc.outcome import Progress

NO_PROGRESS = Progress(None, 0.0)


@dataclass(frozen=True)
class Proved:
    by: str  # The step's name.


@dataclass(frozen=True)
class Refuted:
    witness: Point  # Confirmed over the reals.


@dataclass(frozen=True)
class Open:
    progress: Progress = NO_PROGRESS  # In terms of one region's box and rows.
    is_close: bool = False  # Points have been seen whose margin floating point cannot tell from zero.
    failure: str | None = None  # Why no more work would help.
    idles: float = 0.0  # Among routes that race, this one waits while the others do so much work.


Step = Proved | Refuted | Open
NO_USE = Open(failure="")  # A route leaves the race, and the others say why nothing more would help.
