"""What `nesalc repair` gives."""

from dataclasses import dataclass, field

from nesalc.diagnostics import Diagnostic
from nesalc.driver.result import Result


@dataclass(frozen=True)
class Round:
    number: int  # 0 for the original.
    results: list[Result]  # Of the instances that were looked at.


@dataclass(frozen=True)
class Cost:
    """On the rows that were held out from training."""

    rows: int
    same_argmax: float | None  # The share of them whose highest output is still the same. None with one output.
    same_argmin: float | None
    mean_change: float  # Of an output.
    largest_change: float
    accuracy: tuple[float, float] | None  # Before and after, if the labels are classes.
    error: tuple[float, float] | None  # The root of the mean squared error, if they are values.


@dataclass(frozen=True)
class Repair:
    model: bytes | None = field(repr=False)  # The ONNX file of which every property was proved, if there is one.
    results: tuple[Result, ...] = field(repr=False)  # The last verdict on each instance.
    layers: tuple[str, ...] = ()  # The weights that changed.
    cost: Cost | None = None
    rounds: int = 0  # Of training.
    seconds: float = 0.0
    reason: str | None = None  # Why there is no model.
    warnings: tuple[Diagnostic, ...] = ()

    def __bool__(self) -> bool:
        return self.model is not None
