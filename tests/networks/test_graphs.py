"""What spans several nodes: branches, loops, functions, masks, and operators that are spelt out."""

import numpy as np
import pytest
from scipy.special import erf

from nesalc.diagnostics import InputError
from nesalc.ir import graph
from nesalc.ir.nodes import Apply
from nesalc.networks import load_network
from tests.support.models import assert_agrees_with_runtime, parsed_model, results_at


def operators(model):
    network = load_network(model.SerializeToString())
    terms = graph.walk(output.node for output in network.outputs.values())
    return [term.op.name for term in terms if isinstance(term, Apply)]


NUMBERS = {"one": 1, "two": 2, "three": 3, "six": 6, "half": 0.5, "zero": 0, "eps": 1e-3, "quick": 1.702}
NUMBERS |= {"root": 2**0.5, "slope": (2 / np.pi) ** 0.5, "bend": 0.044715, "never": -np.inf, "faint": -1e9}
CONSTANTS = {name: np.float32(value) for name, value in NUMBERS.items()}
CONSTANTS |= {"first": [0], "last": [-1], "rounds": 4, "early": 1, "yes": True, "mask": np.tri(2, 3, dtype=bool)}
CONSTANTS |= {"mean": np.float32([[1, 2, 3]])}
CONSTANTS |= {"bias": np.float32([[0, -np.inf, 1], [-np.inf, -np.inf, 0]]), "pads": [0, 0, 1, 0, 0, 2]}

CENTRED = "m = ReduceMean(x, last) d = Sub(x, m)"
IDIOMS = [
    ("silu", "s = Sigmoid(x) y = Mul(s, x)"),
    ("silu", "k = Mul(x, quick) s = Sigmoid(k) y = Mul(x, s)"),
    ("gelu", "a = Div(x, root) e = Erf(a) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)"),
    ("gelu", "a = Div(x, root) e = Erf(a) g = Add(one, e) h = Mul(half, x) y = Mul(h, g)"),
    (
        "gelu_tanh",
        "q = Mul(x, x) c = Mul(q, x) b = Mul(bend, c) s = Add(x, b) a = Mul(slope, s) t = Tanh(a) g = Add(one, t)"
        " h = Mul(half, g) y = Mul(x, h)",
    ),
    (
        "gelu_tanh",
        "c = Pow(x, three) b = Mul(bend, c) s = Add(x, b) a = Mul(slope, s) t = Tanh(a) g = Add(one, t) y = Mul(x, g)",
    ),
    ("mish", "s = Softplus(x) t = Tanh(s) y = Mul(x, t)"),
    ("hardswish", "s = HardSigmoid<alpha = 0.16666667>(x) y = Mul(x, s)"),
    ("hardswish", "a = Add(x, three) c = Clip(a, zero, six) p = Mul(x, c) y = Div(p, six)"),
    ("power", "y = Mul(x, x)"),
    ("softmax", "e = Exp(x) s = ReduceSum(e, last) y = Div(e, s)"),
    ("normalize", f"{CENTRED} q = Pow(d, two) v = ReduceMean(q, last) w = Add(v, eps) r = Sqrt(w) y = Div(d, r)"),
    (
        "normalize",
        f"{CENTRED} e = Sub(x, m) q = Mul(e, e) v = ReduceMean(q, last) w = Add(v, eps) r = Sqrt(w) y = Div(d, r)",
    ),
    ("normalize", "q = Mul(x, x) v = ReduceMean(q, first) w = Add(eps, v) r = Sqrt(w) i = Div(one, r) y = Mul(x, i)"),
    ("normalize", "q = Mul(x, x) v = ReduceMean(q, last) w = Add(v, eps) r = Sqrt(w) i = Reciprocal(r) y = Mul(i, x)"),
]


@pytest.mark.parametrize(("name", "body"), IDIOMS)
def test_a_spelt_out_operator_is_one(name, body):
    model = parsed_model(body, constants=CONSTANTS)
    assert operators(model) == [name]
    assert_agrees_with_runtime(model)


def test_the_constants_of_an_idiom_are_not_rounded():
    points = np.linspace(-3, 3, 6)
    [ours] = results_at(load_network(parsed_model(IDIOMS[2][1], constants=CONSTANTS).SerializeToString()), points)
    np.testing.assert_allclose(ours, points * (1 + erf(points / float(CONSTANTS["root"]))) / 2, rtol=1e-12)


@pytest.mark.parametrize(
    "body",
    [
        "a = Add(x, eps) s = Sigmoid(a) y = Mul(x, s)",
        "e = Erf(x) g = Add(e, two) y = Mul(x, g)",
        "c = Pow(x, three) s = Add(x, c) t = Tanh(s) g = Add(one, t) y = Mul(x, g)",
        "a = Add(x, two) c = Clip(a, zero, six) y = Mul(x, c)",
        "q = Mul(x, x) v = ReduceMean(q, last) u = Mul(v, two) w = Add(u, eps) r = Sqrt(w) y = Div(x, r)",
    ],
)
def test_what_only_resembles_an_idiom_is_a_product(body):
    model = parsed_model(body, constants=CONSTANTS)
    assert "mul" in operators(model)
    assert_agrees_with_runtime(model)


