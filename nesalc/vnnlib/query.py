"""A query joined with its models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nesalc.analysis import overflow
from nesalc.analysis.undefined import guarded
from nesalc.data import files
from nesalc.data.memo import remembered
from nesalc.diagnostics import Diagnostic, InputError, Span, did_you_mean
from nesalc.ir import build, reads
from nesalc.ir.exact import Shape
from nesalc.ir.nodes import Node
from nesalc.ir.query import Call, Clause, Instance, Network, Place, Query
from nesalc.ir.tensor import Tensor
from nesalc.networks import Rounds, load_network, output_names
from nesalc.networks.ports import element_types
from nesalc.vnnlib.declarations import DeclaredNetwork, DeclaredTensor
from nesalc.vnnlib.document import Document, read_document

# By the name of the network, which may be None where the query needs one model.
Models = Mapping[str | None, Path]
Bindings = dict[Node, Node]

_inline = remembered(128)(Network.call)


def read_query(
    path: Path, models: Models, *, strict_types: bool = False, arithmetic: str = "real"
) -> tuple[Instance, list[Diagnostic]]:
    """The instance, and notes on it."""
    document = read_document(path, in_floats := arithmetic == "float")
    notes = [] if in_floats else _type_notes(document, strict_types)
    types = {each.variable.name: each.element_type for each in document.tensors if each.role == "input"}
    types = {name: each for name, each in types.items() if each != "real"}
    paths, connect = _model_paths(document, models), _connect_flat if document.version == 1 else _connect
    calls: list[Call] = []
    bindings: Bindings = {}
    for declared in document.networks:
        is_typed = all(each.variable.name in types for each in declared.with_role("input"))
        rounds = Rounds.NOTHING if not in_floats else Rounds.NODES if is_typed else Rounds.ALL
        call, results = connect(declared, paths[declared.equal_to or declared.name], rounds)
        if whole := next((each.name for each in call.network.inputs if each.whole), None):
            message = f"a query's variables are real, but the model's input `{whole}` takes no such number"
            raise InputError.at(declared.span, message, "a NeSAL program has whole numbers, truth values and strings")
        calls.append(call)
        bindings |= results
    inputs = tuple(each.variable for each in document.tensors if each.role == "input")
    shown = [each.variable for each in document.tensors if each.role != "input"]
    outputs = {each.name: Tensor(bindings[each], each.shape) for each in shown}
    (goal,) = reads.substitute([document.goal], bindings)
    pairs = zip(calls, document.networks, strict=True)
    places = tuple(Place(result, declared.span, call.name) for call, declared in pairs for result in call.results)
    query = Query(inputs, document.precondition, goal, calls=tuple(calls), outputs=outputs, places=places)
    clauses = tuple(_bound(clause, bindings) for clause in document.clauses)
    query = replace(query, float_types=types) if in_floats else query
    instance, _ = guarded(Instance(str(path), stem(path), {}, query, Span(str(path)), clauses))
    return overflow.in_floats(instance) if in_floats else instance, notes


def stem(path: Path) -> str:
    """`a` for `a.vnnlib.gz`."""
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem


def _bound(clause: Clause, bindings: Bindings) -> Clause:
    (formula,) = reads.substitute([clause.formula], bindings)
    nodes = reads.substitute([value.node for value in clause.values.values()], bindings)
    values = {name: Tensor(node, ()) for name, node in zip(clause.values, nodes, strict=True)}
    return replace(clause, formula=formula, values=values)


def _type_notes(document: Document, strict: bool) -> list[Diagnostic]:
    rounded = next((each for each in document.tensors if each.is_float), None)
    if rounded is None:
        return []
    if strict:
        message = f"the query declares `{rounded.element_type}`, but it is to be decided over the reals"
        raise InputError.at(rounded.span, message, "declare `real`, or give `--arithmetic float`")
    message = f"a query that declares `{rounded.element_type}` is decided over the reals"
    return [Diagnostic(message, hint="`--arithmetic float` follows its types", severity="note")]


def _model_paths(document: Document, models: Models) -> dict[str, Path]:
    declared = {each.name: each for each in document.networks}
    needed, place = [each for each in document.networks if each.equal_to is None], document.networks[0].span
    if document.version == 1 and len(models) > 1:
        raise InputError.at(place, f"a VNN-LIB 1.0 query has one network, but {len(models)} are given")
    if len(needed) == len(models) == 1 and (document.version == 1 or None in models):
        return {needed[0].name: next(iter(models.values()))}
    paths = {}
    for name, path in models.items():
        if name not in declared:
            what = f"the query declares no network `{name}`" if name else f"`{path}` needs the name of its network"
            hint = did_you_mean(name or "", declared) or f"it declares {', '.join(declared)}"
            raise InputError.at(Span(place.file), what, hint)
        paths[str(name)] = path
    for each in document.networks:
        _require_model(each, paths, "PATH" if document.version == 1 else f"{each.name}=PATH")
    return paths


def _require_model(network: DeclaredNetwork, paths: Mapping[str, Path], flag: str) -> None:
    own, original = paths.get(network.name), paths.get(network.equal_to or network.name)
    if original is None:
        raise InputError.at(network.span, "no model is given for the query's network", f"add `--network {flag}`")
    if own not in (None, original) and files.read_bytes(paths[network.name]) != files.read_bytes(original):
        message = f"`{network.name}` is declared equal to `{network.equal_to}`, but is given another model"
        raise InputError.at(network.span, message, "give it no model, or declare it `isomorphic-to`")


def _connect_flat(declared: DeclaredNetwork, path: Path, rounds: Rounds) -> tuple[Call, Bindings]:
    """`X` and `Y` are all of the model's inputs and outputs, flattened and joined."""
    network, (source, target) = load_network(path, rounds=rounds), declared.tensors
    sizes = [each.size for each in network.inputs]
    for tensor, size in (source, sum(sizes)), (target, sum(each.size for each in network.outputs.values())):
        if tensor.variable.size != size:
            message = f"the query declares {tensor.variable.size} {tensor.role} elements, but `{path}` has {size}"
            raise InputError.at(declared.span, message, "`nesalc inspect` lists a model's inputs and outputs")
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    call = _inline(network, declared.name, tuple(build.gather(source.variable, part) for part in parts))
    return call, {target.variable: build.concat(call.results)}


