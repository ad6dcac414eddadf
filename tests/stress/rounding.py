"""Compare ONNX Runtime's value of every tensor of random networks with the bounds of `--arithmetic float`.

The exit status is 1 if one lies outside them while graph optimisation is off.
"""

import argparse
import sys
from collections import Counter

import numpy as np
import onnxruntime
from onnx import helper

from nesalc import ops
from nesalc.analysis.interval import intervals
from nesalc.bounds.circuit import build_circuit
from nesalc.bounds.root import Root
from nesalc.diagnostics import InputError
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, graph
from nesalc.networks import Rounds, load_network
from nesalc.networks.runtime import RuntimeRefusedError, as_feeds, open_session, run_network
from nesalc.outcome import Budget
from tests.support.models import make_model

TYPES = ("float16", "float32", "float64")
_CURVES = ["Relu", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "Abs", "Softmax", "LogSoftmax", "Sin", "Softsign"]
# The runtime has these in no float64.
_NARROW_CURVES = ["Elu", "Selu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "Softplus", "Mish", "Cos"]
_NARROW_CURVES += ["LpNormalization"]
_POINTS = 6


class _Builder:
    """Every tensor that it makes is [1, channels, length]."""

    def __init__(self, random, dtype):
        self.random, self.dtype, self.nodes, self.constants = random, np.dtype(dtype), [], {}
        self.channels, self.length = int(random.integers(2, 6)), int(random.choice([3, 8, 24, 70]))

    def constant(self, *shape, scale=1.0, least=None):
        values = self.random.normal(size=shape) * scale
        return self.stored((values if least is None else abs(values) + least).astype(self.dtype))

    def stored(self, array):
        self.constants[name := f"c{len(self.constants)}"] = array
        return name

    def node(self, operator, *operands, **attributes):
        self.nodes.append(helper.make_node(operator, operands, [name := f"t{len(self.nodes)}"], **attributes))
        return name

    def layer(self, x, earlier):
        random, node, constant, channels, length = self.random, self.node, self.constant, self.channels, self.length
        axes, offset = self.stored(np.array([2])), random.choice([0.3, 0.3, 30])

        def convolution(operator):
            return node(operator, x, constant(channels, channels, 3, scale=0.3), constant(channels), pads=[1, 1])

        def recurrent(operator, gates):
            weights = [constant(1, gates * length, length, scale=length**-0.5) for _ in range(2)]
            steps = node("Transpose", x, perm=[1, 0, 2])
            states = node(operator, steps, *weights, constant(1, 2 * gates * length), hidden_size=length)
            return node("Reshape", states, self.stored(np.array([1, channels, length])))

        def statistics():
            return constant(channels), constant(channels), constant(channels, scale=offset), constant(channels, least=1)

        choices = [
            lambda: node("Add", node("MatMul", x, constant(length, length, scale=length**-0.5)), constant(length)),
            lambda: node("MatMul", x, constant(length, length, scale=random.choice([1e-5, 0.01, 0.3]))),
            lambda: node(random.choice(_CURVES), x),
            lambda: node(random.choice(_CURVES), x),
            lambda: node(random.choice(["Add", "Sub", "Mul", "Max"]), x, random.choice(earlier)),
            lambda: node("Sub", node("Add", x, shift := constant(length, scale=300)), shift),
            lambda: node("Sum", x, constant(length, scale=offset), random.choice(earlier), constant(1, scale=offset)),
            lambda: node("Div", x, node("Sqrt", node("Add", node("Abs", x), constant(1, least=0.5)))),
            lambda: node("Log", node("Add", node("Exp", node("Tanh", x)), constant(1, least=0.1))),
            lambda: node("Sub", x, node(random.choice(["ReduceMean", "ReduceSum", "ReduceL1"]), x, axes)),
            lambda: node("MatMul", node("Softmax", node("MatMul", x, node("Transpose", x, perm=[0, 2, 1]))), x),
            lambda: node("LayerNormalization", node("Add", x, constant(length, scale=2)), constant(length)),
            lambda: node("BatchNormalization", x, *statistics()),
            lambda: node("Cast", node("Cast", x, to=10), to=helper.np_dtype_to_tensor_dtype(self.dtype)),
            lambda: node("MaxPool", x, kernel_shape=[3], pads=[1, 1]),
        ]
        narrow = [
            lambda: convolution("Conv"),
            lambda: convolution("ConvTranspose"),
            lambda: node(random.choice(_NARROW_CURVES), x),
            lambda: node(random.choice(_NARROW_CURVES), x),
            lambda: node("AveragePool", x, kernel_shape=[3], pads=[1, 1]),
            lambda: node("InstanceNormalization", x, constant(channels), constant(channels)),
            lambda: recurrent(*[("LSTM", 4), ("GRU", 3), ("RNN", 1)][random.integers(3)]) if length < 24 else x,
        ]
        return random.choice(choices + narrow * (self.dtype != np.float64))()


def random_model(seed, dtype):
    """With every tensor as an output, and with the last alone."""
    builder, tensors = _Builder(np.random.default_rng(seed), dtype), ["x"]
    for _ in range(builder.random.integers(2, 6)):
        tensors.append(builder.layer(tensors[-1], tensors))
    builder.node("Identity", tensors[-1])
    names = [node.output[0] for node in builder.nodes if node.op_type != "Cast" or node.attribute[0].i != 10]
    shape = {"x": [1, builder.channels, builder.length]}
    models = (make_model(builder.nodes, shape, ends, builder.constants, 20, dtype) for ends in (names, names[-1:]))
    return [each.SerializeToString() for each in models]


def bounds_on(network, box):
    """The narrower of the engine's and those of intervals, so that a fault in either shows."""
    outputs = build.concat([each.node for each in network.outputs.values()])
    (rows,) = graph.rewrite([build.concat([outputs, build.negate(outputs)])], ops.expand)
    circuit, _ = build_circuit(network.inputs[0], rows)
    with np.errstate(all="ignore"):
        root = Root.of(circuit, Bounds(*(side[:, None] for side in box)), "cpu", Budget(np.inf))
        lower, negated_upper = np.split(root.row_bounds(Budget(np.inf))[:, 0], 2)
    plain = intervals([outputs], {network.inputs[0]: box})[outputs]
    return Bounds(np.fmax(lower, plain[0]), np.fmin(-negated_upper, plain[1]))


def _optimised(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options)


def trial(seed, dtype):
    """What became of the network."""
    tapped, plain = random_model(seed, dtype)
    try:
        open_session(tapped)
        network = load_network(tapped, rounds=Rounds.ALL)
    except (InputError, RuntimeRefusedError):
        return {"refused"}
    random, session = np.random.default_rng(seed), _optimised(plain)
    centre = random.normal(size=network.inputs[0].size) * random.choice([1e-4, 1, 1, 10])
    radius = abs(centre) * random.choice([0, 0, 4]) * np.finfo(dtype).eps
    bounds, outcome = bounds_on(network, Bounds(centre - radius, centre + radius)), {"networks"}
    for _ in range(_POINTS):
        point = (centre + radius * random.uniform(-1, 1, len(centre))).clip(centre - radius, centre + radius)
        values = np.concatenate(run_network(network, [point]))
        if not np.isfinite(values).all():
            return {"overflowed"}
        if ((values < bounds.lower) | (values > bounds.upper)).any():
            outcome.add("outside")
        last = session.run(None, as_feeds(open_session(plain), [point]))[0].ravel()
        if not ((bounds.lower[-len(last) :] <= last) & (last <= bounds.upper[-len(last) :])).all():
            outcome.add("outside when optimised")
    is_tight = np.median(bounds.width / (abs(values) + 1)) < 1000 * np.finfo(dtype).eps
    return outcome | ({"within 1000 units"} if is_tight else set())


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.stress.rounding", description=__doc__)
    parser.add_argument("--networks", type=int, default=100, help="of each type")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=TYPES)
    args, faults = parser.parse_args(arguments), 0
    for dtype in args.types:
        counts, seed = Counter(), 0
        while counts["networks"] < args.networks:
            counts.update(outcome := trial(seed, dtype))
            if "outside" in outcome:
                print(f"{dtype}, seed {seed}: a value lies outside its bounds", flush=True)
            seed += 1
        faults += counts["outside"]
        shown = ("networks", "outside", "outside when optimised", "within 1000 units", "overflowed", "refused")
        print(f"{dtype}: " + ", ".join(f"{counts[each]} {each}" for each in shown), flush=True)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
