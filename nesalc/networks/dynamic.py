"""A dynamically quantised layer, which is spelt as five nodes, and bounded far better as one.

The nodes divide a tensor by a scale that depends on it, round, take a product, and multiply by that scale again.
That is the product with the tensor itself, give or take half the scale in each element.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from nesalc.ir.exact import Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators import OPERATORS
from nesalc.networks.operators.maps import apply
from nesalc.networks.operators.operation import Operation, Typed, Value
from nesalc.networks.operators.quantised import Dynamic, Integer, as_float_operator
from nesalc.networks.schema import attributes, proto


@dataclass(frozen=True)
class DynamicLayer:
    nodes: list[proto.NodeProto]
    operands: dict[str, Typed]
    source: Tensor
    product: Operation  # On whole numbers.
    factors: Exact  # The scales of the weights, which broadcast to the result.

    @staticmethod
    def ending_in(
        node: proto.NodeProto, producers: Mapping[str, proto.NodeProto], values: Callable[[str], Typed]
    ) -> "DynamicLayer | None":
        def made_by(name: str, *operators: str) -> proto.NodeProto | None:
            return producers[name] if name in producers and producers[name].op_type in operators else None

        for left, right in (node.input, node.input[::-1]) if node.op_type == "Mul" else ():
            cast, scales = made_by(left, "Cast"), made_by(right, "Mul")
            product = cast and made_by(cast.input[0], "MatMulInteger", "ConvInteger")
            quantiser = product and made_by(product.input[0], "DynamicQuantizeLinear")
            if not (cast and scales and product and quantiser) or len(quantiser.output) < 3:
                continue
            factors = [name for name in scales.input if name != quantiser.output[1]]
            constants = [name for name in (*factors, *product.input[1::2]) if name]
            source = values(quantiser.input[0])
            if (
                len(factors) == 1
                and product.input[:3:2] == quantiser.output[::2]
                and all(not values(name).varies and values(name).is_finite for name in constants)
                and isinstance(source.value, Tensor)
            ):
                operands = [values(name) if name else None for name in product.input]
                return DynamicLayer(
                    [quantiser, scales, product, cast, node],
                    {name: values(name) for name in (quantiser.input[0], *constants)},
                    source.value,
                    Operation(product, 10, operands, attributes(product), lambda graph, arguments: []),
                    Exact.of(values(factors[0]).value),
                )
        return None

    @property
    def integer(self) -> Integer:
        translate = OPERATORS[self.product.node.op_type].translate
        assert isinstance(translate, Integer)
        return translate

    def applied(self, tensor: Tensor, weight: Value, factors: Exact) -> Value:
        """One factor for all goes into the weights, where a float layer has it."""
        if factors.size == 1:
            result = as_float_operator(self.integer.name, self.product, [tensor, weight * factors.reshape(())])
            return result.reshape(np.broadcast_shapes(result.shape, factors.shape))
        return as_float_operator(self.integer.name, self.product, [tensor, weight]) * factors

    def result(self) -> Typed:
        parts = Dynamic.of(self.source)
        rounded = self.source + apply("mul", parts.residue, parts.scale)
        return Typed(self.applied(rounded, self.integer.centred(self.product, 1), self.factors), np.dtype(np.float32))
