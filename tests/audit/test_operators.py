"""Each enclosure against the operator's value in 50 digits, or in fractions."""

import itertools
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest

from nesalc import ops
from nesalc.audit.curves import DIFFERENCES, OPERATORS, operator_for, power
from nesalc.audit.operators import INCREASING, RANGES, ReluDifference
from nesalc.audit.records import Rejected
from nesalc.ir.nodes import Op
from tests.ops.references import REFERENCES

VALUES = {
    "relu": lambda z: max(z, 0),
    "sigmoid": lambda z: 1 / (1 + mp.exp(-z)),
    "tanh": mp.tanh,
    "softsign": lambda z: z / (1 + abs(z)),
    "softplus": lambda z: mp.log1p(mp.exp(z)),
    "erf": mp.erf,
    "exp": mp.exp,
    "log": mp.log,
    "sqrt": lambda z: mp.sqrt(max(z, 0)),
    "reciprocal": lambda z: 1 / z,
    "rsqrt": lambda z: 1 / mp.sqrt(z),
    "sin": mp.sin,
    "cos": mp.cos,
    "gelu": lambda z: z * mp.ncdf(z),
    "gelu_tanh": lambda z: z / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (z + mp.mpf("0.044715") * z**3))),
    "silu": lambda z: z / (1 + mp.exp(-z)),
    "mish": lambda z: z * mp.tanh(mp.log1p(mp.exp(z))),
    "elu": lambda z: z if z > 0 else mp.expm1(z),
    "hardswish": lambda z: z * min(max(z + 3, 0), 6) / 6,
    "floor": mp.floor,
    "round": mp.nint,
    "sign": mp.sign,
    "residue": lambda z: min(max(z, -0.5), 0.5),
    "square": lambda z: z**2,
    "cube": lambda z: z**3,
}
TABLE = OPERATORS | {"square": power(2), "cube": power(3)}


@pytest.fixture(autouse=True)
def _precisely():
    with mp.workdps(50), np.errstate(all="ignore"):
        yield


def intervals(rng, count):
    """From a point to 100 wide, often with an end at a kink or a step."""
    lower = rng.normal(size=count) * 10.0 ** rng.integers(-2, 2, count)
    lower = np.where(rng.random(count) < 0.3, np.round(2 * lower) / 2, lower)
    return lower, lower + rng.choice([0, 1e-9, 1e-3, 0.5, 1, 3, 7, 100], count)


def in_doubles(name):
    """Only to find where the gap is least."""
    operator = TABLE[name]
    return getattr(operator, "value", lambda z: np.maximum(z, 0))


@pytest.mark.parametrize("name", VALUES)
def test_an_enclosure_holds_and_is_tight(name):
    rng, operator = np.random.default_rng(0), TABLE[name]
    lower, upper = intervals(rng, 120)
    slopes = operator.slopes(lower[None], upper[None])[0][0] + rng.choice([0, 0, 1e-3, 0.3, 3], 120) * rng.normal(
        size=120
    )
    grid = np.linspace(lower, upper, 4001).clip(lower, upper)
    for sign in (1, -1):
        bounds = operator.least(sign, slopes[None], lower[None], upper[None])
        gaps = sign * (in_doubles(name)(grid) - slopes * grid)
        assert np.isfinite(bounds).sum() > 40
        for each in np.flatnonzero(np.isfinite(bounds)):
            places = map(mp.mpf, (lower[each], upper[each], grid[gaps[:, each].argmin(), each]))
            least = min(sign * (VALUES[name](z) - mp.mpf(slopes[each]) * z) for z in places)
            slack = 0.02 * np.ptp(gaps[:, each]) + 1e-9 * (1 + abs(gaps[:, each]).max())
            assert bounds[each] <= least
            is_crude = name in ("floor", "round", "sign", "sin", "cos")  # A step counts with both of its sides.
            assert is_crude or bounds[each] >= least - slack


