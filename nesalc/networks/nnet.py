"""The NNet text format, read into an ONNX model of its layers."""

import itertools
import math
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from nesalc.data.decimals import is_number
from nesalc.diagnostics import InputError, Span
from nesalc.ir.exact import Exact
from nesalc.networks.model import Model
from nesalc.networks.onnx_file import refuse_lfs_pointer
from nesalc.networks.schema import from_array, proto, value_info

_NORMALISATION = ("input minimums", "input maximums", "means", "ranges")


def parse_nnet(name: str, text: str) -> Model:
    refuse_lfs_pointer(name, text)
    lines = _Lines(name, text)
    layers = lines.counts("the counts of layers, inputs and outputs")[0]
    sizes = lines.counts("the layers' sizes", layers + 1)
    lines.numbers("an unused flag")
    remarks = {what: [float(value) for value in lines.numbers(f"the {what}")] for what in _NORMALISATION}
    weights = {}
    for index, (width, height) in enumerate(itertools.pairwise(sizes)):
        rows = [lines.numbers(f"a row of weights of layer {index + 1}", width) for _ in range(height)]
        weights[f"weight_{index}"] = Exact.of(rows)
        weights[f"bias_{index}"] = Exact.of([lines.numbers(f"a bias of layer {index + 1}", 1)[0] for _ in rows])
    lines.finish()
    return Model(name, _as_onnx(sizes, weights), weights, remarks)


class _Lines:
    def __init__(self, name: str, text: str) -> None:
        self._place = Span(name)
        numbered = enumerate(text.split("\n"), 1)
        self._rest: Iterator[tuple[int, str]] = (
            (number, line) for number, line in numbered if line.strip(", \t") and not line.lstrip().startswith("//")
        )

    def numbers(self, what: str, count: int | None = None) -> list[Decimal]:
        if not self._advance():
            raise InputError.at(Span(self._place.file), f"the NNet file ends before {what}", "it may be truncated")
        cells = self._place.source_line.replace(",", " ").split()
        if wrong := next((cell for cell in cells if not is_number(cell) or math.isinf(float(cell))), None):
            raise InputError.at(self._place, f"expected {what}, but `{wrong[:40]}` is not a finite number")
        if count is not None and len(cells) != count:
            raise InputError.at(self._place, f"expected {count} numbers for {what}, but found {len(cells)}")
        return list(map(Decimal, cells))

    def counts(self, what: str, count: int | None = None) -> list[int]:
        values = self.numbers(what, count)
        if any(value < 1 or value != int(value) for value in values):
            raise InputError.at(self._place, f"{what} must be positive whole numbers")
        return list(map(int, values))

    def finish(self) -> None:
        if self._advance():
            raise InputError.at(self._place, "there are more lines than the layers' sizes call for")

    def _advance(self) -> bool:
        number, line = next(self._rest, (0, ""))
        self._place = Span(self._place.file, number, 1, number, len(line) + 1, line)
        return number > 0


def _as_onnx(sizes: list[int], weights: dict[str, Exact]) -> proto.ModelProto:
    message = proto.ModelProto(ir_version=8, opset_import=[proto.OperatorSetIdProto(version=14)])
    graph, current, double = message.graph, "input", np.dtype(np.float64)
    graph.input.append(value_info("input", double, (1, sizes[0])))
    graph.output.append(value_info("output", double, (1, sizes[-1])))
    graph.initializer.extend(from_array(name, value.floats) for name, value in weights.items())
    for index in range(len(sizes) - 1):
        linear = "output" if index == len(sizes) - 2 else f"linear_{index}"
        layer = graph.node.add(op_type="Gemm", input=[current, f"weight_{index}", f"bias_{index}"], output=[linear])
        layer.attribute.add(name="transB", type=proto.AttributeProto.INT, i=1)
        if linear != "output":
            current = f"hidden_{index}"
            graph.node.add(op_type="Relu", input=[linear], output=[current])
    return message
