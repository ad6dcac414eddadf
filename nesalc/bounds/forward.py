"""Linear forms carried forward, for boxes with few free variables: one product bounds all of a stage's neurons."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from nesalc.bounds.backward import Band, per_result
from nesalc.bounds.circuit import Link
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds, as_bounds
from nesalc.ir.exact import Array

MOST_VARIABLES = 24


@dataclass(frozen=True, eq=False)
class Forms:
    """Each value is within `remainder` of its middle plus its slopes times some numbers from -1 to 1.

    Those numbers say where each free variable lies in its box, so all values share them.
    """

    terms: Array  # [size, 1 + free variables, batch]: the middle, and then the slopes.
    remainder: Array

    @staticmethod
    def of_box(arrays: Arrays, box: Bounds) -> tuple[Forms, Array] | None:
        """With the variable that each slope belongs to, as [free variables, batch]. None if there are too many."""
        xp, (size, batch) = arrays.xp, box.lower.shape
        # A width of a few floats, as around a limit that no float holds, goes to the remainder.
        width = xp.where(box.width > 8 * arrays.precision.unit * abs(box.middle), box.width, 0)
        if not 0 < (count := int((width > 0).sum(0).max())) <= MOST_VARIABLES:
            return None
        free, boxes = xp.argsort(-width, 0)[:count], xp.arange(batch, device=width.device)
        terms = arrays.zeros(size, 1 + count, batch)
        terms[:, 0] = box.middle
        terms[free, xp.arange(1, count + 1, device=width.device)[:, None], boxes] = width[free, boxes] / 2
        rounding = (abs(box.middle) + width) * (2 * arrays.precision.unit)
        return Forms(terms, arrays.precision.raised(rounding + (box.width - width))), free

    @cached_property
    def reach(self) -> Array:
        """How far the slopes alone move each value."""
        return cast(Array, abs(self.terms[:, 1:]).sum(1))

    @cached_property
    def magnitude(self) -> Array:
        return cast(Array, abs(self.terms[:, 0]) + self.reach + self.remainder)

    def bounds(self, arrays: Arrays) -> Bounds:
        precision = arrays.precision
        radius = self.reach + self.remainder + precision.of_sum(MOST_VARIABLES) * self.magnitude + precision.tiny
        return as_bounds(self.terms[:, 0] - radius, self.terms[:, 0] + radius)

    @staticmethod
    def of_argument(
        earlier: Sequence[Forms], links: Sequence[Link], bias: Array, error: Array, rounding: float, arrays: Arrays
    ) -> Forms:
        """`error` and `rounding` are the stage's own. A form may exceed the bounds that `error` was made from."""
        _, count, batch = earlier[0].terms.shape
        terms, remainder = None, error
        for source, linear_map in links:
            forms = earlier[source]
            pushed = linear_map.push(forms.terms.reshape(-1, count * batch)).reshape(len(bias), count, batch)
            terms = pushed if terms is None else terms + pushed
            remainder = remainder + linear_map.magnitude.push(forms.remainder + 2 * rounding * forms.magnitude)
        terms = arrays.zeros(len(bias), count, batch) if terms is None else terms
        terms[:, 0] += bias
        return Forms(terms, remainder)

    def through(self, band: Band, argument: Bounds, arrays: Arrays) -> Forms:
        """Of the results, where the band holds for arguments within these bounds."""
        slope, offset, slope_spread, offset_spread = band
        assert slope is not None and offset is not None and slope_spread is not None and offset_spread is not None
        results, ends = len(offset_spread), [slope_spread * side for side in argument]
        terms = self.terms * slope[:, None]
        terms = terms if len(terms) == results else terms.reshape(-1, results, *terms.shape[1:]).sum(0)
        terms[:, 0] += offset
        steepness = abs(slope)
        sizes = per_result(steepness * self.magnitude + abs(ends[0]) + abs(ends[1]), results) + abs(offset)
        remainder = per_result(steepness * self.remainder + arrays.xp.maximum(*ends), results) + offset_spread
        return Forms(terms, remainder + arrays.precision.pad(sizes + abs(offset_spread)))

    def only(self, chosen: Array | None) -> Forms:
        return self if chosen is None else Forms(self.terms[chosen], self.remainder[chosen])
