"""Sharing the time between the searches for a region: the next step goes to the one that gains fastest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nesalc.outcome import Budget
from nesalc.rules.proof.search import Cover, Search

# What each kind of step is taken to cover until it has shown better, as a share of the points left to it.
_HOPE_FIRST, _HOPE_OTHER, _HOPE_RESUMED = 0.25, 0.03, 0.5
_MEMORY = 4  # In slices: for how long a gain is remembered.
_LAST_CALL = 0.3  # With this share of the time left and nothing proved, no hard cell is resumed.
_WORTH_ANOTHER_SPACE = 0.05  # The least share of the points that must be uncovered.


@dataclass
class _Arm:
    step: Callable[[Budget], None]
    prospect: Callable[[], tuple[float, float] | None]  # The points hoped for, and the seconds that they take.
    spent: float = 0.0
    recent_gain: float = 0.0
    recent_seconds: float = 0.0

    @property
    def promise(self) -> float | None:
        """Points a second, or None if there is no step to take."""
        if (prospect := self.prospect()) is None:
            return None
        points, seconds = prospect
        return max(points / (self.spent + seconds), self.recent_gain / (self.recent_seconds or 1))

    def record(self, gain: int, seconds: float, memory: float) -> None:
        kept = math.exp(-seconds / memory)
        self.spent += seconds
        self.recent_gain, self.recent_seconds = kept * self.recent_gain + gain, kept * self.recent_seconds + seconds


def run_searches(searches: Sequence[Search], cover: Cover, budget: Budget) -> None:
    """Extend the cover until no search has a step left, or the time is up. The likeliest search comes first."""
    last_call = _LAST_CALL * budget.remaining

    def arms_of(search: Search) -> list[_Arm]:
        def fresh() -> tuple[float, float] | None:
            is_first, left = search is searches[0], cover.uncovered
            if not search.has_untried() or not (is_first or left.mean() > _WORTH_ANOTHER_SPACE):
                return None
            return (_HOPE_FIRST if is_first else _HOPE_OTHER) * left.sum(), search.slice

        def resumed() -> tuple[float, float] | None:
            if (prospect := search.best_postponed()) is None:
                return None
            is_too_late = not cover.cells and budget.remaining < last_call
            return (0 if is_too_late else _HOPE_RESUMED * prospect[0]), prospect[1]

        return [_Arm(search.try_next, fresh), _Arm(search.resume, resumed)]

    arms = [arm for search in searches for arm in arms_of(search)]
    while (remaining := budget.remaining) > 0:
        promises = {index: promise for index, arm in enumerate(arms) if (promise := arm.promise) is not None}
        if not promises:
            return
        arm, before = arms[max(promises, key=promises.__getitem__)], cover.uncovered.sum()
        arm.step(budget)
        arm.record(int(before - cover.uncovered.sum()), remaining - budget.remaining, _MEMORY * searches[0].slice)
