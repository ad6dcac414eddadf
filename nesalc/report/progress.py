"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class ProgressBar:
    def __init__(self, total: int) -> None:
        self._bar: Any = None
        if total and sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # No thread, since workers are forked while the bar is up.
            layout = "{n_fmt}/{total_fmt} {bar:30} {elapsed}"
            self._bar = tqdm(total=total, leave=False, miniters=1, bar_format=layout)

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.update()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        if self._bar is not None:
            self._bar.clear()
        yield
        if self._bar is not None:
            self._bar.refresh()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
