"""The package's log on standard error: warnings always, the route with `-v`, and its details with `-vv`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LEVELS = (logging.WARNING, logging.INFO, logging.DEBUG)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("nesalc: note: " if record.levelno >= logging.WARNING else "") + super().format(record)


@contextmanager
def showing_log(verbosity: int) -> Iterator[None]:
    logger, handler = logging.getLogger("nesalc"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    level = logger.level
    logger.setLevel(_LEVELS[min(verbosity, len(_LEVELS) - 1)])
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
