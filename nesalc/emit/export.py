"""A graph of the IR as an ONNX model in float32, in the operators that most verifiers read."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from nesalc import ops
from nesalc.ir import build, graph
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Affine, Apply, Conv, Dense, Input, Node, Output, Term
from nesalc.ir.sparse import Sparse
from nesalc.ops.encodings import is_product

_MOST_DENSE_ENTRIES = 2**17  # Few verifiers read Gather or Mul, so a small sparse matrix is written out in full.
_MOST_DENSE_SHIFT = 2**13


def export(source: Input, result: Node) -> bytes:
    """The model maps `X` [1, inputs] to `Y` [1, outputs]. The graph has no `Select`, and only operators of ONNX."""
    model = _Model(source)
    for term in graph.walk([result]):
        if term != source:
            model.tensors[term] = model.add(term)
    return model.serialise(result)


class _Model:
    """Every tensor is [1, size], except around a convolution or a softmax."""

    def __init__(self, source: Input) -> None:
        self.tensors: dict[Term, str] = {source: "X"}
        self._source = source
        self._nodes: list[NodeProto] = []
        self._constants: dict[tuple[str, tuple[int, ...], bytes], TensorProto] = {}

    def add(self, term: Term) -> str:
        match term:
            case Affine():
                return self._affine(term)
            case Dense():
                return self._gemm(self.tensors[term.operand], term.weight.floats)
            case Conv():
                return self._conv(term)
            case Apply() if is_product(term):
                return self._node("Mul", self.tensors[term.operands[0]], self.tensors[term.operands[-1]])
            case Apply() if (name := ops.traits(term).onnx) is not None:
                operands = [self.tensors[each] for each in term.operands]
                if term.op.width == 1:
                    return self._node(name, *operands)
                runs = self._reshape(operands[0], term.size // term.op.width, term.op.width)
                return self._reshape(self._node(name, runs, axis=1), 1, term.size)
            case Output():
                return self.tensors[term.operand]
        raise TypeError(term)

    def serialise(self, result: Node) -> bytes:
        last = self.tensors[result]
        if last == "X":
            last = self._node("Flatten", last)
        needed, nodes = {last}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        nodes[0].output[0] = "Y"
        source, sink = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, node.size])
            for name, node in (("X", self._source), ("Y", result))
        )
        constants = [constant for constant in self._constants.values() if constant.name in needed]
        body = helper.make_graph(nodes[::-1], "query", [source], [sink], constants)
        opsets = [helper.make_opsetid("", 13)]
        return bytes(
            helper.make_model(body, ir_version=8, opset_imports=opsets, producer_name="nesalc").SerializeToString()
        )

    def _affine(self, node: Affine) -> str:
        offset = node.offset.floats
        if not node.terms:
            return self._gemm("X", np.zeros((node.size, self._source.size)), offset)
        (matrix, first), *others = sorted(node.terms, key=lambda term: _negated(term[0]).is_identity)
        if not others and matrix.is_identity and isinstance(first, Dense):
            return self._gemm(self.tensors[first.operand], first.weight.floats, offset)
        total = self._product(matrix, self.tensors[first])
        for matrix, source in others:
            if _negated(matrix).is_identity:
                total = self._node("Sub", total, self.tensors[source])
            else:
                total = self._node("Add", total, self._product(matrix, self.tensors[source]))
        return self._node("Add", total, self._constant(offset[None])) if offset.any() else total

    def _product(self, matrix: Sparse, operand: str) -> str:
        if matrix.is_identity:
            return operand
        if matrix.height * matrix.width > _MOST_DENSE_SHIFT and (shifted := self._shift(matrix, operand)):
            return shifted
        longest = max(int(matrix.row_counts.max()), 1)
        if matrix.height * matrix.width <= _MOST_DENSE_ENTRIES or 4 * longest >= matrix.width:
            weight = np.zeros((matrix.height, matrix.width))
            weight[matrix.rows, matrix.columns] = matrix.values.floats
            return self._gemm(operand, weight)
        columns, values = np.zeros((matrix.height, longest), np.int64), np.zeros((matrix.height, longest))
        places = matrix.rows, np.arange(matrix.count) - matrix.row_starts[matrix.rows]
        columns[places], values[places] = matrix.columns, matrix.values.floats
        if longest == 1:
            columns, values = columns[:, 0], values[:, 0]
        if not np.array_equal(columns, np.arange(matrix.width)):
            operand = self._node("Gather", operand, self._constant(columns), axis=1)
        if (values != 1).any():
            operand = self._node("Mul", operand, self._constant(values))
        return operand if longest == 1 else self._node("ReduceSum", operand, self._constant(np.array([2])), keepdims=0)

    def _shift(self, matrix: Sparse, operand: str) -> str | None:
        """If the matrix mixes equal parts of a vector and pads the result, the same as a convolution by one pixel.

        It takes the place of Slice and Concat, which Marabou does not read.
        """
        first, length = int(matrix.rows[0]), int(matrix.rows[-1] - matrix.rows[0]) + 1
        part, position = np.divmod(matrix.columns, length)
        if matrix.width % length or (position != matrix.rows - first).any():
            return None
        weights = np.zeros((matrix.width // length, length))
        weights[part, position] = matrix.values.floats
        if (weights != weights[:, :1]).any():
            return None
        image, kernel = self._reshape(operand, 1, len(weights), 1, length), weights[None, :, :1, None]
        pads = [0, first, 0, matrix.height - first - length]
        return self._node("Flatten", self._node("Conv", image, self._constant(kernel), kernel_shape=[1, 1], pads=pads))

    def _gemm(self, operand: str, weight: Array, bias: Array | None = None) -> str:
        bias = np.zeros(len(weight)) if bias is None else bias
        return self._node("Gemm", operand, self._constant(weight), self._constant(bias), transB=1)

    def _conv(self, node: Conv) -> str:
        shape, operand = node.geometry, self.tensors[node.operand]
        reach = (np.array(shape.target[1:]) - 1) * shape.strides + (np.array(shape.kernel) - 1) * shape.dilations + 1
        after = reach - shape.padding - shape.source[1:]
        if min(shape.padding) < 0 or (-after >= shape.strides).any():
            return self._product(_matrix_of(node), operand)  # It crops, which ONNX's convolutions cannot.
        attributes = {
            "kernel_shape": shape.kernel,
            "strides": shape.strides,
            "dilations": shape.dilations,
            "group": shape.groups,
            "pads": [*shape.padding, *np.maximum(after, 0).tolist()],
        }
        if node.transposed:
            attributes["output_padding"] = np.maximum(-after, 0).tolist()
        image = self._reshape(operand, 1, *(shape.target if node.transposed else shape.source))
        operator = "ConvTranspose" if node.transposed else "Conv"
        return self._node("Flatten", self._node(operator, image, self._constant(node.weight.floats), **attributes))

    def _reshape(self, operand: str, *shape: int) -> str:
        return self._node("Reshape", operand, self._constant(np.array(shape)))

    def _node(self, operator: str, *operands: str, **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, operands, [name], name, **attributes))
        return name

    def _constant(self, values: Array) -> str:
        """Equal constants are stored once, so a network that is called twice costs its size once."""
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        key = values.dtype.name, values.shape, values.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(values, f"constant_{len(self._constants)}")
        return str(self._constants[key].name)


def _negated(matrix: Sparse) -> Sparse:
    return Sparse(matrix.height, matrix.width, matrix.rows, matrix.columns, -matrix.values)


def _matrix_of(node: Conv) -> Sparse:
    rows, columns, taps = node.geometry.entries()
    rows, columns = (columns, rows) if node.transposed else (rows, columns)
    return Sparse.of(node.size, node.operand.size, rows, columns, Exact(node.weight.floats.ravel()[taps]))


def relu_model(size: int) -> bytes:
    source = Input("X", (size,))
    return export(source, build.relu(source))
