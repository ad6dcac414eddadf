"""The passes of an ascent through ReLUs, for one vector of columns. They follow `bounds.dual`, and prove nothing.

All neurons have one numbering, the variables first, and one array of values. A *plan* has a line for each stage:
the blocks to multiply before it, its neurons, and its first *slot*, or -1 if it is linear and needs none.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from nesalc.compiled.blocks import block_sums
from nesalc.compiled.tracing import Code, Kernel, Memory, Value

T = TypeVar("T")
PLAN_WIDTH = 5


class Slots(NamedTuple, Generic[T]):
    lower: T
    upper: T
    side: T
    objective: T
    tilt: T
    multiplier: T
    best_tilt: T
    best_multiplier: T
    tilt_power: T
    multiplier_power: T
    coefficient: T
    slope: T
    offset: T
    argument: T
    # Of the first stage alone.
    has_cut: T
    cut_offset: T
    cut_taken: T
    cut_value: T


def _slots(code: Code, state: Memory, count: Value) -> Slots[Memory]:
    return Slots(*(state + count * (field * code.lanes) for field in range(len(Slots._fields))))


def _multiply(code: Code, blocks: Sequence[Memory], first: Value | int, end: Value, values: Memory) -> None:
    with code.loop(first, end) as block:
        for row, total in block_sums(code, blocks, block, values):
            values[row] = total


@contextmanager
def _neurons(code: Code, line: Memory, have_slots: bool) -> Iterator[tuple[Value, Value]]:
    """Each neuron of the stage and its slot, if the stage is of this kind."""
    first, end, slot = line[2], line[3], line[4]
    with code.when(slot > -1 if have_slots else slot < 0), code.loop(first, end) as neuron:
        yield neuron, slot + neuron - first


def _edge(at: Slots[Memory], slot: Value) -> Value:
    return (at.side[slot] > 0).choose(at.upper[slot], at.lower[slot])


@Kernel
def backward(
    code: Code,
    heads: Memory,
    columns: Memory,
    weights: Memory,
    plan: Memory,
    stages: Value,
    bias: Memory,
    values: Memory,
    state: Memory,
    count: Value,
    with_cuts: Value,
    result: Memory,
) -> None:
    """Leaves the coefficient on each argument in `values`, and the bound without the variables' part in `result`."""
    at, total = _slots(code, state, count), code.zeros(1)
    with code.loop(0, stages) as stage:
        line = plan + stage * PLAN_WIDTH
        _multiply(code, (heads, columns, weights), line[0], line[1], values)
        with _neurons(code, line, False) as (neuron, _):
            total[0] += values[neuron] * bias.spread(neuron)
        with _neurons(code, line, True) as (neuron, slot):
            at.coefficient[slot] = values[neuron]
            below, above = abs(at.lower[slot].at_most(0)), at.upper[slot].at_least(0)
            is_unstable = below.at_most(above) > 0
            with code.when(slot < with_cuts):
                at.cut_taken[slot] = taken = is_unstable.choose(values[neuron].at_most(0) * at.has_cut[slot], 0)
                total[0] += taken * at.cut_offset[slot]
                values[neuron] -= taken
            chord = above / (above + below).at_least(1e-30)
            is_free = (at.coefficient[slot] > 0) & is_unstable
            at.slope[slot] = slope = is_free.choose(at.tilt[slot], chord)
            at.offset[slot] = offset = is_free.choose(code.constant(0), chord * below)
            push, on_result = at.side[slot] * at.multiplier[slot], values[neuron]
            values[neuron] = on_argument = on_result * slope + push + at.objective[slot]
            total[0] += on_result * offset + on_argument * bias.spread(neuron) - push * _edge(at, slot)
    result[0] = total[0]


