"""Worker processes under a hard time limit. One that overruns or crashes is replaced, and costs one verdict."""

import math
import multiprocessing
import signal
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ctypes import c_int
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any

from nesalc.driver.decider import cut_short
from nesalc.driver.options import RunOptions
from nesalc.driver.result import Refusal, Result
from nesalc.driver.schedule import Schedule
from nesalc.driver.sharing import Lesson
from nesalc.driver.tasks import Task
from nesalc.driver.worker import Cargo, Finished, Order, Promised, kill_family, serve
from nesalc.outcome import OUT_OF_TIME

_GRACE_SECONDS = 0.3
_LONGEST_WAIT_SECONDS = 1.0  # A dead worker's solver can hold its pipe open, so deaths are also polled for.
_LESSONS = 16


class _Worker:
    """The parent's view of one process and of the task in its hands."""

    def __init__(self, slot: int, cargo: Cargo, options: RunOptions) -> None:
        context: Any = multiprocessing.get_context(options.start_method)
        self.slot = slot
        self.cores: c_int = context.RawValue(c_int, 1)
        self.lessons: deque[Lesson] = deque(maxlen=_LESSONS)
        self.connection, far_end = context.Pipe()
        # Not daemonic, since backends start children.
        self.process = context.Process(target=serve, args=(far_end, cargo, options, self.cores), daemon=False)
        with far_end, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.process.start()

    def assign(self, index: int) -> None:
        self.index = index
        self.promised: Result | None = None
        self.started, self.deadline = time.monotonic(), math.inf
        with suppress(OSError):  # If it has died, the next read says so.
            self.connection.send(Order(index, list(self.lessons)))
        self.lessons.clear()

    def listen(self) -> Finished | str | None:
        """Its answer, or why it will give none, or None while it is at work."""
        try:
            while self.connection.poll():
                message: Promised | Finished = self.connection.recv()
                if isinstance(message, Finished):
                    return message
                if self.promised is None:
                    self.started = time.monotonic()  # Loading is not part of an instance's time.
                self.promised, self.deadline = message.result, time.monotonic() + message.seconds + _GRACE_SECONDS
        except (EOFError, OSError):
            self.process.join(_GRACE_SECONDS)
            return self._cause_of_death()
        if not self.process.is_alive():
            return self._cause_of_death()
        return OUT_OF_TIME if time.monotonic() > self.deadline else None

    def _cause_of_death(self) -> str:
        status = self.process.exitcode or 0
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"the worker crashed or ran out of memory ({cause})"

    def stop(self) -> None:
        kill_family(self.process.pid)
        self.process.kill()
        self.process.join()
        self.connection.close()


class Pool:
    def __init__(self, tasks: Sequence[Task], options: RunOptions) -> None:
        self._cargo = Cargo(tasks)
        self._options = options
        self._size = min(options.cores, len(tasks))
        self._schedule = Schedule(tasks, self._size)
        self._workers: dict[int, _Worker] = {}

    def run(self) -> Iterator[tuple[int, Result | Refusal]]:
        """Each task's position and answer, as they finish. However it ends, no process is left."""
        try:
            for slot in range(self._size):
                self._employ(slot)
            while self._workers:
                self._share_cores()
                soonest = min(worker.deadline for worker in self._workers.values()) - time.monotonic()
                wait([each.connection for each in self._workers.values()], min(max(soonest, 0), _LONGEST_WAIT_SECONDS))
                for worker in list(self._workers.values()):
                    if (news := worker.listen()) is not None:
                        done = worker.index, self._conclude(worker, news)
                        self._employ(worker.slot)
                        yield done
        finally:
            for worker in self._workers.values():
                worker.stop()

    def _employ(self, slot: int) -> None:
        index = self._schedule.next_for(slot)
        if index is not None:
            if slot not in self._workers:
                self._workers[slot] = _Worker(slot, self._cargo, self._options)
            self._workers[slot].assign(index)
        elif slot in self._workers:
            self._workers.pop(slot).stop()

    def _share_cores(self) -> None:
        """Workers only retire once no task waits, so a share that is given never has to be taken back."""
        workers = list(self._workers.values())
        for _ in range(self._options.cores - sum(worker.cores.value for worker in workers)):
            min(workers, key=lambda worker: worker.cores.value).cores.value += 1

    def _conclude(self, worker: _Worker, news: Finished | str) -> Result | Refusal:
        seconds = time.monotonic() - worker.started
        if isinstance(news, Finished):
            answer = news.answer
            for other in self._workers.values():
                if other is not worker:
                    other.lessons.extend(news.lessons)
        else:
            self._workers.pop(worker.slot).stop()
            answer = cut_short(self._cargo.tasks[worker.index], worker.promised, self._options, news)
        return replace(answer, seconds=seconds) if isinstance(answer, Result) else answer
