"""Which steps are alike, and operands of their own on which to compare them with the runtime."""

import hashlib
import math
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.tensor import Tensor
from nesalc.networks.model import Model
from nesalc.networks.operators import OPERATORS
from nesalc.networks.operators.operation import Typed
from nesalc.networks.operators.trees import tests_categories
from nesalc.networks.schema import attributes, proto
from nesalc.networks.translate import Step
from nesalc.networks.trials import Trial, slots

_LARGE = 1024  # Elements of an operand.
_LOOK_UPS = {"Gather": 0, "ArrayFeatureExtractor": -1}  # With their usual axes.
_PERIOD = 12  # A shortened axis keeps its remainder by this, and so by the usual strides.
_WEIGHTS = np.array([*range(4, 12), *range(-11, -3)]) / 8  # With few bits, so that exact arithmetic on them is cheap.


def kind_of(step: Step) -> Hashable:
    """Equal for steps whose translations differ only in their weights."""
    weights, places = _weights(step), slots(step)
    numbers = {name: index for index, name in enumerate(step.operands)}
    parts: list[Hashable] = [
        (numbers[places[name]], each.dtype, each.shape, each.pieces, name in weights or _content(each))
        for name, each in step.operands.items()
    ]
    for node in step.nodes:
        settings = b"".join([attribute.SerializeToString() for attribute in node.attribute])
        wiring = [name and numbers.setdefault(name, len(numbers)) for name in (*node.input, "", *node.output)]
        parts += [OPERATORS.get(node.op_type), node.op_type, settings and hashlib.sha256(settings).digest(), *wiring]
    return tuple(parts)


def _content(operand: Typed) -> Hashable:
    known, infinite = operand.known, operand.infinite is not None and operand.infinite.tobytes()
    if known is None or isinstance(known, Exact):
        return infinite, known and known.key
    return hashlib.sha256(known.tobytes()).digest()


def _weights(step: Step) -> set[str]:
    """The constant operands whose values do not steer the translation."""
    operator = OPERATORS.get(step.nodes[0].op_type)
    if operator is None or not operator.weights or len(step.nodes) > 1:
        return set()
    if any(each.pieces is not None for each in step.operands.values()):
        return set()
    steering = {name for index, name in enumerate(step.nodes[0].input) if index not in operator.weights}
    return {
        name
        for name, each in step.operands.items()
        if not each.varies and name not in steering and each.dtype.kind == "f" and each.is_finite
    }


def on_own_operands(model: Model, steps: Iterable[Step], small: bool) -> list[Trial]:
    """`small` shortens the long axes of a large step, if none of its settings may count on their lengths."""
    random = np.random.default_rng(0)
    return [_trial(model, step, small, random) for step in steps]


def _trial(model: Model, step: Step, small: bool, random: np.random.Generator) -> Trial:
    weights, operands, samples = _weights(step), dict(step.operands), {}
    shrinks = small and _can_shrink(step, weights)
    for name, first in slots(step).items():
        operand = step.operands[name]
        shape = tuple(min(n, _PERIOD + n % _PERIOD) for n in operand.shape) if shrinks else operand.shape
        if name in weights:
            operands[name] = Typed(_random_weight(operand, shape, random), operand.dtype)
        elif name in step.saturating_weights and operand.known is not None:
            operands[name] = Typed(operand.array() // 2, operand.dtype)  # Seven bits never saturate.
        elif operand.known is None:
            operands[name] = replace(operand, value=Tensor.input(first, shape))
            if name == first:
                samples[name] = _random_values(operands[name], random)
                if step.nodes[0].op_type in _LOOK_UPS and name == step.nodes[0].input[1]:
                    samples[name] = abs(samples[name]) % _choices(step.nodes[0], operands)
                elif tests_categories(step.nodes[0]):
                    samples[name] = np.rint(samples[name])
    return Trial(model, replace(step, operands=operands), samples)


def _choices(node: proto.NodeProto, operands: dict[str, Typed]) -> int:
    """The length of the axis that a look-up's indices run over."""
    axis: int = attributes(node).get("axis", _LOOK_UPS[node.op_type])
    return operands[node.input[0]].shape[axis]


def _can_shrink(step: Step, weights: set[str]) -> bool:
    if all(math.prod(each.shape) <= _LARGE for each in step.operands.values()):
        return False
    others = [each for name, each in step.operands.items() if name not in weights]
    settings = [attribute for node in step.nodes for attribute in node.attribute]
    return all(
        each.is_finite
        and each.pieces is None
        and (each.known is None or (each.dtype.kind == "f" and math.prod(each.shape) == 1))
        for each in others
    ) and all(
        each.type != proto.AttributeProto.GRAPH
        and len(each.floats) <= 1
        and max(map(abs, [each.i, *each.ints])) < _PERIOD
        and (each.name, each.i > 1) != ("group", True)
        for each in settings
    )


def _random_weight(like: Typed, shape: Shape, random: np.random.Generator) -> Array:
    """None is zero, a variance stays positive, and a recurrence stays stable."""
    known = like.known
    assert known is not None
    choices = (_WEIGHTS / 2 ** ((math.prod(shape).bit_length() + 3) // 4)).astype(like.dtype)
    signed = (known.floats if isinstance(known, Exact) else known).min(initial=0) < 0
    return np.asarray(choices[random.integers(len(choices) // (1 if signed else 2), size=shape, dtype=np.uint8)])


def _random_values(like: Typed, random: np.random.Generator) -> Array:
    """[elements, samples]: positive ones, ones of both signs, and ones of all sizes."""
    spread = random.uniform(-1, 1, (math.prod(like.shape), 3))
    if like.dtype.kind == "b":
        return spread > 0
    spread[:, 0] += 1.25
    spread[:, 1] *= 4
    spread[:, 2] = np.sinh(6 * spread[:, 2]) / 2
    return (abs(spread) if like.dtype.kind == "u" else spread).astype(like.dtype)
