"""The graphs inside a model: branches, the bodies of loops, and functions."""

from collections.abc import Callable, Iterable, Iterator

from nesalc.networks.schema import proto

_GRAPH = proto.AttributeProto.GRAPH


def subgraphs(node: proto.NodeProto) -> list[proto.GraphProto]:
    return [each.g for each in node.attribute if each.type == _GRAPH] if node.attribute else []


def reads(node: proto.NodeProto) -> list[str]:
    """The node's operands, and the tensors around it that its subgraphs use."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [*(name for inner in graph.node for name in reads(inner)), *(each.name for each in graph.output)]
        names += [name for name in dict.fromkeys(used) if name not in own]
    return names


def needed(nodes: Iterable[proto.NodeProto], ends: Iterable[str]) -> list[proto.NodeProto]:
    """Those of the nodes, which are in order, that the ends depend on."""
    wanted, kept = set(ends), []
    for node in reversed(list(nodes)):
        if wanted.intersection(filter(None, node.output)):
            kept.append(node)
            wanted.update(reads(node))
    return kept[::-1]


def within(nodes: Iterable[proto.NodeProto]) -> Iterator[proto.NodeProto]:
    """These nodes and those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from within(graph.node)


def all_nodes(message: proto.ModelProto) -> Iterator[proto.NodeProto]:
    return within([*message.graph.node, *(node for function in message.functions for node in function.node)])


def graphs(message: proto.ModelProto) -> list[proto.GraphProto]:
    return [message.graph, *(graph for node in all_nodes(message) for graph in subgraphs(node))]


def stored_tensors(message: proto.ModelProto) -> Iterator[proto.TensorProto]:
    settings = [attribute for node in all_nodes(message) for attribute in node.attribute]
    for graph in (message.graph, *(each.g for each in settings if each.type == _GRAPH)):
        yield from graph.initializer
        yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
    yield from (each.t for each in settings if each.HasField("t"))


def copied(node: proto.NodeProto) -> proto.NodeProto:
    copy = proto.NodeProto()
    copy.CopyFrom(node)
    return copy


def renamed(node: proto.NodeProto, rename: Callable[[str], str]) -> proto.NodeProto:
    """A nameless copy in which every tensor has a new name."""
    copy = copied(node)
    for each in within([copy]):
        each.ClearField("name")
        each.input[:] = [name and rename(name) for name in each.input]
        each.output[:] = [name and rename(name) for name in each.output]
        for graph in subgraphs(each):
            for named in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
                named.name = rename(named.name)
    return copy


def body_of(function: proto.FunctionProto, call: proto.NodeProto) -> list[proto.NodeProto]:
    """The function's nodes, with the call's attributes, and without the operands that it leaves out."""
    given = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
    omitted = set(function.input) - {inner for inner, outer in zip(function.input, call.input, strict=False) if outer}
    body = list(map(copied, function.node))
    for node in list(within(body)):
        node.input[:] = ["" if name in omitted else name for name in node.input]
        for index, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.ref_attr_name in given:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                del node.attribute[index]
    return body
