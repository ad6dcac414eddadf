"""The error of each step in a small graph: its sums, and its library functions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from nesalc.floats.formats import FLOAT64, Format
from nesalc.ir import build, graph, reads
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Node, Op, Term
from nesalc.ir.sparse import Sparse
from nesalc.ir.trees import Trees
from nesalc.networks.operators.operation import UnsupportedError
from nesalc.ops.noise import noise

_SPARE_ROUNDINGS = 8  # Beside those of a sum: for scales, for a constant that the runtime works out, and so on.
_LIBRARY_UNITS = {32: 32, 64: 512}  # By the width of the type.

_EXACT = ("relu", "max", "floor", "round", "sign", "residue")
_RELATIVE = ("mul", "power", "sqrt", "rsqrt", "reciprocal", "exp")
_ABSOLUTE = ("sigmoid", "tanh", "erf", "softsign")
_BY_ARGUMENT = ("sin", "cos", "elu", "gelu", "gelu_tanh", "silu", "mish", "softplus", "hardswish")


def size_of(node: Node) -> Node:
    """It may be as large as the node in size. So in a sum with no negative factor, it stands for the absolute value."""
    value = build.value_of(node)
    return Apply(noise(1, 0, 0, 0), (node,)) if value is None else build.constant(value.maximum(-value))


@dataclass
class Errors:
    """Of one node of a model, which computes in `working` and keeps its tensors in `stored`."""

    working: Format
    stored: Format
    labels: Iterator[int]
    hidden: float = 0.0  # The size of constant terms that may have cancelled in the graph.
    _rebuilt: dict[Term, Any] = field(default_factory=dict)
    _values: dict[Node, Node] = field(default_factory=dict)

    def noise(self, gauge: Node, relative: float, absolute: float = 0.0, limit: float = 0.0) -> Node:
        return Apply(noise(relative, absolute, limit, next(self.labels)), (gauge,))

    def kept(self, node: Node, roundings: int = 0) -> Node:
        """Rounded to the stored type, after so many roundings in the working one."""
        relative = (self.stored.unit + roundings * self.working.unit) * (1 + 2**-8)
        return reads.add(node, self.noise(node, relative, 2 * self.stored.least, self.stored.limit))

    def throughout(self, root: Node) -> Node:
        """The graph with an error at each step."""
        for term in graph.walk([root], self._rebuilt):
            if term in self._rebuilt:
                continue
            if isinstance(term, Affine):
                sources = (self._rebuilt[n] if isinstance(n, Dense | Conv) else self._value(n) for n in term.children)
                self._rebuilt[term] = reads.affine(zip((m for m, _ in term.terms), sources, strict=True), term.offset)
            elif isinstance(term, Apply):
                self._rebuilt[term] = self._applied(term)
            else:
                self._rebuilt[term] = graph.with_children(term, [self._value(each) for each in term.children])
        return self._value(root)

    def _value(self, node: Any) -> Node:
        """A sum takes the error of its layers too, since a runtime may add a bias at any point."""
        if node not in self._values:
            value = self._rebuilt[node]
            if isinstance(node, Dense | Conv) or (isinstance(node, Affine) and not _only_picks(node)):
                relative = self.working.of_sum((count := _length(node)) + _SPARE_ROUNDINGS)
                gauge = self._sizes(node, relative)
                value = reads.add(
                    value, self.noise(gauge, relative, (count + 2) * self.working.least, self.working.limit)
                )
            self._values[node] = value
        return self._values[node]

    def _sizes(self, node: Node, relative: float) -> Node:
        """The sum of the terms' sizes. A subnormal weight may be flushed, so all of it counts as an error."""

        def absolute(weights: Exact) -> Exact:
            sizes: Array = abs(weights.floats)
            return Exact(np.where(sizes < self.stored.least, sizes * (1 + 1 / relative), sizes))

        (terms, offset), parts = build.affine_parts(node), []
        for matrix, source in terms:
            size = size_of(self._value(source.operand if isinstance(source, Dense | Conv) else source))
            if isinstance(source, Dense):
                size = build.dense(absolute(source.weight), size)
            elif isinstance(source, Conv):
                size = build.conv(absolute(source.weight), source.geometry, size, source.transposed)
            parts.append(
                (Sparse(matrix.height, matrix.width, matrix.rows, matrix.columns, absolute(matrix.values)), size)
            )
        return build.affine(parts, Exact(absolute(offset).floats + self.hidden))

    def _applied(self, term: Apply) -> Node:
        if term.op.name == "normalize":
            return self._normalized(term)
        op, operands = term.op, [self._value(each) for each in term.operands]
        result, library = reads.apply(op, *operands), _LIBRARY_UNITS[self.working.bits] * self.working.unit
        if op.name in _EXACT or reads.is_reminder(term):
            return result
        if op.trees is not None:
            total = _largest_total(op.trees)
            error = self.working.of_sum(len(op.trees.roots) + _SPARE_ROUNDINGS) * total + self.working.least
            return reads.add(result, self.noise(result, self.working.unit, error, self.working.limit))
        shares = library + self.working.of_sum(op.width)
        gauge, relative, absolute = {
            **dict.fromkeys(_RELATIVE, (result, library + self.working.of_sum(_exponent(op)), 4 * self.working.least)),
            **dict.fromkeys(_ABSOLUTE, (result, self.working.unit, library)),
            **dict.fromkeys(_BY_ARGUMENT, (operands[0], library, library)),
            "log": (result, library, library),
            "softmax": (result, self.working.unit, shares),
            "log_softmax": (result, library, shares),
        }.get(op.name, (None, 0, 0))
        if gauge is None:
            raise UnsupportedError(f"the rounding of `{op.name}` is not modelled")
        return reads.add(result, self.noise(gauge, relative, absolute, self.working.limit))

    def _normalized(self, term: Apply) -> Node:
        """A runtime may take the variance as the mean square less the squared mean, which cancels."""
        width, places, centred = term.op.width, np.arange(term.size), self._value(term.operand)
        means = Sparse.of(
            term.size // width, term.size, places // width, places, Exact.of([Fraction(1, width)] * term.size)
        )
        # Where the mean has been taken off, each term's size is still at least half that of the original value.
        sizes = build.linear(means, build.apply(build.SQUARE, self._sizes(term.operand, 1)))
        relative = 16 * self.working.of_sum(width + _SPARE_ROUNDINGS)
        epsilon = build.constant(Exact.of([term.op.parameters[0]] * means.height))
        error = self.noise(build.add(sizes, epsilon), relative, self.working.least, self.working.limit / (4 * width))
        variance = reads.add(build.linear(means, build.apply(build.SQUARE, centred)), epsilon, error)
        result = reads.apply(build.MUL, centred, build.gather(build.apply(Op("rsqrt"), variance), places // width))
        return reads.add(result, self.noise(result, self.working.of_sum(_SPARE_ROUNDINGS), self.working.least))


def working_format(dtypes: list[np.dtype[Any]]) -> Format:
    """Float16 is computed in float32."""
    return FLOAT64 if all(each.itemsize == 8 for each in dtypes) else Format(np.dtype(np.float32))


def _only_picks(node: Affine) -> bool:
    if not node.terms:
        return True
    counts = sum(matrix.row_counts for matrix, _ in node.terms) + (node.offset.signs() != 0)
    copies = ((abs(m.values.floats) == 1).all() and not isinstance(n, Dense | Conv) for m, n in node.terms)
    return bool(np.max(counts) <= 1) and all(copies)


def _length(node: Node) -> int:
    """The most terms in one of its sums."""
    terms, _ = build.affine_parts(node)
    return 1 + int(np.max(sum(matrix.row_counts * _products(source) for matrix, source in terms)))


def _products(node: Node) -> int:
    if isinstance(node, Conv) and node.transposed:
        return node.weight.size // (node.weight.shape[1] * node.geometry.groups)
    return node.weight.size // node.weight.shape[0] if isinstance(node, Dense | Conv) else 1


def _exponent(op: Op) -> int:
    return int(op.parameters[0]) if op.name == "power" else 0


def _largest_total(trees: Trees) -> float:
    """Of the sizes of one leaf from each tree."""
    sizes = np.where(trees.feature < 0, abs(trees.number), 0)
    while ((larger := np.maximum(sizes[trees.below], sizes[trees.above])) > sizes).any():
        sizes = larger
    return float(sizes[trees.roots].sum())
