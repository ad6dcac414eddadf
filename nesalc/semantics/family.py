"""The instances of a property: which there are, and a sequence that holds any number of them in bounded memory."""

import bisect
import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, product
from typing import overload

from nesalc import limits
from nesalc.ir.exact import Exact
from nesalc.ir.query import Instance
from nesalc.semantics.evaluate import Evaluator
from nesalc.semantics.faults import Fault
from nesalc.semantics.scope import Scope
from nesalc.semantics.sequences import Looped, as_looped, length, members
from nesalc.semantics.values import Rows, Value
from nesalc.syntax import ast

Assignment = tuple[Value, ...]  # A value for each variable of the family.


def assignments(
    loops: Sequence[ast.Loop], scope: Scope, evaluator: Evaluator, pinned: Mapping[str, Fraction]
) -> list[Assignment]:
    """Every combination, the last variable varying fastest. A loop may use the variables before it."""
    names = [loop.variable.text for loop in loops]

    def values(loop: ast.Loop, earlier: Assignment) -> Looped:
        if loop.variable.text in pinned:
            return Exact.of([pinned[loop.variable.text]])
        inner = Scope(scope.source, scope.values | dict(zip(names, earlier, strict=False)))
        return evaluator.evaluate(loop.values, inner, _not_empty)

    def check(count: int, loop: ast.Loop) -> None:
        if count > limits.INSTANCES:
            raise scope.source.error(loop, f"this family has more than the limit of {limits.INSTANCES:,} instances")

    if not any(name in loop.values.names for i, loop in enumerate(loops) for name in names[:i]):
        ranges = [values(loop, ()) for loop in loops]
        if loops:
            check(math.prod(map(length, ranges)), loops[-1])
        return list(product(*map(members, ranges)))
    rows: list[Assignment] = [()]
    for loop in loops:
        longer: list[Assignment] = []
        for row in rows:
            own = values(loop, row)
            check(len(longer) + length(own), loop)
            longer += [(*row, each) for each in members(own)]
        rows = longer
    return rows


def _not_empty(value: Value) -> Looped:
    values = as_looped(value)
    if isinstance(values, Rows):
        raise Fault("a family's variable is a number or a string", "write `for i in range(len(rows))`, and `rows[i]`")
    if isinstance(values, Exact) and not values.size:
        raise Fault("this family is empty", "a property without instances checks nothing")
    return values


class Family:
    """The first instances are kept. The others, once found free of errors, are built again on demand."""

    KEPT = 256

    def __init__(self, rows: list[Assignment], build: Callable[[Assignment], Instance]) -> None:
        self.rows, self._build = rows, build
        self._kept = [build(row) for row in rows[: self.KEPT]]
        for row in rows[self.KEPT :]:
            build(row)

    def instance(self, index: int) -> Instance:
        return self._kept[index] if index < self.KEPT else self._build(self.rows[index])


class Instances(Sequence[Instance]):
    def __init__(self, families: Sequence[Family]) -> None:
        self._families = families
        self._starts = [0, *accumulate(len(family.rows) for family in families)]

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Instance: ...
    @overload
    def __getitem__(self, index: slice) -> list[Instance]: ...
    def __getitem__(self, index: int | slice) -> Instance | list[Instance]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        family = bisect.bisect_right(self._starts, chosen) - 1
        return self._families[family].instance(chosen - self._starts[family])
