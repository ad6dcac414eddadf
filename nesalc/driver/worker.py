"""The life of a worker process: take a task's number, answer, and report what it has found."""

import logging
from collections.abc import Sequence
from ctypes import c_int
from dataclasses import dataclass

from nesalc.driver.blas import use_one_thread
from nesalc.driver.decider import Decider, cut_short
from nesalc.driver.options import RunOptions
from nesalc.driver.result import Refusal, Result
from nesalc.driver.sharing import Finding
from nesalc.driver.tasks import Task
from nesalc.processes.child import Parent

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    index: int
    findings: Sequence[Finding]  # Those of the other workers.


@dataclass(frozen=True)
class Promised:
    """The result that stands if nothing else is heard within so many seconds."""

    result: Result
    seconds: float


@dataclass(frozen=True)
class Finished:
    answer: Result | Refusal
    findings: Sequence[Finding]


def serve(tasks: Sequence[Task], options: RunOptions, parent: Parent, cores: c_int) -> None:
    use_one_thread()
    promised: Result | None = None

    def promise(result: Result, seconds: float) -> None:
        nonlocal promised
        promised = result
        parent.send(Promised(result, seconds))

    decider = Decider(options, lambda: cores.value, promise)
    while True:
        order: Order = parent.receive()
        task, promised = tasks[order.index], None
        decider.memory.learn(order.findings)
        try:
            answer = decider.decide(task)
        except MemoryError:
            answer = cut_short(task, promised, options, "it ran out of memory")
        except Exception as error:  # A fault of ours must cost one verdict, and no more.
            _LOG.info("an internal error", exc_info=True)
            answer = cut_short(task, promised, options, f"an internal error: {type(error).__name__}: {error}")
        parent.send(Finished(answer, decider.memory.take_news()))
