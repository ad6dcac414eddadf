"""Small float models, and the copies that ONNX Runtime's quantiser makes of them."""

import logging

import numpy as np
import onnx
from onnx import helper
from onnxruntime import quantization as q

from tests.support.models import dense_model, make_model

SIGNED, UNSIGNED = q.QuantType.QInt8, q.QuantType.QUInt8
FORMS = {
    "pairs": {"quant_format": q.QuantFormat.QDQ},
    "pairs by channel": {"quant_format": q.QuantFormat.QDQ, "per_channel": True, "activation_type": UNSIGNED},
    "symmetric pairs": {"quant_format": q.QuantFormat.QDQ, "extra_options": {"ActivationSymmetric": True}},
    "operators": {"quant_format": q.QuantFormat.QOperator, "activation_type": UNSIGNED, "weight_type": UNSIGNED},
    "operators by channel": {
        "quant_format": q.QuantFormat.QOperator,
        "activation_type": UNSIGNED,
        "per_channel": True,
        "reduce_range": True,
    },
    "dynamic": {"weight_type": UNSIGNED},
}
# Their kernels can saturate.
SATURATING = {
    "signed operators": {"quant_format": q.QuantFormat.QOperator, "activation_type": UNSIGNED},
    "signed dynamic": {"weight_type": SIGNED, "per_channel": True, "op_types_to_quantize": ["MatMul"]},
}


def perceptron(seed, widths=(6, 16, 16, 3)):
    random = np.random.default_rng(seed)
    sizes = zip(widths[1:], widths, strict=False)
    return dense_model([(random.normal(size=(m, n)) / n**0.5, random.normal(size=m) / 4) for m, n in sizes])


def residual(seed):
    """With each kind of node that the quantiser rewrites."""
    random, node = np.random.default_rng(seed), helper.make_node
    shapes = {"w1": (4, 2, 3, 3), "b1": (4,), "w2": (4, 4, 1, 1), "w3": (8, 3), "b3": (3,)}
    nodes = [
        node("Conv", ["input", "w1", "b1"], ["a"], pads=[1] * 4),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w2"], ["c"]),
        node("Add", ["b", "c"], ["d"]),
        node("LeakyRelu", ["d"], ["e"], alpha=0.1),
        node("Sigmoid", ["d"], ["f"]),
        node("Mul", ["e", "f"], ["g"]),
        node("MaxPool", ["g"], ["h"], kernel_shape=[2, 2], strides=[2, 2]),
        node("AveragePool", ["g"], ["i"], kernel_shape=[3, 3]),
        node("Concat", ["h", "i"], ["j"], axis=1),
        node("GlobalAveragePool", ["j"], ["k"]),
        node("Flatten", ["k"], ["l"]),
        node("MatMul", ["l", "w3"], ["m"]),
        node("Add", ["m", "b3"], ["n"]),
        node("Softmax", ["n"], ["output"]),
    ]
    weights = {name: (random.normal(size=shape) / 2).astype(np.float32) for name, shape in shapes.items()}
    return make_model(nodes, {"input": [1, 2, 4, 4]}, ["output"], weights)


class _Samples(q.CalibrationDataReader):
    def __init__(self, shape):
        self._samples = iter(np.random.default_rng(0).uniform(-1, 1, (40, *shape)).astype(np.float32))

    def get_next(self):
        return next(({"input": each} for each in self._samples), None)


def write_copies(folder, model, form):
    """The paths of the float model and of the quantised one."""
    original, copy = folder / "float.onnx", folder / "quantised.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(model), original)
    logging.disable(logging.WARNING)
    try:
        if "dynamic" in form:
            q.quantize_dynamic(original, copy, **(FORMS | SATURATING)[form])
        else:
            shape = [axis.dim_value or 1 for axis in model.graph.input[0].type.tensor_type.shape.dim]
            q.quantize_static(original, copy, _Samples(shape), **(FORMS | SATURATING)[form])
    finally:
        logging.disable(logging.NOTSET)
    return original, copy
