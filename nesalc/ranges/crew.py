"""Worker processes that each take one end at a time. What a worker has announced stands if it overruns or crashes."""

import logging
import math
import multiprocessing
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from ctypes import c_int
from dataclasses import dataclass, replace
from functools import partial

from nesalc.driver.blas import use_one_thread
from nesalc.outcome import OUT_OF_TIME, Budget
from nesalc.processes.child import Child, ChildDiedError, Parent
from nesalc.ranges.minimum import Objective, Standing
from nesalc.ranges.search import Settings, minimise

_GRACE_SECONDS = 0.3
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Finished:
    standing: Standing


def _serve(objectives: Sequence[Objective], settings: Settings, parent: Parent, cores: c_int) -> None:
    use_one_thread()
    while True:
        index, seconds = parent.receive()
        latest = [Standing()]

        def announce(standing: Standing, latest: list[Standing] = latest) -> None:
            latest[0] = standing
            parent.send(standing)

        budget = Budget(time.monotonic() + seconds, lambda: cores.value)
        try:
            standing = minimise(objectives[index], settings, budget, announce)
        except MemoryError:
            standing = replace(latest[0], reason="it ran out of memory")
        except Exception as error:  # A fault of ours must cost one end, and no more.
            _LOG.info("an internal error", exc_info=True)
            standing = replace(latest[0], reason=f"an internal error: {type(error).__name__}: {error}")
        parent.send(_Finished(standing))


class _Worker:
    def __init__(self, objectives: Sequence[Objective], settings: Settings, method: str) -> None:
        self.cores: c_int = multiprocessing.RawValue(c_int, 1)
        self.child = Child(partial(_serve, objectives, settings), self.cores, leader=True, method=method)
        self.is_sound = True

    def assign(self, index: int, seconds: float) -> None:
        self.index, self.standing, self.started = index, Standing(), time.monotonic()
        self.deadline = self.started + seconds + _GRACE_SECONDS
        self.child.send((index, seconds))

    def is_done(self) -> bool:
        try:
            for message in self.child.messages():
                self.standing = message.standing if isinstance(message, _Finished) else message
                if isinstance(message, _Finished):
                    return True
            cause = OUT_OF_TIME if time.monotonic() > self.deadline else None
        except ChildDiedError as death:
            cause = f"the worker crashed or ran out of memory ({death})"
        if cause is not None:
            self.standing, self.is_sound = replace(self.standing, reason=cause), False
        return cause is not None


class Crew:
    """Each run of `width` objectives shares one time limit: side by side, or with one core in turn."""

    def __init__(self, objectives: Sequence[Objective], width: int, seconds: float, cores: int) -> None:
        self._objectives, self._width, self._seconds, self._cores = objectives, width, seconds, cores
        self._waiting = deque(range(len(objectives)))
        self._workers: list[_Worker] = []
        self.standings = [Standing(reason="it was interrupted")] * len(objectives)
        self.seconds = [0.0] * len(objectives)

    def run(self, settings: Settings, method: str) -> Generator[int]:
        """The position of each objective, as it is finished. However it ends, no process is left."""
        try:
            while self._waiting or self._workers:
                while self._waiting and len(self._workers) < self._cores:
                    self._workers.append(_Worker(self._objectives, settings, method))
                    self._assign(self._workers[-1])
                for _ in range(self._cores - sum(worker.cores.value for worker in self._workers)):
                    min(self._workers, key=lambda worker: worker.cores.value).cores.value += 1
                soonest = min(worker.deadline for worker in self._workers) - time.monotonic()
                Child.wait_for_any([worker.child for worker in self._workers], soonest)
                yield from [self._conclude(worker) for worker in self._workers.copy() if worker.is_done()]
        finally:
            with ExitStack() as stops:
                for worker in self._workers:
                    stops.callback(worker.child.stop)
                    self._record(worker, replace(worker.standing, reason="it was interrupted"))

    def _assign(self, worker: _Worker) -> None:
        index = self._waiting.popleft()
        earlier, seconds = index % self._width, self._seconds
        if self._cores == 1 and seconds < math.inf:
            seconds = (seconds - sum(self.seconds[index - earlier : index])) / (self._width - earlier)
        worker.assign(index, max(seconds, self._seconds / (2 * self._width)))

    def _record(self, worker: _Worker, standing: Standing) -> None:
        self.standings[worker.index], self.seconds[worker.index] = standing, time.monotonic() - worker.started

    def _conclude(self, worker: _Worker) -> int:
        self._record(worker, worker.standing)
        index = worker.index
        if self._waiting and worker.is_sound:
            self._assign(worker)
        else:
            self._workers.remove(worker)
            worker.child.stop()
        return index
