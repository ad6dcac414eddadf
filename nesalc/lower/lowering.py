"""Expanding a problem into a constraint system, without the neurons and comparisons that bounds decide."""

from collections.abc import Iterable
from itertools import count

import numpy as np

from nesalc import ops
from nesalc.analysis.interval import Interval
from nesalc.analysis.region import coarsen
from nesalc.ir import graph
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, And, Apply, Atom, Conv, Dense, Formula, Node, Output, Term
from nesalc.lower.pruning import prune
from nesalc.lower.solver_query import SolverQuery
from nesalc.lower.system import Condition, ConstraintSystem, Layer, LinearLayer, ProductLayer, ReluLayer, Rows, Tests
from nesalc.ops.encodings import is_product


def lower(problem: SolverQuery, bounded: bool = True) -> ConstraintSystem:
    """The system is equivalent to the problem, or a relaxation if that has curves.

    Unless `bounded`, it rests on no floating-point arithmetic at all.
    """
    problem = problem.without_selects(bounded).without_curves().without_maxima()
    box, rest = split_box(problem.formula, problem.inputs)
    empty = bounded and problem.is_plainly_false
    builder = _Builder(problem, bounded and not empty)
    condition = Condition(every=False) if empty else builder.condition(rest)
    lower, upper = (np.concatenate([np.zeros(0), *side]) for side in (builder.lower, builder.upper))
    names, layers, tests = tuple(builder.names), tuple(builder.layers), builder.tests()
    return prune(ConstraintSystem(problem.inputs, box, names, lower, upper, layers, tests, condition, problem.whole))


