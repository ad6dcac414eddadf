"""Worker processes under a hard time limit. One that overruns or crashes is replaced, and costs one verdict."""

import logging
import math
import multiprocessing
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from ctypes import c_int
from dataclasses import replace
from functools import partial

from nesalc.driver.decider import cut_short
from nesalc.driver.naming import title
from nesalc.driver.options import RunOptions
from nesalc.driver.result import Refusal, Result
from nesalc.driver.schedule import Schedule
from nesalc.driver.sharing import Finding
from nesalc.driver.tasks import Member, Task, load_task
from nesalc.driver.worker import Finished, Order, serve
from nesalc.floats.arrays import check_device
from nesalc.outcome import OUT_OF_TIME
from nesalc.processes.child import Child, ChildDiedError, Relay

_GRACE_SECONDS = 0.3
_FINDINGS = 16


class _Worker:
    """The parent's view of one process and of the task in its hands."""

    def __init__(self, slot: int, tasks: Sequence[Task], options: RunOptions, relay: Relay) -> None:
        self.slot = slot
        self.cores: c_int = multiprocessing.RawValue(c_int, 1)
        self.findings: deque[Finding] = deque(maxlen=_FINDINGS)
        self._emit = relay.emit
        marking = replace(relay, emit=self._emit_marked)
        life = partial(serve, tasks, options)
        self.child = Child(life, self.cores, leader=True, method=options.start_method, relay=marking)

    def assign(self, index: int) -> None:
        self.index = index
        self.promised: Result | None = None
        self.started, self.deadline = time.monotonic(), math.inf
        self.child.send(Order(index, list(self.findings)))
        self.findings.clear()

    def listen(self) -> Finished | str | None:
        """Its answer, or why it will give none, or None while it is at work."""
        try:
            for message in self.child.messages():
                if isinstance(message, Finished):
                    return message
                if self.promised is None:
                    self.started = time.monotonic()  # Loading is not part of an instance's time.
                self.promised, self.deadline = message.result, time.monotonic() + message.seconds + _GRACE_SECONDS
        except ChildDiedError as cause:
            return f"the worker crashed or ran out of memory ({cause})"
        return OUT_OF_TIME if time.monotonic() > self.deadline else None

    def _emit_marked(self, record: logging.LogRecord) -> None:
        if (result := self.promised) is not None:
            mark = f"{result.file}: {title(result.property, result.instance)}: "
            record.msg = "\n".join(mark + line for line in record.getMessage().splitlines())
        self._emit(record)


class Pool:
    def __init__(self, tasks: Sequence[Task], options: RunOptions, relay: Relay | None = None) -> None:
        """Raises `InputError` if the options cannot be met on this machine."""
        check_device(options.device)
        options.make_backend()  # Also imports, once, what every forked worker needs.
        # CUDA does not survive a fork.
        self._options = options if options.device == "cpu" else replace(options, start_method="spawn")
        self._relay = relay or Relay.to_own_log()
        self._size = min(options.cores, len(tasks))
        self._schedule = Schedule(tasks, self._size)
        self._workers: dict[int, _Worker] = {}
        self._tasks = tasks
        if self._options.start_method != "fork":  # Only a fork inherits the means to build a family's instances.
            self._tasks = [load_task(task)[0] if isinstance(task, Member) else task for task in tasks]

    def run(self, deadline: float = math.inf) -> Generator[tuple[int, Result | Refusal]]:
        """Each task's position and answer, as they finish before the deadline. However it ends, no process is left."""
        if not self._options.certifies:
            yield from self._run(deadline)
            return
        from nesalc.driver.certification import with_certificate_folder

        with with_certificate_folder(self._options) as self._options:
            yield from self._run(deadline)

    def _run(self, deadline: float) -> Iterator[tuple[int, Result | Refusal]]:
        try:
            for slot in range(self._size):
                self._employ(slot)
            while self._workers and time.monotonic() < deadline:
                self._share_cores()
                workers = list(self._workers.values())
                soonest = min(deadline, *(worker.deadline for worker in workers)) - time.monotonic()
                Child.wait_for_any([worker.child for worker in workers], soonest)
                for worker in workers:
                    if (news := worker.listen()) is not None:
                        done = worker.index, self._conclude(worker, news)
                        self._employ(worker.slot)
                        yield done
        finally:
            with ExitStack() as stops:  # A second Ctrl-C during one of them skips none of the others.
                for worker in self._workers.values():
                    stops.callback(worker.child.stop)

    def _employ(self, slot: int) -> None:
        index = self._schedule.next_for(slot)
        if index is not None:
            if slot not in self._workers:
                self._workers[slot] = _Worker(slot, self._tasks, self._options, self._relay)
            self._workers[slot].assign(index)
        elif slot in self._workers:
            self._workers.pop(slot).child.stop()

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
                    other.findings.extend(news.findings)
        else:
            self._workers.pop(worker.slot).child.stop()
            answer = cut_short(self._tasks[worker.index], worker.promised, self._options, news)
        return replace(answer, seconds=seconds) if isinstance(answer, Result) else answer
