"""The life of a worker process: take a task's number, answer, and report what it has learnt."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Sequence
from ctypes import c_int
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from nesalc.driver.blas import use_one_thread
from nesalc.driver.decider import Decider, cut_short
from nesalc.driver.options import RunOptions
from nesalc.driver.parcel import Bulk, Parcel
from nesalc.driver.result import Refusal, Result
from nesalc.driver.sharing import Lesson
from nesalc.driver.tasks import Member, Task, load_task


@dataclass(frozen=True)
class Cargo:
    """All tasks of a run. A forked worker inherits them, and any other gets them pickled, once."""

    tasks: Sequence[Task]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, Parcel.pack([load_task(task)[0] if isinstance(task, Member) else task for task in self.tasks])


def _unpack(parcel: Parcel, bulk: Bulk) -> Cargo:
    return Cargo(parcel.open(bulk))


@dataclass(frozen=True)
class Order:
    index: int
    lessons: Sequence[Lesson]


@dataclass(frozen=True)
class Promised:
    """The result that stands if nothing else is heard within so many seconds."""

    result: Result
    seconds: float


@dataclass(frozen=True)
class Finished:
    answer: Result | Refusal
    lessons: Sequence[Lesson]


def serve(connection: Connection, cargo: Cargo, options: RunOptions, cores: c_int) -> None:
    gc.freeze()  # What a fork inherits is the parent's to finalise, and costs nothing while it is not touched.
    _detach()
    use_one_thread()
    promised: Result | None = None

    def promise(result: Result, seconds: float) -> None:
        nonlocal promised
        promised = result
        connection.send(Promised(result, seconds))

    decider = Decider(options, lambda: cores.value, promise)
    try:
        while True:
            order: Order = connection.recv()
            task, promised = cargo.tasks[order.index], None
            decider.memory.learn(order.lessons)
            try:
                answer = decider.decide(task)
            except MemoryError:
                answer = cut_short(task, promised, options, "it ran out of memory")
            except Exception as error:  # A fault of ours must cost one verdict, and no more.
                answer = cut_short(task, promised, options, f"an internal error: {type(error).__name__}: {error}")
            connection.send(Finished(answer, decider.memory.take_news()))
    except (EOFError, OSError):
        kill_family(os.getpid())


def _detach() -> None:
    """Lead a process group, which Ctrl-C does not reach and one signal ends, and never outlive the parent."""
    if sys.platform != "win32":
        os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Libraries write from C, which would corrupt a report.
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        kill_family(os.getpid())


def kill_family(worker: int) -> None:
    """End a worker and the solvers that it started."""
    try:
        if sys.platform == "win32":
            os.kill(worker, signal.SIGTERM)
        else:
            os.killpg(worker, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        pass  # It has ended, or has not yet made its group.
