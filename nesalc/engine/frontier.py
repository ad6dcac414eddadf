"""The open branches of a search, in batches, and the loop that works them off on every core."""

import math
import threading
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from nesalc.ir.exact import Array
from nesalc.outcome import Budget, Progress
from nesalc.threads import parallel_map

# Arrays whose last axis runs over the branches. Each has a `share` of the whole and a lower `bound` on its margin.
Branches = dict[str, Array]

# Threads are counted again this often, since other workers fall idle.
_RECOUNT_SECONDS = 0.5


def take(branches: Branches, chosen: Array | slice) -> Branches:
    return {name: values[..., chosen] for name, values in branches.items()}


def count(branches: Branches) -> int:
    return len(branches["share"])


class Search(ABC):
    """Depth first by batches, so that memory grows with the depth alone. It can be stopped and resumed."""

    def __init__(self, root: Branches, batch: int) -> None:
        self.batch = batch
        self.visited = 0
        self.stuck: list[float] = []  # The shares of branches that are too close to call.
        self._stack = [root] if count(root) else []
        self._changed = threading.Condition()
        self._busy = 0
        self._failed = False

    @abstractmethod
    def expand(self, branches: Branches, budget: Budget) -> Branches:
        """Bound the branches and return the children of those that stay open, the most doubtful last."""

    @property
    def is_exhausted(self) -> bool:
        return not self._stack

    @property
    def progress(self) -> Progress:
        bound = -min((float(branches["bound"].min()) for branches in self._stack), default=0.0)
        share = sum(self.stuck) + sum(float(branches["share"].sum()) for branches in self._stack)
        return Progress(bound if math.isfinite(bound) else None, max(0.0, 1 - share))

    def run(self, budget: Budget, seconds: float) -> None:
        """Work for about this long. Raises `TimeoutError` when the budget ends."""
        turn = budget.capped(seconds)
        while self._stack and turn.remaining > 0:
            spell = turn.capped(_RECOUNT_SECONDS)
            # Threads cost more than they gain until there is a batch for each.
            threads = budget.cores() if sum(map(count, self._stack)) > self.batch else 1
            parallel_map(partial(self._work, budget, threads), [spell] * threads, budget)
        if self._stack:
            budget.check()

    def _work(self, budget: Budget, threads: int, spell: Budget) -> None:
        alone = replace(budget, cores=lambda: 1)
        while (branches := self._pop(spell)) is not None:
            children = branches  # If the step fails, they stay open.
            try:
                children = self.expand(branches, alone)
            finally:
                with self._changed:
                    self._failed |= children is branches
                    self._stack += [children] if count(children) else []
                    self._busy -= 1
                    self.visited += count(branches)
                    self._changed.notify_all()
            if threads == 1 and count(children) > self.batch and budget.cores() > 1:
                return

    def _pop(self, spell: Budget) -> Branches | None:
        with self._changed:
            self._changed.wait_for(lambda: self._stack or not self._busy)
            if self._failed or not self._stack or spell.remaining <= 0:
                return None
            parts, room = [], self.batch
            while self._stack and room:
                top = self._stack.pop()
                if count(top) > room:
                    self._stack.append(take(top, slice(-room)))
                    top = take(top, slice(-room, None))
                parts.append(top)
                room -= count(top)
            self._busy += 1
        return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}
