"""Which worker takes which task. Siblings stay together and in order, unless a core would otherwise be idle."""

from collections import deque
from collections.abc import Sequence

from nesalc.driver.tasks import Task, families


class Schedule:
    def __init__(self, tasks: Sequence[Task], workers: int) -> None:
        self._waiting = deque(families(tasks))
        self._queues: list[deque[int]] = [deque() for _ in range(workers)]

    def next_for(self, worker: int) -> int | None:
        queue = self._queues[worker]
        if not queue:
            queue.extend(self._waiting.popleft() if self._waiting else self._steal())
        return queue.popleft() if queue else None

    def _steal(self) -> list[int]:
        """The later half of the longest queue."""
        longest = max(self._queues, key=len)
        return [longest.pop() for _ in range((len(longest) + 1) // 2)][::-1]
