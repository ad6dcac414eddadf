"""Branch and bound on the operators' arguments, for problems with many variables and many unstable neurons."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nesalc.bounds.cuts import STAGE, Cuts, FirstLayer
from nesalc.bounds.dual import Dual, Pace, Setting, Trace
from nesalc.bounds.root import Root
from nesalc.engine.branching import Experience, expected_gains
from nesalc.engine.cases import Cases
from nesalc.engine.frontier import Branches, Search
from nesalc.engine.steps import NO_PROGRESS, Refuted
from nesalc.floats.rounding import DOUBLE, Bounds, as_lower_bound, in_singles
from nesalc.ir.exact import Array
from nesalc.ops.definition import Plane
from nesalc.outcome import Budget, Progress

_BATCH_NEURONS = 2**17
_FIRST_PACE = Pace(steps=40, decay=0.95)
_PACE = Pace(steps=10, tilts=0.3, multipliers=0.15)
_MANY_RELUS, _GENTLE_PACE = 500, Pace(steps=5, tilts=0.1, multipliers=0.05)  # One split hardly moves the best setting.
_BATCHES_TO_FIRST_SURVEY = 16
_BETTER_HALF = 0.3  # The weight of the better child in the worth of a split.

# Looks for a counterexample at some points [variables, count].
Probe = Callable[[Array], Refuted | None]


@dataclass
class Splits(Branches):
    """A branch belongs to one case. Its arrays run over the arguments of all operators, and then over the rows."""

    case: Array
    lower: Array
    upper: Array
    sides: Array  # As in `Dual`.
    multipliers: Array
    tilts: Array  # Over the operators' results.
    element: Array  # Of the latest split.
    expected: Array  # What that should add to the bound. It is NaN once the branch has been bounded.


def _slices(sizes: Mapping[int, int]) -> dict[int, slice]:
    ends = np.cumsum(list(sizes.values()), dtype=int).tolist()
    return {index: slice(end - size, end) for (index, size), end in zip(sizes.items(), ends, strict=True)}


class NeuronSearch(Search[Splits]):
    name, shares_are_volumes = "neurons", False

    def __init__(self, all_cases: Cases, root: Root, cases: Array, probe: Probe) -> None:
        self._cases, self._root, self._probe, self._get = all_cases, root, probe, root.fast.arrays.get
        stages = root.circuit.stages
        self._arguments = _slices({index: stages[index].size for index in (*root.unstable, len(stages) - 1)})
        self._results = _slices({index: stages[index].results for index in root.unstable})
        self._rows = self._arguments[len(stages) - 1]
        self._cuts: dict[int, tuple[Cuts, Cuts]] = {}  # By case, in single and in double precision.
        self._fitted: set[int] = set()
        self._experience = Experience(self._rows.stop)
        batch = np.clip(_BATCH_NEURONS // self._rows.stop // 16, 1, 32) * 16 * root.fast.arrays.batch_scale
        super().__init__(self._roots(cases), int(batch))
        self._progress, self._next_survey = NO_PROGRESS, _BATCHES_TO_FIRST_SURVEY * self.batch

    @property
    def progress(self) -> Progress:
        """A branch's own bound is rough. A sound one takes a pass over all that are open, so it is seldom renewed."""
        if self.visited >= self._next_survey and self._stack and not self.stuck:
            self._next_survey = 4 * self.visited
            if np.isfinite(least := min(map(self._least_margin, self._stack))):
                self._progress = Progress(max(-least, 0.0), 0.0)
        return self._progress

    def _least_margin(self, branches: Splits) -> float:
        values = self._get(self._dual(branches, True).certify(self._setting(branches), self._root.sweep))
        weights = (branches.multipliers * branches.sides)[self._rows].sum(axis=0, dtype=np.float64)
        margins = values / weights
        return float(as_lower_bound(margins - DOUBLE.pad(abs(margins))).min())

    def _roots(self, cases: Array) -> Splits:
        root, count = self._root, len(cases)
        lower, upper = in_singles(
            Bounds(*(np.vstack([root.bounds[i][side] for i in self._arguments]) for side in (0, 1)))
        )
        upper[self._rows] = 0
        sides = np.zeros((len(lower), count), np.int8)
        sides[self._rows] = self._cases.members(cases, root.circuit.stages[-1].size)
        # All weight starts on the row that is nearest to closing the case alone.
        first = np.where(sides[self._rows], np.nan_to_num(root.row_bounds(Budget(np.inf))), -np.inf).argmax(axis=0)
        multipliers = np.zeros(sides.shape, np.float32)
        multipliers[self._rows.start + first, np.arange(count)] = 1
        relaxations = (root.circuit.stages[i].relax(root.circuit.arrays, root.bounds[i]) for i in self._results)
        tilts = np.vstack([np.zeros((0, 1)), *(each.first_tilts() for each in relaxations)]).astype(np.float32)
        lower, upper, tilts = (column.repeat(count, axis=1) for column in (lower, upper, tilts))
        share = np.full(count, 1 / len(self._cases))
        unsplit = np.zeros(count, int), np.full(count, np.nan, np.float32)
        return Splits(share, np.full(count, -np.inf), cases, lower, upper, sides, multipliers, tilts, *unsplit)

    def _dual(self, branches: Splits, exact: bool = False, objective: dict[int, Array] | None = None) -> Dual:
        bounds = list(self._root.bounds)
        for index, part in self._arguments.items():
            bounds[index] = Bounds(branches.lower[part], branches.upper[part])
        sides = {index: branches.sides[part] for index, part in self._arguments.items() if branches.sides[part].any()}
        cases = [case for case in set(branches.case.tolist()) if case in self._cuts]
        cuts = [(self._cuts[case][exact], branches.case == case) for case in cases]
        make = partial(Dual, self._root.sweep.circuit) if exact else self._root.rough_dual
        return make(bounds, sides, objective or {}, cuts)

    def _setting(self, branches: Splits) -> Setting:
        put = self._root.fast.arrays.put
        used = {index: part for index, part in self._arguments.items() if branches.sides[part].any()}
        return Setting(
            {index: put(branches.tilts[part]) for index, part in self._results.items()},
            {index: put(branches.multipliers[part]) for index, part in used.items()},
        )

    def expand(self, branches: Splits, budget: Budget) -> Splits | Refuted:
        is_wide = self._root.circuit.only_rectifies and self._root.unstable_count > _MANY_RELUS
        branches = self._open_with_cuts(branches, _GENTLE_PACE if is_wide else _PACE, budget)
        return self._split(branches) if len(branches) else branches

    def _open_with_cuts(self, branches: Splits, pace: Pace, budget: Budget) -> Splits:
        """A case gets its cuts when it first stays open. Fitting them again deeper down gains nothing."""
        branches.upper[self._rows] = self._cases.ceilings
        branches = self._still_open(branches, pace)
        new = [index for index, case in enumerate(branches.case) if case not in self._fitted]
        if not new or (layer := self._root.first_layer) is None:
            return branches
        for index in new:
            budget.check()
            self._fit_cuts(branches.take(slice(index, index + 1)), layer)
        return self._still_open(branches, pace)

    def _still_open(self, branches: Splits, pace: Pace) -> Splits:
        """Those that an optimised bound does not close, the most doubtful last."""
        pace = pace if np.isfinite(branches.bound).all() else _FIRST_PACE
        setting, values = self._dual(branches).ascend(self._setting(branches), pace, enough=0)
        for index, tilts in setting.tilts.items():
            branches.tilts[self._results[index]] = self._get(tilts)
        for index, multipliers in setting.multipliers.items():
            branches.multipliers[self._arguments[index]] = self._get(multipliers)
        bound = self._get(values).astype(np.float64)
        is_on = branches.sides[branches.element, np.arange(len(branches))] < 0
        self._experience.record(branches.element, is_on, branches.expected, bound - branches.bound)
        branches.expected[:] = np.nan
        if (hopeful := np.flatnonzero(bound > 0)).size:
            bound[hopeful] = self._sound_bounds(branches.take(hopeful))
        still_open = np.flatnonzero(~(bound > 0))
        return replace(branches, bound=bound).take(still_open[np.argsort(-bound[still_open])])

    def _sound_bounds(self, branches: Splits) -> Array:
        return self._get(self._dual(branches, True).certify(self._setting(branches), self._root.sweep))

    def _fit_cuts(self, branch: Splits, layer: FirstLayer) -> None:
        """Give the branch's case the cuts that suit this branch."""
        get, case, dual = self._get, int(branch.case[0]), self._dual(branch)
        trace = dual.trace(self._setting(branch))
        self._fitted.add(case)
        if STAGE in trace.coefficients:
            prices = get(trace.coefficients[STAGE]) * get(dual.relaxations[STAGE].instability() > 0)
            on_arguments = prices * get(trace.planes[STAGE].slope)
            cuts, tilts = layer.cuts_for(prices[:, 0], on_arguments[:, 0], get(trace.coefficients[0])[:, 0])
            branch.tilts[layer.neurons, 0] = tilts
            self._cuts[case] = cuts.to(self._root.fast.arrays), cuts.to(self._root.sweep.circuit.arrays)

    def _split(self, branches: Splits) -> Splits | Refuted:
        dual, setting = self._dual(branches), self._setting(branches)
        trace, arguments = dual.inspect(setting)
        if found := self._probe(self._get(arguments[0])[:, -4:]):
            return found
        points = self._split_points(branches, dual)
        splittable = (branches.lower < points) & (points < branches.upper)
        can_split = np.asarray(splittable.any(axis=0))
        self.give_up(branches, ~can_split)
        if self._root.circuit.only_rectifies:
            children = self._split_a_relu(branches, trace, arguments, splittable)
        else:
            scores = np.where(splittable, np.nan_to_num(self._scores(branches, dual, trace, arguments)), -np.inf)
            candidates = _best_by_turns(scores)
            gains = [self._gain(self._children(branches, neurons, points)) for neurons in candidates]
            children = self._children(branches, np.choose(np.argmax(gains, axis=0), candidates), points)
        return children if can_split.all() else children.take(can_split.repeat(2))

    def _split_a_relu(
        self, branches: Splits, trace: Trace, arguments: Mapping[int, Array], splittable: Array
    ) -> Splits:
        get, gains = self._get, np.zeros((2, *splittable.shape), np.float32)
        for index, plane in trace.planes.items():
            part, attained = self._arguments[index], (get(trace.coefficients[index]), Plane(*map(get, plane)))
            bounds = Bounds(branches.lower[part], branches.upper[part])
            gains[:, part] = expected_gains(*attained, get(arguments[index]), bounds)
        neurons = np.where(splittable, np.fmax(self._experience.worth(gains), 0), -1).argmax(axis=0)
        children = self._children(branches, neurons, np.broadcast_to(np.float32(0), splittable.shape))
        children.expected = gains[:, neurons, np.arange(len(neurons))].T.ravel()
        return children

    def _gain(self, children: Splits) -> Array:
        values = self._get(self._dual(children).trace(self._setting(children)).value).reshape(-1, 2)
        return np.asarray(_BETTER_HALF * values.max(axis=1) + (1 - _BETTER_HALF) * values.min(axis=1))

    def _split_points(self, branches: Splits, dual: Dual) -> Array:
        points = np.full(branches.lower.shape, np.nan, np.float32)
        for index, relaxation in dual.relaxations.items():
            points[self._arguments[index]] = self._get(relaxation.split_points())
        return points

    def _scores(self, branches: Splits, dual: Dual, trace: Trace, arguments: Mapping[int, Array]) -> Array:
        scores = np.zeros((2, *branches.lower.shape), np.float32)
        for index, plane in trace.planes.items():
            estimates = dual.relaxations[index].split_scores(trace.coefficients[index], plane, arguments[index])
            scores[0, self._arguments[index]], scores[1, self._arguments[index]] = map(self._get, estimates)
        return scores

    def _children(self, branches: Splits, neurons: Array, points: Array) -> Splits:
        parents, children = np.arange(len(neurons)), branches.doubled()
        for child, limits, side in ((2 * parents, children.upper, 1), (2 * parents + 1, children.lower, -1)):
            limits[neurons, child], children.sides[neurons, child] = points[neurons, parents], side
            children.multipliers[neurons, child] = 0
        children.element = neurons.repeat(2)
        return children


def _best_by_turns(scores: Array) -> list[Array]:
    """Each score [elements, branches] in turn names its best for each branch, other than those already named."""
    named: list[Array] = []
    everyone = np.arange(scores.shape[2])
    for score in scores:
        best = score.argmax(axis=0)
        named.append(np.where(np.isfinite(score[best, everyone]), best, named[0]) if named else best)
        scores[:, best, everyone] = -np.inf
    return named
