"""Each operator, alone in a model, against ONNX Runtime."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pytest
from onnx import TensorProto, defs, helper, numpy_helper

from nesalc.networks.operators import (
    CONSTANT_OPERATORS,
    DOMAINS,
    OPERATORS,
    categories,
    control,
    quantised,
    sequences,
    trees,
)
from nesalc.networks.operators.signature import versions
from nesalc.networks.runtime import RuntimeRefusedError, open_session
from tests.support.models import assert_agrees_with_runtime, make_model

RANDOM = np.random.default_rng(0)
LARGEST = np.iinfo(np.int64).max


def w(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def floats(values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int64)


@dataclass
class Case:
    operator: str
    operands: tuple  # A tuple is an input's shape, None an omitted operand, and anything else a constant.
    attributes: dict = field(default_factory=dict)
    opset: int = 18
    results: int = 1

    def model(self, dtype=np.float32):
        inputs = {f"x{i}": each for i, each in enumerate(self.operands) if isinstance(each, tuple)}
        constants = {f"x{i}": each for i, each in enumerate(self.operands) if not isinstance(each, tuple | None)}
        constants = {name: c.astype(dtype) if c.dtype.kind == "f" else c for name, c in constants.items()}
        names = ["" if each is None else f"x{i}" for i, each in enumerate(self.operands)]
        outputs = [f"y{i}" for i in range(self.results)]
        domain = "ai.onnx.ml" if self.operator in MACHINE_LEARNING else ""
        node = helper.make_node(self.operator, names, outputs, domain=domain, **self.attributes)
        return make_model([node], inputs, outputs, constants, self.opset, dtype)


def case(operator, *operands, opset=18, results=1, **attributes):
    return Case(operator, operands, attributes, opset, results)


MACHINE_LEARNING = ("ArrayFeatureExtractor", "Imputer", "LinearRegressor", "Normalizer", "Scaler")
IMAGE, CUBE, ROW = (1, 4, 7, 6), (2, 3, 4), (1, 5)
RESIZINGS = [
    case("Resize", (1, 2, 5, 4), None, *target, coordinate_transformation_mode=coordinates, nearest_mode=rounding)
    for coordinates in ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "tf_half_pixel_for_nn")
    for rounding in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    for target in ([floats([1, 1, 2, 0.6])], [None, ints(1, 2, 3, 7)])
]
RESIZINGS += [
    case("Resize", (1, 2, 5, 4), None, *target, coordinate_transformation_mode=coordinates, opset=19, **mode)
    for coordinates in ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric")
    for mode in ({"mode": "linear"}, {"mode": "cubic", "exclude_outside": 1})
    for target in ([floats([1, 1, 2, 0.6])], [None, ints(1, 2, 3, 7)])
]
CURVES = (
    *("Ceil", "Floor", "Round", "Sign", "Cos", "Sin", "Tan", "Cosh", "Sinh", "Exp", "Log", "Sqrt", "Reciprocal", "Erf"),
    *("Celu", "Elu", "Selu", "Gelu", "HardSwish", "Mish", "Softsign", "Swish"),
)
CASES = [
    *(case(name, CUBE) for name in ("Abs", "Neg", "Relu", "Sigmoid", "Tanh", "Softplus", "Identity", "Dropout")),
    *(case(name, CUBE, other) for name in ("Add", "Sub", "Min", "Max") for other in (w(3, 1), (4,), w())),
    *(case(name, w(4), CUBE) for name in ("Add", "Sub", "Mul", "Min", "Max")),
    *(case(name, CUBE, w(4), (3, 1)) for name in ("Sum", "Min", "Max")),
    case("Mean", CUBE, CUBE, w(*CUBE)),
    case("Mul", (3, 1), w(2, 1, 4)),
    case("Div", CUBE, w(3, 1)),
    case("LeakyRelu", CUBE),
    case("LeakyRelu", CUBE, alpha=-1.5),
    case("PRelu", IMAGE, w(4, 1, 1)),
    case("HardSigmoid", CUBE, alpha=0.7, beta=0.1),
    case("Clip", CUBE, floats(-0.5), floats(0.25)),
    case("Clip", CUBE, floats(0.5), floats(-0.25)),
    case("Clip", CUBE, None, floats(0.25)),
    case("Clip", CUBE, floats(0.1)),
    case("Clip", CUBE, floats(-np.inf), floats(1)),
    case("Clip", CUBE, min=0.0, max=0.6, opset=9),
    *(
        case(name, CUBE, opset=opset, **axis)
        for name in ("Softmax", "LogSoftmax")
        for opset in (11, 13)
        for axis in ({}, {"axis": 0}, {"axis": 1}, {"axis": -1})
    ),
    *(case("MatMul", left, w(*right)) for left, right in [((4,), (4, 3)), ((1, 4), (4,)), (CUBE, (4, 2))]),
    *(case("MatMul", w(*left), right) for left, right in [((3, 4), (4,)), ((3, 4), (4, 1)), ((5, 3), CUBE)]),
    case("MatMul", CUBE, w(2, 4, 5)),
    case("Gemm", ROW, w(3, 5), w(3), transB=1),
    case("Gemm", (5, 2), w(5, 3), w(2, 1), transA=1, alpha=0.3, beta=-2.0),
    case("Gemm", w(3, 5), (5, 1)),
    case("Gemm", w(2, 3), w(3, 5), ROW),
    case("BatchNormalization", IMAGE, w(4), w(4), w(4), abs(w(4))),
    case("BatchNormalization", ROW, w(5), w(5), w(5), abs(w(5)), epsilon=0.1, opset=9),
    case("Conv", IMAGE, w(3, 4, 3, 3)),
    case("Conv", IMAGE, w(6, 2, 2, 3), w(6), group=2, strides=[2, 1], pads=[1, 0, 2, 3], dilations=[2, 1]),
    case("Conv", IMAGE, w(4, 1, 3, 3), group=4, auto_pad="SAME_UPPER", strides=[2, 2]),
    case("Conv", IMAGE, w(2, 4, 2, 4), auto_pad="SAME_LOWER"),
    case("Conv", (2, 4, 5, 5), w(2, 4, 1, 1), w(2), auto_pad="VALID", strides=[3, 3]),
    case("Conv", (1, 2, 9), w(3, 2, 3), w(3), pads=[2, 1], strides=[2]),
    case("ConvTranspose", IMAGE, w(4, 2, 3, 3), w(2), strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 0]),
    case("ConvTranspose", IMAGE, w(4, 3, 2, 3), w(6), group=2, dilations=[2, 1], strides=[1, 3]),
    case("ConvTranspose", IMAGE, w(4, 1, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
    case("ConvTranspose", IMAGE, w(4, 1, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    case("ConvTranspose", IMAGE, w(4, 1, 3, 3), strides=[2, 2], output_shape=[14, 12]),
    case("ConvTranspose", (1, 2, 4), w(2, 3, 3), strides=[2]),
    *(
        case(name, IMAGE, **attributes)
        for name in ("MaxPool", "AveragePool")
        for attributes in (
            {"kernel_shape": [2, 2], "strides": [2, 2]},
            {"kernel_shape": [3, 2], "pads": [1, 0, 2, 1]},
            {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1},
            {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
            {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"},
            {"kernel_shape": [2, 3], "auto_pad": "SAME_LOWER"},
        )
    ),
    case("MaxPool", IMAGE, kernel_shape=[2, 2], dilations=[2, 3]),
    case("MaxPool", (1, 2, 3, 4, 4), kernel_shape=[2, 2, 2]),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1),
    case("AveragePool", (1, 2, 9), kernel_shape=[3], strides=[2]),
    case("GlobalAveragePool", IMAGE),
    case("GlobalMaxPool", IMAGE),
    *(
        each
        for name in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1")
        for each in (case(name, CUBE), case(name, CUBE, ints(-1, 0), keepdims=0), case(name, CUBE, axes=[1], opset=11))
    ),
    case("ReduceSum", CUBE, noop_with_empty_axes=1),
    case("Pad", CUBE, ints(0, 1, 2, 1, 0, 3), floats(0.5)),
    case("Pad", CUBE, ints(0, -1, 2, 0, 0, -1)),
    case("Pad", CUBE, ints(1, 2), None, ints(-1)),
    case("Pad", CUBE, pads=[0, 1, 0, 0, 0, 2], value=-1.0, opset=9),
    *(case("Pad", CUBE, ints(0, 1, 2, 0, 2, 1), mode=mode, opset=19) for mode in ("reflect", "edge", "wrap")),
    case("Concat", CUBE, w(2, 1, 4), (2, 2, 4), axis=-2),
    case("Split", CUBE, ints(1, 3), axis=2, results=2),
    case("Split", (7,), num_outputs=3, results=3),
    case("Split", CUBE, split=[2, 1], axis=1, opset=11, results=2),
    case("Slice", CUBE, ints(1, -3), ints(LARGEST, -1), ints(1, -1)),
    case("Slice", CUBE, ints(-1), ints(-LARGEST), ints(2), ints(-2)),
    case("Slice", CUBE, starts=[0, 1], ends=[1, 100], opset=9),
    case("Gather", CUBE, ints([0, -1], [2, 2]), axis=1),
    case("Gather", CUBE, np.array(1)),
    case("GatherElements", (3, 4), ints([0, -1], [2, 2]), axis=1),
    case("GatherND", CUBE, ints([0, 1], [1, -1], [1, 0])),
    case("GatherND", CUBE, ints([2], [0]), batch_dims=1),
    case("Transpose", CUBE),
    case("Transpose", IMAGE, perm=[0, 2, 3, 1]),
    case("Reshape", CUBE, ints(0, -1, 2)),
    *(case("Flatten", CUBE, axis=axis) for axis in (0, 1, -1, 3)),
    case("Squeeze", (1, 3, 1)),
    case("Squeeze", (1, 3, 1), ints(-1)),
    case("Unsqueeze", CUBE, ints(0, -1)),
    case("Unsqueeze", CUBE, axes=[2], opset=11),
    case("Expand", (3, 1), ints(2, 1, 4)),
    case("Tile", CUBE, ints(1, 2, 3)),
    case("Where", np.array([True, False, False, True]), CUBE, w(3, 1)),
    *(case("DepthToSpace", (1, 8, 2, 3), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    case("SpaceToDepth", (1, 2, 4, 6), blocksize=2),
    *RESIZINGS,
    case("Resize", IMAGE, floats([1, 1, 1.5, 0.5]), opset=10),
    case("Resize", IMAGE, None, floats([2]), axes=[3]),
    case("Upsample", IMAGE, floats([1, 1, 2, 3]), opset=9),
    case("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 2.0], opset=7),
    case("Cast", CUBE, to=TensorProto.FLOAT),
    case("CastLike", CUBE, w(1)),
    case("Scaler", ROW, offset=w(5).tolist(), scale=w(5).tolist()),
    case("Imputer", ROW, imputed_value_floats=[1.0], replaced_value_float=np.nan),
    case("LinearRegressor", ROW, coefficients=w(10).tolist(), intercepts=w(2).tolist(), targets=2),
    case("ArrayFeatureExtractor", ROW, ints(4, 0)),
    *(
        case(
            "LinearRegressor",
            ROW,
            coefficients=w(5 * n).tolist(),
            intercepts=w(n).tolist(),
            targets=n,
            post_transform=t,
        )
        for n in (1, 2)
        for t in ("LOGISTIC", "SOFTMAX")
    ),
    *(case("Normalizer", (2, 5), norm=norm) for norm in ("L1", "L2")),
    *(case("SpaceToDepth", (1, 2, 4, 6), blocksize=2, mode=mode, opset=28) for mode in ("DCR", "CRD")),
    *(case(name, CUBE, noop_with_empty_axes=1) for name in ("ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare")),
    *(case(name, CUBE, ints(0, 1)) for name in ("ReduceProd", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")),
    *(case(name, CUBE, opset=24) for name in CURVES),
    *(case(name, CUBE, alpha=0.3, opset=24) for name in ("Celu", "Elu", "Selu", "Swish", "ThresholdedRelu")),
    case("Gelu", CUBE, approximate="tanh", opset=20),
    *(case(name, CUBE, (3, 1)) for name in ("Mul", "Div", "PRelu")),
    case("Div", w(4), CUBE),
    *(case("Mod", CUBE, divisor, fmod=fmod, opset=28) for fmod in (0, 1) for divisor in (floats(-0.7), (4,))),
    *(case("Pow", CUBE, floats(exponent)) for exponent in (0, 1, 2, 3, -2, 0.5, -0.5, 1.5, -0.75, 0.3, -0.3)),
    case("Pow", CUBE, floats([2, 1, 2, 3])),
    case("Pow", floats([2, 10, 0.5, 3]), CUBE),
    case("Clip", CUBE, floats(-3e38), floats(0.5)),
    case("Clip", CUBE, (), floats(0.5)),
    case("Max", CUBE, floats([-3e38, 0, -np.inf, 1])),
    *(case("MatMul", left, right) for left, right in [(CUBE, (4, 2)), ((4,), (4,)), ((3,), CUBE), ((1, 2, 3), CUBE)]),
    case("MatMul", (2, 9, 20), w(20, 7)),
    case("MatMul", w(7, 20), (2, 20, 9)),
    case("MatMul", (1, 300), w(300, 400) * (RANDOM.random((300, 400)) < 0.01)),
    case("Gemm", (2, 3), (4, 3), (4,), transB=1),
    case("Einsum", CUBE, (2, 5, 4), equation="bid, bjd -> bij"),
    case("Einsum", CUBE, w(4, 5), (5, 2), equation="...a,ab,bc"),
    case("Einsum", (3, 3, 2), equation="iij->j"),
    case("Einsum", (3,), w(2, 4), equation="i,jk->ki"),
    *(case("CumSum", CUBE, np.array(-2), exclusive=a, reverse=b) for a in (0, 1) for b in (0, 1)),
    *(case("Trilu", CUBE, np.array(k), upper=upper) for k in (-1, 1) for upper in (0, 1)),
    case("Compress", CUBE, np.array([True, False, True]), axis=1),
    case("ScatterND", CUBE, ints([0, 1], [1, -1]), (2, 4)),
    case("ScatterND", w(*CUBE), ints([0, 1], [0, 1]), (2, 4), reduction="add"),
    case("ScatterElements", (3, 4), ints([0, -1], [2, 1]), (2, 2), axis=1),
    case("Scatter", (3, 4), ints([0, 2]), w(1, 2), opset=9),
    case("Conv", (1, 4, 5, 4, 6), w(6, 2, 2, 3, 2), w(6), group=2, strides=[2, 1, 2], pads=[1, 0, 2, 0, 1, 1]),
    case("ConvTranspose", (1, 4, 2, 3, 2), w(4, 3, 2, 3, 2), group=2, strides=[2, 1, 2], dilations=[1, 2, 1]),
    case("LayerNormalization", CUBE, w(4), w(4), results=3),
    case("LayerNormalization", CUBE, w(3, 4), axis=1, epsilon=0.0),
    case("RMSNormalization", CUBE, w(4), opset=23),
    case("InstanceNormalization", IMAGE, w(4), w(4), epsilon=0.1),
    case("GroupNormalization", IMAGE, w(4), w(4), num_groups=2, opset=21),
    *(case("LpNormalization", CUBE, p=p, axis=1) for p in (1, 2)),
    case("LRN", IMAGE, size=3, alpha=0.5),
    case("Attention", (1, 4, 3, 2), (1, 2, 5, 2), (1, 2, 5, 3), is_causal=1, opset=23),
    case("Attention", CUBE, CUBE, CUBE, np.tri(3, k=-1, dtype=bool), q_num_heads=2, kv_num_heads=2, opset=23),
    case("Attention", *[(1, 1, 2, 3)] * 3, floats([[0.5, -np.inf], [1, 2]]), softcap=2.0, scale=0.7, opset=23),
    case("RotaryEmbedding", (1, 2, 3, 6), w(5, 2), w(5, 2), ints([4, 0, 1]), rotary_embedding_dim=4, opset=23),
    *(
        case(
            name,
            (3, 2, 4),
            w(n, gates * 2, 4),
            w(n, gates * 2, 2),
            *rest,
            hidden_size=2,
            direction=way,
            results=2,
            **more,
        )
        for name, gates, more in [
            ("RNN", 1, {"clip": 0.7}),
            ("GRU", 3, {}),
            ("GRU", 3, {"linear_before_reset": 1}),
            ("LSTM", 4, {}),
            ("LSTM", 4, {"input_forget": 1}),
        ]
        for way, n in [("forward", 1), ("reverse", 1), ("bidirectional", 2)]
        for rest in [(), (w(n, gates * 4), np.array([3, 2], np.int32), (n, 2, 2))]
    ),
    case("LSTM", (3, 1, 4), w(1, 8, 4), w(1, 8, 2), None, None, None, (1, 1, 2), w(1, 6), hidden_size=2, results=3),
    case(
        "GRU",
        (3, 1, 4),
        w(1, 6, 4),
        w(1, 6, 2),
        hidden_size=2,
        activations=["HardSigmoid", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    ),
]

# Each of these results is added to an input, as exporters feed shape arithmetic into a graph.
BITS = np.array([True, False, True]), np.array([True, True, False])
FOLDINGS = [
    *(case(name, ints(7, -7, 2), ints(2, 2, 2)) for name in ("Add", "Sub", "Mul", "Div", "Mod", "Equal", "Max")),
    *(case(name, ints(1, 2, 3), ints(2)) for name in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")),
    *(case(name, floats([0.5, 2.25, 7])) for name in ("Floor", "Ceil", "Sqrt", "Reciprocal")),
    *(case(name, *BITS) for name in ("And", "Or")),
    case("Not", BITS[0]),
    case("ReduceMean", ints([1, 2], [4, 7], [-1, -2]), ints(1), keepdims=0),
    *(case(name, np.array([200, 3, 90], np.uint8), np.array(100, np.uint8)) for name in ("Add", "Sub", "Mul")),
    case("ReduceProd", ints(2, 3, 4), noop_with_empty_axes=1),
    *(case(name, floats([0.5, 0.25, 0.7])) for name in ("Atan", "Exp", "Log", "Softmax", "Hardmax")),
    case("ArgMax", w(3, 4), axis=1, keepdims=0),
    case("Exp", floats([-np.inf, 0, 1])),
    case("Constant", sparse_value=helper.make_sparse_tensor(*map(numpy_helper.from_array, (w(1), ints(2))), [3])),
    case("Pow", floats([1.5, 2, 3]), floats(2)),
    case("Where", BITS[0], ints(1, 2, 3), ints(9)),
    case("Range", np.array(7), np.array(1), np.array(-2)),
    case("ReduceProd", ints(2, 3, 4), keepdims=0),
    case("Shape", w(2, 3, 4, 5), start=1),
    case("Size", w(2, 3)),
    case("Constant", value_ints=[4, 5, 6]),
    case("ConstantOfShape", ints(3), value=numpy_helper.from_array(floats([2.5]))),
    case("Cast", floats([1.9, -1.9, 0]), to=TensorProto.INT64),
    case("DequantizeLinear", np.array([-3, 0, 100], np.int8), floats(0.1), np.array(2, np.int8)),
]


def name_of(each):
    return each.operator


@cache
def runtime_knows(opset):
    with suppress(RuntimeRefusedError):
        model = make_model([helper.make_node("Identity", ["x"], ["y"])], {"x": ROW}, ["y"], opset=opset)
        return bool(open_session(model.SerializeToString()))
    return False


@pytest.mark.parametrize("each", CASES, ids=name_of)
def test_operator(each):
    if not runtime_knows(each.opset):
        pytest.skip("this release of ONNX Runtime is older than the opset")
    assert_agrees_with_runtime(each.model())


@pytest.mark.parametrize("each", FOLDINGS, ids=name_of)
def test_folded_operator(each):
    constants = {f"c{index}": value for index, value in enumerate(each.operands)}
    nodes = [
        helper.make_node(each.operator, list(constants), ["folded"], **each.attributes),
        helper.make_node("Cast", ["folded"], ["term"], to=TensorProto.FLOAT),
        helper.make_node("Add", ["x", "term"], ["y"]),
    ]
    assert_agrees_with_runtime(make_model(nodes, {"x": (1, 3)}, ["y"], constants, each.opset))


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
def test_linear_classifier_with_normalizer(transform, rows):
    linear = {"coefficients": w(5 * rows).tolist(), "intercepts": w(rows).tolist(), "post_transform": transform}
    linear["classlabels_ints"] = range(max(rows, 2))
    nodes = [
        helper.make_node("LinearClassifier", ["x"], ["label", "scores"], domain="ai.onnx.ml", **linear),
        helper.make_node("Normalizer", ["scores"], ["shares"], domain="ai.onnx.ml", norm="L1"),
    ]
    assert_agrees_with_runtime(make_model(nodes, {"x": ROW}, ["scores", "shares"]))


COMPARISONS, CONNECTIVES = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), ("And", "Or", "Xor")


@pytest.mark.parametrize(("comparison", "connective"), list(zip(COMPARISONS, CONNECTIVES * 2, strict=False)))
def test_choices_by_computed_conditions(comparison, connective):
    nodes = [
        helper.make_node("Round", ["x"], ["whole"]),
        helper.make_node(comparison, ["whole", "one"], ["first"]),
        helper.make_node("Less", ["x", "z"], ["below"]),
        helper.make_node("Not", ["below"], ["second"]),
        helper.make_node(connective, ["first", "second"], ["condition"]),
        helper.make_node("Where", ["condition", "x", "z"], ["chosen"]),
        helper.make_node("IsNaN", ["chosen"], ["missing"]),
        helper.make_node("Where", ["missing", "one", "chosen"], ["y"]),
    ]
    assert_agrees_with_runtime(make_model(nodes, {"x": CUBE, "z": CUBE}, ["y"], {"one": floats(1)}, opset=18))


def test_every_operator_has_a_case():
    tested = {each.operator for each in (*CASES, *FOLDINGS)} | {*COMPARISONS, *CONNECTIVES}
    tested |= {*control.OPERATORS, *sequences.OPERATORS}  # In test_graphs.py.
    tested |= {*categories.OPERATORS, *trees.OPERATORS}  # In test_tabular.py and test_trees.py.
    tested |= {*quantised.OPERATORS}  # In test_quantised.py.
    assert {*OPERATORS, *CONSTANT_OPERATORS} - tested == {"IsNaN", "LinearClassifier"}


@pytest.mark.skipif(defs.onnx_opset_version() < DOMAINS[""], reason="this release of onnx has an older standard")
@pytest.mark.parametrize(("name", "operator"), [*OPERATORS.items(), *CONSTANT_OPERATORS.items()])
def test_signature_has_the_versions_and_attributes_of_the_standard(name, operator):
    if operator.domain == "com.microsoft":
        pytest.skip("it is not in the standard")
    known = versions(operator.signature)
    schemas = [
        defs.get_schema(name, opset, operator.domain) for opset in range(min(known), DOMAINS[operator.domain] + 1)
    ]
    assert {version: set(names) for version, names in known.items()} == {
        schema.since_version: set(schema.attributes) for schema in schemas
    }


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 5e-3), (np.float64, 1e-12)])
def test_weights_of_other_precisions(dtype, tolerance):
    assert_agrees_with_runtime(case("Gemm", ROW, w(3, 5), w(3), transB=1).model(dtype), tolerance)


def test_interpolation_at_coordinates_that_the_runtime_rounds():
    assert_agrees_with_runtime(
        case("Resize", (1, 1, 3, 640), None, None, ints(1, 1, 7, 910), mode="linear").model(), 1e-3
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_windows(seed):
    random = np.random.default_rng(seed)
    operator = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")[seed % 4]
    kernel, strides, dilations = (random.integers(1, high, 2) for high in (4, 4, 3))
    attributes = {"strides": strides.tolist(), "dilations": dilations.tolist(), "kernel_shape": kernel.tolist()}
    attributes["pads"] = random.integers(0, np.tile(kernel, 2)).tolist()
    shape = (1, 4, *random.integers(6, 9, 2).tolist())
    if "Pool" in operator:
        each = case(operator, shape, ceil_mode=seed // 4 % 2, opset=19, **attributes)
    else:
        groups = int(random.choice([1, 2, 4]))
        each = case(operator, shape, w(4, 4 // groups, *kernel), w(4), group=groups, **attributes)
    assert_agrees_with_runtime(each.model())
