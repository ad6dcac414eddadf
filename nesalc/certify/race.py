"""Several attempts at one proof, by turns."""

import logging
import math
import time
from dataclasses import dataclass, field

import numpy as np

from nesalc.audit.records import Rejected
from nesalc.certify.script import Attempt, Script

_SHORTEST_TURN = 0.02
_LEADER_WEIGHT = 6

_LOG = logging.getLogger(__name__)


@dataclass(eq=False)
class Runner:
    name: str
    attempt: Attempt
    weight: float = 1.0
    wait: float = 0.0  # It starts once the others have had about so many seconds.
    spent: list[float] = field(default_factory=lambda: [0.0])  # After each turn, like `proved`.
    proved: list[float] = field(default_factory=lambda: [0.0])

    @property
    def time_to_finish(self) -> float:
        """At the pace of its later half: the easy share of a space goes at once, and says little of the rest."""
        half = self.spent[-1] / 2
        gained = self.proved[-1] - float(np.interp(half, self.spent, self.proved))
        return half * (1 - self.proved[-1]) / gained if gained > 0 else math.inf


def race(runners: list[Runner]) -> Attempt:
    """The one that promises to finish first gets most of the time. An attempt may add runners to the list."""
    total, rejection = 0.0, None
    while runners:
        started = [each for each in runners if each.wait <= total] or runners
        leader = min(started, key=lambda each: each.time_to_finish)
        runner = min(started, key=lambda each: each.spent[-1] / each.weight / _LEADER_WEIGHT ** (each is leader))
        seconds, proved = 0.0, runner.proved[-1]
        while seconds < max(_SHORTEST_TURN, runner.spent[-1] / 8):
            start = time.monotonic()
            try:
                proved = next(runner.attempt)
            except StopIteration as end:
                _LOG.debug("%s: %s", runner.name, "gave up" if end.value is None else "proved")
                if isinstance(end.value, Script):
                    return end.value
                runners.remove(runner)
                break
            except Rejected as error:  # It has met an unknown operator or a limit of the auditor's.
                rejection = error
                runners.remove(runner)
                break
            seconds += time.monotonic() - start
            yield max([proved, *(each.proved[-1] for each in runners)])
        runner.spent.append(runner.spent[-1] + seconds)
        runner.proved.append(proved)
        total += seconds
    if rejection is not None:
        raise rejection
    return None
