"""The one supervisor of processes: it starts a function in a child, talks to it, and ends it.

A child never outlives its parent, ignores Ctrl-C, cannot write into a report, and sends its log to the parent.
"""

import ctypes
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from nesalc.processes.parcel import Parcel

START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_LONGEST_WAIT_SECONDS = 1.0  # A dead child's own child can hold its pipe open, so deaths are also polled for.
_LAST_BREATH_SECONDS = 0.3  # From the closing of a child's pipe to its exit status.
_PR_SET_PDEATHSIG = 1
_LOG = logging.getLogger("nesalc")


class ChildDiedError(Exception):
    """Its message is the signal or the exit status."""


@dataclass(frozen=True)
class Relay:
    """Which of a child's log records are wanted, and where they go."""

    level: int
    emit: Callable[[logging.LogRecord], None]

    @staticmethod
    def to_own_log() -> "Relay":
        return Relay(_LOG.getEffectiveLevel(), lambda record: logging.getLogger(record.name).handle(record))


class Parent:
    """The child's end of the conversation. Any thread may send."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            self._connection.send(message)

    def receive(self) -> Any:
        return self._connection.recv()

    put_nowait = send  # What `QueueHandler` calls.


class Child:
    """Runs `serve(parent, *shared)`, where `shared` is memory from `multiprocessing`.

    A `leader` may start children itself, and they end with it. Any other child is a solver: it is kept silent,
    and is the first to go when memory runs out.
    """

    def __init__(
        self, serve: Callable[..., None], *shared: object, leader: bool, method: str, relay: Relay | None = None
    ) -> None:
        context: Any = multiprocessing.get_context(method)
        self._leader = leader
        self._relay = relay or Relay.to_own_log()
        self._connection, far_end = context.Pipe()
        arguments = _Packed(serve), far_end, shared, leader, self._relay.level
        # A daemon is ended when its parent exits, where any other child would be waited for.
        self._process = context.Process(target=_live, args=arguments, daemon=True)
        # Daemons may have no children lest they be orphaned. Ours follow their parent.
        multiprocessing.current_process().daemon = False
        try:
            with far_end, _interrupts_blocked(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._process.start()
        except KeyboardInterrupt:  # Nobody else knows of it yet.
            if self._process.pid is not None:
                self.stop()
            raise

    def send(self, message: object) -> None:
        with suppress(OSError):  # If it has died, the next read says so.
            self._connection.send(message)

    def messages(self) -> Iterator[Any]:
        """What has arrived, without waiting. Raises `ChildDiedError` if nothing more can."""
        alive = self._process.is_alive()  # Asked first, so that its last words are heard.
        try:
            while self._connection.poll():
                if isinstance(message := self._connection.recv(), logging.LogRecord):
                    self._relay.emit(message)
                else:
                    yield message
        except (EOFError, OSError):
            self._process.join(_LAST_BREATH_SECONDS)
            alive = False
        if not alive:
            status = self._process.exitcode or 0
            raise ChildDiedError(signal.strsignal(-status) if status < 0 else f"exit status {status}")

    def stop(self) -> None:
        if self._leader:
            _kill_group(self._process.pid)
        self._process.kill()  # Marabou traps gentler signals.
        self._process.join()
        self._connection.close()

    @staticmethod
    def wait_for_any(children: list["Child"], seconds: float) -> None:
        """Until one of them may have news, and no longer than so many seconds."""
        wait([child._connection for child in children], min(max(seconds, 0), _LONGEST_WAIT_SECONDS))


@dataclass(frozen=True)
class _Packed:
    """A fork inherits the function. Any other child gets it as a parcel, since a deep graph is beyond `pickle`."""

    serve: Callable[..., None]

    def __reduce__(self) -> tuple[Any, ...]:
        parcel, bulk = Parcel.pack(self.serve)
        return _unpacked, (parcel, bulk)


def _unpacked(parcel: Parcel, bulk: Any) -> _Packed:
    return _Packed(parcel.open(bulk))


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """The child inherits this, so that no Ctrl-C reaches it before it can ignore one."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _live(packed: _Packed, connection: Connection, shared: tuple[object, ...], leader: bool, level: int) -> None:
    gc.freeze()  # What a fork inherits is the parent's to finalise, and costs nothing while it is not touched.
    _detach(leader)
    sys.set_int_max_str_digits(0)  # Solvers exchange exact numbers as text.
    parent: Any = Parent(connection)
    _LOG.handlers, _LOG.propagate = [QueueHandler(parent)], False
    _LOG.setLevel(level)
    with suppress(EOFError, OSError):  # The parent has gone.
        packed.serve(parent, *shared)
    _end(leader)


def _detach(leader: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (1,) if leader else (1, 2):  # Libraries write from C, which would corrupt a report.
        os.dup2(silence, stream)
    if leader and sys.platform != "win32":
        os.setpgid(0, 0)  # One signal then ends it and all that it started.
    if not leader and sys.platform == "linux":
        # A solver can hold the interpreter for ever, and the thread below would never run.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_follow_parent, args=(leader,), daemon=True).start()


def _follow_parent(leader: bool) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        _end(leader)


def _end(leader: bool) -> None:
    if leader:
        _kill_group(os.getpid())
    os._exit(0)


def _kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # It has ended, or has not yet made its group.
            os.killpg(leader, signal.SIGKILL)