@pytest.mark.parametrize("name", [name for name in VALUES if hasattr(TABLE[name], "derivative")])
def test_a_curve_bends_one_way_between_its_breaks(name):
    curve = TABLE[name]
    reach = curve.period or 12
    first = 0.01 if curve.is_defined else curve.breaks[0] if curve.period else -reach
    edges = sorted({first, *(each for each in curve.breaks if each > first), first + reach if curve.period else reach})
    for start, end in itertools.pairwise(edges):
        inside = np.linspace(start + 1e-6, end - 1e-6, 25)
        exact = [mp.diff(VALUES[name], mp.mpf(z)) for z in inside]
        assert curve.derivative(inside) == pytest.approx(np.array(exact, float), rel=1e-12, abs=1e-14)
        bends = [mp.diff(VALUES[name], mp.mpf(z), 2) for z in inside]
        assert min(bends) > -1e-30 or max(bends) < 1e-30


def test_ranges_and_values_at_zero():
    for name in VALUES.keys() & RANGES.keys():
        values, span = [VALUES[name](mp.mpf(z)) for z in np.linspace(-6, 6, 49)], RANGES[name]
        assert span.lowest <= min(values) and max(values) <= span.highest
        assert not (span.is_open and {span.lowest, span.highest} & set(values))
    for name in VALUES.keys() & INCREASING.keys():
        assert VALUES[name](mp.mpf(0)) == INCREASING[name]


@pytest.mark.parametrize("sign", [1, -1])
def test_operators_of_two_values_are_enclosed(sign):
    rng = np.random.default_rng(1)
    lower, upper = (side.reshape(2, -1) for side in intervals(rng, 160))
    slopes = rng.normal(size=lower.shape)
    products = OPERATORS["mul"].least(sign, slopes, lower, upper)
    differences = ReluDifference().least(sign, slopes[:1], lower, upper)
    for each in range(lower.shape[1]):
        s, t = map(Fraction, slopes[:, each])
        (z_low, a_low), (z_high, a_high) = map(Fraction, lower[:, each]), map(Fraction, upper[:, each])
        for a in (a_low, a_high, min(max(0, a_low), a_high), (a_low + a_high) / 2):
            for z in (z_low, z_high, min(max(-a, z_low), z_high), (z_low + z_high) / 2):
                assert products[each] <= sign * (z * a - s * z - t * a)
                assert differences[each] <= sign * (max(a + z, 0) - max(a, 0) - s * z)


def test_the_auditor_knows_every_operator_of_the_engine():
    others = "power", "max", "softmax", "log_softmax", "normalize", "trees", "noise", "rounding"
    assert set(ops.catalogue()) == {*OPERATORS, *others}
    assert OPERATORS.keys() - VALUES.keys() == {"mul"}


def test_an_unknown_operator_is_rejected_by_name():
    with pytest.raises(Rejected, match="does not know the operator `bessel`"):
        operator_for(Op("bessel"))


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "softsign", "erf"])
def test_the_difference_of_a_squashing_curve_is_enclosed(name):
    rng, difference = np.random.default_rng(2), DIFFERENCES[Op(name)]
    lower, upper = np.sort(rng.normal(size=(2, 60)) * 3 + rng.normal(size=(2, 2, 60)) * rng.choice([0, 0.1, 3], 60), 0)
    slopes, (least, most) = rng.random((1, 60)), difference.image(lower, upper)
    below, above = (difference.least(sign, slopes, lower, upper) for sign in (1, -1))
    for shares in rng.uniform(-0.2, 1.2, (12, 2, 60)).clip(0, 1):
        for each, (z, a) in enumerate((lower + shares * (upper - lower)).clip(lower, upper).T):
            moved, still = REFERENCES[Op(name)]([mp.mpf(a) + z, mp.mpf(a)])
            assert least[each] <= moved - still <= most[each]
            assert below[each] <= moved - still - mp.mpf(slopes[0, each]) * z <= -above[each]
