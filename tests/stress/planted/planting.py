"""A property that one input breaks by a millionth of the goal's range, near where the goal is at its worst."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import count

import numpy as np

from nesalc import ops
from nesalc.ir.nodes import Op
from tests.ops.references import REFERENCES
from tests.stress.planted.lowering import Lowering
from tests.stress.planted.networks import Builder, combination, count_neurons, extreme_units, pick, picks, roughly
from tests.stress.planted.steps import (
    Carried,
    Dense,
    Limit,
    Operator,
    Sum,
    Variable,
    as_fraction,
    in_order,
    run,
    true_values,
)

HAIR = 1e-6
FEWEST_NEURONS, MOST_NEURONS = 50, 2000
_SAMPLES = 24
_ASSUMPTIONS = {"neuron": 4, "plane": 3, "equation": 2, "diamond": 1, "ball": 3, "boxes": 1, "open": 1}  # With odds.
_BLUR = max(2.0**-50, 256 * float(np.finfo(np.longdouble).eps))  # Far above the oracle's own rounding.


@dataclass(frozen=True)
class Planted:
    variables: tuple
    precondition: tuple  # Clauses, each a tuple of limits of which one is met.
    premise: tuple
    goal: Limit
    values: dict  # Of every step, at the counterexample.
    doubts: dict  # Far more than each of those can be off.
    excess: Fraction  # By how much it breaks the goal.
    range: float  # Of the goal's first element, as far as it was seen.

    @cached_property
    def lowering(self):
        return Lowering(self)

    @property
    def query(self):
        return self.lowering.query

    @property
    def point(self):
        """The counterexample to `query`, as fractions by input."""
        return {each.name: [as_fraction(value) * each.unit for value in self.values[each]] for each in self.variables}

    @property
    def neurons(self):
        return count_neurons([self.goal.step])

    def with_slack(self, slack):
        """With the goal moved out by so much. Beyond `excess` the point meets it, and it may well be true."""
        moved = tuple(each + Fraction(slack) for each in self.goal.thresholds)
        return replace(self, goal=replace(self.goal, thresholds=moved))


def plant(seed, operators=tuple(REFERENCES), names=None, **wishes):
    """`wishes` fix what is otherwise drawn: see `_Draft`. A draft that the oracle cannot be sure of is drawn again."""
    operators = [op for op in operators if names is None or op.name in names]
    with np.errstate(all="ignore"):
        drafts = (_Draft(np.random.default_rng([seed, attempt]), operators, wishes).planted() for attempt in count())
        return next(each for each in drafts if each and FEWEST_NEURONS <= each.neurons <= MOST_NEURONS)


class _Draft:
    """A point is a column: the input `x`, and below it the offset of a second input `z`, if there is one."""

    def __init__(self, random, operators, wishes):
        self._random = random
        drawn = {
            "neurons": int(FEWEST_NEURONS * (MOST_NEURONS / FEWEST_NEURONS) ** (random.random() ** 3)),
            "inputs": pick(random, [1, 2, 3, 5, 8, 12, 30, 64], [1, 3, 3, 3, 2, 2, 2, 1]),
            "radius": pick(random, [1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1], [1, 2, 3, 3, 3, 1]),
            "is_piecewise": random.random() < 0.2,
            "is_extreme": random.random() < 0.15,
            "has_twins": random.random() < 0.2,
            "is_repeated": random.random() < 0.1,
            "choices": pick(random, [0, 1, 2, 7], [40, 4, 2, 1]),
            "assumptions": [
                pick(random, list(_ASSUMPTIONS), list(_ASSUMPTIONS.values()))
                for _ in range(pick(random, [0, 1, 2], [3, 2, 1]))
            ],
        }
        self._is = drawn | wishes
        self._operators = [op for op in operators if not self._is["is_piecewise"] or ops.of(op).traits.piecewise_linear]
        self._draw_box()
        self._draw_networks()

    def _draw_box(self):
        random, size = self._random, self._is["inputs"]
        self._units = extreme_units(random) if self._is["is_extreme"] else [Fraction(1)]
        unit = pick(random, [*self._units, self._units[-1]])
        names = "xz" if self._is["has_twins"] and random.random() < 0.5 else "x"
        self._variables = tuple(Variable((), size, name, unit=unit) for name in names)
        self._centre = random.normal(size=size) * pick(random, [0, 1, 1, 1])
        radii = self._is["radius"] * random.uniform(0.2, 1, size) * ((random.random(size) > 0.1) | (size < 3))
        self._reach = np.full(size * (len(names) - 1), self._is["radius"] * pick(random, [0.01, 0.3]))
        self._lower = np.append(self._centre - radii * (random.random() > 0.1), -self._reach)[:, None]
        self._upper = np.append(self._centre + radii, self._reach)[:, None]
        shares = random.uniform(-0.3, 1.3, (len(self._lower), _SAMPLES))
        self._samples = self._inside(self._lower + shares * (self._upper - self._lower))

    def _inside(self, points):
        return points.clip(self._lower, self._upper)

    def _given(self, points):
        x, *offset = np.split(points, len(self._variables))
        return dict(zip(self._variables, [x, *(x + each for each in offset)], strict=True))

    def _draw_networks(self):
        random, wanted, (x, *others) = self._random, self._is, self._variables
        samples = self._given(self._samples)
        builder = Builder(random, self._operators, samples, self._units, wanted["choices"])
        calls = 2 if wanted["has_twins"] else pick(random, [2, 3, 5]) if wanted["is_repeated"] else 1
        is_loop = calls > 1 and not wanted["has_twins"]
        first = result = builder.network(x, wanted["neurons"] // calls, x.size if is_loop else 5)
        state = x
        for _ in range(is_loop * (calls - 1)):
            step = picks(result, np.arange(x.size) % result.size)
            state = Carried((combination(state, step, wanted["radius"] / 4),), x.size, unit=x.unit)
            result = builder.again(first, x, state, 0)
        if wanted["has_twins"]:
            argument = pick(random, others or [x, replace(picks(x, np.arange(x.size)), bias=self._samples[:, 0] / 64)])
            jitter = pick(random, [1e-4, 1e-2, 0.3]) if argument is x or random.random() < 0.3 else 0
            result = combination(builder.again(first, x, argument, jitter), first, -1)
        self._result, self._hidden = result, [step for step in in_order([result]) if step.sources]

    def _goal_values(self):
        """The step that the goal limits, whose first element is broken, and whether all must keep their limits."""
        random, result = self._random, self._result
        order, sign = random.permutation(result.size), pick(random, [1, -1])
        shape = pick(random, ["one", "all", "some", "lead", "largest"], [4, 2, 2, 1, 1])
        values = picks(result, order[: {"all": 4, "some": 2, "largest": 3}.get(shape, 1)], sign)
        if shape == "lead" and result.size > 1:
            values = combination(values, picks(result, order[1:2], sign), -1)
        if shape == "largest" and values.size > 1:
            values = Operator((values,), 1, Op("max", width=values.size, reduces=True), unit=values.unit)
        return values, shape != "some"

    def _climb(self, steps):
        """A high point of the last step's first element, and all that step's values that were seen."""
        seen = []

        def heights(points):
            seen.append(run(steps, self._given(points), roughly)[steps[-1]])
            return np.nan_to_num(seen[-1][0], nan=-np.inf)

        width, found = self._upper - self._lower, heights(self._samples)
        best, height = self._samples[:, [found.argmax()]], found.max()
        for stride in (0.3, 0.1, 0.01):
            moves = np.diagflat(width) * stride / 8 * np.where(best < self._upper - width / 2, 1, -1)
            slopes = np.nan_to_num(heights(best + moves) - height, neginf=0, posinf=0) * np.sign(moves.sum(axis=0))
            directions = np.sign(slopes)[:, None], slopes[:, None] / (abs(slopes).max() + 1e-300)
            lengths = width * np.append(1, stride * 2.0 ** -np.arange(-1, 5))
            points = self._inside(np.hstack([best, *(best + each * lengths for each in directions)]))
            found = heights(points)
            best, height = points[:, [found.argmax()]], found.max()
        seen = np.hstack(seen)
        return best, seen[:, np.isfinite(seen).all(axis=0)]

    def _doubts(self, steps, best):
        """How far each step moves if every sum is disturbed by far more than the oracle could be off."""

        def blur(value, sizes):
            return value + _BLUR * sizes * self._random.choice([-1, 1], value.shape) * (np.arange(7) > 0)

        values = run(steps, self._given(best.repeat(7, axis=1)), roughly, blur)
        return {step: abs(value - value[:, :1]).max(axis=1) for step, value in values.items()}

    def planted(self):
        goal, every = self._goal_values()
        steps = in_order([*self._variables, goal])
        best, seen = self._climb(steps)
        doubts = self._doubts(steps, best)
        if not (seen.size and all(np.isfinite(each).all() for each in doubts.values())):
            return None
        ranges = np.ptp(seen, axis=1)
        ranges = np.where(ranges > 0, ranges, abs(seen[:, 0]))  # A constant has no range.
        if not (HAIR * ranges > 4 * doubts[goal] + _BLUR * abs(seen[:, 0]) + 1e-200).all():
            return None
        values = true_values(steps, {each: value[:, 0] for each, value in self._given(best).items()})
        hairs = [Fraction(each) for each in HAIR * ranges]
        thresholds = [as_fraction(value) - hair for value, hair in zip(values[goal], hairs, strict=True)]
        if every:  # The others are kept, narrowly or by far.
            thresholds[1:] = map(Fraction, (seen.max(axis=1) + ranges * pick(self._random, [0.01, 10]))[1:])
        excesses = [as_fraction(value) - each for value, each in zip(values[goal], thresholds, strict=True)]
        limit = Limit(goal, tuple(thresholds), every, strict=self._random.random() < 0.5)
        precondition, premise = self._assumptions(values, doubts)
        excess = max(excesses) if every else min(excesses)
        return Planted(self._variables, precondition, premise, limit, values, doubts, excess, float(ranges[0]))

    def _assumptions(self, values, doubts):
        """The counterexample meets each of them narrowly, or exactly."""
        random, (x, *others) = self._random, self._variables
        point, everything = [as_fraction(each) for each in values[x]], np.arange(x.size)
        sides = [Limit(picks(x, everything, sign), tuple(map(Fraction, sign * end[: x.size, 0])))
                 for sign, end in ((1, self._upper), (-1, self._lower))]  # fmt: skip
        clauses, premise = [], []
        for z in others:
            reach = max(
                Fraction(self._reach[0]), *(abs(as_fraction(b) - a) for a, b in zip(point, values[z], strict=True))
            )
            clauses += [(Limit(combination(*pair, -1), (reach,) * x.size),) for pair in ((x, z), (z, x))]
        for kind in self._is["assumptions"]:
            if kind == "neuron":
                step = pick(random, self._hidden)
                place, sign = random.integers(step.size), pick(random, [1, -1])
                room = 4 * doubts[step][place] + HAIR * self._is["radius"] * (abs(values[step][place]) + 1e-3)
                premise.append(Limit(picks(step, [place], sign), (as_fraction(sign * values[step][place] + room),)))
            elif kind in ("plane", "equation"):
                clauses += [(each,) for each in self._planes(x, point)[: 1 + (kind == "equation")]]
            elif kind == "boxes":
                place = random.integers(x.size)
                halves = (Limit(picks(x, [place], s), (s * point[place] - gap,)) for s, gap in self._two_ways(place))
                clauses.append(tuple(halves))
            elif kind == "open":
                sides[0] = (
                    Limit(picks(x, everything[1:]), sides[0].thresholds[1 - x.size :]) if x.size > 1 else sides[0]
                )
                clauses += [(self._planes(x, point, abs)[0],)] * pick(random, [0, 1, 1])
            else:
                clauses += [(each,) for each in self._norm(x, point, kind)]
        return (*((side,) for side in sides), *clauses), tuple(premise)

    def _two_ways(self, place):
        sign = pick(self._random, [1, -1])
        return (sign, 0), (-sign, Fraction(self._upper[place, 0] - self._lower[place, 0]) / 4)

    def _planes(self, x, point, shape=lambda weights: weights):
        weights = shape(self._random.choice([-3, -1, 0.5, 1, 1], x.size))
        level = sum(Fraction(weight) * value for weight, value in zip(weights, point, strict=True))
        rows = (Sum((x,), 1, (Dense(sign * weights[None]),), np.zeros(1), unit=x.unit) for sign in (1, -1))
        return [Limit(row, (sign * level,)) for row, sign in zip(rows, (1, -1), strict=True)]

    def _norm(self, x, point, kind):
        offset = replace(picks(x, np.arange(x.size)), bias=-self._centre)
        gaps = [value - Fraction(centre) for value, centre in zip(point, self._centre, strict=True)]
        if kind == "diamond":
            both = picks(offset, np.arange(x.size).repeat(2), np.tile([1, -1], x.size))
            terms = Operator((both,), x.size, Op("max", width=2, reduces=True), unit=x.unit)
            level = sum(map(abs, gaps))
        elif (square := Op("power", (2,))) in self._operators:
            terms, level = Operator((offset,), x.size, square, unit=x.unit**2), sum(gap**2 for gap in gaps)
        else:
            return []
        return [Limit(Sum((terms,), 1, (Dense(np.ones((1, x.size))),), np.zeros(1), unit=terms.unit), (level,))]
