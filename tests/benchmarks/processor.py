"""Processor time, children included. Unlike the wall clock, it can be compared on a busy machine."""

import multiprocessing
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

import psutil

from nesalc.outcome import Budget


def family_seconds(pid):
    """Of a process, its living descendants, and those that they have waited for."""
    seconds = 0.0
    with suppress(psutil.Error):
        for member in [root := psutil.Process(pid), *root.children(recursive=True)]:
            with suppress(psutil.Error):
                seconds += sum(member.cpu_times()[:4])
    return seconds


class Clock:
    """Of this process and its children. What a killed grandchild was seen to use stays counted."""

    def __init__(self):
        self._lost = self._latest = 0.0

    def __call__(self):
        living = sum(family_seconds(child.pid) for child in multiprocessing.active_children())
        seen = time.process_time() + sum(os.times()[2:4]) + living
        self._lost = max(self._lost, self._latest - seen)
        self._latest = seen + self._lost
        return self._latest


@dataclass(frozen=True)
class ProcessorBudget(Budget):
    clock: Clock = field(default_factory=Clock)

    @classmethod
    def of(cls, seconds):
        clock = Clock()
        return cls(clock() + seconds, clock=clock)

    @property
    def remaining(self):
        return self.deadline - self.clock()

    def capped(self, seconds):
        return replace(self, deadline=min(self.deadline, self.clock() + seconds))