@Kernel
def meet_box(
    code: Code,
    heads: Memory,
    columns: Memory,
    weights: Memory,
    blocks: Value,
    variables: Value,
    middle: Memory,
    radius: Memory,
    from_cuts: Memory,
    values: Memory,
    result: Memory,
) -> None:
    """Completes the bound, and leaves the point that attains it in `values`."""
    _multiply(code, (heads, columns, weights), 0, blocks, values)
    total = code.zeros(1)
    with code.loop(0, variables) as index:
        slope, centre, reach = values[index] + from_cuts[index], middle.spread(index), radius.spread(index)
        values[index] = point = (slope > 0).choose(centre - reach, (slope < 0).choose(centre + reach, centre))
        total[0] += slope * point
    result[0] += total[0]


@Kernel
def product_where(
    code: Code,
    heads: Memory,
    columns: Memory,
    weights: Memory,
    blocks: Value,
    operand: Memory,
    lanes: Memory,
    result: Memory,
) -> None:
    with code.loop(0, blocks) as block:
        for row, total in block_sums(code, (heads, columns, weights), block, operand):
            result[row] = (lanes[0] > 0).choose(total, result[row])


@Kernel
def forward(
    code: Code,
    heads: Memory,
    columns: Memory,
    weights: Memory,
    plan: Memory,
    stages: Value,
    bias: Memory,
    values: Memory,
    state: Memory,
    count: Value,
    with_cuts: Value,
) -> None:
    """From the point through the planes that the backward pass has chosen."""
    at = _slots(code, state, count)
    with code.loop(0, stages) as stage:
        line = plan + stage * PLAN_WIDTH
        _multiply(code, (heads, columns, weights), line[0], line[1], values)
        with _neurons(code, line, False) as (neuron, _):
            values[neuron] += bias.spread(neuron)
        with _neurons(code, line, True) as (neuron, slot):
            at.argument[slot] = argument = values[neuron] + bias.spread(neuron)
            values[neuron] = at.slope[slot] * argument + at.offset[slot]
            with code.when(slot < with_cuts):
                cut = at.cut_value[slot] + at.cut_offset[slot]
                values[neuron] = (at.cut_taken[slot] < 0).choose(cut, values[neuron])


@Kernel
def move(code: Code, state: Memory, count: Value, first_held: Value, end: Value, rates: Memory, result: Memory) -> None:
    """Keeps the setting where its bound, `result[0]`, is above the best, `result[1]`, and then takes a step.

    `rates` are those of tilts, of multipliers and of their running sizes. Multipliers from `first_held` on sum to 1.
    """
    at, is_better, sums = _slots(code, state, count), result[0] > result[1], code.zeros(2)
    result[1] = is_better.choose(result[0], result[1])

    def direction(powers: Memory, slot: Value, gradient: Value) -> Value:
        powers[slot] += rates.spread(2) * (gradient * gradient + 1e-30 - powers[slot])
        return gradient / powers[slot].sqrt()

    def excess(slot: Value) -> Value:
        return at.side[slot] * (at.argument[slot] - _edge(at, slot))

    def move_multiplier(slot: Value, gradient: Value) -> Value:
        at.best_multiplier[slot] = is_better.choose(at.multiplier[slot], at.best_multiplier[slot])
        return (at.multiplier[slot] + rates.spread(1) * direction(at.multiplier_power, slot, gradient)).at_least(0)

    with code.loop(0, first_held) as slot:
        at.best_tilt[slot] = is_better.choose(at.tilt[slot], at.best_tilt[slot])
        step = direction(at.tilt_power, slot, at.coefficient[slot].at_least(0) * at.argument[slot])
        at.tilt[slot] = (at.tilt[slot] + rates.spread(0) * step).at_least(0).at_most(1)
        at.multiplier[slot] = move_multiplier(slot, excess(slot))
    with code.loop(first_held, end) as slot:
        sums[0] += at.multiplier[slot] * excess(slot)
    with code.loop(first_held, end) as slot:
        moved = move_multiplier(slot, abs(at.side[slot]) * (excess(slot) - sums[0]))
        at.multiplier[slot] = moved + at.multiplier[slot] * 1e-12
        sums[1] += at.multiplier[slot]
    with code.loop(first_held, end) as slot:
        at.multiplier[slot] /= sums[1]
