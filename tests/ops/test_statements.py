"""Every operator is held to what it states."""

from fractions import Fraction
from functools import cache

import mpmath as mp
import numpy as np
import pytest

from nesalc import ops
from nesalc.analysis.evaluate import evaluate
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir import graph
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Apply, Input
from nesalc.ops.definition import Composite, Primitive
from nesalc.ops.noise import Noise
from tests.ops.references import REFERENCES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
real = np.frompyfunc(lambda value: mp.mpf(float(value)), 1, 1)


def over(kind=object):
    chosen = [op for op in REFERENCES if isinstance(ops.of(op), kind)]
    return pytest.mark.parametrize("op", chosen, ids=lambda op: f"{op.name}{len(op.parameters) or ''}-{op.width}")


def truth(op, operands):
    """From operands [arity, width, count], with a stand-in for what is undefined."""
    safe = np.where(is_defined(op, operands), operands, 1)
    return np.array([REFERENCES[op](*real(safe[..., column])) for column in range(safe.shape[-1])], object).T


def is_defined(op, operands):
    return ops.of(op).traits.domain.admits(np.sign(operands[0])).all(axis=0)


@cache
def sample(op):
    """Boxes [arity, width, count] of every size, also with an end at a corner, and a point in each with its result."""
    random, shape = np.random.default_rng(0), (ops.of(op).traits.arity, op.width, 900 // op.width**2 + 8)
    start = random.normal(size=shape) * random.choice([0, 1e-20, 1e-3, 1, 1, 3, 3, 12, 80], shape[-1])
    start = np.where(random.random(shape) < 0.15, np.round(2 * start) / 2, start)
    end = start + random.normal(size=shape) * random.choice([0, 1e-6, 1e-2, 0.5, 1, 4, 30], shape[-1])
    box = Bounds(*np.sort([start, end], axis=0).astype(np.float32).astype(float))
    points = (box.lower + random.uniform(-0.2, 1.2, shape) * box.width).clip(*box)
    keep = is_defined(op, points)
    return Bounds(*(side[..., keep] for side in box)), points[..., keep], truth(op, points)[:, keep]


def assert_at_most(small, large):
    """NaN states nothing."""
    assert not (np.asarray(small - large, object) > 0).any()


def test_every_operator_has_a_reference():
    assert {op.name for op in REFERENCES} == set(ops.catalogue())


@over()
def test_values_and_intervals(op):
    definition, (box, points, results) = ops.of(op), sample(op)
    assert np.allclose(definition.value(*points), results.astype(float), rtol=1e-9, atol=1e-12)
    endless = np.random.default_rng(1).random((2, *points.shape)) < 0.3
    unbounded = Bounds(np.where(endless[0], -np.inf, box.lower), np.where(endless[1], np.inf, box.upper))
    for bounds in (box, unbounded, Bounds(points, points)):
        lower, upper = definition.interval(*map(Bounds, *bounds))
        assert (real(lower) <= results).all() and (results <= real(upper)).all()
    assert np.median((upper - lower) / (abs(lower) + 1)) < (1e-2 if isinstance(definition, Noise) else 1e-11)


@over()
def test_traits(op):
    traits, (_, points, results) = ops.of(op).traits, sample(op)
    assert (traits.range.least <= results).all() and (results <= traits.range.greatest).all()
    moderate = (abs(points) < 4).all(axis=(0, 1))
    assert not traits.range.is_open or not any(each in traits.range[:2] for each in results[:, moderate].flat)
    assert traits.rectifies == (traits.arity == 1 and (results == np.maximum(points[0], 0)).all())
    assert traits.takes_largest == (op.reduces and (results == points[0].max(axis=0)).all())
    if traits.keeps_order:
        apart = np.round(points[..., moderate], 2)
        apart = apart[..., is_defined(op, apart)]
        order = 1 if op.width == 1 else 0
        signs = np.sign(np.diff(truth(op, apart), axis=order).astype(float))
        assert (signs == np.sign(np.diff(apart[0], axis=order))).all()
    if traits.steepest < np.inf:
        moves = abs(truth(op, points + 2.0**-10 * np.sign(np.cos(99 * points))) - results)
        assert moves.max() <= traits.steepest * 2.0**-10 * (1 + 1e-9)


@over()
def test_exact_values_and_preimages(op):
    definition = ops.of(op)
    for value in (0, 1, -1, 0.5, 2.5, -3.5, 6.25):
        operands = np.full((definition.traits.arity, op.width, 1), float(value))
        result = definition.exact(*(Exact(each[:, 0]) for each in operands))
        if result is not None and is_defined(op, operands):
            wanted = truth(op, operands)[0, 0]
            assert all(mp.almosteq(mp.mpf(each.numerator) / each.denominator, wanted) for each in result.fractions())
        if (argument := definition.preimage(Fraction(value))) is not None:
            assert definition.traits.keeps_order and truth(op, np.full((1, 1, 1), float(argument))) == value


@over(Composite)
def test_expansions(op):
    _, points, results = sample(op)
    source, moderate = Input("x", (op.width,)), (abs(points) < 100).all(axis=(0, 1))
    (node,) = graph.rewrite([Apply(op, (source,))], ops.expand)
    assert all(isinstance(ops.of(term.op), Primitive) for term in graph.walk([node]) if isinstance(term, Apply))
    assert np.allclose(evaluate([node], {source: points[0][:, moderate]})[node], results[:, moderate].astype(float))


@over(Primitive)
def test_gradients(op):
    definition, points = ops.of(op), np.random.default_rng(0).uniform(-4, 4, (ops.of(op).traits.arity, 1, 50))
    points = points[..., is_defined(op, points)]
    gradient = definition.gradient(points[:, 0], None)
    for operand, step in enumerate(1e-7 * np.eye(len(points))[..., None, None]):
        slopes = ((truth(op, points + step) - truth(op, points - step)) / 2e-7).astype(float)[0]
        if isinstance(definition, Noise):  # A staircase gives its trend, and an error has none.
            assert not gradient.any()
        else:
            assert np.allclose(gradient[operand], slopes, 1e-5, 1e-7) if slopes.any() else (gradient > 0).all()


@pytest.mark.parametrize("side", [-1, 1])
@over(Noise)
def test_an_error_may_reach_its_stated_size(op, side):
    (box, points, _), arrays, (relative, absolute, *_) = sample(op), Arrays(), map(float, op.parameters)
    relaxation = ops.of(op).relax(arrays, Bounds(box.lower[:, 0], box.upper[:, 0]))
    assert_encloses(relaxation, points[:, 0], side * (relative * abs(real(points[0, 0])) + absolute))


def height(arrays, plane, points):
    return (real(arrays.get(plane.slope)) * real(points)).sum(axis=0) + real(arrays.get(plane.offset))[0]


def assert_encloses(enclosure, points, results):
    """The stage that uses a plane allows for an underflow."""
    arrays, (below, above) = enclosure.arrays, enclosure.planes()
    lower, upper = (real(arrays.get(side))[0] for side in enclosure.image())
    for low, high in ((lower, upper), (height(arrays, below, points), height(arrays, above, points))):
        assert_at_most(low - 1e-30, results)
        assert_at_most(results, high + 1e-30)


@pytest.mark.parametrize("arrays", [Arrays(), Arrays(single=True), Arrays("torch-cpu", True)], ids=str)
@over(Primitive)
def test_planes(op, arrays):
    if arrays.device != "cpu":
        pytest.importorskip("torch")
    box, points, results = sample(op)
    box, points, results = Bounds(box.lower[:, 0], box.upper[:, 0]), points[:, 0], results[0]
    relaxation = ops.of(op).relax(arrays, arrays.put_bounds(box))
    assert_encloses(relaxation, points, results)
    random = np.random.default_rng(2)
    below, tilts = random.integers(2, size=(1, len(results))), random.uniform(-0.2, 1.2, (1, len(results))).clip(0, 1)
    plane, _ = relaxation.tilted(arrays.put(tilts), arrays.put(below), False)
    gaps = (2 * below[0] - 1) * (results - height(arrays, plane, points))
    assert_at_most(-1e-30, gaps)
    narrow = (box.width < 1e-2).all(axis=0) & (abs(points) < 5).all(axis=0) & (abs(points) > 0.3).all(axis=0)
    assert np.median(gaps[narrow].astype(float)) < 1e-3


@pytest.mark.parametrize("single", [False, True])
@over(Primitive)
def test_differences_of_twins(op, single):
    definition, arrays = ops.of(op), Arrays(single=single)
    if definition.traits.steepest < np.inf:
        box, points, results = sample(op)
        change, steps = Bounds(*(side[0, :, ::-1] for side in box)), points[0, :, ::-1]
        twin = definition.relax(arrays, arrays.put_bounds(Bounds(box.lower[0], box.upper[0])))
        moved = np.array(REFERENCES[op](real(points[0, 0]) + real(steps[0])))
        assert_encloses(definition.relax_difference(twin, arrays.put_bounds(change)), steps, moved - results[0])
