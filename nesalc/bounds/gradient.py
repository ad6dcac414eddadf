"""A circuit's values at some points, and its gradient there. Arrays are NumPy's, as [size, points]."""

from typing import NamedTuple

import numpy as np

from nesalc import ops
from nesalc.analysis.normal_form import Margins
from nesalc.analysis.selects import without_selects
from nesalc.bounds.backward import Band, backward
from nesalc.bounds.circuit import Circuit, build_circuit
from nesalc.ir import build, graph
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Formula, Input


class Run(NamedTuple):
    circuit: Circuit
    arguments: list[Array]

    @staticmethod
    def at(circuit: Circuit, points: Array) -> "Run":
        circuit.charge(points.shape[1], calls=12)
        arguments = [circuit.arrays.put(points)]
        results = arguments[:]
        for stage in circuit.stages[1:]:
            argument = stage.argument(results) if stage.links else stage.bias.repeat(points.shape[1], axis=1)
            arguments.append(argument)
            operands = argument.reshape(stage.arity, stage.results, -1)
            results.append(argument if stage.operator is None else stage.operator.value(*operands))
        return Run(circuit, arguments)

    @property
    def rows(self) -> Array:
        return self.arguments[-1]

    def gradient(self, weights: Array, blur: Array | None = None) -> Array:
        """Of the rows' weighted sum. `blur` [points] rounds off each corner by that share of its stage's mean size."""
        circuit = self.circuit
        circuit.charge(weights.shape[1], calls=30)

        def band_of(index: int, coefficients: Array) -> Band:
            operator, argument = circuit.stages[index].operator, self.arguments[index]
            if operator is None:
                return Band()
            return Band(operator.gradient(argument, None if blur is None else blur * abs(argument).mean(0) + 1e-30))

        slopes = backward(circuit.arrays, circuit.links, band_of, {}, {len(circuit.stages) - 1: weights}).slopes
        return np.broadcast_to(np.nan_to_num(slopes), self.arguments[0].shape)


def margin_circuit(formula: Formula, inputs: tuple[Input, ...]) -> Circuit:
    """Its variables are the joined inputs, and its one row is at most zero where the formula is true."""
    variables, parts = build.joined_input(inputs)
    margin = graph.rewrite(graph.substitute([Margins().of(formula)], parts), without_selects)
    return build_circuit(variables, graph.rewrite(margin, ops.expand)[0])[0]
