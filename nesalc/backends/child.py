"""Running a solver in a child process, so that the deadline can kill it and its crash costs one verdict."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from nesalc.outcome import OUT_OF_TIME, Budget, Outcome, Verdict
from nesalc.processes.child import START_METHOD, Child, ChildDiedError, Parent

# Yields an answer, and then perhaps the same verdict with better witnesses. It must be picklable.
Work = Callable[[], Iterable[Outcome]]

_LEAST_POLISHING_SECONDS = 1.0


def run_in_child(work: Work, backend: str, budget: Budget, leader: bool = False) -> Outcome:
    """The last outcome that the work yields in time. After its first, it gets as long again to improve on it.

    The work of a `leader` may start programs, which end with it.
    """
    outcome, reason = None, OUT_OF_TIME
    if budget.remaining <= 0:
        return Outcome(Verdict.UNKNOWN, backend, reason=reason)
    try:
        child = Child(partial(_serve, work, backend), leader=leader, method=START_METHOD)
    except OSError as error:
        return Outcome(Verdict.UNKNOWN, backend, reason=f"{backend} could not be started: {error.strerror}")
    started = time.monotonic()
    try:
        while budget.remaining > 0:
            Child.wait_for_any([child], budget.remaining)
            for message in child.messages():
                if message is None:
                    return outcome or Outcome(Verdict.UNKNOWN, backend, reason=f"{backend} gave no answer")
                outcome = message
                budget = budget.capped(max(_LEAST_POLISHING_SECONDS, time.monotonic() - started))
    except ChildDiedError as cause:
        reason = f"{backend} crashed or ran out of memory ({cause})"
    finally:
        child.stop()
    return outcome or Outcome(Verdict.UNKNOWN, backend, reason=reason)


def _serve(work: Work, backend: str, parent: Parent) -> None:
    answered = False
    try:
        for outcome in work():
            parent.send(outcome)
            answered = True
    except Exception as error:
        if not answered:
            cause = "ran out of memory" if isinstance(error, MemoryError) else f"failed: {error!r}"
            parent.send(Outcome(Verdict.UNKNOWN, backend, reason=f"{backend} {cause}"))
    parent.send(None)  # A sibling forked by another thread may hold the pipe open.
