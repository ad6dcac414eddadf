"""Small ONNX models for tests."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, parser

from nesalc.analysis.evaluate import evaluate
from nesalc.networks import load_network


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


def parsed_model(body, shape="2, 3", functions="", constants=None):
    """From `x` to `y`, in ONNX's textual syntax."""
    header = '<ir_version: 10, opset_import: ["" : 20, "local" : 1]>'
    model = parser.parse_model(f"{header} network (float[{shape}] x) => (float[] y) {{ {body} }} {functions}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in (constants or {}).items())
    return model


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


def results_at(network, *arguments):
    """An imported network's flat results, in doubles."""
    given = {each: np.reshape(value, (-1, 1)) for each, value in zip(network.inputs, arguments, strict=True)}
    values = evaluate([output.node for output in network.outputs.values()], given)
    return [values[output.node][:, 0] for output in network.outputs.values()]


def assert_agrees_with_runtime(model, tolerance=2e-5):
    """Compare the import with a session on the untouched model, at inputs that its own check does not use."""
    network = load_network(model.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    random, types = np.random.default_rng(1), {each.name: each.type.tensor_type.elem_type for each in model.graph.input}
    for _ in range(3):
        feeds = {
            each.name: random.normal(size=[n if isinstance(n, int) else 1 for n in each.shape]).astype(
                helper.tensor_dtype_to_np_dtype(types[each.name])
            )
            for each in session.get_inputs()
        }
        expected = session.run(list(network.outputs), feeds)
        for output, ours, theirs in zip(
            network.outputs.values(), results_at(network, *feeds.values()), expected, strict=True
        ):
            assert theirs.shape in (output.shape, (1, *output.shape))
            defined = ~np.isnan(theirs.ravel())
            np.testing.assert_allclose(ours[defined], theirs.ravel()[defined], rtol=tolerance, atol=tolerance)
