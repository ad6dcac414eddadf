"""A planted case as nesalc's IR."""

import numpy as np

from nesalc.ir import build, logic
from nesalc.ir.convolution import Geometry
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input, Output, State
from nesalc.ir.query import Query
from nesalc.ir.sparse import Sparse
from tests.stress.planted.steps import Carried, Choice, Convolution, Dense, Operator, Sum, Variable


class Lowering:
    def __init__(self, planted):
        self.nodes = {}  # By step.
        precondition = logic.conjoin(logic.disjoin(map(self._formula, clause)) for clause in planted.precondition)
        premise = logic.conjoin(map(self._formula, planted.premise))
        self.query = Query(
            tuple(map(self._node, planted.variables)), precondition, self._formula(planted.goal), premise
        )

    def _formula(self, limit):
        thresholds = build.constant(Exact.of([each * limit.step.unit for each in limit.thresholds]))
        return logic.atom(build.subtract(self._node(limit.step), thresholds), limit.strict, limit.every)

    def _node(self, step):
        if step not in self.nodes:
            self.nodes[step] = self._built(step, [self._node(source) for source in step.sources])
        return self.nodes[step]

    def _built(self, step, operands):
        if isinstance(step, Variable):
            return Input(step.name, (step.size,))
        if isinstance(step, Sum):
            parts = zip(step.maps, step.sources, operands, strict=True)
            terms = [_product(linear_map, step.unit / source.unit, node) for linear_map, source, node in parts]
            if step.bias.any():
                terms.append(build.constant(_scaled(step.bias, step.unit)))
            return build.add(*terms) if len(terms) > 1 else terms[0]
        if isinstance(step, Operator):
            return build.apply(step.op, *operands)
        if isinstance(step, Choice):
            return build.select(logic.atom(operands[0], strict=False), *operands[1:])
        return (State if isinstance(step, Carried) else Output)(operands[0])


def _scaled(values, factor):
    return Exact(values) if factor == 1 else Exact(values) * Exact.of(factor)


def _product(linear_map, factor, node):
    if isinstance(linear_map, Convolution):
        filters = linear_map.filters
        settings = filters.shape[2:], (int(linear_map.stride),) * 2, (int(linear_map.padding),) * 2
        return build.conv(_scaled(filters, factor), Geometry(linear_map.image, linear_map.target, *settings), node)
    if not isinstance(linear_map, Dense):
        values = _scaled(linear_map.values, factor)
        return build.linear(Sparse.of(*linear_map.shape, linear_map.rows, linear_map.columns, values), node)
    if len(linear_map.matrix) > 1:
        return build.dense(_scaled(linear_map.matrix, factor), node)
    # One row is what a formula would write out as a sum.
    places = np.zeros(node.size, int), np.arange(node.size)
    return build.linear(Sparse.of(1, node.size, *places, _scaled(linear_map.matrix[0], factor)), node)
