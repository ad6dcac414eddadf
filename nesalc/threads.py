"""Spreading work over the cores that a budget allows. NumPy and HiGHS release the interpreter while they compute."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from nesalc.outcome import Budget

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item], budget: Budget) -> list[Result]:
    threads = min(len(items), budget.cores()) if len(items) > 1 else 1
    if threads <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        # The context carries NumPy's error settings.
        futures = [pool.submit(copy_context().run, function, item) for item in items]
        return [future.result() for future in futures]
