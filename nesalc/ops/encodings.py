"""Operators as constraints on sums, products, ReLUs and whole numbers, for the solvers that take those exactly."""

from collections.abc import Callable
from fractions import Fraction
from itertools import product
from typing import Any, TypeGuard

import numpy as np

from nesalc import ops
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Apply, Formula, Input, Op, Term
from nesalc.ir.tensor import Tensor
from nesalc.ops.definition import Composite


class Unknowns:
    """New variables, and the facts that fix them. Outside an operator's domain its result is left free."""

    def __init__(self) -> None:
        self.inputs: list[Input] = []
        self.whole: list[Input] = []
        self.facts: list[Formula] = []

    def new(self, name: str, like: Tensor, whole: bool = False) -> Tensor:
        """No input of a query has a space in its name."""
        self.inputs.append(Input(f"{name} {len(self.inputs) + 1}", like.shape))
        self.whole += self.inputs[-1:] if whole else []
        return Tensor(self.inputs[-1], like.shape)

    def require(self, cases: Callable[..., list[list[Formula]]], *vectors: Tensor) -> None:
        """For each position, all the formulas of some case are true of the elements there."""
        for index in range(vectors[0].size):
            self.facts.append(logic.disjoin(map(logic.conjoin, cases(*(each[index] for each in vectors)))))


# From the operator and its flat operands to its result.
Encoding = Callable[..., Tensor]


def _below(value: Tensor) -> Formula:
    return logic.atom(value.node, strict=True)


def _at_most(value: Tensor) -> Formula:
    return logic.atom(value.node, strict=False)


def _zero(value: Tensor) -> Formula:
    return logic.conjoin([_at_most(value), _at_most(-value)])


def _plus(value: Tensor, constant: Fraction | int) -> Tensor:
    return value + Tensor.constant(constant)


def _times(left: Tensor, right: Tensor) -> Tensor:
    return left.apply(build.MUL, right)


def _power(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    result = z
    for bit in f"{int(op.parameters[0]):b}"[1:]:
        result = _times(_times(result, result), z) if bit == "1" else _times(result, result)
    return result


def _reciprocal(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    result = unknowns.new(op.name, z)
    unknowns.require(lambda z, error: [[_zero(error)], [_zero(z)]], z, _plus(_times(result, z), -1))
    return result


def _root(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    result = unknowns.new(op.name, z)
    unknowns.facts.append(_at_most(-result))
    unknowns.require(lambda z, error: [[_zero(error)], [_below(z)]], z, _times(result, result) - z)
    return result


def _reciprocal_root(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    result = unknowns.new(op.name, z)
    unknowns.facts.append(_below(-result))
    unknowns.require(lambda z, error: [[_zero(error)], [_at_most(z)]], z, _plus(_times(_times(result, result), z), -1))
    return result


def _softsign(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    result = unknowns.new(op.name, z)
    unknowns.facts.append(_zero(_times(result, _plus(abs(z), 1)) - z))
    return result


def _hardswish(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    gate = _plus(z, 3).apply(build.RELU) - _plus(z, -3).apply(build.RELU)
    return _times(z, gate) * Exact.of(Fraction(1, 6))


def _residue(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    half = Fraction(1, 2)
    return _plus(_plus(z, half).apply(build.RELU) - _plus(z, -half).apply(build.RELU), -half)


def _expansion(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    definition, argument = ops.of(op), Input("argument of an expansion", z.shape)
    assert isinstance(definition, Composite)
    done: dict[Term, Any] = {argument: z.node}
    for term in graph.walk([expansion := definition.expansion(argument)], done):
        if term not in done:
            done[term] = encoded(graph.with_children(term, [done[child] for child in term.children]), unknowns)
    return Tensor(done[expansion], z.shape)


def _floor(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    result = unknowns.new(op.name, z, whole=True)
    unknowns.facts += [_at_most(result - z), _below(_plus(z - result, -1))]
    return result


def _round(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    result, half = unknowns.new(op.name, z, whole=True), unknowns.new("half", z, whole=True)
    gaps = [_plus(gap, Fraction(-1, 2)) for gap in (z - result, result - z)]
    unknowns.facts += map(_at_most, gaps)
    unknowns.require(lambda up, down, odd: [[_below(up), _below(down)], [_zero(odd)]], *gaps, result - half - half)
    return result


def _sign(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    result = unknowns.new(op.name, z)
    unknowns.require(
        lambda z, r: [[_below(z), _zero(_plus(r, 1))], [_zero(z), _zero(r)], [_below(-z), _zero(_plus(r, -1))]],
        z,
        result,
    )
    return result


def _trees(unknowns: Unknowns, op: Op, z: Tensor) -> Tensor:
    """Each tree has a variable, which equals the leaf that its tests lead to."""
    trees, runs = op.trees, z.reshape((-1, op.width))
    assert trees is not None
    results = unknowns.new("tree", Tensor.constant(np.zeros((runs.shape[0], len(trees.roots)))))
    for run, (tree, root) in product(range(runs.shape[0]), enumerate(trees.roots.tolist())):
        facts: dict[int, Formula] = {}
        for node in trees.upward(root):
            number = Fraction(trees.number[node])
            if trees.feature[node] < 0:
                facts[node] = _zero(_plus(results[run, tree], -number))
                continue
            is_below = logic.atom(_plus(runs[run, trees.feature[node]], -number).node, not trees.inclusive[node])
            sides = (is_below, trees.below[node]), (logic.negate(is_below), trees.above[node])
            facts[node] = logic.disjoin(logic.conjoin([test, facts[child]]) for test, child in sides)
        unknowns.facts.append(facts[root])
    return results.sum([1])


def is_product(term: Term) -> TypeGuard[Apply]:
    """Of its first operand and its last. Encodings leave no other operator but the piecewise linear ones."""
    return isinstance(term, Apply) and term.op in (build.MUL, build.SQUARE)


def encoded(term: Term, unknowns: Unknowns) -> Term:
    """The term with its top operator encoded, if it has an encoding."""
    if not isinstance(term, Apply) or is_product(term) or term.op.name not in ENCODINGS:
        return term
    return ENCODINGS[term.op.name](unknowns, term.op, *(Tensor(each, (each.size,)) for each in term.operands)).node


ENCODINGS: dict[str, Encoding] = {
    "power": _power,
    "reciprocal": _reciprocal,
    "sqrt": _root,
    "rsqrt": _reciprocal_root,
    "softsign": _softsign,
    "hardswish": _hardswish,
    "normalize": _expansion,
    "floor": _floor,
    "round": _round,
    "sign": _sign,
    "trees": _trees,
    "residue": _residue,
}
