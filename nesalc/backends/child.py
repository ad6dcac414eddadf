"""Running a solver in a child process, so that the deadline can kill it and its crash costs one verdict."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from nesalc.outcome import OUT_OF_TIME, Budget, Outcome, Verdict

# Yields an answer, and then perhaps the same verdict with better witnesses. It must be picklable.
Work = Callable[[], Iterable[Outcome]]

_LEAST_POLISHING_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 3600.0  # An infinite wait overflows the system call.
_PR_SET_PDEATHSIG = 1


def run_in_child(work: Work, backend: str, budget: Budget) -> Outcome:
    """The last outcome that the work yields in time. After its first, it gets as long again to improve on it."""
    if budget.remaining <= 0:
        return Outcome(Verdict.UNKNOWN, backend, reason=OUT_OF_TIME)
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with receiver:
        try:
            with sender:
                stop = (_fork if sys.platform == "linux" else _spawn)(work, backend, sender)
        except OSError as error:
            return Outcome(Verdict.UNKNOWN, backend, reason=f"{backend} could not be started: {error.strerror}")
        try:
            outcome = _last_outcome(receiver, budget)
        finally:
            status = stop()
    if outcome is not None:
        return outcome
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    reason = OUT_OF_TIME if budget.remaining <= 0 else f"{backend} crashed or ran out of memory ({cause})"
    return Outcome(Verdict.UNKNOWN, backend, reason=reason)


def _last_outcome(receiver: Connection, budget: Budget) -> Outcome | None:
    started, outcome = time.monotonic(), None
    while (remaining := budget.remaining) > 0:
        if not receiver.poll(min(remaining, _LONGEST_WAIT_SECONDS)):
            continue
        try:
            message = receiver.recv()
        except (EOFError, OSError):
            break
        if message is None:
            break
        outcome = message
        budget = budget.capped(max(_LEAST_POLISHING_SECONDS, time.monotonic() - started))
    return outcome


def _fork(work: Work, backend: str, sender: Connection) -> Callable[[], int]:
    """Not through `multiprocessing`, which forbids children to the daemonic workers of a pool or a cluster."""
    parent = os.getpid()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The child needs no other thread.
        child = os.fork()
    if not child:
        try:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            with suppress(OSError):  # When memory runs out, the kernel should end the solver and nothing else.
                Path("/proc/self/oom_score_adj").write_text("1000")
            if os.getppid() == parent:
                _serve(work, backend, sender)
        finally:
            os._exit(0)

    def stop() -> int:
        os.kill(child, signal.SIGKILL)  # Marabou traps gentler signals.
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    return stop


def _spawn(work: Work, backend: str, sender: Connection) -> Callable[[], int]:
    child = multiprocessing.get_context("spawn").Process(target=_serve_spawned, args=(work, backend, sender))
    child.start()

    def stop() -> int:
        child.kill()
        child.join()
        return child.exitcode or 0

    return stop


def _serve_spawned(work: Work, backend: str, sender: Connection) -> None:
    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    _serve(work, backend, sender)


def _serve(work: Work, backend: str, sender: Connection) -> None:
    # Solvers write from C, which would corrupt a report on standard output.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    answered = False
    try:
        for outcome in work():
            sender.send(outcome)
            answered = True
    except Exception as error:
        if not answered:
            cause = "ran out of memory" if isinstance(error, MemoryError) else f"failed: {error!r}"
            sender.send(Outcome(Verdict.UNKNOWN, backend, reason=f"{backend} {cause}"))
    sender.send(None)  # A sibling forked by another thread may hold the pipe open.
