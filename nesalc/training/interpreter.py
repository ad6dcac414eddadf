"""The IR's terms in PyTorch, with gradients. A node is columns [size, batch], and a formula is its margin [batch]."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from nesalc import ops
from nesalc.diagnostics import InputError
from nesalc.ir import graph
from nesalc.ir.nodes import Affine, And, Apply, Atom, Conv, Dense, Input, Junction, Node, Output, Select, Term
from nesalc.ops.definition import Composite, Primitive
from nesalc.training.maps import SparseMap, Tensor, product, tensor_like

FAR = 1e30  # The margin of what nothing can change.

# A weight and what to add to each of the layer's channels, by the key of the weight that it replaces.
Weights = Mapping[bytes, tuple[Tensor, Tensor]]


class Margin(NamedTuple):
    """Both are at most zero where the formula is true."""

    graded: Tensor  # How far it is from the other truth value.
    trainable: Tensor  # The same, but `FAR` for a part that no training can change.
    is_true: Tensor


class Substitute(NamedTuple):
    """Computes a node from other nodes, in place of the graph between them."""

    arguments: tuple[Node, ...]
    compute: Callable[..., Sequence[Tensor]]  # The nodes of one call share it, and it runs once.
    position: int


@dataclass(frozen=True)
class Trainable:
    """What training changes."""

    layers: frozenset[bytes] = frozenset()  # The keys of their weights.
    substitutes: Mapping[Term, Substitute] = field(default_factory=dict)


class _Elementwise(torch.autograd.Function):  # type: ignore[misc]
    """An operator by its own definition, which gives a staircase the slope of its trend."""

    @staticmethod
    def forward(context: Any, definition: Primitive, *operands: Tensor) -> Tensor:
        context.definition, context.operands = definition, [each.detach().cpu().double().numpy() for each in operands]
        with np.errstate(all="ignore"):
            return tensor_like(np.nan_to_num(definition.value(*context.operands), posinf=FAR, neginf=-FAR), operands[0])

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, ...]:
        with np.errstate(all="ignore"):
            slopes = np.nan_to_num(
                context.definition.gradient(np.concatenate(context.operands), None) * 1.0, posinf=0, neginf=0
            )
        return None, *(
            tensor_like(each.clip(-FAR, FAR), outer) * outer for each in np.split(slopes, len(context.operands))
        )


class Interpreter:
    def __init__(self, roots: Iterable[Term], like: Tensor, trainable: Trainable | None = None) -> None:
        """It computes in the type and on the device of `like`."""
        self._like, self._trainable = like, trainable or Trainable()
        self.terms = self._ordered(list(roots))
        self.moving: set[Term] = set()  # The terms that training changes.
        self.constants: dict[Term, Any] = {}
        for term in self.terms:
            is_layer = isinstance(term, Dense | Conv) and term.weight.key in self._trainable.layers
            if is_layer or term in self._trainable.substitutes or not self.moving.isdisjoint(term.children):
                self.moving.add(term)
            if term not in self._trainable.substitutes and not is_layer:
                self.constants[term] = self._prepare(term)

    def _ordered(self, roots: list[Term]) -> list[Term]:
        substitutes, order = self._trainable.substitutes, dict[Term, None]()
        stack = graph.walk(roots, substitutes)[::-1]
        while stack:
            term = stack[-1]
            missing = [each for each in substitutes[term].arguments if each not in order] if term in substitutes else []
            if missing:
                stack += graph.walk(missing, substitutes)[::-1]
            else:
                order[stack.pop()] = None
        return list(order)

    def _prepare(self, term: Term) -> Any:
        match term:
            case Affine():
                offset = tensor_like(term.offset.floats[:, None].clip(-FAR, FAR), self._like)
                return [SparseMap(matrix, self._like) for matrix, _ in term.terms], offset
            case Dense() | Conv():
                return tensor_like(term.weight.floats, self._like)
            case Apply():
                return self._operator(term)
            case Input() | Output() | Select() | Atom() | Junction():
                return None
        raise InputError.at(
            None, f"a node of the kind `{type(term).__name__}` has no gradient, so it cannot be trained through"
        )

    def _operator(self, node: Apply) -> Callable[..., Tensor]:
        definition = ops.of(node.op)
        if definition.traits.rectifies:
            return torch.relu  # type: ignore[no-any-return]
        if definition.traits.takes_largest:
            return lambda values: values.reshape(-1, node.op.width, values.shape[1]).amax(1)
        if not isinstance(definition, Composite):
            return lambda *operands: _Elementwise.apply(definition, *torch.broadcast_tensors(*operands))
        places = [Input(str(index), (each.size,)) for index, each in enumerate(node.operands)]
        # In doubles, since the exponentials of a softmax overflow early.
        inner = Interpreter([body := definition.expansion(*places)], self._like.double())

        def expanded(*operands: Tensor) -> Tensor:
            given = {place: each.double() for place, each in zip(places, operands, strict=True)}
            return inner(given)[body].to(operands[0].dtype)

        return expanded

    def __call__(self, given: Mapping[Any, Tensor], weights: Weights | None = None) -> dict[Term, Any]:
        """What reads no input has a batch of one."""
        values: dict[Term, Any] = dict(given)
        results: dict[object, Sequence[Tensor]] = {}
        for term in self.terms:
            if (substitute := self._trainable.substitutes.get(term)) is not None:
                if substitute.compute not in results:
                    results[substitute.compute] = substitute.compute(*(values[each] for each in substitute.arguments))
                values[term] = results[substitute.compute][substitute.position]
            elif term not in given:
                values[term] = self._value(term, [values[child] for child in term.children], weights or {})
        return values

    def _value(self, term: Term, operands: list[Any], weights: Weights) -> Any:
        match term:
            case Affine():
                maps, total = self.constants[term]
                for linear_map, operand in zip(maps, operands, strict=True):
                    total = total + linear_map(operand)
                return total
            case Dense() | Conv():
                if term in self.constants:
                    return product(term, self.constants[term], operands[0])
                weight, shift = weights[term.weight.key]
                return shifted(product(term, weight, operands[0]), shift)
            case Apply():
                return self.constants[term](*operands)
            case Select():
                return self._select(term, *operands)
            case Atom():
                margin = operands[0].amax(0) if term.every else operands[0].amin(0)
                return self._margin(term, margin, margin, margin < 0 if term.strict else margin <= 0)
            case Junction():
                return self._junction(term, operands)
        return operands[0]

    def _select(self, node: Select, condition: Margin, then: Tensor, otherwise: Tensor) -> Tensor:
        chosen = torch.where(condition.is_true, then, otherwise)
        if node.condition not in self.moving:
            return chosen
        # The value jumps, but the gradient is that of a smooth step, or a count of conditions would have none.
        step = torch.sigmoid(-condition.trainable)
        return chosen + (step - step.detach()) * (then - otherwise).detach()

    def _junction(self, formula: Junction, parts: list[Margin]) -> Margin:
        is_and = isinstance(formula, And)
        neutral = self._like.new_full((1,), -FAR if is_and else FAR)
        columns = zip(*parts or [Margin(neutral, neutral, neutral < 0)], strict=True)
        graded, trainable, truths = (torch.stack(torch.broadcast_tensors(*each)) for each in columns)
        if is_and:
            return self._margin(formula, graded.amax(0), trainable.amax(0), truths.all(0))
        return self._margin(formula, graded.amin(0), trainable.amin(0), truths.any(0))

    def _margin(self, formula: Term, graded: Tensor, trainable: Tensor, is_true: Tensor) -> Margin:
        if formula not in self.moving:
            trainable = FAR * (1 - 2 * is_true.to(graded.dtype))
        return Margin(graded, trainable, is_true)


def shifted(columns: Tensor, shift: Tensor) -> Tensor:
    """With a number added to each channel."""
    return (columns.reshape(len(shift), -1, columns.shape[1]) + shift[:, None, None]).reshape(columns.shape)
