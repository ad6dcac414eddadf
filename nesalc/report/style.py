"""Colour and wording shared by everything written to a terminal."""

import os
from dataclasses import dataclass
from typing import Literal, Self, TextIO

Colour = Literal["bold", "dim", "red", "green", "yellow", "blue"]

_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "blue": "34"}


@dataclass(frozen=True)
class Paint:
    enabled: bool = False

    @classmethod
    def for_stream(cls, stream: TextIO) -> Self:
        return cls(stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb")

    def __call__(self, text: str, colour: Colour) -> str:
        return f"\x1b[{_CODES[colour]}m{text}\x1b[0m" if self.enabled else text


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:,.0f} s"
