"""One instance in PyTorch: where its inputs may lie, how far they are from breaking it, and a search for the worst."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.linalg import lsqr

from nesalc.analysis.simplify import simplify
from nesalc.engine.problem import Problem
from nesalc.ir import graph, logic
from nesalc.ir.box import input_rows, split_box
from nesalc.ir.nodes import FALSE, And, Atom, Conv, Dense, Formula, Input, Term
from nesalc.ir.query import Query
from nesalc.ir.tensor import Tensor as Value
from nesalc.training.interpreter import FAR, Interpreter, Trainable, Weights
from nesalc.training.maps import Tensor, tensor_like

_REACH = 4.0  # How far the search goes along an unbounded input.
_ROUNDING = 1e-6  # By which a point may miss a condition, such as an equation, and still count.


class Failure:
    """The conditions of a counterexample that training can change. Points are the joined inputs, as columns."""

    def __init__(self, formula: Formula, inputs: tuple[Input, ...], like: Tensor, trainable: Trainable) -> None:
        self.formula, self._inputs = formula, inputs
        self._interpreter = Interpreter([formula], like, trainable)
        self.can_change = formula in self._interpreter.moving

    def margins(self, points: Tensor, weights: Weights | None) -> tuple[Tensor, Tensor]:
        """Graded and trainable, as in `Margin`: negative at a counterexample."""
        graded, trainable, _ = self._interpreter(split(points, self._inputs), weights)[self.formula]
        return graded.expand(points.shape[1]), trainable.expand(points.shape[1])


def split(points: Tensor, inputs: tuple[Input, ...]) -> dict[Input, Tensor]:
    ends = np.cumsum([each.size for each in inputs]).tolist()
    return {each: points[end - each.size : end] for each, end in zip(inputs, ends, strict=True)}


def fixed_and_moving(query: Query, trainable: Trainable) -> tuple[Formula, Formula]:
    """A counterexample meets both, and training changes only the second."""
    moving: set[Term] = set()
    for term in graph.walk([query.negation], trainable.substitutes):
        is_layer = isinstance(term, Dense | Conv) and term.weight.key in trainable.layers
        if is_layer or term in trainable.substitutes or not moving.isdisjoint(term.children):
            moving.add(term)
    parts = logic.conjuncts(query.negation)
    return logic.conjoin(p for p in parts if p not in moving), logic.conjoin(p for p in parts if p in moving)


class Adversary:
    """It moves the engine's variables, in which equal inputs are one and near ones differ by a bounded offset."""

    def __init__(self, query: Query, fixed: Formula, failure: Failure, like: Tensor) -> None:
        self.query, self.failure, self._like = query, failure, like
        # `points` makes each category one-hot. Solved for one variable, its equation would make that category rare.
        sums = (
            logic.equal(Value(each, each.shape).sum().node, Value.constant(1).node)
            for each in query.inputs
            if each.one_hot
        )
        implied = {part for each in sums for part in logic.conjuncts(each)}
        self.fixed = simplify(logic.conjoin(part for part in logic.conjuncts(fixed) if part not in implied))
        self.problem = None if self.fixed == FALSE else Problem.of(query, self.fixed)

    @cached_property
    def box(self) -> tuple[Tensor, Tensor]:
        assert self.problem is not None
        lower, upper = self.problem.box
        anchor = np.clip(0, lower, upper)
        lower, upper = np.where(lower > -FAR, lower, anchor - _REACH), np.where(upper < FAR, upper, anchor + _REACH)
        return tensor_like(lower, self._like), tensor_like(upper, self._like)

    @cached_property
    def _placement(self) -> tuple[Interpreter, Tensor, Tensor]:
        assert self.problem is not None
        box = self.problem.region
        lower, upper = (tensor_like(side[:, None].clip(-FAR, FAR), self._like) for side in (box.lower, box.upper))
        return Interpreter([self.problem.substitution.inputs], self._like), lower, upper

    def points(self, variables: Tensor) -> Tensor:
        assert self.problem is not None
        (interpreter, lower, upper), substitution = self._placement, self.problem.substitution
        points = interpreter({substitution.variables: variables})[substitution.inputs]
        points = points.expand(-1, variables.shape[1])
        if not (inputs := self.query.inputs):
            return points
        points = points.clamp(lower, upper)
        if not any(each.whole for each in inputs):
            return points
        parts = (split(each, inputs).values() for each in (points.detach(), lower, upper))
        return torch.cat(list(map(_valid, inputs, *parts))) + (points - points.detach())

    def variables_near(self, point: Tensor) -> Tensor:
        """Those that give this point, or one close to it."""
        assert self.problem is not None
        substitution, (lower, upper) = self.problem.substitution, self.box
        if substitution.inputs != substitution.variables:
            matrix, offset = input_rows(substitution.inputs, (substitution.variables,))
            sparse = coo_array((matrix.values.floats, (matrix.rows, matrix.columns)), (matrix.height, matrix.width))
            point = tensor_like(lsqr(sparse, point[:, 0].cpu().numpy() - offset.floats)[0][:, None], point)
        return point.clamp(lower, upper)

    @cached_property
    def _conditions(self) -> tuple[Interpreter, Formula]:
        rest = split_box(self.fixed, self.query.inputs)[1]
        return Interpreter([rest], self._like), rest

    def _excess(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Beyond the box: by how much the points miss the fixed conditions in all, and whether they count."""
        interpreter, rest = self._conditions
        total = points.new_zeros(points.shape[1])
        if isinstance(rest, And) and not rest.parts:
            return total, total == 0
        values = interpreter(split(points, self.query.inputs))
        for part in logic.conjuncts(rest):
            rows = values[part.node] if isinstance(part, Atom) and part.every else values[part].graded[None]
            total = total + torch.relu(rows - _ROUNDING).sum(0)
        return total, total == 0

    def admits(self, points: Tensor) -> Tensor:
        if self.problem is None:
            return points.new_zeros(points.shape[1], dtype=torch.bool)
        _, lower, upper = self._placement
        slack = _ROUNDING * (1 + points.abs())
        return ((lower - slack <= points) & (points <= upper + slack)).all(0) & self._excess(points)[1]

    def starts(self, count: int, random: torch.Generator | None) -> Tensor:
        """Variables. Some lie on faces and corners, and some near the middle, which may be all that a ball holds."""
        lower, upper = self.box
        shares = (torch.rand(len(lower), count, generator=random) * 1.3 - 0.65).clamp(-0.5, 0.5)
        shares[:, 2::4] *= torch.rand(1, count, generator=random)[:, 2::4] ** 2
        return (lower + upper) / 2 + shares.to(lower) * (upper - lower)

    def search(
        self, variables: Tensor, steps: int, weights: Weights | None, random: torch.Generator | None, reach: float = 0.5
    ) -> tuple[Tensor, Tensor]:
        """From each start, the variables that count with the least trainable margin, and that margin or `FAR`.

        The longest first step is `reach` times the box's width.
        """
        (lower, upper), count = self.box, variables.shape[1]
        strides = reach * torch.exp(-4 * torch.rand(1, count, generator=random)).to(lower) * (upper - lower)
        best, least, momentum = variables, lower.new_full((count,), FAR), torch.zeros_like(variables)
        for step in range(steps + 1):
            with torch.enable_grad():
                points = self.points(variables := variables.detach().requires_grad_(step < steps))
                (excess, counts), (graded, trainable) = self._excess(points), self.failure.margins(points, weights)
                aim = torch.where(counts, torch.where(trainable < FAR, trainable, graded), excess).sum()
            is_better = counts & (trainable.detach() < least)
            best, least = (
                torch.where(is_better, variables.detach(), best),
                torch.where(is_better, trainable.detach(), least),
            )
            if step == steps or not aim.requires_grad or (gradient := _gradient(aim, variables)) is None:
                break
            momentum = 0.6 * momentum + gradient / (gradient.abs().sum(0) + 1e-30)
            variables = (variables.detach() - strides * 0.03 ** (step / steps) * momentum.sign()).clamp(lower, upper)
        return best, least


def _valid(declared: Input, values: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    if declared.one_hot:
        chosen = (values + 2 * (lower > 0) - 2 * (upper < 1)).argmax(0, keepdim=True)
        return torch.zeros_like(values).scatter(0, chosen, 1)
    return values.round().clamp(lower.ceil(), upper.floor()) if declared.whole else values


def _gradient(aim: Tensor, variables: Tensor) -> Tensor | None:
    if not variables.requires_grad:
        return None
    (gradient,) = torch.autograd.grad(aim, variables, allow_unused=True)
    return None if gradient is None else gradient.nan_to_num(0, 0, 0)


class Adversaries:
    """Instances that fail in the same way, as those of a family often do, share their `Failure`."""

    def __init__(self, like: Tensor, trainable: Trainable) -> None:
        self._like, self._trainable = like, trainable
        self.failures: dict[Any, Failure] = {}

    def of(self, query: Query) -> Adversary:
        fixed, moving = fixed_and_moving(query, self._trainable)
        if (key := (query.inputs, moving)) not in self.failures:
            self.failures[key] = Failure(moving, query.inputs, self._like, self._trainable)
        return Adversary(query, fixed, self.failures[key], self._like)


def joined(given: Mapping[str, Tensor], inputs: tuple[Input, ...]) -> Tensor:
    """From a batch [batch, ...] for each input."""
    return torch.cat([given[each.name].reshape(-1, each.size).T for each in inputs])
