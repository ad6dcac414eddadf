"""What a proof says about the model's outputs `y`: a class, or bounds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nesalc.ir.exact import Array
from nesalc.rules.labels import BINARY_THRESHOLD
from nesalc.rules.nesal import number
from nesalc.rules.proof.region import rounded_outward

Side = Literal["lower", "upper", "both"]


@dataclass(frozen=True)
class Part:
    """One comparison. Its margin is `y[larger] - y[smaller] + offset`, where a missing side counts as 0."""

    name: str
    text: str
    larger: int | None
    smaller: int | None
    offset: float = 0.0

    def margin(self, outputs: Array) -> Array:
        sides = [np.zeros(len(outputs)) if side is None else outputs[:, side] for side in (self.larger, self.smaller)]
        return np.asarray(sides[0] - sides[1] + self.offset)


@dataclass(frozen=True)
class Claim:
    text: str
    parts: tuple[Part, ...]  # The claim is their conjunction.

    @staticmethod
    def of(parts: Sequence[Part]) -> "Claim":
        return Claim(" and ".join(part.text for part in parts), tuple(parts))

    def only(self, names: Collection[str]) -> "Claim":
        return Claim.of([part for part in self.parts if part.name in names])

    def margins(self, outputs: Array) -> Array:
        """[input, part] for `outputs` [input, output]; negative where the part fails."""
        return np.stack([part.margin(outputs) for part in self.parts], axis=1)


def class_claim(winner: int, outputs: int, smallest_wins: bool) -> Claim:
    """One part for each rival. The first of equal scores wins, so only earlier rivals must be beaten strictly."""
    if outputs == 1:
        if winner:
            return Claim.of([Part("class 0", f"y[0] > {BINARY_THRESHOLD}", 0, None, -BINARY_THRESHOLD)])
        return Claim.of([Part("class 1", f"y[0] <= {BINARY_THRESHOLD}", None, 0, BINARY_THRESHOLD)])
    parts = []
    for rival in (rival for rival in range(outputs) if rival != winner):
        larger, smaller = (rival, winner) if smallest_wins else (winner, rival)
        text = f"y[{larger}] {'>' if rival < winner else '>='} y[{smaller}]"
        parts.append(Part(f"class {rival}", text, larger, smaller))
    return Claim(f"{'argmin' if smallest_wins else 'argmax'}(y) == {winner}", tuple(parts))


def range_claim(values: Array, distance: float, outputs: Sequence[int], side: Side) -> Claim:
    """Each of these outputs stays within `distance` of the range of its column of `values` [input, output]."""
    values = values.astype(np.float64)
    lower, upper = rounded_outward(values.min(axis=0) - distance, values.max(axis=0) + distance)
    parts = []
    for k in outputs:
        if side != "upper":
            parts.append(Part(f"y[{k}] below {number(lower[k])}", f"y[{k}] >= {number(lower[k])}", k, None, -lower[k]))
        if side != "lower":
            parts.append(Part(f"y[{k}] above {number(upper[k])}", f"y[{k}] <= {number(upper[k])}", None, k, upper[k]))
    return Claim.of(parts)
