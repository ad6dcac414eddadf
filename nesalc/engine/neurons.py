"""Branch and bound on neurons, for problems with many variables and many undecided neurons."""

import numpy as np

from nesalc.bounds.arrays import singles_below
from nesalc.bounds.cuts import STAGE, Cuts, FirstLayer
from nesalc.bounds.dual import Dual, Pace, Setting, Trace
from nesalc.bounds.root import Root
from nesalc.bounds.sweep import Bounds
from nesalc.engine.attack import Attack
from nesalc.engine.frontier import Branches, Search, count, take
from nesalc.engine.problem import Problem
from nesalc.ir.evaluate import FUNCTIONS
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Function
from nesalc.outcome import Budget

_BATCH_NEURONS = 2**16
_FIRST_PACE = Pace(steps=40, decay=0.95)
_PACE = Pace(steps=10, knobs=0.3, multipliers=0.15)
_CANDIDATES = 1  # From each of two cheap scores, tried for one pass each before a split is chosen.
_NARROWEST = 1e-4  # A curve's interval that is no longer split.
_BETTER_HALF = 0.3  # The weight of the better child in the worth of a split.


class NeuronSearch(Search):
    """A branch belongs to one case. Its arrays run over the neurons of all stages, then over the rows."""

    def __init__(self, problem: Problem, root: Root, cases: Array, attack: Attack) -> None:
        self._problem, self._root, self._attack = problem, root, attack
        stages = root.circuit.stages
        self._last = len(stages) - 1
        indices = [*root.undecided, self._last]
        ends = np.cumsum([stages[index].size for index in indices])
        self._slices = {index: slice(end - stages[index].size, end) for index, end in zip(indices, ends, strict=True)}
        self._is_relu = np.concatenate([np.full(stages[i].size, stages[i].function is Function.RELU) for i in indices])
        self._rows = self._slices[self._last]
        self._cuts: dict[int, tuple[Cuts, Cuts]] = {}  # By case, in single and in double precision.
        self._fitted: set[int] = set()
        batch = np.clip(_BATCH_NEURONS // ends[-1], 16, 512) * root.fast.arrays.batch_scale
        super().__init__(self._roots(cases), int(batch))

    def _roots(self, cases: Array) -> Branches:
        lower, upper = (np.vstack([self._root.bounds[i][side] for i in self._slices]) for side in (0, 1))
        lower, upper = singles_below(lower), -singles_below(-upper)
        upper[self._rows] = 0
        sides = np.zeros((len(lower), len(cases)), np.int8)
        sides[self._rows] = self._problem.cases.members(cases, self._root.circuit.stages[-1].size)
        # All weight starts on the row that is nearest to closing the case alone.
        row_bounds = np.where(sides[self._rows], self._root.row_bounds(Budget(np.inf)), -np.inf)
        first = np.where(sides[self._rows], np.nan_to_num(row_bounds), -np.inf).argmax(axis=0)
        multipliers = np.zeros(sides.shape, np.float32)
        multipliers[self._rows.start + first, np.arange(len(cases))] = 1
        return {
            "lower": lower.repeat(len(cases), axis=1),
            "upper": upper.repeat(len(cases), axis=1),
            "sides": sides,
            "knobs": np.where(self._is_relu[:, None], upper > -lower, np.float32(0.5)).repeat(len(cases), axis=1),
            "multipliers": multipliers,
            "case": cases,
            "share": np.full(len(cases), 1 / len(self._problem.cases)),
            "bound": np.full(len(cases), -np.inf),
        }

    def _dual(self, branches: Branches, exact: bool = False, objective: dict[int, Array] | None = None) -> Dual:
        bounds = list(self._root.bounds)
        for index, part in self._slices.items():
            bounds[index] = Bounds(branches["lower"][part], branches["upper"][part])
        sides = {
            index: branches["sides"][part] for index, part in self._slices.items() if branches["sides"][part].any()
        }
        cases = [case for case in set(branches["case"].tolist()) if case in self._cuts]
        cuts = [(self._cuts[case][exact], branches["case"] == case) for case in cases]
        return Dual(self._root.sweep.circuit if exact else self._root.fast, bounds, sides, objective or {}, cuts)

    def _setting(self, branches: Branches) -> Setting:
        put = self._root.fast.arrays.put
        knobs = {index: put(branches["knobs"][self._slices[index]]) for index in self._root.undecided}
        used = (index for index, part in self._slices.items() if branches["sides"][part].any())
        return Setting(knobs, {index: put(branches["multipliers"][self._slices[index]]) for index in used})

    def expand(self, branches: Branches, budget: Budget) -> Branches:
        branches = self._open_with_cuts(branches, _PACE, budget)
        return self._split(branches) if count(branches) else branches

    def _open_with_cuts(self, branches: Branches, pace: Pace, budget: Budget) -> Branches:
        """A case gets its cuts when it first stays open. Fitting them again deeper down gains nothing."""
        branches = self._still_open(branches, pace)
        new = [index for index, case in enumerate(branches["case"]) if case not in self._fitted]
        if not new or (layer := self._root.first_layer) is None:
            return branches
        for index in new:
            budget.check()
            self._fit_cuts(take(branches, slice(index, index + 1)), layer)
        return self._still_open(branches, pace)

    def _still_open(self, branches: Branches, pace: Pace) -> Branches:
        """Those that an optimised bound does not close, the most doubtful last."""
        get = self._root.fast.arrays.get
        pace = pace if np.isfinite(branches["bound"]).all() else _FIRST_PACE
        setting, values = self._dual(branches).ascend(self._setting(branches), pace, enough=0)
        for name, part in zip(("knobs", "multipliers"), setting, strict=True):
            for index, found in part.items():
                branches[name][self._slices[index]] = get(found)
        bound = get(values).astype(np.float64)
        if (hopeful := np.flatnonzero(bound > 0)).size:
            closing = take(branches, hopeful)
            bound[hopeful] = get(
                self._dual(closing, exact=True).certify(self._setting(closing), self._root.sweep.errors)
            )
        still_open = np.flatnonzero(bound <= 0)
        return take({**branches, "bound": bound}, still_open[np.argsort(-bound[still_open])])

    def _fit_cuts(self, branch: Branches, layer: FirstLayer) -> None:
        """Give the branch's case the cuts that suit this branch."""
        get, case = self._root.fast.arrays.get, int(branch["case"][0])
        trace = self._dual(branch).trace(self._setting(branch))
        self._fitted.add(case)
        if STAGE in trace.coefficients:
            prices = get(trace.coefficients[STAGE]) * self._splittable(branch)[self._slices[STAGE]]
            on_arguments = prices * get(trace.lines[STAGE].slope)
            cuts, knobs = layer.cuts_for(prices[:, 0], on_arguments[:, 0], get(trace.coefficients[0])[:, 0])
            branch["knobs"][layer.neurons, 0] = knobs
            self._cuts[case] = cuts.to(self._root.fast.arrays), cuts.to(self._root.sweep.circuit.arrays)

    def _split(self, branches: Branches) -> Branches:
        dual = self._dual(branches)
        trace = dual.trace(self._setting(branches))
        arguments = [self._root.fast.arrays.get(argument) for argument in dual.minimiser(trace)]
        self._attack.try_points(arguments[0][:, -4:], self._problem.box)
        splittable = self._splittable(branches)
        can_split = np.asarray(splittable.any(axis=0))
        self.stuck += branches["share"][~can_split].tolist()
        scores = [
            np.where(splittable, np.nan_to_num(each), -np.inf) for each in self._scores(branches, trace, arguments)
        ]
        candidates = _best_by_turns(scores, 2 * _CANDIDATES)
        gains = [self._gain(branches, neurons) for neurons in candidates]
        chosen = np.choose(np.argmax(gains, axis=0), candidates)
        return take(self._children(branches, chosen), can_split.repeat(2))

    def _splittable(self, branches: Branches) -> Array:
        lower, upper = branches["lower"], branches["upper"]
        splittable = np.where(self._is_relu[:, None], (lower < 0) & (upper > 0), upper - lower > _NARROWEST)
        splittable[self._rows] = False
        return splittable

    def _scores(self, branches: Branches, trace: Trace, arguments: list[Array]) -> tuple[Array, Array]:
        """Two estimates of what each neuron's relaxation costs the bound."""
        get = self._root.fast.arrays.get
        first, second = np.zeros((2, *branches["lower"].shape), np.float32)
        for index, line in trace.lines.items():
            part, weights = self._slices[index], get(trace.coefficients[index])
            lower, upper, offset = branches["lower"][part], branches["upper"][part], get(line.offset)
            if self._is_relu[part.start]:
                first[part] = -weights * offset
                second[part] = abs(weights) * (-lower * upper) / (upper - lower + 1e-30)
                continue
            function = self._root.circuit.stages[index].function
            assert function is not None
            points = np.stack([lower, upper, (lower + upper) / 2, np.clip(arguments[index], lower, upper)])
            gaps = weights * (FUNCTIONS[function](points) - get(line.slope) * points - offset)
            first[part], second[part] = gaps[:-1].max(axis=0), gaps[-1]
        return first, second

    def _gain(self, branches: Branches, neurons: Array) -> Array:
        children = self._children(branches, neurons)
        values = self._root.fast.arrays.get(self._dual(children).trace(self._setting(children)).value).reshape(-1, 2)
        return np.asarray(_BETTER_HALF * values.max(axis=1) + (1 - _BETTER_HALF) * values.min(axis=1))

    def _children(self, branches: Branches, neurons: Array) -> Branches:
        parents = np.arange(len(neurons))
        lower, upper = branches["lower"][neurons, parents], branches["upper"][neurons, parents]
        cut = np.where(self._is_relu[neurons], 0, (lower + upper) / 2)
        children = {name: values.repeat(2, axis=-1) for name, values in branches.items()}
        for child, name, side in ((2 * parents, "upper", 1), (2 * parents + 1, "lower", -1)):
            children[name][neurons, child], children["sides"][neurons, child] = cut, side
            children["multipliers"][neurons, child] = 0
        children["share"] /= 2
        return children


def _best_by_turns(scores: list[Array], turns: int) -> list[Array]:
    """Each score in turn names its best neuron for each branch, other than those already named. Uses up the scores."""
    named: list[Array] = []
    everyone = np.arange(scores[0].shape[1])
    for turn in range(turns):
        score = scores[turn % len(scores)]
        best = score.argmax(axis=0)
        named.append(np.where(np.isfinite(score[best, everyone]), best, named[0]) if named else best)
        for each in scores:
            each[best, everyone] = -np.inf
    return named
