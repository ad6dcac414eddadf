"""Each kind of operator through each target and its reader, against ONNX Runtime on the original model."""

from fractions import Fraction

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from nesalc.diagnostics import InputError
from nesalc.emit import emit
from tests.emit.readers import TARGETS, holds
from tests.support.models import make_model
from tests.support.programs import instances_of

RANDOM = np.random.default_rng(0)
IMAGE, ROW = (1, 2, 3, 3), (1, 3)


def w(*shape, dtype=np.float32):
    return RANDOM.normal(size=shape).astype(dtype)


def step(operator, *constants, **attributes):
    """A constant that is a string names an earlier tensor: `x`, or `t0` for the result of the first step."""
    return operator, constants, attributes


def chain(shape, *steps, dtype=np.float32):
    nodes, constants, current = [], {}, "x"
    for index, (operator, operands, attributes) in enumerate(steps):
        names = [each if isinstance(each, str) else f"c{index}_{i}" for i, each in enumerate(operands)]
        constants |= {name: each for name, each in zip(names, operands, strict=True) if not isinstance(each, str)}
        results = [f"t{index}", *(["rest"] if operator == "Split" else [])]
        nodes.append(helper.make_node(operator, [current, *names], results, **attributes))
        current = results[0]
    return shape, dtype, make_model(nodes, {"x": shape}, [current], constants, dtype=dtype).SerializeToString()


RELU = step("Relu")
LINEAR = {
    "Conv": chain(IMAGE, step("Conv", w(2, 2, 2, 2), w(2), strides=[2, 1], pads=[1, 0, 0, 1]), RELU),
    "grouped and dilated": chain(IMAGE, step("Conv", w(4, 1, 2, 2), group=2, dilations=[2, 1])),
    "a stride that skips": chain(IMAGE, step("Conv", w(1, 2, 2, 2), strides=[2, 2])),
    "Conv in one dimension": chain((1, 2, 4), step("Conv", w(2, 2, 3), pads=[1, 0])),
    "ConvTranspose": chain(
        (1, 2, 2, 2),
        step("ConvTranspose", w(2, 1, 3, 2), w(1), strides=[2, 2], pads=[1, 0, 1, 0], output_padding=[1, 0]),
    ),
    "grouped ConvTranspose": chain((1, 2, 1, 2), step("ConvTranspose", w(2, 2, 2, 2), group=2, dilations=[1, 2])),
    "BatchNormalization": chain(
        IMAGE, step("BatchNormalization", w(2), w(2), w(2), w(2) ** 2), step("GlobalAveragePool")
    ),
    "AveragePool": chain(IMAGE, step("AveragePool", kernel_shape=[3, 2], pads=[1, 0, 0, 1], strides=[2, 2])),
    "MaxPool": chain((1, 1, 2, 3), RELU, step("MaxPool", kernel_shape=[2, 2])),
    "GlobalMaxPool": chain((1, 2, 1, 3), step("GlobalMaxPool")),
    "Pad and Resize": chain(
        (1, 1, 1, 2), step("Pad", [0, 0, 1, 0, 0, 0, 0, 1]), step("Resize", "", np.float32([1, 1, 1, 2]))
    ),
    "residual": chain(ROW, step("Gemm", w(3, 3), w(3)), RELU, step("Add", "x"), step("Concat", "t1", axis=1)),
    "layout": chain(
        IMAGE, step("Split", axis=1), step("Transpose"), step("Slice", [1], [3], [0]), step("Gather", [2, 0], axis=1)
    ),
    "reductions": chain(IMAGE, step("ReduceMean", axes=[2]), step("ReduceSum", [1])),
    "Clip and Abs": chain(ROW, step("Clip", np.float32(-0.3), np.float32(0.4)), step("Abs")),
    "LeakyRelu and PRelu": chain(ROW, step("LeakyRelu", alpha=0.1), step("PRelu", w(3))),
    "Min and Max": chain(ROW, step("Min", w(3)), step("Max", w(3) - 1)),
    "float64": chain(ROW, step("MatMul", w(3, 2, dtype=float)), RELU, dtype=np.float64),
    "scikit-learn": chain(
        ROW,
        step("Scaler", offset=[0.1, 0.2, 0.3], scale=[3.0, 0.7, 1.1], domain="ai.onnx.ml"),
        step("LinearRegressor", coefficients=[1.0, -2.0, 0.3], intercepts=[0.1], domain="ai.onnx.ml"),
    ),
}
CURVED = {name: chain((1, 2), step(name)) for name in ("Sigmoid", "Tanh", "Softmax", "LogSoftmax")}


def literal(array):
    return f"[{', '.join(str(Fraction(each).limit_denominator(10**6)) for each in array.ravel().tolist())}]"


def true_and_false_claims(folder, shape, dtype, model):
    """Both give the outputs near two inputs, so that bounds cannot decide them. The second has one number wrong."""
    (folder / "f.onnx").write_bytes(model)
    session = onnxruntime.InferenceSession(model)
    first, second = np.random.default_rng(1).integers(-8, 9, (2, *shape)).astype(dtype) / 8
    first.flat[0], second.flat[0] = -1, 1
    before, after = (session.run(None, {"x": point})[0] for point in (first, second))
    text = f"""network f = "f.onnx"
    property p(t: real) for fault in [0, 0.25]:
      {{ 0 <= t <= 0.001 or 0.999 <= t <= 1 }}
      y <- f({literal(first)} + t * {literal(second - first)})
      let misses = reshape(y, [{before.size}]) - {literal(before)} - t * {literal(after - before)}
      {{ norm_inf(misses) <= 0.03 and misses[-1] + t * fault <= 0.03 }}"""
    return instances_of(text, folder)


@pytest.mark.parametrize("name", LINEAR)
def test_piecewise_linear_operators_reach_every_target(tmp_path, name):
    claims = true_and_false_claims(tmp_path, *LINEAR[name])
    # That target copies the original operators, so a few cases cover it.
    targets = [each for each in TARGETS if each != "vnnlib2" or name in ("layout", "float64", "scikit-learn")]
    verdicts = {target: [holds(claim, target, tmp_path) for claim in claims] for target in targets}
    assert verdicts == {target: [True, False] for target in targets}


@pytest.mark.parametrize("name", CURVED)
def test_curves_reach_the_targets_that_have_them(tmp_path, name):
    claims = true_and_false_claims(tmp_path, *CURVED[name])
    for target in ("vnnlib", "vnnlib2"):
        assert [holds(claim, target, tmp_path) for claim in claims] == [True, False]
    for target in ("smtlib", "marabou"):
        with pytest.raises(InputError, match=r"main.nesal:4:\d+: .* depends on the value of `\w+` in the network `f`"):
            emit(claims, target)


@pytest.mark.parametrize(("name", "target"), list(zip(CURVED, TARGETS[::-1], strict=False)))
def test_a_final_curve_is_exact_for_argmax(tmp_path, name, target):
    (tmp_path / "f.onnx").write_bytes(chain(ROW, step(name))[2])
    text = """network f = "f.onnx"
    property p(x) for gap in [0.1, -0.1]:
      { 0 <= x <= 1 and x[0] + gap <= x[1] and x[2] + 0.1 <= x[1] } y <- f(x) { argmax(y) == 1 }"""
    assert [holds(claim, target, tmp_path) for claim in instances_of(text, tmp_path)] == [True, False]
