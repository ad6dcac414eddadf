"""Fitting arguments to a network."""

import math
from collections.abc import Iterable

from nesalc.ir.exact import Shape
from nesalc.ir.query import Network
from nesalc.ir.tensor import Tensor
from nesalc.semantics.faults import Fault, counted
from nesalc.semantics.values import Value, as_real, as_tensor, shape_of


def fits(shape: Shape, expected: Shape) -> bool:
    return [n for n in shape if n != 1] == [n for n in expected if n != 1] or shape == (math.prod(expected),)


def fitted(network: str, expected: Shape, value: Value) -> Tensor:
    real = as_real(value)
    shape = shape_of(real)
    if fits(shape, expected):
        return as_tensor(real)
    same_size = math.prod(shape) == math.prod(expected)
    hint = "check the order of the axes; `reshape` keeps the order of the elements" if same_size else None
    raise Fault(f"this has the shape {list(shape)}, but `{network}` takes {list(expected)}", hint)


def wrong_inputs(network: Network, count: int) -> tuple[str, str] | None:
    """A problem and its hint, unless the network takes so many arguments."""
    inputs = [each.name for each in network.inputs]
    if count == len(inputs):
        return None
    return f"takes {counted(len(inputs), 'input')}, not {count}", f"it takes {listed(inputs)}"


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
