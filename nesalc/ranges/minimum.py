"""What is known of a least value: a level that nothing is below, and the lowest point found."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Decimal
from fractions import Fraction
from typing import Any

from nesalc.analysis.evaluate import IrrationalError, evaluate_exactly
from nesalc.analysis.interval import intervals
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Formula, Node, Term
from nesalc.ir.query import Point, Query

LARGEST = 1e300  # Of a level.
_NARROW = 1e-9  # Relative to a value: an interval so narrow stands for it.
_USED = 0.999  # Of a slack. The rest keeps a difference that is taken in doubles within it.


def as_node(level: float) -> Node:
    """What is proved of it is true both of the double and of the decimal that is printed for it."""
    return build.constant(Exact.of([max(Fraction(level), Fraction(repr(level)))]))


@dataclass(frozen=True)
class Objective:
    region: Query  # Its counterexamples are the inputs that count.
    value: Node

    def below(self, level: float) -> Query:
        """Its counterexamples are the inputs that count and give less than the level."""
        return self.region if level == math.inf else self.below_node(as_node(level))

    def below_node(self, level: Node) -> Query:
        is_lower: Formula = logic.less(self.value, level, strict=True)
        return replace(self.region, precondition=logic.conjoin([self.region.precondition, is_lower]))

    def at(self, point: Point) -> float:
        """NaN where doubles cannot hold it, or where a jump is too close to call."""
        exact: dict[Term, Any] = {each: point[each.name] for each in self.region.inputs}
        given = {each: (values.rounded_down(), values.rounded_up()) for each, values in exact.items()}
        lower, upper = (float(side[0]) for side in intervals([self.value], given)[self.value])
        if not upper - lower <= _NARROW * (1 + min(abs(lower), abs(upper))):
            try:
                evaluate_exactly([self.value], exact)
            except IrrationalError:
                upper = upper if upper - lower <= math.sqrt(_NARROW) * (1 + abs(lower)) else math.nan
            else:
                lower = upper = float(exact[self.value].floats[0])
        value = lower / 2 + upper / 2
        return value if math.isfinite(value) else math.nan


@dataclass(frozen=True)
class Standing:
    proved: float = -math.inf  # Infinite if no input counts.
    attained: float = math.inf
    point: Point | None = None
    reason: str | None = None  # Why it stopped short.

    def is_within(self, tolerance: float) -> bool:
        return self.proved == math.inf or self.attained - self.proved <= tolerance


class Minimum:
    def __init__(self, objective: Objective, announce: Callable[[Standing], None]) -> None:
        self.objective, self.standing = objective, Standing()
        self.floors: list[float] = []  # Each level that was proved, in rising order.
        self._announce, self._lock = announce, threading.Lock()

    def offer(self, point: Point) -> bool:
        """Whether this input, which is known to count, is the lowest so far."""
        value = self.objective.at(point)
        with self._lock:
            if is_lower := value < self.standing.attained:
                self.standing = replace(self.standing, attained=value, point=point)
                self._announce(self.standing)
        return is_lower

    def prove(self, level: float) -> None:
        if level > self.standing.proved:
            self.floors.append(level)
            self.standing = replace(self.standing, proved=level)
            self._announce(self.standing)

    def level(self, slack: float) -> float:
        """A short decimal that is nearly so far below the lowest value found. It never rises."""
        lowest = max(self.standing.attained - _USED * slack, -LARGEST)
        if not 0 < slack < math.inf or lowest == math.inf:
            return lowest
        grid = Decimal(10) ** (Decimal(min(slack, LARGEST)).adjusted() - 2)
        return float((Decimal(lowest) / grid).to_integral_value(ROUND_CEILING) * grid)