def _connect(declared: DeclaredNetwork, path: Path, rounds: Rounds) -> tuple[Call, Bindings]:
    """Inputs and outputs match by position, and hidden tensors by name."""
    inputs, hidden, outputs = map(declared.with_role, ("input", "hidden", "output"))
    taps = [each.name_in_model for each in hidden]
    network = load_network(path, shapes=[each.variable.shape for each in inputs], taps=taps, rounds=rounds)
    names = [
        *_paired(declared, inputs, [each.name for each in network.inputs], path),
        *_paired(declared, outputs, output_names(path), path),
        *zip(hidden, taps, strict=True),
    ]
    shapes = {each.name: each.shape for each in network.inputs} | {n: t.shape for n, t in network.outputs.items()}
    for tensor, name in names:
        _check_shape(tensor, shapes[name], name)
    if typed := [(tensor, name) for tensor, name in names if tensor.element_type != "real"]:
        _check_types(typed, network)
    call = _inline(network, declared.name, tuple(each.variable for each in inputs))
    results = dict(zip(network.outputs, call.results, strict=True))
    return call, {tensor.variable: results[name] for tensor, name in names if tensor.role != "input"}


def _paired(
    network: DeclaredNetwork, tensors: Sequence[DeclaredTensor], names: Sequence[str], path: Path
) -> list[tuple[DeclaredTensor, str]]:
    if len(tensors) != len(names):
        message = f"`{network.name}` has {len(tensors)} of `declare-{tensors[0].role}`, but `{path}` needs {len(names)}"
        raise InputError.at(network.span, message, f"declare, in order: {', '.join(names)}")
    return list(zip(tensors, names, strict=True))


def _check_shape(tensor: DeclaredTensor, actual: Shape, name: str) -> None:
    """Axes of length one do not count, and a vector fits any shape of its size."""
    declared = tensor.variable.shape
    axes = [[length for length in shape if length != 1] for shape in (declared, actual)]
    if math.prod(declared) != math.prod(actual) or (axes[0] != axes[1] and min(map(len, axes)) > 1):
        message = (
            f"`{tensor.variable.name}` has the shape {list(declared)}, but the model's `{name}` has {list(actual)}"
        )
        raise InputError.at(tensor.span, message)


def _check_types(tensors: Sequence[tuple[DeclaredTensor, str]], network: Network) -> None:
    types = element_types(network)
    for tensor, name in tensors:
        if tensor.element_type != types[name].name:
            message = f"`{tensor.variable.name}` is {tensor.element_type}, but the model's `{name}` is {types[name]}"
            raise InputError.at(tensor.span, message, f"declare `real` or `{types[name]}`")
