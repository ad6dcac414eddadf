"""Branch and bound on the variables, for problems that have few."""

import numpy as np

from nesalc.bounds.arrays import Arrays, Values, singles_below
from nesalc.bounds.circuit import Circuit
from nesalc.bounds.sweep import Bounds, Sweep
from nesalc.engine.attack import Attack
from nesalc.engine.frontier import Branches, Search, take
from nesalc.engine.problem import Problem
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

_BATCH_NEURONS = 200_000
_SECONDS_PER_PROBE = 0.1
_DEEPEST = 200
_ROUNDING_SHARE = 0.25  # A branch turns to double precision once rounding is this much of what it lacks.
_SLOPE_WEIGHT = 0.1  # The bound's own slope chooses a split only where the relaxations lose little.
_SAFETY = 2.0**-40  # Covers the rounding of the few double-precision steps that clip a box.


class BoxSearch(Search):
    def __init__(self, problem: Problem, circuit: Circuit, attack: Attack, device: str) -> None:
        self._problem, self._attack = problem, attack
        self._circuits = {single: circuit.to(Arrays(device, single)) for single in (True, False)}
        self._ends = np.cumsum([stage.size for stage in circuit.stages])
        known = np.full((self._ends[-1], 1), np.inf, np.float32)
        root = {
            "lower": problem.box.lower,
            "upper": problem.box.upper,
            "known_lower": -known,
            "known_upper": known,
            "open": np.ones((len(problem.cases), 1), dtype=bool),
            "depth": np.zeros(1),
            "single": np.ones(1, dtype=bool),
            "share": np.ones(1),
            "bound": np.full(1, -np.inf),
        }
        super().__init__(root, max(8, _BATCH_NEURONS * Arrays(device).batch_scale // int(self._ends[-1])))

    def run(self, budget: Budget, seconds: float) -> None:
        """Depth first can stay long in a part that barely holds, so the attack looks at all that is open."""
        super().run(budget, seconds)
        for _ in range(int(seconds / _SECONDS_PER_PROBE) if self._stack else 0):
            sides = (np.hstack([branches[name] for branches in self._stack]) for name in ("lower", "upper"))
            self._attack.search_among(Bounds(*sides), self._problem.box)

    def expand(self, branches: Branches, budget: Budget) -> Branches:
        circuit = self._circuits[bool(branches["single"].mean() > 0.5)]
        arrays, cases = circuit.arrays, self._problem.cases
        box = Bounds(branches["lower"], branches["upper"])
        sides = (np.split(branches[name], self._ends[:-1]) for name in ("known_lower", "known_upper"))
        known = [Bounds(arrays.put(lower), arrays.put(upper)) for lower, upper in zip(*sides, strict=True)]
        sweep = Sweep(circuit, box, budget, known)

        wanted = np.union1d(cases.common, cases.own[branches["open"].any(axis=1)])
        losses: dict[int, Values] = {}
        linear = sweep.rows(arrays.put_indices(wanted[:, None].repeat(sweep.batch, axis=1)), losses)
        slopes, offset, least = (arrays.get(part).astype(np.float64) for part in linear)
        rows = arrays.get(sweep.bounds[-1].lower).astype(np.float64)
        rows[wanted] = np.maximum(rows[wanted], least)
        margins = np.where(branches["open"], cases.margins(rows), np.inf)
        clipped, still_open = self._clip(box, wanted, slopes, offset, margins <= 0)

        # The worst case is closed by its best row.
        worst: Array = np.where(still_open, margins, np.inf).argmin(axis=0)
        members = cases.members(worst, len(rows))[wanted]
        guide, everyone = np.argmax(np.where(members, least, -np.inf), axis=0), np.arange(sweep.batch)
        alive = np.flatnonzero(still_open.any(axis=0))
        slope = slopes[:, guide, everyone]
        if len(alive):
            lower, upper = clipped.lower[:, alive], clipped.upper[:, alive]
            corners = np.where(slope[:, alive] > 0, lower, upper)
            self._attack.try_points(np.hstack([corners, (lower + upper) / 2]), self._problem.box)
        costs = {index: arrays.get(loss)[:, guide, everyone] for index, loss in losses.items()}
        scores = self._split_scores(sweep, costs, slope, clipped.upper - clipped.lower)
        margin = margins[worst, everyone]
        survivors = {
            "lower": clipped.lower,
            "upper": clipped.upper,
            "known_lower": singles_below(np.concatenate([arrays.get(bounds.lower) for bounds in sweep.bounds])),
            "known_upper": -singles_below(-np.concatenate([arrays.get(bounds.upper) for bounds in sweep.bounds])),
            "open": still_open,
            "depth": branches["depth"] + 1,
            "single": branches["single"]
            & (_rounding_cost(sweep, costs) < -_ROUNDING_SHARE * margin)
            & np.isfinite(margin),
            "share": branches["share"] * _volume_ratio(clipped, box),
            "bound": np.maximum(branches["bound"], margin),
        }
        alive = alive[np.argsort(-survivors["bound"][alive])]
        return self._halve(survivors, alive, scores.argmax(axis=0)[alive])

    def _clip(self, box: Bounds, wanted: Array, slopes: Array, offset: Array, is_open: Array) -> tuple[Bounds, Array]:
        """Shrink each box to where the linear bounds of some open case can all be at most zero."""
        cases = self._problem.cases
        common, own = (
            np.searchsorted(wanted, cases.common),
            np.searchsorted(wanted, cases.own).clip(max=len(wanted) - 1),
        )
        lower, upper = box
        for _ in range(2):
            low, high = _row_boxes(lower, upper, slopes, offset)
            case_low = np.maximum(low[:, own].max(axis=2), low[:, common].max(axis=1, initial=-np.inf)[:, None])
            case_high = np.minimum(high[:, own].min(axis=2), high[:, common].min(axis=1, initial=np.inf)[:, None])
            is_open = is_open & (case_low <= case_high).all(axis=0)
            survives = is_open.any(axis=0)
            lower = np.where(survives, np.where(is_open, case_low, np.inf).min(axis=1), lower)
            upper = np.where(survives, np.where(is_open, case_high, -np.inf).max(axis=1), upper)
        return Bounds(lower, upper), is_open

    def _split_scores(self, sweep: Sweep, costs: dict[int, Array], slope: Array, width: Array) -> Array:
        """Share out what each neuron's relaxation loses among the variables, by how far each moves the neuron."""
        arrays, everyone = sweep.circuit.arrays, np.arange(sweep.batch)
        scores: Array = _SLOPE_WEIGHT * abs(slope) * width
        for index, loss in costs.items():
            stage = sweep.circuit.stages[index]
            index = index if stage.twin is None else stage.twin
            if index in sweep.shares:
                neurons, slopes = map(arrays.get, sweep.shares[index])
                reach = slopes * width[:, None]
                scores += np.einsum("vkb,kb->vb", reach, loss[neurons, everyone] / (reach.sum(axis=0) + 1e-300))
            elif stage.function is not None:
                scores += _direct_shares(sweep.circuit, index, loss, width)
        scores = np.nan_to_num(scores, posinf=0)
        # Where the scores say nothing, the widest variable is split.
        relative = width / (self._problem.box.upper - self._problem.box.lower + 1e-300)
        return np.where(scores.max(axis=0) > 0, scores, relative)

    def _halve(self, branches: Branches, parents: Array, variables: Array) -> Branches:
        lower, upper = branches["lower"][variables, parents], branches["upper"][variables, parents]
        middle = (lower + upper) / 2
        splittable = (lower < middle) & (middle < upper) & (branches["depth"][parents] < _DEEPEST)
        self.stuck += branches["share"][parents[~splittable]].tolist()
        parents, variables, middle = parents[splittable], variables[splittable], middle[splittable]
        children = take(branches, parents.repeat(2))
        first = 2 * np.arange(len(parents))
        children["upper"][variables, first] = children["lower"][variables, first + 1] = middle
        children["share"] /= 2
        return children


def _direct_shares(circuit: Circuit, index: int, loss: Array, width: Array) -> Array | float:
    arrays = circuit.arrays
    for source, operator in circuit.stages[index].links:
        if source == 0:
            reach = operator.magnitude.push(arrays.put(width)) + arrays.tiny
            return width * arrays.get(operator.magnitude.pull(arrays.put(loss) / reach))
    return 0.0


def _rounding_cost(sweep: Sweep, costs: dict[int, Array]) -> Array:
    """What the bound loses at neurons that are linear, which is rounding alone."""
    get = sweep.circuit.arrays.get
    total = get(sweep.errors[-1]).max(axis=0)
    for index, cost in costs.items():
        total = total + (cost * get(sweep.relaxations[index].doubt() <= 0)).sum(axis=0)
    return np.asarray(total)


def _row_boxes(lower: Array, upper: Array, slopes: Array, offset: Array) -> tuple[Array, Array]:
    """For each row, the part of the box [variables, rows, batch] outside which its linear bound is positive."""
    lower, upper = lower[:, None], upper[:, None]
    magnitude = np.maximum(abs(lower), abs(upper))
    room = -offset - np.minimum(slopes * lower, slopes * upper).sum(axis=0)
    room += _SAFETY * (abs(offset) + (abs(slopes) * magnitude).sum(axis=0)) + 1e-300
    reach = np.where(np.isfinite(room), room / abs(slopes), np.inf)
    reach = np.where(room < 0, -np.inf, reach + _SAFETY * (magnitude + reach))
    low = np.where(slopes <= 0, np.fmax(lower, upper - reach), lower)
    return low, np.where(slopes >= 0, np.fmin(upper, lower + reach), upper)


def _volume_ratio(inner: Bounds, outer: Bounds) -> Array:
    widths = outer.upper - outer.lower
    ratios: Array = np.where(widths > 0, (inner.upper - inner.lower) / widths, 1).prod(axis=0)
    return ratios
