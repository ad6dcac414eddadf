"""A task is an instance, or what a worker needs to make one."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from nesalc.diagnostics import Diagnostic
from nesalc.ir.query import Instance

if TYPE_CHECKING:
    from nesalc.semantics import Compilation
    from nesalc.vnnlib import Row


@dataclass(frozen=True, slots=True)
class Member:
    """An instance of a compiled program, built on demand so that a large family is never in memory at once."""

    instances: Sequence[Instance]
    index: int
    first: Instance  # Of its family.


@dataclass(frozen=True)
class PendingRow:
    """A row of an instances.csv that has not been read."""

    row: Row
    strict_types: bool
    arithmetic: str = "real"


Task = Instance | Member | PendingRow


def members(compilation: Compilation) -> Iterator[Member]:
    instances, rank = compilation.instances, {name: place for place, name in enumerate(compilation.properties)}
    start = 0
    while start < len(instances):
        first = instances[start]
        end = bisect_right(instances, rank[first.property], start, key=lambda each: rank[each.property])
        yield from (Member(instances, index, first) for index in range(start, end))
        start = end


def load_task(task: Task) -> tuple[Instance, Sequence[Diagnostic]]:
    """The instance, and notes on it. Only a row can raise `InputError`."""
    if isinstance(task, PendingRow):
        return task.row.load(strict_types=task.strict_types, arithmetic=task.arithmetic)
    return task.instances[task.index] if isinstance(task, Member) else task, ()


def families(tasks: Sequence[Task]) -> list[list[int]]:
    """The positions of each run of instances of one property. A row stands alone."""

    def family(index: int) -> Hashable:
        task = tasks[index]
        if isinstance(task, Member):
            task = task.first
        return (task.file, task.property) if isinstance(task, Instance) and task.parameters else index

    return [list(run) for _, run in groupby(range(len(tasks)), family)]
