"""A bound on a margin over boxes, with its gradient in the weights. Training on it makes a network easier to prove.

It is affine arithmetic between the operators' own planes. No proof rests on it.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from nesalc import ops
from nesalc.analysis.selects import without_selects
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph, logic
from nesalc.ir.nodes import Affine, And, Apply, Atom, Conv, Dense, Junction, Term
from nesalc.training.adversary import Adversary, split
from nesalc.training.interpreter import FAR, Interpreter, Trainable, Weights, shifted
from nesalc.training.maps import Tensor, product

_ARRAYS = Arrays("torch-cpu", single=True)
_MOST_WORK = 2e8  # Multiplications for the symbols of one box. Beyond, variables get none.


class _Form(NamedTuple):
    """The middle, plus each slope times a symbol from -1 to 1, give or take the radius."""

    middle: Tensor  # [size, boxes]
    slopes: Tensor  # [size, symbols, boxes]
    radius: Tensor

    @property
    def bounds(self) -> Bounds:
        reach = self.radius + self.slopes.abs().sum(1)
        return Bounds(self.middle - reach, self.middle + reach)


class Slack:
    def __init__(self, adversary: Adversary, like: Tensor, trainable: Trainable) -> None:
        assert adversary.problem is not None
        substitution, inputs = adversary.problem.substitution, adversary.query.inputs
        self._variables = substitution.variables
        positions = split(torch.arange(substitution.inputs.size), inputs)
        parts = {each: build.gather(substitution.inputs, own.numpy()) for each, own in positions.items()}
        formula = logic.conjoin([substitution.rest, *graph.substitute([adversary.failure.formula], parts)])
        (self._formula,) = graph.rewrite(graph.rewrite([formula], without_selects), ops.expand)
        self._interpreter = Interpreter([self._formula], like, trainable)
        layers = [term for term in self._interpreter.terms if isinstance(term, Dense | Conv)]
        work = sum(layer.size * layer.weight.size // layer.weight.shape[0] for layer in layers)
        self._has_symbols = work * self._variables.size <= _MOST_WORK
        self.work = 2 * work * (2 + self._variables.size * self._has_symbols)

    def least(self, lower: Tensor, upper: Tensor, weights: Weights) -> Tensor:
        """For each box of the variables. It is positive if the box holds no counterexample."""
        radius = (upper - lower) / 2
        slopes = torch.diag_embed(radius.T).permute(1, 2, 0) if self._has_symbols else radius[:, None][:, :0]
        known: dict[Term, Tensor] = {self._variables: _Form(lower + radius, slopes, radius * (not self._has_symbols))}
        for term in self._interpreter.terms:
            if term not in known:
                known[term] = self._bound(
                    term, [known[child] for child in term.children], weights, known[self._variables]
                )
        return known[self._formula]

    def _bound(self, term: Term, operands: list[Tensor], weights: Weights, first: _Form) -> Tensor:
        constants = self._interpreter.constants
        match term:
            case Affine():
                maps, offset = constants[term]
                total = _Form(
                    offset + 0 * first.middle[:1], 0 * offset[:, None] * first.slopes[:1], 0 * offset * first.radius[:1]
                )
                for each, operand in zip(maps, operands, strict=True):
                    parts = (
                        each(operand.middle),
                        _on_slopes(each, operand.slopes),
                        each(operand.radius, sizes_only=True),
                    )
                    total = _Form(*map(torch.add, total, parts))
                return total
            case Dense() | Conv():
                weight, shift = (constants[term], None) if term in constants else weights[term.weight.key]
                middle, (_, slopes, radius) = product(term, weight, operands[0].middle), operands[0]
                slopes = _on_slopes(lambda columns: product(term, weight, columns), slopes)
                return _Form(
                    middle if shift is None else shifted(middle, shift), slopes, product(term, weight.abs(), radius)
                )
            case Apply():
                return _through(term, _Form(*map(torch.cat, zip(*operands, strict=True))))
            case Atom():
                rows = operands[0].bounds.lower.nan_to_num(-FAR, FAR, -FAR)
                least = rows.amax(0) if term.every else rows.amin(0)
            case Junction():
                neutral = torch.full_like(first.middle[0], -FAR if isinstance(term, And) else FAR)
                parts = torch.stack([neutral, *operands])
                least = parts.amax(0) if isinstance(term, And) else parts.amin(0)
        return least if term in self._interpreter.moving else torch.where(least > 0, FAR, -FAR)


def _on_slopes(linear_map: Tensor, slopes: Tensor) -> Tensor:
    if not slopes.shape[1]:
        return slopes.new_zeros(len(linear_map(slopes.new_zeros(len(slopes), 1))), *slopes.shape[1:])
    return linear_map(slopes.flatten(1)).unflatten(1, slopes.shape[1:])


def _through(node: Apply, argument: _Form) -> _Form:
    """The plane above gives the slope. The band is as wide as it takes to hold the plane below."""
    definition, (lower, upper) = ops.primitive(node.op), (bounds := argument.bounds)
    enclosure = definition.relax(_ARRAYS, bounds)
    below, above = enclosure.planes()

    def per_result(values: Tensor) -> Tensor:
        return values.unflatten(0, (definition.traits.arity, -1)).sum(0)

    slope = above.slope + 0 * lower
    if definition.traits.rectifies:
        floor = 0 * above.offset
    else:
        floor = below.offset + per_result(torch.minimum((below.slope - slope) * lower, (below.slope - slope) * upper))
    middle = per_result(slope * argument.middle) + (above.offset + floor) / 2
    radius = per_result(slope.abs() * argument.radius) + (above.offset - floor) / 2
    return _Form(middle, per_result(slope[:, None] * argument.slopes), radius)
