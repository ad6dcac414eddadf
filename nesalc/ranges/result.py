"""What `nesalc bound` says about an instance."""

import builtins
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nesalc.ir.exact import Array
from nesalc.ir.query import Point


@dataclass(frozen=True)
class End:
    proved: float | None  # No input gives a value beyond it.
    attained: float | None  # The value at `inputs`.
    inputs: Mapping[str, Array] | None = field(repr=False)  # The nearest doubles, in their declared shapes.
    point: Point | None = field(repr=False)
    finished: bool  # Whether the two are within the tolerance.
    certified: bool = False  # Whether the auditor accepted the proof.
    reason: str | None = None  # Why it is not finished.


@dataclass(frozen=True)
class Extent:
    """The range of an expression. An end that was not asked for is None."""

    file: str
    property: str
    instance: Mapping[str, Any]
    min: End | None
    max: End | None
    empty: bool = False  # It is proved that no input counts.
    seconds: float = 0.0

    @builtins.property
    def finished(self) -> bool:
        return all(end is None or end.finished for end in (self.min, self.max))
