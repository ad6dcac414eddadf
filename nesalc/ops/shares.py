"""Operators that scale each run by something of the whole run: softmax, its logarithm, and normalisation."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import cast

import numpy as np

from nesalc.floats.rounding import DOUBLE, Bounds, as_bounds
from nesalc.ir import build
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Node, Op
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.ops.definition import Composite, Domain, Range, Traits

_WIDEST_PAIRWISE = 48  # Beyond this, a value for each pair in a run costs too much.
_EXP, _ONE = Op("exp"), (Fraction(1),)


def _traits(results: Range, keeps_order: bool, steepest: float, onnx: str | None) -> Traits:
    return Traits(
        arity=1, domain=Domain.ALL, range=results, keeps_order=keeps_order, steepest=steepest,
        piecewise_linear=False, rectifies=False, takes_largest=False, onnx=onnx,
    )  # fmt: skip


def _runs(values: Array, width: int) -> Array:
    return values.reshape(-1, width, values.shape[1])


def _sum_of_others(values: Array) -> Array:
    """For each element of each run. Subtracting it from the whole sum would cancel."""
    zero = np.zeros_like(values[:, :1])
    before, after = (np.cumsum(np.concatenate([zero, each[:, :-1]], 1), 1) for each in (values, values[:, ::-1]))
    return cast(Array, before + after[:, ::-1])


class Softmax(Composite):
    def __init__(self, op: Op) -> None:
        self._width, self._is_log = op.width, op.name == "log_softmax"
        results = Range(-np.inf, 0, op.width > 1) if self._is_log else Range(0, 1, op.width > 1)
        self.traits = _traits(results, op.width > 1, 2, "LogSoftmax" if self._is_log else "Softmax")

    def value(self, *operands: Array) -> Array:
        runs = _runs(operands[0], self._width)
        logarithms = (runs - np.logaddexp.reduce(runs, axis=1, keepdims=True)).reshape(operands[0].shape)
        return logarithms if self._is_log else np.exp(logarithms)

    def exact(self, *operands: Exact) -> Exact | None:
        runs = operands[0].reshape((-1, self._width))
        if (runs - runs[:, :1]).signs().any() or (self._is_log and self._width > 1):
            return None
        return Exact.of([0 if self._is_log else Fraction(1, self._width)] * runs.size)

    def preimage(self, result: Fraction) -> None:
        return None

    def interval(self, *operands: Bounds) -> Bounds:
        """Element i is 1 / (1 + the sum of the others' exp(z[j] - z[i])), which rises with z[i] alone."""
        lower, upper = (_runs(side, self._width) for side in operands[0])
        ends = []
        for own, rivals, outward in ((lower, upper, 1), (upper, lower, -1)):
            top = rivals.max(axis=1, keepdims=True)
            shares = np.exp(np.nextafter(rivals - top, outward * np.inf))
            others = (_sum_of_others(shares) + outward * DOUBLE.tiny).clip(min=0)
            ratio = others * np.exp(np.nextafter(top - own, outward * np.inf)).clip(
                max=np.inf if outward > 0 else 1e300
            )
            ratio = np.nan_to_num(ratio, nan=max(outward * np.inf, 0), posinf=np.inf)
            total = (1 + ratio) * (1 + outward * 4 * DOUBLE.of_sum(self._width))
            ends.append((-np.log(total) if self._is_log else 1 / total).reshape(operands[0].lower.shape))
        return Bounds(*(side.clip(*self.traits.range[:2]) for side in as_bounds(*DOUBLE.widened(*ends))))

    def expansion(self, *operands: Node) -> Node:
        logits = Tensor(operands[0], (-1,)).reshape((-1, self._width))
        if self._width > _WIDEST_PAIRWISE:
            # Around their mean, some exponential is at least 1.
            centred = logits - logits.sum([1])[:, None] * Exact.of(Fraction(1, self._width))
            logarithms = centred - centred.apply(_EXP).sum([1]).apply(Op("log", _ONE))[:, None]
            return (logarithms if self._is_log else logarithms.apply(_EXP)).node
        # Element i is 1 / (1 + the others' exp(z[j] - z[i])). Differences bound far better than a quotient of sums.
        total = Tensor.constant(np.ones(logits.size))
        if self._width > 1:
            own, step = np.divmod(np.arange(logits.size * (self._width - 1)), self._width - 1)
            rival = own - own % self._width + (own + step + 1) % self._width
            pairs, signs = np.arange(len(own)), Exact(np.repeat([1, -1], len(own)))
            gaps = Sparse.of(len(own), logits.size, np.tile(pairs, 2), np.append(rival, own), signs)
            ratios = Tensor(build.linear(gaps, logits.node), (logits.size, self._width - 1)).apply(_EXP)
            total = total + ratios.sum([1])
        return (-total.apply(Op("log", _ONE)) if self._is_log else total.apply(Op("reciprocal", _ONE))).node


@dataclass(frozen=True)
class Normalize(Composite):
    """z / sqrt(mean(z²) + the parameter), which is positive."""

    op: Op

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        reach = math.sqrt(self.op.width) * (1 + 2.0**-40)
        return _traits(Range(-reach, reach, True), True, np.inf, None)

    def value(self, *operands: Array) -> Array:
        runs = _runs(operands[0], self.op.width)
        scale = np.sqrt((runs * runs).mean(axis=1, keepdims=True) + float(self.op.parameters[0]))
        return cast(Array, (runs / scale).reshape(operands[0].shape))

    def exact(self, *operands: Exact) -> Exact | None:
        return None if operands[0].signs().any() else operands[0]

    def preimage(self, result: Fraction) -> None:
        return None

    def interval(self, *operands: Bounds) -> Bounds:
        """Each element rises with its own argument, and shrinks as the others grow."""
        width, (lower, upper) = self.op.width, (_runs(side, self.op.width) for side in operands[0])
        sizes = np.maximum(lower, -upper).clip(min=0), np.maximum(-lower, upper)
        fewest, most = (_sum_of_others(size * size) for size in sizes)
        ends = []
        for own, outward in ((lower, -1), (upper, 1)):
            total = (own * own + np.where(own * outward > 0, fewest, most)) / width + float(self.op.parameters[0])
            end = np.where((total > DOUBLE.tiny) & (total < np.inf), own / np.sqrt(total), np.nan)
            ends.append((end + outward * (2 * DOUBLE.of_sum(width) * abs(end) + DOUBLE.tiny)).reshape(-1, own.shape[2]))
        return Bounds(*(side.clip(*self.traits.range[:2]) for side in as_bounds(*ends)))

    def expansion(self, *operands: Node) -> Node:
        runs = Tensor(operands[0], (-1,)).reshape((-1, self.op.width))
        power = runs.apply(build.SQUARE).sum([1]) * Exact.of(Fraction(1, self.op.width))
        scale = (power + Tensor.constant(self.op.parameters[0])).apply(Op("rsqrt", self.op.parameters))
        return runs.apply(build.MUL, scale[:, None]).node


OPERATORS = {"softmax": Softmax, "log_softmax": Softmax, "normalize": Normalize}
