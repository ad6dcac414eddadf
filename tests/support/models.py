"""Small ONNX models for tests."""

import numpy as np
from onnx import helper, numpy_helper


def make_model(nodes, inputs, outputs, constants=None, opset=13, dtype=np.float32):
    """`inputs` maps names to shapes and `constants` names to arrays; `outputs` lists names."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, element, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets)


def dense_model(layers, activation="Relu", dtype=np.float32):
    """Layers are (weight [out, in], bias). The tensors are `input`, `hidden_0`, `hidden_1`, ... and `output`."""
    nodes, constants, current = [], {}, "input"
    for index, (weight, bias) in enumerate(layers):
        last = index == len(layers) - 1
        parameters = {f"weight_{index}": np.asarray(weight, dtype), f"bias_{index}": np.asarray(bias, dtype)}
        constants |= parameters
        linear = "output" if last else f"linear_{index}"
        nodes.append(helper.make_node("Gemm", [current, *parameters], [linear], transB=1))
        if not last:
            current = f"hidden_{index}"
            nodes.append(helper.make_node(activation, [linear], [current]))
    return make_model(nodes, {"input": ["batch", np.shape(layers[0][0])[1]]}, ["output"], constants, dtype=dtype)


def write_dense(path, layers, activation="Relu", dtype=np.float32):
    path.write_bytes(dense_model(layers, activation, dtype).SerializeToString())
    return path
