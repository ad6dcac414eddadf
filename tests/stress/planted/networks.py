"""Random networks, fitted to sample points so that some neurons switch in the box, and others are dead or saturated."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from nesalc import ops
from tests.stress.planted.steps import (
    Choice,
    Convolution,
    Dense,
    Operator,
    Result,
    Scattered,
    Sum,
    in_order,
    run,
    windows,
)

# Their squares lie around the ends of both types of float, and around `tiny`.
_ROOTS = [(2, power) for power in (40, 63, 70, 78, 250, 505, 540)] + [(10, power) for power in (20, 23, 153, 165, 200)]
_WIDEST_CURVE = 48  # Each neuron of a curve is bounded again, so most wide layers are piecewise linear.


def roughly(op, operands):
    """nesalc's own value, and NaN outside the domain. It steers the drawing of a case and judges nothing."""
    definition = ops.of(op)
    is_defined = definition.traits.domain.admits(np.sign(operands[0])).all(axis=0)
    return np.where(is_defined, definition.value(*operands), np.nan)


def pick(random, options, weights=None):
    return options[random.choice(len(options), p=weights and np.divide(weights, sum(weights)))]


def extreme_units(random):
    """Three, so that a value may leave the range of a float while no weight does."""
    base, power = pick(random, _ROOTS)
    root = Fraction(base) ** (power * pick(random, [1, -1, -1]))
    return [Fraction(1), root, root**2]


def picks(source, indices, factor=1.0):
    maps = (Scattered.picking(indices, source.size, factor),)
    return Sum((source,), len(indices), maps, np.zeros(len(indices)), unit=source.unit)


def combination(first, second, factor):
    maps = tuple(Scattered.picking(np.arange(first.size), first.size, each) for each in (1, factor))
    return Sum((first, second), first.size, maps, np.zeros(first.size), unit=first.unit)


def _keeps_units(op):
    traits = ops.of(op).traits
    return traits.rectifies or traits.takes_largest


