"""What a backend is given and what it answers."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Protocol, Self

from nesalc.ir.query import Point, Query


class Verdict(StrEnum):
    HOLDS = "holds"
    VIOLATED = "violated"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Progress:
    """What an unfinished search has established."""

    bound: float | None  # No input breaks the postcondition by more than this, in the units of its comparisons.
    proved: float  # At least this share of the inputs is proved, from 0 to 1.


@dataclass(frozen=True)
class Abstraction:
    """The ReLUs of the original query and of the last one solved, and the number of queries solved."""

    neurons: int
    abstract: int
    rounds: int


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    backend: str
    witness: Point | None = None  # Only with `violated`, and only once `replay.confirm` has accepted it.
    reason: str | None = None  # Only with `unknown`.
    progress: Progress | None = None
    abstraction: Abstraction | None = None
    notes: tuple[str, ...] = ()
    closest: Point | None = None  # With `holds`: where the attack came nearest to a counterexample.


def _one_core() -> int:
    return 1


@dataclass(frozen=True)
class Budget:
    deadline: float  # On the clock of `time.monotonic`.
    cores: Callable[[], int] = _one_core  # Asked again during a search, since other workers may fall idle.
    hints: tuple[Point, ...] = ()  # Witnesses of similar queries, to try first.
    most_work: float = math.inf  # What a backend may spend, in the units of `work`. The engine and z3 heed it.

    @classmethod
    def of(cls, seconds: float) -> Self:
        return cls(time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    def check(self) -> None:
        if self.remaining <= 0:
            raise TimeoutError

    def capped(self, seconds: float) -> Self:
        return replace(self, deadline=min(self.deadline, time.monotonic() + seconds))


class Backend(Protocol):
    def solve(self, query: Query, budget: Budget) -> Outcome:
        """Decide whether any input satisfies `violation(query)`."""
        ...


OUT_OF_TIME = "the time limit was reached"
