"""Work, counted and never timed, so that a busy machine changes how long a search takes and not its route.

The unit is a nominal second: what the counted steps take on one core of a recent laptop.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TICKS = 10**9  # Whole numbers add up alike in any order.
MULTIPLICATION = 1 / 3e10  # In a dense single-precision matrix product.


class _Meter:
    def __init__(self) -> None:
        self.ticks, self.lock = 0, threading.Lock()


_METER = ContextVar("meter", default=_Meter())  # noqa: B039


def charge(amount: float) -> None:
    meter = _METER.get()
    with meter.lock:
        meter.ticks += int(amount * _TICKS)


def spent() -> float:
    """By this thread, and by those that it has shared work with."""
    return _METER.get().ticks / _TICKS


@contextmanager
def afresh() -> Iterator[None]:
    """Count from zero, whatever came before or runs beside. The total joins the outer count at the end."""
    token = _METER.set(_Meter())
    try:
        yield
    finally:
        total = spent()
        _METER.reset(token)
        charge(total)
