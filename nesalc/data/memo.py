"""Caches of what was read from users' files, which a long-lived host can empty all at once."""

from collections.abc import Callable
from functools import lru_cache
from typing import ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_clearers: list[Callable[[], None]] = []


def remembered(most: int) -> Callable[[Callable[Arguments, Value]], Callable[Arguments, Value]]:
    """`lru_cache`, for a function whose arguments or results hold a model or data."""

    def decorate(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        cached = lru_cache(most)(function)
        _clearers.append(cached.cache_clear)
        return cast(Callable[Arguments, Value], cached)

    return decorate


def forget_all() -> None:
    for clear in _clearers:
        clear()
