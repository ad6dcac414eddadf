"""Rewrites one of two like graphs as the other plus a difference, which is small and bounds tightly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nesalc import ops
from nesalc.bounds.quantisers import Aside, with_quantisers_aside
from nesalc.ir import build, graph
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Input, Node, Term
from nesalc.ops.noise import is_noise


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Node):
    """`f(a + operand) - f(a)`, where `twin` is `f(a)`. It exists only on the way to a circuit."""

    twin: Apply
    operand: Node

    @property
    def size(self) -> int:
        return self.operand.size

    @property
    def children(self) -> tuple[Node, ...]:
        return self.twin, self.operand


def with_differences(node: Node, is_mirrored: bool = False) -> Node | None:
    """The same function with each graph that it combines with a like one rewritten, or None if there is none.

    Mirrored, the graphs trade places.
    """
    node = with_quantisers_aside(node)
    terms, offset = build.affine_parts(node)
    pairing = _Pairing([node])
    firsts: dict[tuple[int, int], Node] = {}
    rewritten = []
    for matrix, source in terms[:: -1 if is_mirrored else 1]:
        first = firsts.setdefault(pairing.role(source), source)
        paired = first is not source and pairing.is_deep[source]
        rewritten.append((matrix, build.add(first, pairing.difference(first, source)) if paired else source))
    result = build.affine(rewritten, offset)
    return result if any(isinstance(term, Difference) for term in graph.walk([result])) else None


def twin_labels(node: Node) -> dict[Term, Array]:
    """Numbers for the neurons of each operator. They are equal at the same place in like graphs."""
    architecture = _Pairing([node]).architecture
    layers = (term for term in architecture if isinstance(term, Apply))
    return {layer: (architecture[layer] << 32) + np.arange(layer.size) for layer in layers}


class _Pairing:
    def __init__(self, roots: Sequence[Node]) -> None:
        self.architecture: dict[Term, int] = {}  # Equal for graphs that differ only in weights and arguments.
        self.is_deep: dict[Term, bool] = {}
        self._differences: dict[tuple[Node, Node], Node] = {}
        kinds: dict[object, int] = {}
        for term in graph.walk(roots):
            assert isinstance(term, Node)
            is_aside = isinstance(term, Aside) or is_noise(term)
            children = () if is_aside else term.children
            deep = [self.architecture[child] for child in children if self.is_deep[child]]
            self.is_deep[term] = not (is_aside or isinstance(term, Affine | Input)) or bool(deep)
            if isinstance(term, Affine) and len(deep) == 1:
                self.architecture[term] = deep[0]  # One twin may have a bias or a scale that the other lacks.
            else:
                kind = (type(term), term.size, _settings(term), *sorted(deep)) if self.is_deep[term] else None
                self.architecture[term] = kinds.setdefault(kind, len(kinds))

    def role(self, node: Node) -> tuple[int, int]:
        """Equal for the terms of sums that may be paired. A layer and its mean differ only in size."""
        return self.architecture[node], node.size

    def difference(self, first: Node, second: Node) -> Node:
        """`second - first`."""
        # Innermost pairs first, so that a deep network needs no deep recursion.
        pending = [(first, second)]
        while pending:
            pair = pending[-1]
            missing = [inner for inner in self._inner_pairs(*pair) if inner not in self._differences]
            if missing:
                pending += missing
            else:
                self._differences[pending.pop()] = self._combine(*pair)
        return self._differences[first, second]

    def _inner_pairs(self, first: Node, second: Node) -> list[tuple[Node, Node]]:
        if first == second:
            return []
        if isinstance(first, Affine) or isinstance(second, Affine):
            mine, theirs = ([n for _, n in build.affine_parts(side)[0] if self.is_deep[n]] for side in (first, second))
            mine, theirs = (sorted(side, key=self.role) for side in (mine, theirs))
            return [(a, b) for a, b in zip(mine, theirs, strict=False) if self.role(a) == self.role(b)]
        alike = self.architecture[first] == self.architecture[second]
        if alike and isinstance(first, Dense | Conv | Apply) and isinstance(second, Dense | Conv | Apply):
            return list(zip(first.children, second.children, strict=True))
        return []

    def _combine(self, first: Node, second: Node) -> Node:
        pairs = self._inner_pairs(first, second)
        inner = [self._differences[pair] for pair in pairs]
        if pairs and isinstance(first, Apply) and isinstance(second, Apply) and ops.traits(first).steepest < np.inf:
            return Difference(first, inner[0])
        if pairs and isinstance(first, Apply) and isinstance(second, Apply) and first.op == build.MUL:
            # x'y' - xy = (x' - x)y' + x(y' - y)
            (x, y), (dx, dy) = first.operands, inner
            return build.add(build.multiply(dx, build.add(y, dy)), build.multiply(x, dy))
        if pairs and isinstance(first, Dense | Conv) and isinstance(second, Dense | Conv):
            # W'x' - Wx = W'(x' - x) + (W' - W)x
            parts = [_apply(second, second.weight, inner[0])]
            if first.weight.key != second.weight.key:
                parts.append(_apply(second, second.weight - first.weight, first.operand))
            return build.add(*parts)
        if isinstance(first, Affine) or isinstance(second, Affine):
            terms, offset = build.affine_parts(second)
            sums = {b: build.add(a, change) for (a, b), change in zip(pairs, inner, strict=True)}
            second = build.affine([(matrix, sums.get(node, node)) for matrix, node in terms], offset)
        return build.subtract(second, first)


def _apply(layer: Dense | Conv, weight: Exact, operand: Node) -> Node:
    if isinstance(layer, Dense):
        return build.dense(weight, operand)
    return build.conv(weight, layer.geometry, operand, layer.transposed)


def _settings(term: Node) -> object:
    match term:
        case Conv():
            return term.geometry, term.transposed
        case Dense():
            return term.weight.shape
        case Apply():
            return term.op
    return None
