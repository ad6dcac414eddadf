"""What a model file holds, whether or not all of it can be imported."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nesalc.diagnostics import InputError
from nesalc.ir.exact import Shape
from nesalc.networks.load import load_network
from nesalc.networks.model import SHAPE_OPERATORS, Model
from nesalc.networks.nesting import reads, stored_tensors
from nesalc.networks.ports import observe
from nesalc.networks.schema import proto
from nesalc.networks.store import Revision, read_model

_LISTED_WEIGHTS = ("coefficients", "intercepts", "class_weights", "target_weights")  # Of scikit-learn's operators.


@dataclass(frozen=True)
class TensorSummary:
    name: str
    operator: str | None  # None for an input.
    shape: Shape | None  # As a program sees it; None if the runtime cannot compute the tensor.
    type: str | None
    can_start: bool  # Whether every path goes through it, so that `from` can name it.


@dataclass(frozen=True)
class Summary:
    opset: int
    weights: int
    trees: int
    inputs: Sequence[TensorSummary]
    outputs: Sequence[TensorSummary]
    inner: Sequence[TensorSummary]
    remarks: Mapping[str, Sequence[float]]
    fault: InputError | None  # Why the whole network cannot be imported.


def summarize(path: Path) -> Summary:
    model = read_model(Revision.of(path))
    nodes = model.nodes_between((), model.outputs)
    made = {name for node in nodes for name in node.output}
    inner = [name for name in model.tensor_names if name in made and name not in model.outputs]
    seen, fault = _observed(model, [*model.inputs, *inner, *model.outputs]), None
    try:
        network = load_network(path)
        shapes = {each.name: each.shape for each in network.inputs} | {n: t.shape for n, t in network.outputs.items()}
    except InputError as error:
        shapes, fault = {}, error
    bottlenecks = set(_bottlenecks(model, nodes))

    def describe(name: str) -> TensorSummary:
        shape, dtype = seen.get(name, (None, None))
        dtype = "string" if name in model.vocabularies else dtype
        operator = model.producers[name].op_type if name in model.producers else None
        return TensorSummary(name, operator, shapes.get(name, shape), dtype, name in bottlenecks)

    weights = sum(math.prod(tensor.dims) for tensor in stored_tensors(model.message))
    settings = [each for node in nodes for each in node.attribute]
    trees = sum(len(set(each.ints)) for each in settings if each.name in ("nodes_treeids", "tree_roots"))
    weights += sum(len(each.floats) for each in settings if each.name in _LISTED_WEIGHTS)
    listed = ([describe(name) for name in names] for names in (model.inputs, model.outputs, inner))
    inputs, outputs, between = listed
    return Summary(model.opset, weights, trees, inputs, outputs, between, model.remarks, fault)


def _observed(model: Model, names: list[str]) -> dict[str, tuple[Shape, str]]:
    try:
        return {port.name: (port.unbatched, port.dtype.name) for port in observe(model, list(dict.fromkeys(names)))}
    except InputError:
        return {}  # Loading the network will say why.


def _bottlenecks(model: Model, nodes: Sequence[proto.NodeProto]) -> Iterator[str]:
    """The tensors that are, at some point of the run, the only one whose values are still needed."""
    varying = set(model.tensor_names)
    operands = [[] if node.op_type in SHAPE_OPERATORS else reads(node) for node in nodes]
    readers = Counter([*(name for names in operands for name in names), *model.outputs])
    live = {name for name in model.inputs if readers[name]}
    for node, names in zip(nodes, operands, strict=True):
        if len(live) == 1:
            yield from live
        readers.subtract(names)
        live = {name for name in (*live, *node.output) if readers[name] and name in varying}
