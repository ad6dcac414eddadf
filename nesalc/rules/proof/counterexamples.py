"""The counterexamples to a rule that a proof meets on its way."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nesalc.ir.exact import Array, Shape
from nesalc.rules.proof.claim import Claim
from nesalc.rules.proof.evidence import Evidence
from nesalc.rules.proof.region import Space

Origin = Literal["training", "validation", "solver"]
_MOST = 100


@dataclass(frozen=True, eq=False)
class Counterexample:
    """A point that matches the rule and breaks the claim. Values of the layer may be ones that no input gives."""

    space: Space
    values: Array  # Flat.
    breaks: str  # The name of the claim's part that it breaks most.
    origin: Origin
    row: int | None = None  # In the data that it comes from.


def among_the_data(evidence: Evidence, claim: Claim) -> list[Counterexample]:
    found = []
    origins: tuple[Origin, ...] = "validation", "training"
    for origin, samples in zip(origins, (evidence.validation, evidence.training), strict=True):
        if samples is not None:
            margins, inputs = claim.margins(samples.outputs), samples.points[Space.INPUT]
            for row in np.flatnonzero(samples.matched & (margins.min(axis=1) < 0)).tolist():
                found.append(
                    Counterexample(Space.INPUT, inputs[row], claim.parts[margins[row].argmin()].name, origin, row)
                )
    return found


def worth_keeping(found: Sequence[Counterexample], matches: Array) -> list[Counterexample]:
    """Inputs, the data's first and then those nearest to `matches`; and values of the layer for parts without one."""

    def remoteness(each: Counterexample) -> float:
        return -1.0 if each.row is not None else float(np.linalg.norm(matches - each.values, axis=1).min())

    inputs = sorted((each for each in found if each.space is Space.INPUT), key=remoteness)
    firsts = {each.breaks: each for each in reversed(inputs)}
    unreached = {each.breaks: each for each in found if each.breaks not in firsts}
    return [each for at, each in enumerate(inputs) if at < _MOST or each is firsts[each.breaks]] + [*unreached.values()]


def as_archive(kept: Sequence[Counterexample], input_shape: Shape, layer_size: int) -> bytes:
    """An .npz file whose `inputs` can be given to any command that takes data."""
    inputs = [each.values for each in kept if each.space is Space.INPUT]
    activations = [each.values for each in kept if each.space is not Space.INPUT]
    stream = io.BytesIO()
    np.savez_compressed(
        stream,
        version=1,
        inputs=np.array(inputs, np.float64).reshape(-1, *input_shape),
        activations=np.array(activations, np.float64).reshape(-1, layer_size),
    )
    return stream.getvalue()
