"""A model file's graph, and the nodes that lie between two of its tensors."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nesalc.diagnostics import InputError, Span, did_you_mean
from nesalc.ir.exact import Array, Exact
from nesalc.ir.query import Vocabulary
from nesalc.networks.nesting import reads
from nesalc.networks.schema import ELEMENT_TYPES, domain_of, from_array, proto

# These read no value of their operand.
SHAPE_OPERATORS = ("Shape", "Size")


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    message: proto.ModelProto  # Self-contained: external data has been read into it.
    decimals: Mapping[str, Exact] = field(default_factory=dict)  # Weights that the message holds only rounded.
    remarks: Mapping[str, Sequence[float]] = field(default_factory=dict)  # What the file states but does not apply.
    vocabularies: Mapping[str, Vocabulary] = field(default_factory=dict)  # Of the inputs that took strings.

    def error(self, message: str, hint: str | None = None) -> InputError:
        return InputError.at(Span(self.name), message, hint)

    @cached_property
    def opsets(self) -> Mapping[str, int]:
        """The version of each domain. A function may use a domain that the model itself does not."""
        versions: dict[str, int] = {}
        for importer in (*self.message.functions, self.message):
            imports = sorted(importer.opset_import, key=lambda each: each.version)
            versions.update((domain_of(each), each.version) for each in imports)
        return versions

    @property
    def opset(self) -> int:
        return self.opsets.get("", 1)

    @cached_property
    def functions(self) -> Mapping[tuple[str, str, str], proto.FunctionProto]:
        return {(each.domain, each.name, each.overload): each for each in self.message.functions}

    @cached_property
    def weights(self) -> Mapping[str, proto.TensorProto]:
        return {tensor.name: tensor for tensor in self.message.graph.initializer}

    @cached_property
    def inputs(self) -> Mapping[str, proto.ValueInfoProto]:
        return {info.name: info for info in self.message.graph.input if info.name not in self.weights}

    @cached_property
    def outputs(self) -> Mapping[str, proto.ValueInfoProto]:
        """Without the labels that a classifier gives beside its scores."""
        every = {info.name: info for info in self.message.graph.output}
        return {name: info for name, info in every.items() if not _is_label(info)} or every

    @cached_property
    def producers(self) -> Mapping[str, proto.NodeProto]:
        return {name: node for node in self.message.graph.node for name in node.output if name}

    @cached_property
    def tensor_names(self) -> tuple[str, ...]:
        """The tensors that depend on the inputs' values, where one can cut."""
        varying = dict.fromkeys(self.inputs)
        for node in self.nodes_between(self.inputs, self.producers):
            if node.op_type not in SHAPE_OPERATORS and any(name in varying for name in reads(node)):
                varying.update(dict.fromkeys(filter(None, node.output)))
        return tuple(varying)

    def require_tensor(self, name: str) -> None:
        if name not in self.tensor_names:
            hint = did_you_mean(name, self.tensor_names) or "`nesalc inspect` lists the tensors"
            if name in self.weights or name in self.producers:
                raise self.error(f"the tensor `{name}` is a constant, so the network cannot be cut there", hint)
            raise self.error(f"the network has no tensor `{name}`", hint)

    def nodes_between(self, starts: Container[str], ends: Iterable[str]) -> list[proto.NodeProto]:
        """The nodes that compute the ends, in an order in which they can run, going back no further than the starts."""
        order: list[proto.NodeProto] = []
        done: set[str] = {""}
        opened: set[str] = set()
        stack = list(ends)[::-1]
        while stack:
            name = stack[-1]
            if name in done or name in starts or name in self.weights or name in self.inputs:
                done.add(stack.pop())
                continue
            if name not in self.producers:
                raise self.error(f"the model is damaged: nothing computes the tensor `{name}`", "export it again")
            node = self.producers[name]
            missing = [operand for operand in reads(node) if operand not in done]
            if not missing:
                order.append(node)
                done.update(node.output)
            elif name in opened:
                raise self.error(f"the model is damaged: the tensor `{name}` depends on itself", "export it again")
            opened.add(name)
            stack += reversed(missing)
        return order

    def with_weights(self, values: Mapping[str, Array]) -> Model:
        """A copy in which these tensors are stored, not computed."""
        message = proto.ModelProto()
        message.CopyFrom(self.message)
        message.graph.initializer.extend(from_array(name, array) for name, array in values.items())
        return replace(self, message=message)

    def blank(self) -> proto.ModelProto:
        """A model with this one's versions and functions, and an empty graph."""
        imports = [proto.OperatorSetIdProto(domain=domain, version=version) for domain, version in self.opsets.items()]
        # From version 4 on, weights need not be listed as inputs.
        part = proto.ModelProto(ir_version=max(self.message.ir_version, 4), opset_import=imports)
        part.functions.extend(self.message.functions)
        part.graph.name = "network"
        return part

    def extract(
        self,
        nodes: Sequence[proto.NodeProto],
        inputs: Iterable[proto.ValueInfoProto],
        outputs: Iterable[proto.ValueInfoProto],
    ) -> proto.ModelProto:
        """A model of these nodes and their weights."""
        part = self.blank()
        part.graph.node.extend(nodes)
        part.graph.input.extend(inputs)
        part.graph.output.extend(outputs)
        used = {name for node in nodes for name in reads(node)} | {info.name for info in part.graph.output}
        for name, tensor in self.weights.items():
            if name in used:
                part.graph.initializer.add().CopyFrom(tensor)
        return part


def _is_label(info: proto.ValueInfoProto) -> bool:
    number = info.type.tensor_type.elem_type
    return number == proto.TensorProto.STRING or (number in ELEMENT_TYPES and ELEMENT_TYPES[number].kind != "f")