class _Builder:
    def __init__(self, problem: SolverQuery, bounded: bool) -> None:
        self.names: list[str] = []
        self.lower: list[Array] = []
        self.upper: list[Array] = []
        self.layers: list[Layer] = []
        self._bounds = problem.bounds if bounded else {}
        self._labels = _labels(problem)
        self._forms: dict[Term, Rows] = {}
        self._conditions: dict[Formula, Condition] = {}
        self._tests: list[Tests] = []
        self._test_numbers = count()
        start = 0
        for each in problem.inputs:
            span, start = slice(start, start + each.size), start + each.size
            box = problem.enclosure
            bounds = (box.lower[span], box.upper[span]) if bounded else self._bounds_of(each)
            names = [each.name + "".join(f"[{i}]" for i in index) for index in np.ndindex(*each.shape)]
            self._forms[each] = Rows.copies(self._allocate(names, *bounds))

    def condition(self, formula: Formula) -> Condition:
        if formula not in self._conditions:
            if isinstance(formula, Atom):
                self._conditions[formula] = self._atom(formula)
            else:
                self._conditions[formula] = _join(isinstance(formula, And), map(self.condition, formula.parts))
        return self._conditions[formula]

    def tests(self) -> Tests:
        parts = self._tests
        strict = np.concatenate([np.zeros(0, bool), *(part.strict for part in parts)])
        lower = np.concatenate([np.zeros(0), *(part.lower for part in parts)])
        upper = np.concatenate([np.zeros(0), *(part.upper for part in parts)])
        return Tests(Rows.stack([part.rows for part in parts]), strict, lower, upper)

    def _atom(self, atom: Atom) -> Condition:
        lower, upper = self._bounds_of(atom.node)
        passes = np.less if atom.strict else np.less_equal
        true, false = passes(upper, 0), ~passes(lower, 0)
        if (false if atom.every else true).any():
            return Condition(not atom.every)
        undecided = np.flatnonzero(~(true | false))
        if len(undecided):
            for term in graph.walk([atom.node], self._forms):
                if term not in self._forms:
                    self._forms[term] = self._node(term)
            rows, strict = self._forms[atom.node].take(undecided), np.full(len(undecided), atom.strict)
            self._tests.append(Tests(rows, strict, lower[undecided], upper[undecided]))
        return Condition(atom.every, tuple(next(self._test_numbers) for _ in undecided))

    def _node(self, node: Term) -> Rows:
        match node:
            case Affine():
                return self._affine(node)
            case Dense():
                rows, columns = np.indices(node.weight.shape).reshape(2, -1)
                return self._product(node, rows, columns, node.weight.reshape(-1))
            case Conv():
                rows, columns, taps = node.geometry.entries()
                rows, columns = (columns, rows) if node.transposed else (rows, columns)
                return self._product(node, rows, columns, node.weight.reshape(-1)[taps])
            case Apply() if ops.is_rectifier(node):
                return self._relu(node)
            case Apply() if is_product(node):
                return self._multiply(node)
            case Output():
                return Rows.copies(self._variables(node.operand, self._labels[node]))
        raise TypeError(node)

    def _affine(self, node: Affine) -> Rows:
        total = Rows.constant(node.offset)
        for matrix, source in node.terms:
            inner = self._forms[source].matrix
            if inner.row_counts[matrix.columns].sum() > 4096 + 2 * (matrix.count + inner.count):
                self._variables(source, self._labels[source])  # Substituting would copy long rows many times.
            total += self._forms[source].mapped(matrix)
        return total

    def _product(self, node: Dense | Conv, rows: Array, columns: Array, weights: Exact) -> Rows:
        variables = self._variables(node.operand, self._labels[node.operand])[columns]
        live = variables >= 0
        return Rows.of(node.size, rows[live], variables[live], weights[live])

    def _relu(self, node: Apply) -> Rows:
        lower, upper = self._bounds_of(node.operand)
        unstable, label = np.flatnonzero((lower < 0) & (upper > 0)), self._labels[node]
        outputs = np.full(node.size, -1)
        if len(unstable):
            sources = self._define(node.operand, unstable, f"{label}.in")
            highest = self.upper[-1]
            outputs[unstable] = self._allocate([f"{label}[{i}]" for i in unstable], np.zeros(len(unstable)), highest)
            self.layers.append(ReluLayer(outputs[unstable], sources))
        active = np.where((lower >= 0) & (upper > 0), np.arange(node.size), -1)
        return self._forms[node.operand].take(active) + Rows.copies(outputs)

    def _multiply(self, node: Apply) -> Rows:
        factors = np.array(
            [self._variables(each, self._labels[each]) for each in (node.operands[0], node.operands[-1])]
        )
        live, outputs = np.flatnonzero((factors >= 0).all(axis=0)), np.full(node.size, -1)
        if len(live):
            bounds = coarsen(*(side[live] for side in self._bounds_of(node)))
            outputs[live] = self._allocate([f"{self._labels[node]}[{i}]" for i in live], *bounds)
            self.layers.append(ProductLayer(outputs[live], factors[:, live]))
        return Rows.copies(outputs)

    def _variables(self, node: Node, label: str) -> Array:
        """A variable for each element of the node, or -1 where it is zero."""
        forms = self._forms[node]
        matrix, variables = forms.matrix, np.full(node.size, -1)
        compound = (matrix.row_counts > 1) | (forms.offset.signs() != 0)
        single = ~compound[matrix.rows]
        compound[matrix.rows[single][(matrix.values[single] - Exact.of(1)).signs() != 0]] = True
        variables[matrix.rows] = matrix.columns
        if compound.any():
            variables[compound] = self._define(node, np.flatnonzero(compound), label)
            self._forms[node] = Rows.copies(variables)
        return variables

    def _define(self, node: Node, elements: Array, label: str) -> Array:
        lower, upper = self._bounds_of(node)
        targets = self._allocate([f"{label}[{i}]" for i in elements], *coarsen(lower[elements], upper[elements]))
        self.layers.append(LinearLayer(targets, self._forms[node].take(elements)))
        return targets

    def _allocate(self, names: list[str], lower: Array, upper: Array) -> Array:
        self.names += names
        self.lower.append(lower)
        self.upper.append(upper)
        return np.arange(len(self.names) - len(names), len(self.names))

    def _bounds_of(self, node: Node) -> Interval:
        """NaN fails every comparison, so it would decide a neuron or a test."""
        lower, upper = self._bounds.get(node) or np.full((2, node.size), np.nan)
        return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)


def _join(every: bool, parts: Iterable[Condition]) -> Condition:
    tests: list[int] = []
    nested: list[Condition] = []
    for part in parts:
        if part.every == every or len(part) == 1:
            tests += part.tests
            nested += part.parts
        elif len(part):
            nested.append(part)
        else:
            return part
    if not tests and len(nested) == 1:
        return nested[0]
    return Condition(every, tuple(dict.fromkeys(tests)), tuple(dict.fromkeys(nested)))


def _labels(problem: SolverQuery) -> dict[Term, str]:
    """Names such as `y.relu2`: the second ReLU layer on the way to the network's result `y`."""
    labels: dict[Term, str] = {}
    results = [term for term in graph.walk([problem.formula]) if isinstance(term, Output)]
    owners: list[tuple[Term, str]] = [(result, problem.labels.get(result, "result")) for result in results]
    for root, owner in [*owners, (problem.formula, "spec")]:
        relus, values = count(1), count(1)
        for term in graph.walk([root], labels):
            if term not in labels:
                kind, numbers = ("relu", relus) if ops.is_rectifier(term) else ("value", values)
                labels[term] = f"{owner}.{kind}{next(numbers)}"
        labels[root] = owner
    return labels
