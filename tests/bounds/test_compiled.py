"""The compiled loops against NumPy's, and a pruned circuit against the whole one."""

import numpy as np
import pytest
from scipy import sparse

from nesalc.bounds import maps
from nesalc.bounds.circuit import Circuit, Link, Stage
from nesalc.bounds.compiled_dual import CompiledDual
from nesalc.bounds.dual import Dual, Pace, Setting
from nesalc.bounds.gradient import Run
from nesalc.bounds.layout import Layout
from nesalc.bounds.prune import prune
from nesalc.bounds.root import Root
from nesalc.bounds.tile import Tile
from nesalc.compiled.blocks import Blocks
from nesalc.compiled.convolution import Filters
from nesalc.compiled.crossing import cross
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.convolution import Geometry
from nesalc.ops.piecewise import Relu
from nesalc.outcome import Budget

FOREVER = Budget(np.inf)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 8, 16, 21, 64])
def test_a_product_in_blocks_is_exact_on_small_whole_numbers(dtype, columns):
    random = np.random.default_rng(columns)
    for height, width in [(1, 1), (3, 50), (37, 5), (90, 70)]:
        patterns = random.random((7, width)) < random.random((7, 1)) ** 2
        pattern = patterns[random.integers(7, size=height)] | (random.random((height, width)) < 0.004)
        matrix, operand = pattern * random.integers(-9, 10, pattern.shape), random.integers(-9, 10, (width, columns))
        found = Blocks.of(sparse.csr_array(matrix), dtype).times(np.asfortranarray(operand, dtype), height)
        assert found.dtype == dtype
        assert np.array_equal(found, matrix @ operand)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_adjoint", [False, True])
def test_a_convolution_is_exact_on_small_whole_numbers(dtype, is_adjoint):
    random = np.random.default_rng(0)
    for _ in range(150):
        # The padding is negative, or larger than the kernel, in windows of a larger image.
        source, target = (tuple(random.integers(1, 8, 3).tolist()) for _ in range(2))
        kernel, strides, padding = (tuple(random.integers(low, 5, 2).tolist()) for low in (1, 1, -2))
        geometry = Geometry(source, target, kernel, strides, padding)
        weight, matrix = (
            random.integers(-9, 10, (target[0], source[0], *kernel)),
            np.zeros(np.prod([target, source], 1)),
        )
        rows, columns, taps = geometry.entries()
        matrix[rows, columns] = weight.ravel()[taps]
        matrix = matrix.T if is_adjoint else matrix
        images = random.integers(-9, 10, (matrix.shape[1], random.integers(16, 40))).astype(dtype)
        images *= (random.random((len(images), 1)) < 0.6) & (random.random(images.shape) < random.random())
        assert np.array_equal(Filters.of(weight.astype(dtype), geometry, is_adjoint).times(images), matrix @ images)


def test_a_convolution_does_not_take_nan_for_zero():
    images = np.zeros((4, 8))
    images[1, 2] = np.nan
    found = Filters.of(np.ones((1, 1, 2, 2)), Geometry((1, 2, 2), (1, 1, 1), (2, 2)), False).times(images)
    assert np.array_equal(found, images.sum(axis=0, keepdims=True), equal_nan=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("batch", "count"), [(1, 16), (1, 37), (16, 1), (19, 3), (48, 2)])
def test_a_fused_crossing_is_exact_on_small_whole_numbers(dtype, batch, count):
    random = np.random.default_rng(batch)
    band, sums = (random.integers(-9, 10, shape).astype(dtype) for shape in [(4, 11, batch), (2, count * batch)])
    coefficients = random.integers(-9, 10, (11, count * batch)).astype(dtype)
    slope, offset, slope_spread, offset_spread = np.tile(band, count)
    crossed = coefficients * slope - abs(coefficients) * slope_spread
    expected = sums + np.sum([coefficients * offset, abs(coefficients) * offset_spread], axis=1)
    cross(coefficients, band, *sums)
    assert np.array_equal(coefficients, crossed) and np.array_equal(sums, expected)


def residual_root(seed):
    """Three convolutions, the last with a residual edge, and two dense layers."""
    random = np.random.default_rng(seed)

    def convolution(source, target, stride):
        weight = random.normal(size=(target[0], source[0], 3, 3)) / np.sqrt(9 * source[0])
        return maps.Convolution(weight, Geometry(source, target, (3, 3), (stride,) * 2, (1, 1)), False, Arrays())

    def stage(size, *links, operator=None):
        return Stage(tuple(Link(*each) for each in links), random.normal(size=(size, 1)) / 8, operator)

    image, size = (6, 4, 4), 96
    stages = (
        Stage((), np.zeros((128, 1))),
        stage(size, (0, convolution((2, 8, 8), image, 2)), operator=Relu()),
        stage(size, (1, convolution(image, image, 1)), operator=Relu()),
        stage(size, (2, convolution(image, image, 1))),
        stage(size, (3, maps.Matrix(np.eye(size))), (1, maps.Matrix(np.eye(size))), operator=Relu()),
        stage(20, (4, maps.Matrix(random.normal(size=(20, size)) / 8)), operator=Relu()),
        stage(3, (5, maps.Matrix(random.normal(size=(3, 20))))),
    )
    centre = random.normal(size=(128, 1))
    return Root.of(Circuit(stages), Bounds(centre - 0.06, centre + 0.06), "cpu", FOREVER)


