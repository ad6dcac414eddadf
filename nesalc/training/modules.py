"""Compiling a program with PyTorch modules in place of some of its networks."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from nesalc.diagnostics import InputError
from nesalc.driver.load import Loaded, load_files
from nesalc.driver.options import LoadOptions
from nesalc.ir.exact import Shape
from nesalc.ir.nodes import Term
from nesalc.ir.query import Call
from nesalc.networks.schema import from_array, proto, value_info
from nesalc.semantics import Source
from nesalc.syntax import ast
from nesalc.syntax.parser import parse
from nesalc.training.interpreter import Substitute, Trainable
from nesalc.training.maps import Tensor
from nesalc.training.objective import Loss

Module = Tensor  # As unchecked as the other types of PyTorch.


def compile_loss(
    source: Source,
    options: LoadOptions,
    modules: Mapping[str, Module],
    shapes: Mapping[str, Sequence[int]],
    margin: float,
) -> Loss:
    if not modules or not all(isinstance(each, torch.nn.Module) for each in modules.values()):
        raise TypeError("`modules` must map the names of networks to instances of `torch.nn.Module`")
    if not 0 <= margin < math.inf:
        raise ValueError("`margin` must be at least 0")
    options = replace(options, changing=tuple(modules))
    loaded = _load(source, options, {name: _stand_in(modules[name], tuple(shapes[name])) for name in shapes})
    if loaded.errors:  # The file need not exist yet. Only its shapes are wanted.
        found = {name: tuple(shapes.get(name, ())) or _input_shape(each, source) for name, each in modules.items()}
        if known := {name: _stand_in(modules[name], shape) for name, shape in found.items() if shape is not None}:
            loaded = _load(source, options, known)
    if loaded.errors:
        hint = "where a module's network has no file, `shapes` must give the shape of its input"
        raise InputError(
            *(
                replace(each, hint=each.hint or hint) if "no such file" in each.message else each
                for each in loaded.errors
            )
        )
    instances, substitutes = loaded.instances, dict[Term, Substitute]()
    calls = {call.results: call for each in instances for call in each.query.calls if call.name in modules}
    for name in modules.keys() - {call.name for call in calls.values()}:
        raise InputError.at(None, f"no property calls a network `{name}`")
    for call in calls.values():
        substitutes |= _substitutes(call, modules[call.name])
    return Loss(instances, Trainable(substitutes=substitutes), list(modules.values()), margin)


def _load(source: Source, options: LoadOptions, stand_ins: Mapping[str, bytes]) -> Loaded:
    return load_files([source], replace(options, models={**options.models, **stand_ins}))


def _substitutes(call: Call, module: Module) -> dict[Term, Substitute]:
    def compute(*arguments: Tensor) -> list[Tensor]:
        batch, sizes = max(each.shape[1] for each in arguments), [each.size for each in call.results]
        pairs = zip(arguments, call.network.inputs, strict=True)
        results = _run(module, *(columns.expand(-1, batch).T.reshape(batch, *own.shape) for columns, own in pairs))
        if [each.numel() for each in results] != [batch * size for size in sizes]:
            shapes = [list(each.shape) for each in results]
            raise ValueError(
                f"the module for `{call.name}` gives {shapes} for {batch} rows, where the network has {sizes} outputs"
            )
        return [each.reshape(batch, -1).T.to(arguments[0].dtype) for each in results]

    return {result: Substitute(call.arguments, compute, place) for place, result in enumerate(call.results)}


def _run(module: Module, *batches: Tensor) -> list[Tensor]:
    first = next((each for each in module.parameters() if each.is_floating_point()), batches[0])
    results = module(*(each.to(first) for each in batches))
    return list(results) if isinstance(results, tuple | list) else [results]


def _output_shapes(module: Module, shape: Shape) -> list[Shape]:
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad():
            results = _run(module.eval(), torch.zeros(2, *shape))
    finally:
        for part, mode in modes.items():
            part.training = mode
    return [tuple(each.shape[1:]) or (1,) for each in results]


def _input_shape(module: Module, source: Source) -> Shape | None:
    for shape in _likely_shapes(module, source):
        with suppress(RuntimeError, ValueError, IndexError, TypeError):
            _output_shapes(module, shape)
            return shape
    return None


def _likely_shapes(module: Module, source: Source) -> Iterator[Shape]:
    """Those that properties give their inputs in plain numbers, and that of the first dense layer."""
    properties = (each for each in parse(source).declarations if isinstance(each, ast.Property))
    for lengths in (each.dimensions for node in properties for each in node.inputs if each.dimensions):
        if len(shape := tuple(int(each.value) for each in lengths if isinstance(each, ast.Number))) == len(lengths):
            yield from (shape, (1, *shape))
    yield from [(part.in_features,) for part in module.modules() if isinstance(part, torch.nn.Linear)][:1]


def _stand_in(module: Module, shape: Shape) -> bytes:
    """A model with the module's shapes. Each output is a multiple of the sum of the inputs."""
    message = proto.ModelProto(ir_version=8, opset_import=[proto.OperatorSetIdProto(domain="", version=13)])
    graph, single = message.graph, np.dtype(np.float32)
    graph.name = "stand-in"
    graph.input.append(value_info("input", single, (1, *shape)))
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    graph.initializer.append(from_array("ones", np.ones((math.prod(shape), 1), single)))
    graph.node.add(op_type="Flatten", input=["input"], output=["flat"])
    graph.node.add(op_type="MatMul", input=["flat", "ones"], output=["sum"])
    for place, own in enumerate(_output_shapes(module, shape)):
        name, factors = f"output{place or ''}", np.arange(1 + place, 1 + place + math.prod(own), dtype=single)
        graph.initializer.extend(
            [from_array(f"{name} factors", factors[None]), from_array(f"{name} shape", np.array([-1, *own]))]
        )
        graph.node.add(op_type="MatMul", input=["sum", f"{name} factors"], output=[f"{name} flat"])
        graph.node.add(op_type="Reshape", input=[f"{name} flat", f"{name} shape"], output=[name])
        graph.output.append(value_info(name, single, (1, *own)))
        graph.output[-1].type.tensor_type.shape.dim[0].dim_param = "batch"
    content: bytes = message.SerializeToString()
    return content
