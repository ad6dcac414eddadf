"""Branches and loops whose course does not depend on the input's values. They are written out."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from nesalc import limits
from nesalc.networks.operators.layout import combined, moved
from nesalc.networks.operators.operation import Constants, Operation, Operator, Typed, UnsupportedError


def _is_true(condition: Typed) -> bool:
    if condition.known is None:
        raise UnsupportedError("its condition depends on the input's values, which is not supported")
    return bool(condition.array().item())


def _if(operation: Operation) -> list[Typed]:
    branch = "then_branch" if _is_true(operation.operand()) else "else_branch"
    return operation.run_graph(operation.attributes[branch], [])


def _loop(operation: Operation) -> list[Typed]:
    states = [operation.operand(index) for index in range(2, len(operation.operands))]
    going = operation.operand(1) if operation.has(1) else Typed(np.array(True), np.dtype(bool))
    rounds: list[list[Typed]] = []
    for number in range(operation.array(0).item()) if operation.has(0) else itertools.count():
        if not _is_true(going):
            break
        if number >= limits.STEPS:
            raise UnsupportedError(f"it runs for more than the limit of {limits.STEPS:,} steps")
        counter = Typed(np.array(number, np.int64), np.dtype(np.int64))
        going, *results = operation.run_graph(operation.attributes["body"], [counter, going, *states])
        states = results[: len(states)]
        rounds.append(results[len(states) :])
    return states + [_stacked(values, 0) for values in zip(*rounds, strict=True)]


def _scan(operation: Operation) -> list[Typed]:
    def layout(side: str, count: int) -> list[tuple[int, int]]:
        axes, directions = (
            operation.attributes.get(f"scan_{side}_{key}", [0] * count) for key in ("axes", "directions")
        )
        return list(zip(axes, directions, strict=True))

    operands = [operation.operand(index) for index in range(len(operation.operands))]
    count = len(operands) - operation.attributes["num_scan_inputs"]
    states, sequences = (
        operands[:count],
        list(zip(operands[count:], layout("input", len(operands) - count), strict=True)),
    )
    first, (first_axis, _) = sequences[0]
    rounds: list[list[Typed]] = []
    for number in range(first.shape[first_axis]):
        elements = [
            moved(sequence, functools.partial(np.take, indices=-1 - number if backward else number, axis=axis))
            for sequence, (axis, backward) in sequences
        ]
        results = operation.run_graph(operation.attributes["body"], [*states, *elements])
        states = results[:count]
        rounds.append(results[count:])
    collected = zip(zip(*rounds, strict=True), layout("output", len(rounds[0])), strict=True)
    return states + [_stacked(values[::-1] if backward else values, axis) for values, (axis, backward) in collected]


def _stacked(values: Sequence[Typed], axis: int) -> Typed:
    return combined(values, lambda parts: np.stack(parts, axis))


_SCAN = "body num_scan_inputs scan_input_axes scan_input_directions? scan_output_axes scan_output_directions?"

OPERATORS = {
    "If": Operator(_if, "1 else_branch then_branch; 11; 13; 16; 19; 21; 23; 24; 25", constants=Constants.ANY),
    "Loop": Operator(_loop, "1 body; 11; 13; 16; 19; 21; 23; 24; 25", constants=Constants.ANY),
    "Scan": Operator(_scan, f"9 {_SCAN}; 11; 16; 19; 21; 23; 24; 25", constants=Constants.ANY),
}
