"""What each operator means, written again with mpmath. A function takes one run of each operand."""

from fractions import Fraction

import mpmath as mp
import numpy as np

from nesalc.floats.formats import Format
from nesalc.ir.nodes import Op
from nesalc.ir.trees import Trees
from nesalc.ops.noise import noise, rounding

mp.mp.dps = 40


def each(function):
    return lambda *operands: [function(*values) for values in zip(*operands, strict=True)]


def sigmoid(z):
    return 1 / (1 + mp.exp(-z))


def softmax(run):
    return [1 / mp.fsum(mp.exp(other - z) for other in run) for z in run]


def gelu_tanh(a, b):
    return each(lambda z: z * sigmoid(2 * (a * z + b * z**3)))


def two_trees(run):
    x, y = run
    return [(3 if x <= 0.5 else -1 if y < 0 else 0.25) + (7 if y < 1 else -2)]


TWO_TREES = Trees(
    roots=np.array([0, 5]),
    feature=np.array([0, -1, 1, -1, -1, 1, -1, -1]),
    number=np.array([0.5, 3, 0, -1, 0.25, 1, 7, -2]),
    inclusive=np.arange(8) == 0,
    below=np.array([1, 1, 3, 3, 4, 6, 6, 7]),
    above=np.array([2, 1, 4, 3, 4, 7, 6, 7]),
)

REFERENCES = {
    Op("trees", width=2, reduces=True, trees=TWO_TREES): two_trees,
    Op("relu"): each(lambda z: max(z, 0)),
    Op("max", width=5, reduces=True): lambda run: [max(run)],
    Op("sigmoid"): each(sigmoid),
    Op("tanh"): each(mp.tanh),
    Op("erf"): each(mp.erf),
    Op("softsign"): each(lambda z: z / (1 + abs(z))),
    Op("exp"): each(mp.exp),
    Op("log"): each(mp.log),
    Op("sqrt"): each(mp.sqrt),
    Op("rsqrt"): each(lambda z: 1 / mp.sqrt(z)),
    Op("reciprocal"): each(lambda z: 1 / z),
    **{Op("power", (n,)): each(lambda z, n=n: z**n) for n in (2, 3, 6)},
    Op("sin"): each(mp.sin),
    Op("cos"): each(mp.cos),
    Op("gelu"): each(lambda z: z * mp.ncdf(z)),
    Op("gelu", (0.703125,)): each(lambda z: z * mp.erfc(-0.703125 * z) / 2),
    Op("gelu_tanh"): gelu_tanh(mp.sqrt(2 / mp.pi), mp.sqrt(2 / mp.pi) * mp.mpf("0.044715")),
    Op("gelu_tanh", (0.8, 0.0357)): gelu_tanh(0.8, 0.0357),
    Op("silu"): each(lambda z: z * sigmoid(z)),
    Op("mish"): each(lambda z: z * mp.tanh(mp.log1p(mp.exp(z)))),
    Op("softplus"): each(lambda z: mp.log1p(mp.exp(z))),
    Op("elu"): each(lambda z: z if z > 0 else mp.expm1(z)),
    Op("hardswish"): each(lambda z: z * min(max(z + 3, 0), 6) / 6),
    Op("mul"): each(lambda x, y: x * y),
    Op("floor"): each(mp.floor),
    Op("round"): each(lambda z: round(float(z))),
    Op("residue"): each(lambda z: min(max(z, -0.5), 0.5)),
    noise(2**-14, 2**-20, 0, 0): each(lambda z: 0),  # One of its values. Another test has the extreme ones.
    rounding(Format(np.dtype(np.float16))): each(lambda z: float(np.float16(float(z))) - z if abs(z) < 6e4 else 0),
    Op("sign"): each(mp.sign),
    **{Op("softmax", width=width): softmax for width in (1, 4, 50)},
    **{Op("log_softmax", width=width): lambda run: [mp.log(p) for p in softmax(run)] for width in (3, 50)},
    Op("normalize", (Fraction(1, 1024),), 4): lambda run: [z / mp.sqrt(mp.fdot(run, run) / 4 + 2**-10) for z in run],
}
