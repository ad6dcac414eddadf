"""A progress bar on standard error, if that is a terminal."""

import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_LAYOUT = "{n_fmt}/{total_fmt} {bar:30} {elapsed}"
_TICK_SECONDS = 1.0


class ProgressBar:
    def __init__(self, total: int) -> None:
        self._bar: Any = None
        self._closed = threading.Event()
        if total and sys.stderr.isatty():
            from tqdm import tqdm

            # The size is given because some terminals report none, and tqdm then draws nothing.
            self._bar = tqdm(total=total, leave=False, miniters=1, bar_format=_LAYOUT, ncols=79, nrows=24)
            self._clock = threading.Thread(target=self._tick, daemon=True)
            self._clock.start()

    def _tick(self) -> None:
        """Keeps the time moving during one long instance."""
        while not self._closed.wait(_TICK_SECONDS):
            self._bar.refresh()

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def hidden(self) -> AbstractContextManager[None]:
        return nullcontext() if self._bar is None else self._bar.external_write_mode()

    def close(self) -> None:
        if self._bar is not None:
            self._closed.set()
            self._clock.join()
            self._bar.close()