def pruned_root(root):
    smaller = prune(root.sweep, root.unstable, FOREVER)
    return Root.of(smaller.circuit, smaller.bounds[0], "cpu", FOREVER, smaller.bounds, tighten=False), smaller


@pytest.mark.parametrize("seed", range(4))
def test_a_pruned_circuit_has_the_same_values_in_the_box(seed):
    root = residual_root(seed)
    pruned, smaller = pruned_root(root)
    assert sum(stage.size for stage in pruned.circuit.stages) < 0.85 * sum(stage.size for stage in root.circuit.stages)
    lower, upper = root.bounds[0]
    points = np.where(np.random.default_rng(seed).random((len(lower), 200)) < 0.5, lower, upper)
    whole, tightened = Run.at(root.circuit, points).arguments, pruned.tightened(Pace(10), FOREVER)
    for index, found in enumerate(Run.at(pruned.circuit, points).arguments):
        np.testing.assert_allclose(found, whole[smaller.places[index]][smaller.elements[index]], atol=1e-12)
        assert (tightened.bounds[index].lower <= found).all() and (found <= tightened.bounds[index].upper).all()
    np.testing.assert_allclose(pruned.row_bounds(FOREVER), root.row_bounds(FOREVER), atol=1e-8)


def branches_of(root, random, batch):
    """Bounds, sides and a setting for columns that each split a few neurons and have one or two rows."""
    last = len(root.bounds) - 1
    bounds, sides = [Bounds(*(side.repeat(batch, axis=1) for side in each)) for each in root.bounds], {}
    bounds[0] = root.bounds[0]
    for index in root.unstable:
        lower, upper = bounds[index]
        sides[index] = random.choice([-1, 0, 1], lower.shape, p=[0.03, 0.94, 0.03]) * ((lower < 0) & (upper > 0))
        lower[sides[index] < 0], upper[sides[index] > 0] = 0, 0
    bounds[last] = Bounds(np.full((3, batch), -np.inf), np.zeros((3, batch)))
    sides[last] = np.array([np.ones(batch), random.integers(2, size=batch), np.zeros(batch)])
    tilts = {index: random.random(sides[index].shape, np.float32) for index in root.unstable}
    multipliers = {index: (abs(side) * random.random(side.shape)).astype(np.float32) for index, side in sides.items()}
    multipliers[last] /= multipliers[last].sum(axis=0)
    return bounds, sides, Setting(tilts, multipliers)


def cuts_of(root, random, batch):
    layer, owners = root.first_layer, random.integers(3, size=batch)
    prices = (random.normal(size=(2, layer.size)), random.normal(size=(2, layer.size)), random.normal(size=(2, 128)))
    cuts = [layer.cuts_for(*each)[0].to(root.fast.arrays) for each in zip(*prices, strict=True)]
    return [(each, owners == number) for number, each in enumerate(cuts)]


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_the_compiled_passes_follow_the_dual(seed, is_pruned):
    random, root = np.random.default_rng(seed), residual_root(seed)
    root = pruned_root(root)[0] if is_pruned else root
    tile = Tile(Layout(root.circuit))
    bounds, sides, setting = branches_of(root, random, 21)
    questions = [(bounds, sides, {}, cuts) for cuts in (cuts_of(root, random, 21), ())]
    for index in list(root.unstable)[1:]:
        objective = {index: random.normal(size=(root.circuit.stages[index].size, 21))}
        questions += [(root.bounds, {}, objective, ()), (bounds, sides, objective, ())]
    for question in questions:
        plain, compiled = Dual(root.fast, *question), CompiledDual(tile, root.fast, *question)
        start = setting if question[1] else plain.first_setting()
        (trace, arguments), (expected, attained) = compiled.inspect(start), plain.inspect(start)
        np.testing.assert_allclose(trace.value, expected.value, atol=1e-3)
        for index, plane in expected.planes.items():
            np.testing.assert_allclose(trace.coefficients[index], expected.coefficients[index], atol=1e-4)
            np.testing.assert_allclose(trace.planes[index].offset, plane.offset, atol=1e-4)
            assert np.isclose(arguments[index], attained[index], atol=1e-4).mean() > 0.99
        found, values = compiled.ascend(start, Pace(6))
        np.testing.assert_allclose(values, plain.trace(found).value, atol=1e-3)
        assert (values - trace.value).mean() > 0.97 * (plain.ascend(start, Pace(6))[1] - trace.value).mean() > 0
