"""The open branches of a search, in batches, and the loop that works them off on every core."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Self, TypeVar

import numpy as np

from nesalc import work
from nesalc.engine.steps import Open, Proved, Refuted, Step
from nesalc.ir.exact import Array
from nesalc.outcome import Budget, Progress
from nesalc.threads import parallel_map

# Threads are counted again after this much work, since other workers fall idle.
_RECOUNT = 0.5
TOO_CLOSE = "the margin is too close to zero for floating point"


@dataclass
class Branches:
    """Every field is an array whose last axis runs over the branches."""

    share: Array  # Of the whole search.
    bound: Array  # A lower bound on the margin.

    def __len__(self) -> int:
        return len(self.share)

    def take(self, chosen: Array | slice) -> Self:
        return type(self)(**{name: values[..., chosen] for name, values in vars(self).items()})

    def doubled(self) -> Self:
        """Each branch twice, with half its share."""
        twice = type(self)(**{name: values.repeat(2, axis=-1) for name, values in vars(self).items()})
        twice.share /= 2
        return twice

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts], axis=-1) for name in vars(parts[0])})


B = TypeVar("B", bound=Branches)


class Search(ABC, Generic[B]):
    """Depth first by batches, so that memory grows with the depth alone. It can be stopped and resumed."""

    name: str
    shares_are_volumes: bool

    def __init__(self, root: B, batch: int) -> None:
        self.batch = batch
        self.visited = 0
        self.stuck: list[Branches] = []  # Branches that are too close to call.
        self._stack = [root] if len(root) else []
        self._changed = threading.Condition()
        self._busy = 0
        self._failed = False
        self._refuted: Refuted | None = None

    @abstractmethod
    def expand(self, branches: B, budget: Budget) -> B | Refuted:
        """Bound the branches and return the children of those that stay open, the most doubtful last."""

    def give_up(self, branches: B, chosen: Array) -> None:
        if len(share := branches.share[chosen]):
            self.stuck.append(Branches(share, branches.bound[chosen]))

    @property
    def _unproved(self) -> list[Branches]:
        return [*self._stack, *self.stuck]

    @property
    def share_closed(self) -> float:
        return max(0.0, 1 - sum(float(branches.share.sum()) for branches in self._unproved))

    @property
    def progress(self) -> Progress:
        bound = -float(np.min([0.0, *(branches.bound.min() for branches in self._unproved)]))
        return Progress(bound if math.isfinite(bound) else None, self.share_closed if self.shares_are_volumes else 0.0)

    def run(self, budget: Budget, amount: float) -> Step:
        """Do about this much work. Raises `TimeoutError` when the budget ends."""
        end, self._failed, self._refuted = work.spent() + amount, False, None
        while self._stack and not self._refuted and work.spent() < end:
            budget.check()
            # Threads cost more than they gain until there is a batch for each.
            threads = budget.cores() if sum(map(len, self._stack)) > self.batch else 1
            parallel_map(partial(self._work, budget, threads), [min(end, work.spent() + _RECOUNT)] * threads, budget)
        if self._refuted or not (self._stack or self.stuck):
            return self._refuted or Proved(self.name)
        return Open(self.progress, bool(self.stuck), None if self._stack else TOO_CLOSE)

    def _work(self, budget: Budget, threads: int, end: float) -> None:
        alone = replace(budget, cores=lambda: 1)
        while budget.remaining > 0 and (branches := self._pop(end)) is not None:
            children = None
            try:
                if isinstance(found := self.expand(branches, alone), Refuted):
                    self._refuted = found
                else:
                    children = found
            finally:
                with self._changed:
                    self._failed |= children is None
                    children = branches if children is None else children  # If the step fails, they stay open.
                    self._stack += [children] if len(children) else []
                    self._busy -= 1
                    self.visited += len(branches)
                    self._changed.notify_all()
            if threads == 1 and len(children) > self.batch and budget.cores() > 1:
                return

    def _pop(self, end: float) -> B | None:
        with self._changed:
            self._changed.wait_for(lambda: self._stack or not self._busy)
            if self._failed or self._refuted or not self._stack or work.spent() >= end:
                return None
            parts, room = [], self.batch
            while self._stack and room:
                top = self._stack.pop()
                if len(top) > room:
                    rest = top.take(slice(-room))  # A view, which keeps the whole in memory until it is copied.
                    self._stack.append(rest if len(rest) > room else rest.join([rest]))
                    top = top.take(slice(-room, None))
                parts.append(top)
                room -= len(top)
            self._busy += 1
        return parts[0].join(parts)
