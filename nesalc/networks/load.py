"""The part of a model between two tensors, as a checked `Network`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from pathlib import Path

from google.protobuf.message import EncodeError

from nesalc.data.memo import remembered
from nesalc.diagnostics import did_you_mean
from nesalc.ir.exact import Shape
from nesalc.ir.kernels import Kernel
from nesalc.ir.nodes import Input
from nesalc.ir.query import Network
from nesalc.ir.reads import PartialInput
from nesalc.networks.model import SHAPE_OPERATORS, Model
from nesalc.networks.nesting import reads
from nesalc.networks.operators.operation import Operation, UnsupportedError
from nesalc.networks.ports import Port, input_port, observe, run_on_zeros
from nesalc.networks.runtime import WHOLE_INPUTS, in_single_precision
from nesalc.networks.schema import attributes, declared_shape, proto
from nesalc.networks.selfcheck import check_against_runtime
from nesalc.networks.store import Revision, read_model
from nesalc.networks.translate import Step, Translation


class Rounds(Enum):
    NOTHING = auto()
    NODES = auto()  # The arguments are floats already.
    ALL = auto()


def load_network(
    source: Path | bytes,
    start: str | None = None,
    end: str | None = None,
    shapes: Sequence[Shape] = (),
    taps: Sequence[str] = (),
    rounds: Rounds = Rounds.NOTHING,
) -> Network:
    """A file or a serialised ONNX model, from `start` to `end`.

    `shapes` gives its inputs' symbolic axes a length, and `taps` names inner tensors to be further outputs.
    """
    revision = Revision.of(source)
    real = _load(revision, start, end, tuple(shapes), tuple(taps))  # Only this one can be compared with the runtime.
    return real if rounds is Rounds.NOTHING else _load(revision, start, end, tuple(shapes), tuple(taps), rounds)


@remembered(128)
def _load(
    revision: Revision,
    start: str | None,
    end: str | None,
    shapes: tuple[Shape, ...],
    taps: tuple[str, ...],
    rounds: Rounds = Rounds.NOTHING,
    placeholder: type[Input] = Input,
) -> Network:
    model = read_model(revision)
    if model.decimals and rounds is not Rounds.NOTHING:  # An NNet file counts as float32.
        single = proto.ModelProto.FromString(in_single_precision(model.message.SerializeToString()))
        model = replace(model, message=single, decimals={})
    for name in (start, end):
        if name is not None:
            model.require_tensor(name)
    if unknown := next((name for name in taps if name not in model.producers), None):
        raise model.error(f"no node computes a tensor `{unknown}`", did_you_mean(unknown, model.producers))
    ends = list(dict.fromkeys([*(model.outputs if end is None else [end]), *taps]))
    model = model if start is None else _with_earlier_shapes_fixed(model, start, ends)
    nodes = model.nodes_between([] if start is None else [start], ends)
    ports = _entrances(model, nodes, start, ends, dict(zip(model.inputs, shapes, strict=False)))
    inputs = tuple(placeholder(port.name, port.unbatched, whole=port.dtype.kind != "f") for port in ports)
    given = {port.name: port.taking(node) for port, node in zip(ports, inputs, strict=True)}
    rounder = None
    if rounds is not Rounds.NOTHING:
        from nesalc.networks.rounding.nodes import Rounder, rounded_input

        rounder = Rounder(model, (start, ends, shapes))
        given = {name: rounded_input(each) if rounds is Rounds.ALL else each for name, each in given.items()}
    translation = Translation(model, given, model.weights, rounder=rounder)
    translation.run(nodes)
    exits = [_exit(model, translation, name) for name in ends]
    outputs = {port.name: translation.tensor(port.name).reshape(port.unbatched) for port in exits}
    try:
        content = model.extract(nodes, (p.info for p in ports), (p.info for p in exits)).SerializeToString()
    except EncodeError:
        raise model.error("the network is larger than 2 GiB, the most that one ONNX message holds") from None
    if placeholder is PartialInput:
        return Network(model.name, inputs, outputs, content)
    again = partial(_load, revision, start, end, shapes, taps, rounds, PartialInput)
    vocabularies = {port.name: model.vocabularies[port.name] for port in ports if port.name in model.vocabularies}
    truths = frozenset(port.name for port in ports if port.dtype.kind == "b")
    if rounder is not None:
        return Network(model.name, inputs, outputs, content, again, vocabularies, truths)
    kernels = tuple(_kernels(translation.steps))
    has_float16 = any(each.dtype.name == "float16" for step in translation.steps for each in step.results.values())
    network = Network(model.name, inputs, outputs, content, again, vocabularies, truths, kernels, has_float16)
    check_against_runtime(model, network, translation.steps)
    return network


def _kernels(steps: Sequence[Step]) -> Iterator[Kernel | None]:
    if not any(each.dtype.name == "int8" for step in steps for each in step.operands.values()):
        return
    from nesalc.networks.operators.saturation import kernel_of

    for step in steps:
        node, *others = step.nodes
        operands = [step.operands.get(name) for name in node.input]
        try:
            if not others and (kernel := kernel_of(Operation(node, 1, operands, attributes(node), lambda *_: []))):
                yield kernel
        except UnsupportedError:
            yield None


def _with_earlier_shapes_fixed(model: Model, start: str, ends: list[str]) -> Model:
    """Code such as `n = x.size(0)` reads a shape from before the start, but none of the values there."""
    later, shapes = {start}, []
    for node in model.nodes_between([start], ends):
        if later.intersection(reads(node)):
            later.update(node.output)
        elif node.op_type in SHAPE_OPERATORS:
            shapes += node.output
    return model.with_weights(run_on_zeros(model, shapes)) if shapes else model


def _entrances(
    model: Model, nodes: list[proto.NodeProto], start: str | None, ends: list[str], shapes: Mapping[str, Shape]
) -> list[Port]:
    needed = {name for node in nodes for name in reads(node)} | set(ends)
    if start is None:
        # A cut takes only the inputs that it reads; the whole network keeps its signature.
        names = [name for name in model.inputs if name in needed or set(ends) >= set(model.outputs)]
        ports = [input_port(model, name, shapes.get(name)) for name in names]
    elif start not in needed:
        raise model.error(f"`{ends[0]}` does not come after `{start}`", "`from` names the earlier tensor")
    elif any(name in needed for name in model.inputs if name != start):
        raise model.error(
            f"the part from `{start}` also needs the earlier tensor `{_bypass(model, nodes, start)}`",
            "cut at a tensor that every path goes through, such as the sum that ends a residual block",
        )
    else:
        ports = [input_port(model, start)] if start in model.inputs else observe(model, [start])
    if not ports:
        raise model.error("the model has no input")
    for port in ports:
        if port.dtype.kind != "f" and port.dtype.name not in WHOLE_INPUTS:
            message = f"the input `{port.name}` has type {port.dtype}"
            raise model.error(
                f"{message}; only floating-point, string and {', '.join(WHOLE_INPUTS)} inputs are supported"
            )
    return ports


def _bypass(model: Model, nodes: list[proto.NodeProto], start: str) -> str:
    """A tensor from before the start that a later node reads."""
    later = {start}
    for node in nodes:
        if later.intersection(reads(node)):
            for name in reads(node):
                if name not in later and name in model.tensor_names:
                    return str(name)
            later.update(node.output)
    return next(str(name) for node in nodes for name in reads(node) if name in model.inputs and name != start)


def _exit(model: Model, translation: Translation, name: str) -> Port:
    shape = translation.tensor(name).shape
    if 0 in shape:
        raise model.error(f"the output `{name}` is empty")
    declared = declared_shape(model.outputs[name]) if name in model.outputs else ()
    return Port(name, translation[name].dtype, shape, declared[:1] == (None,))