BRANCHES = """
    count = Size(x) few = Less(count, rounds)
    h = If(few) <then_branch = a () => (float[] t) { t = Atan(x) },
        else_branch = b () => (float[] e) { e = Add(x, one) }>
    k = Tanh(h) y = Mul(k, two)
"""
LOOP = """
    end, trace = Loop(rounds, yes, x) <body = step (int64 i, bool go, float[2, 3] s) =>
        (bool on, float[] t, float[] u) {
        on = %s f = Cast<to = 1>(i) a = Mul(s, x) b = Add(a, f) t = Sin(b) u = Neg(t)
    }>
    y = Add(trace, end)
"""
SCAN = """
    start = ReduceSum<keepdims = 0>(x, last)
    end, trace = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [1], scan_output_directions = [%d],
        body = step (float[2] s, float[2] e) => (float[2] t, float[2] u) { a = Sub(s, e) t = Tanh(a) u = Mul(t, half) }>
    y = Add(trace, x)
"""
LIST = """
    none = SequenceEmpty()
    end, all = Loop(rounds, yes, x, none) <body = step (int64 i, bool go, float[2, 3] s, seq(float[]) l) =>
        (bool on, float[] t, seq(float[]) m) { on = Identity(go) t = Cos(s) m = SequenceInsert(l, t) }>
    y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
"""
FUNCTIONS = """
    <domain: "local", opset_import: ["" : 20]>
    leak <slope: float = 0.25> (x, top) => (y) { z = LeakyRelu<alpha: float = @slope>(x) y = Clip(z, , top) }
    <domain: "local", opset_import: ["" : 20, "local" : 1]>
    twice <slope> (x) => (y) { z = local.leak<slope: float = @slope>(x) w = Neg(z) y = local.leak(w) }
"""


@pytest.mark.parametrize(
    "body",
    [
        BRANCHES,
        LOOP % "Identity(go)",
        LOOP % "Less(i, early)",
        SCAN % 0,
        SCAN % 1,
        LIST,
        "s = SplitToSequence<axis = 1, keepdims = 0>(x) n = SequenceLength(s) i = Sub(early, n) y = SequenceAt(s, i)",
        "n = Add(early, early) s = SplitToSequence<axis = 1>(x, n) t = SequenceInsert(s, x, early)"
        " y = ConcatFromSequence<axis = 1>(t)",
        "n = Neg(mean) s = SequenceConstruct(n, mean) t = SequenceInsert(s, x) y = ConcatFromSequence<axis = 0>(t)",
        "h = local.twice<slope = 0.5>(x) y = local.leak(h, half)",
        "m = Add(x, bias) y = Softmax(m)",
        "m = Where(mask, x, never) s = Div(m, two) t = Transpose(s) y = Softmax<axis = 0>(t)",
        "u = Unsqueeze(x, first) m = Where(mask, u, faint) y = Softmax(m)",
        "m = Sub(x, bias) y = ReduceMin(m, last)",
        "m = Add(x, bias) l = LogSoftmax(m) y = Exp(l)",
        "m = Add(x, bias) y = Max(m, x)",
        "m = Add(x, bias) y = Relu(m)",
        "u = Unsqueeze(x, first) p = Pad(u, pads, never) y = MaxPool<kernel_shape = [3]>(p)",
    ],
)
def test_graph(body):
    assert_agrees_with_runtime(parsed_model(body, functions=FUNCTIONS, constants=CONSTANTS))


def test_a_score_that_a_finite_mask_lowers_keeps_its_share():
    constants = CONSTANTS | {"lowered": np.float32([[0, -600, 0], [-600, -600, 0]])}
    model = parsed_model("m = Add(x, lowered) y = Softmax(m)", "1, 2, 3", constants=constants)
    [shares] = results_at(load_network(model.SerializeToString()), [0, 600, 0, 600, 600 + np.log(2), 0])
    np.testing.assert_allclose(shares, [1 / 3, 1 / 3, 1 / 3, 1 / 4, 1 / 2, 1 / 4])


def test_a_branch_before_the_cut_may_depend_on_the_input():
    body = BRANCHES.replace(
        "count = Size(x) few = Less(count, rounds)", "s = ReduceSum<keepdims = 0>(x) few = Less(s, one)"
    )
    content = parsed_model(body, constants=CONSTANTS).SerializeToString()
    assert results_at(load_network(content, start="k"), range(6))[0].tolist() == [0, 2, 4, 6, 8, 10]
    assert results_at(load_network(content, start="h"), [0] * 6)[0].tolist() == [0] * 6
    with pytest.raises(InputError, match="condition depends on the input"):
        load_network(content)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("m = Add(x, bias) y = Tanh(m)", "`m` has infinite values"),
        ("m = Add(x, never) y = Softmax(m)", "all minus infinity"),
        ("m = Add(x, bias) y = Sub(m, m)", "infinity from infinity"),
        ("n = RandomNormal<shape = [3]>() y = Add(x, n)", "random"),
        ("y = SequenceConstruct(x, x)", "`y` is a sequence"),
        ("y = local.again(x)", "nest deeper"),
    ],
)
def test_refusals(body, cause):
    endless = '<domain: "local", opset_import: ["local" : 1]> again (x) => (y) { y = local.again(x) }'
    with pytest.raises(InputError, match=cause):
        load_network(parsed_model(body, functions=endless, constants=CONSTANTS).SerializeToString())
