"""VNN-LIB 2.0: the original networks, with exact polynomial assertions between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from nesalc.analysis.simplify import simplify
from nesalc.emit.assertions import Assertions
from nesalc.emit.export import relu_model
from nesalc.emit.target import Job, TargetFiles, comment, identifiers
from nesalc.ir import graph, logic
from nesalc.ir.exact import Shape
from nesalc.ir.nodes import Input, Node
from nesalc.ir.query import Call, Query
from nesalc.lower.lowering import lower
from nesalc.lower.solver_query import SolverQuery
from nesalc.lower.system import ConstraintSystem, ReluLayer
from nesalc.ops.encodings import Unknowns, encoded

_KEYWORDS = ("and", "or", "assert", "real", "initialized")


@dataclass(frozen=True)
class _Declaration:
    name: str
    model: bytes
    inputs: tuple[Input, ...]  # With the names and shapes that they have in the file.
    outputs: tuple[Input, ...]


def translate(job: Job) -> TargetFiles:
    networks, problem = _detach_networks(job.instance.query)
    for curve in problem.curves:
        encoded(curve, unknowns := Unknowns())
        if unknowns.whole:
            job.refuse_operator(curve.op)
    system = lower(job.exact(problem.with_encodings(bounded=False)), bounded=False)
    variables = [name for each in networks for tensor in (*each.inputs, *each.outputs) for name in _elements(tensor)]
    header = list(job.header)
    if len(variables) < len(system.names) or not networks:
        helper, extra = _helper(system, len(variables), networks)
        header += [f"{name} is {meaning}" for name, meaning in zip(extra, system.names[len(variables) :], strict=True)]
        networks, variables = [*networks, helper], variables + extra
    first = {each.model: each.name for each in reversed(networks)}
    declarations = [_declare(each, first[each.model]) for each in networks]
    assertions = Assertions(job, system, variables or _elements(networks[0].inputs[0]))
    lines = ["(vnnlib-version <2.0>)", *declarations, *(f"(assert {text})" for text in assertions.all())]
    models = tuple((each.name, each.model) for each in networks if first[each.model] == each.name)
    return TargetFiles(comment(";", header) + "\n".join(lines) + "\n", models)


def _detach_networks(query: Query) -> tuple[list[_Declaration], SolverQuery]:
    """The calls, and the violation over their inputs and outputs, which are the problem's first inputs."""
    calls = list({call.results: call for call in query.calls}.values())
    networks = _declarations(query, calls)
    replacements: dict[Node, Node] = {}
    ties = []
    for call, network in zip(calls, networks, strict=True):
        for argument, declared in zip(call.arguments, network.inputs, strict=True):
            if isinstance(argument, Input) and argument not in replacements:
                replacements[argument] = declared
            else:
                ties.append(logic.equal(declared, argument))
        for result, declared in zip(call.results, network.outputs, strict=True):
            replacements.setdefault(result, declared)
    (formula,) = graph.substitute([logic.conjoin([*ties, query.negation])], replacements)
    tensors = [tensor for each in networks for tensor in (*each.inputs, *each.outputs)]
    return networks, SolverQuery(
        (*tensors, *(each for each in query.inputs if each not in replacements)), simplify(formula)
    )


def _declarations(query: Query, calls: Sequence[Call]) -> list[_Declaration]:
    labels = SolverQuery.of(query).labels
    wanted = [call.name for call in calls]
    for call in calls:
        wanted += [f"{call.name}_{node.name if isinstance(node, Input) else 'input'}" for node in call.arguments]
        wanted += [f"{call.name}_{labels[node] if labels[node] != call.name else 'output'}" for node in call.results]
    names = iter(_fresh_names(wanted, [each.name for each in query.inputs]))
    declarations = []
    for call, name in [(call, next(names)) for call in calls]:
        shapes = _model_shapes(call.network.onnx)
        sources = [(each.name, each.shape) for each in call.network.inputs]
        sinks = [(key, tensor.shape) for key, tensor in call.network.outputs.items()]
        inputs, outputs = (
            tuple(Input(next(names), _fitting(shapes.get(key), shape)) for key, shape in side)
            for side in (sources, sinks)
        )
        declarations.append(_Declaration(name, call.network.onnx, inputs, outputs))
    return declarations


def _fresh_names(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The format's names begin with a letter."""
    reserved = [*_KEYWORDS, *taken]
    return identifiers([*reserved, *(name if name[:1].isalpha() else f"n{name}" for name in wanted)])[len(reserved) :]


def _model_shapes(model: bytes) -> dict[str, Shape]:
    body = onnx.load_model_from_string(model).graph
    values = [*body.input, *body.output]
    return {each.name: tuple(axis.dim_value or 1 for axis in each.type.tensor_type.shape.dim) for each in values}


def _fitting(declared: Shape | None, own: Shape) -> Shape:
    return declared if declared is not None and math.prod(declared) == math.prod(own) else own


def _elements(tensor: Input) -> list[str]:
    return [tensor.name + (f"[{','.join(map(str, index))}]" if index else "") for index in np.ndindex(*tensor.shape)]


def _helper(system: ConstraintSystem, start: int, networks: Sequence[_Declaration]) -> tuple[_Declaration, list[str]]:
    """A layer of ReLUs to hold the variables from `start` on: the format has none outside networks."""
    sources: dict[int, int] = {}
    for layer in system.layers:
        if isinstance(layer, ReluLayer):
            sources.update(zip(layer.targets.tolist(), layer.sources.tolist(), strict=True))
    extra = range(start, len(system.names))
    slots = {variable: slot for slot, variable in enumerate(each for each in extra if each not in sources)}
    taken = [name for each in networks for name in (each.name, *(t.name for t in (*each.inputs, *each.outputs)))]
    name, before, after = _fresh_names(["spec", "spec_value", "spec_relu"], taken)
    names = [f"{after}[0,{slots[sources[v]]}]" if v in sources else f"{before}[0,{slots[v]}]" for v in extra]
    shape = (1, max(len(slots), 1))
    return _Declaration(name, relu_model(shape[1]), (Input(before, shape),), (Input(after, shape),)), names


def _declare(network: _Declaration, original: str) -> str:
    lines = [] if original == network.name else [f"(equal-to {original})"]
    for kind, tensors in (("input", network.inputs), ("output", network.outputs)):
        lines += [f"(declare-{kind} {each.name} real [{','.join(map(str, each.shape))}])" for each in tensors]
    return "\n    ".join([f"(declare-network {network.name}", *lines]) + ")"