class Builder:
    def __init__(self, random, operators, samples, units, choices):
        """`samples` has the inputs' values, and `choices` is the number of `if`s to build."""
        self._random, self._operators, self.values = random, operators, dict(samples)
        self._units, self._choices = units, choices
        self._earlier = []

    def network(self, argument, neurons, outputs):
        random, current, self._earlier = self._random, argument, [argument]
        width, convolutions = max(4, neurons // random.integers(2, 6)), pick(random, [0, 0.3, 0.3, 1])
        while (missing := neurons - count_neurons([current])) > 0:
            size = int(min(missing, width * random.uniform(0.6, 1.4))) + 3
            current = (self._image_layer if random.random() < convolutions else self._dense_layer)(current, size)
            while random.random() < 0.3:
                current = self._operator(current, self._op(current.size, is_chained=True))
            current = self._centred(current) if random.random() < 0.1 else current
            current = self._choice(current) if self._choices and random.random() < 0.6 else current
            self._earlier.append(current)
        current = self._dense(current, outputs, is_plain=True)
        while self._choices:
            current = self._choice(current)
        if random.random() < 0.25:
            current = self._operator(current, self._op(0, is_chained=True))
        return self.add(Result((current,), current.size, unit=current.unit))

    def add(self, step):
        self.values = run(in_order([step]), self.values, roughly)
        return step

    def again(self, result, old, new, jitter):
        """The network on another argument, with each weight moved by this share."""
        copies = {old: new}
        for step in in_order([result]):
            if any(source in copies for source in step.sources):
                copies[step] = replace(step, sources=tuple(copies.get(source, source) for source in step.sources))
                if jitter and isinstance(step, Sum):
                    copies[step].maps = tuple(self._moved(each, jitter) for each in step.maps)
        return self.add(copies[result])

    def _moved(self, linear_map, jitter):
        name = {Dense: "matrix", Convolution: "filters"}.get(type(linear_map))
        if name is None:
            return linear_map
        weights = getattr(linear_map, name)
        return replace(linear_map, **{name: _stored(weights * self._random.normal(1, jitter, weights.shape))})

    def _op(self, size, is_chained=False):
        """Each name is as likely as any other, but after a linear map the ReLU is the commonest by far."""
        random, known = self._random, self._operators
        is_plain = random.random() < (0.8 if size > _WIDEST_CURVE else 0 if is_chained else 0.4)
        names = sorted({op.name for op in known if not is_plain or ops.of(op).traits.rectifies})
        name = pick(random, names)
        variants = [op for op in known if op.name == name]
        return pick(random, variants, [1 / (op.width + 8) for op in variants])

    def _unit(self, source):
        """Mostly next to the source's in the list."""
        move = pick(self._random, [-2, -1, 0, 1], [1, 6, 1, 4])
        return self._units[np.clip(self._units.index(source.unit) + move, 0, len(self._units) - 1)]

    def _dense_layer(self, source, size):
        op = self._op(size)
        argument = self._dense(source, -(-size // op.width) * op.width)
        return self._operator(argument, op)

    def _dense(self, source, size, is_plain=False):
        """Perhaps with a skip from an earlier layer."""
        random = self._random
        sources = dict.fromkeys([source, *([pick(random, self._earlier)] if random.random() < 0.25 else [])])
        maps, gain = [], pick(random, [0.3, 1, 1, 3])
        for each in sources:
            scale = gain / np.sqrt(each.size) / np.nan_to_num(abs(self.values[each]).max(axis=1)).clip(min=1)
            weights = random.normal(size=(size, each.size)) * scale
            if each is not source and random.random() < 0.5:
                maps.append(Scattered.picking(np.arange(size) % each.size, each.size))
            else:
                is_pruned = random.random((size, pick(random, [1, each.size]))) < pick(random, [0, 0, 0.1])
                maps.append(Dense(_stored(np.where(is_pruned, 0, weights))))
        return self._biased(
            Sum(tuple(sources), size, tuple(maps), np.zeros(size), unit=self._unit(source)), 1, is_plain
        )

    def _biased(self, step, run_length, is_plain=False):
        """Each run of neurons gets a bias that leaves it as it is, makes it switch, or takes it far from zero."""
        random = self._random
        values = run([step], self.values, roughly)[step].reshape(-1, run_length * self._count)
        ordinary = _stored(random.normal(size=len(values)) / 2)
        switching = -values[np.arange(len(values)), random.integers(values.shape[1], size=len(values))] * (1 + 2.0**-30)
        far = _stored(random.choice([-40, -20, -6, -6, 6, 20], len(values)) * random.uniform(0.8, 1.2, len(values)))
        far *= pick(random, [1, 1e3, 1e6], [30, 1, 1])
        odds = [1, 0, 0] if is_plain else pick(random, [[0.7, 0.1, 0.2], [0.3, 0.5, 0.2], [0.9, 0.05, 0.05]])
        bias = np.choose(random.choice(3, len(values), p=odds), [ordinary, np.nan_to_num(switching), far])
        return self.add(replace(step, bias=bias.repeat(run_length)))

    @property
    def _count(self):
        return next(iter(self.values.values())).shape[1]

    def _image_layer(self, source, size):
        """A convolution and an operator, and perhaps a pooling with another operator straight after it."""
        random = self._random
        side = int(np.clip(np.sqrt(min(source.size, size) / random.integers(1, 4)), 2, 12))
        image = (max(1, source.size // side**2), side, side)
        source = self._sized(source, int(np.prod(image)))
        kernel = random.integers(1, min(side, 3) + 1)
        shape = (max(1, size // side**2), image[0], kernel, kernel)
        scale = np.sqrt(np.prod(shape[1:])) * max(1, np.nan_to_num(abs(self.values[source]).max()))
        layer = Convolution(_stored(random.normal(size=shape) / scale), image, pick(random, [1, 1, 2]), kernel // 2)
        op, size = self._op(size), int(np.prod(layer.target))
        argument = Sum((source,), size, (layer,), np.zeros(size), unit=self._unit(source))
        current = self._operator(self._biased(argument, size // len(layer.filters)), op)
        if current.size != size or layer.target[1] < 2 or random.random() < 0.3:
            return current
        pooled = self._pooled(current, windows(layer.target, 2, pick(random, [1, 2, 2, 2]), 0).ravel())
        return self._operator(pooled, self._op(0, is_chained=True)) if random.random() < 0.6 else pooled

    def _pooled(self, source, pixels):
        maxima = [op for op in self._operators if ops.of(op).traits.takes_largest]
        if maxima and self._random.random() < 0.75:
            return self._operator(self.add(picks(source, pixels)), replace(maxima[0], width=4))
        size = len(pixels) // 4
        mean = Scattered((size, source.size), np.arange(size).repeat(4), pixels, np.full(len(pixels), 0.25))
        return self.add(Sum((source,), size, (mean,), np.zeros(size), unit=source.unit))

    def _centred(self, source):
        mean = Scattered(
            (1, source.size), np.zeros(source.size, int), np.arange(source.size), np.full(source.size, 1 / source.size)
        )
        mean = Sum((source,), 1, (mean,), np.zeros(1), unit=source.unit)
        return self.add(combination(source, picks(mean, np.zeros(source.size, int)), -1))

    def _sized(self, source, size):
        return source if source.size == size else self.add(picks(source, np.arange(size) % source.size))

    def _in_plain_units(self, source):
        return (
            source if source.unit == 1 else self.add(replace(picks(source, np.arange(source.size)), unit=Fraction(1)))
        )

    def _operator(self, argument, op):
        traits = ops.of(op).traits
        operands = [self._sized(argument, -(-argument.size // op.width) * op.width)]
        if not traits.domain.admits(np.array([-1, 0, 1])).all():
            operands = [self._in_domain(operands[0], traits.domain)]
        for _ in range(traits.arity - 1):
            # As in a product of matrices, a factor may be used many times.
            size = pick(self._random, [operands[0].size, 3])
            other = self._sized(pick(self._random, self._earlier), size)
            operands.append(self._sized(self._dense(other, size) if size > 3 else other, operands[0].size))
        operands = operands if _keeps_units(op) else list(map(self._in_plain_units, operands))
        size = operands[0].size // (op.width if op.reduces else 1)
        return self.add(Operator(tuple(operands), size, op, unit=operands[0].unit))

    def _in_domain(self, source, domain):
        """At the samples, that is. The box may still reach a pole."""
        random, values = self._random, np.nan_to_num(self.values[source])
        least, most = values.min(axis=1), values.max(axis=1)
        gap = (most - least) * pick(random, [0.3, 1, 3]) + pick(random, [1e-3, 0.1, 1])
        is_negative = domain.admits(np.array(-1)) & (random.random(source.size) < 0.5)
        bias = np.where(is_negative, np.minimum(-most - gap, 0), np.maximum(gap - least, 0))
        return self.add(replace(picks(source, np.arange(source.size)), bias=bias))

    def _choice(self, source):
        random, self._choices = self._random, self._choices - 1
        test = self._dense(pick(random, self._earlier), 1, is_plain=True)
        test = self.add(replace(test, bias=test.bias - np.nan_to_num(self.values[test].mean(axis=1))))
        other = picks(source, random.permutation(source.size), pick(random, [1, -0.5]))
        return self.add(Choice((test, source, other), source.size, unit=source.unit))


def _stored(weights):
    return weights.astype(np.float32).astype(float)


def count_neurons(roots):
    return sum(step.sources[0].size for step in in_order(roots) if isinstance(step, Operator))
