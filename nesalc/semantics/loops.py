"""`iterate` and `scan`: the states of a loop, stacked."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

from nesalc import limits
from nesalc.ir.exact import Shape
from nesalc.ir.nodes import State
from nesalc.ir.tensor import Tensor
from nesalc.semantics import shaping
from nesalc.semantics.calls import fits
from nesalc.semantics.faults import Fault
from nesalc.semantics.values import (
    Real,
    Value,
    as_exact,
    as_integer,
    as_real,
    cheapest,
    describe,
    shape_of,
    show_number,
)

# How many steps there are, and what each one takes between the state and the arguments that all of them take.
Schedule = tuple[int, Iterator[tuple[Real, ...]]]


def counted_steps(value: Value) -> Schedule:
    count = as_integer(value, "the number of steps")
    if not 0 <= count <= limits.STEPS:
        raise Fault(f"the number of steps is {show_number(count)}, but must be from 0 to the limit of {limits.STEPS:,}")
    return count, repeat((), count)


def step_for_each_row(value: Value) -> Schedule:
    rows = as_real(value)
    if not shape_of(rows):
        raise Fault("`scan` takes one step for each row of this, but it is one number", "use `iterate` for a count")
    count, _ = counted_steps(shape_of(rows)[0])
    return count, ((shaping.index(rows, [k]),) for k in range(count))


def states_of(
    step: Callable[[Sequence[Value]], Value], start: Real, schedule: Schedule, rest: Sequence[Value]
) -> list[Real]:
    count, own_arguments = schedule
    states, shape = [start], shape_of(start)
    shaping.checked_shape((count + 1, *shape))
    for own in own_arguments:
        states.append(_next_state(step([states[-1], *own, *rest]), shape))
    return states


def _next_state(value: Value, shape: Shape) -> Real:
    if not isinstance(value, Real) or not fits(shape_of(value), shape):
        state = f"has the shape {list(shape)}" if shape else "is a number"
        raise Fault(f"the step gives {describe(value)}, but the state {state}")
    if not isinstance(value, Tensor):
        return cheapest(as_exact(value).reshape(shape))
    # Without the mark `s + dt * slope(s)` would flatten into a sum over all earlier steps.
    return Tensor(State(value.node) if value.node.varies else value.node, shape)
