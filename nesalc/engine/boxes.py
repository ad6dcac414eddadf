"""Branch and bound on the variables, for problems that have few."""

from dataclasses import dataclass

import numpy as np

from nesalc.analysis.interval import batch_intervals
from nesalc.analysis.region import box_from_rows
from nesalc.bounds.circuit import Circuit
from nesalc.bounds.sweep import Sweep
from nesalc.engine.attack import Attack
from nesalc.engine.cases import Cases
from nesalc.engine.frontier import Branches, Search
from nesalc.engine.problem import Problem
from nesalc.engine.steps import Open, Refuted, Step
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds, in_singles
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

_BATCH_OF_A_STAGE, _BATCH_OF_ALL = 32_000, 2**20  # Neurons in all boxes together: for the cache, and for the memory.
_COARSEST_SINGLE = 3e-5  # A circuit whose sums can lose more starts in double precision.
_WORK_PER_PROBE = 0.1
_STRAIGHT = 1e-3  # Over so short a stretch, a curve loses less to its bend than to single precision.
_ROUNDING_SHARE = 0.25  # A branch turns to double precision once rounding is this much of what it lacks.
_SLOPE_WEIGHT = 0.1  # The bound's own slope chooses a split only where the relaxations lose little.


@dataclass
class Boxes(Branches):
    lower: Array  # [variables, branches]
    upper: Array
    known_lower: Array  # The parent's bounds on all stages' arguments.
    known_upper: Array
    is_open: Array  # [cases, branches]
    depth: Array
    is_single: Array  # Whether single precision still serves.


class BoxSearch(Search[Boxes]):
    shares_are_volumes = True
    deepest = 200

    def __init__(
        self, problem: Problem, circuit: Circuit, attack: Attack, device: str, bounds: list[Bounds] | None = None
    ) -> None:
        """`bounds` are known of the circuit's stages in the whole box."""
        self.name = "boxes" if circuit is problem.circuit or bounds else "boxes of twins"
        self._problem, self._attack = problem, attack
        self._circuits = {single: circuit.to(Arrays(device, single)) for single in (True, False)}
        self._ends = np.cumsum([stage.size for stage in circuit.stages])
        anything, is_open = np.full((self._ends[-1], 1), np.inf), np.ones((len(problem.cases), 1), bool)
        known = in_singles(
            Bounds(*map(np.vstack, zip(*bounds, strict=True))) if bounds else Bounds(-anything, anything)
        )
        is_single = np.array([max(self._circuits[True].rounding) < _COARSEST_SINGLE])
        root = Boxes(np.ones(1), np.full(1, -np.inf), *problem.box, *known, is_open, np.zeros(1), is_single)
        widest = max(stage.size for stage in circuit.stages)
        batch = min(_BATCH_OF_A_STAGE // widest, _BATCH_OF_ALL // int(self._ends[-1]))
        super().__init__(root, max(8, batch * Arrays(device).batch_scale))

    def run(self, budget: Budget, amount: float) -> Step:
        """Depth first can stay long in a part that barely holds, so the attack looks at all that is open."""
        step = super().run(budget, amount)
        if isinstance(step, Open) and self._stack and self._attack.is_on:
            parts = Bounds(*map(np.hstack, zip(*((each.lower, each.upper) for each in self._stack), strict=True)))
            for _ in range(int(amount / _WORK_PER_PROBE)):
                if found := self._attack.search_among(parts, self._problem.box):
                    return found
        return step

    def expand(self, branches: Boxes, budget: Budget) -> Boxes | Refuted:
        circuit = self._circuits[bool(branches.is_single.mean() > 0.5)]
        # Choosing branches leaves their arrays in column order, which every array of the sweep would inherit.
        lower, upper, *wholes = map(
            np.ascontiguousarray, (branches.lower, branches.upper, branches.known_lower, branches.known_upper)
        )
        arrays, cases, box = circuit.arrays, self._problem.cases, Bounds(lower, upper)
        sides = (np.split(side, self._ends[:-1]) for side in wholes)
        sweep = Sweep(circuit, box, budget, [Bounds(*map(arrays.put, each)) for each in zip(*sides, strict=True)])

        wanted = np.union1d(cases.common, cases.own[branches.is_open.any(axis=1)])
        losses: dict[int, Array] = {}
        linear = sweep.rows(arrays.put_indices(wanted[:, None].repeat(sweep.batch, axis=1)), losses)
        slopes, offset, least = (arrays.get(part).astype(np.float64) for part in linear)
        rows = arrays.get(sweep.bounds[-1].lower).astype(np.float64)
        rows[wanted] = np.maximum(rows[wanted], least)
        if (lost := np.flatnonzero(~np.isfinite(rows[wanted]).all(axis=0))).size:
            rows[:, lost] = np.fmax(rows[:, lost], self._interval_rows(box.lower[:, lost], box.upper[:, lost]))
        margins = np.where(branches.is_open, cases.margins(rows), np.inf)
        offset, least = cases.excess(offset, wanted), cases.excess(least, wanted)
        clipped, still_open = self._clip(box, wanted, slopes, offset, ~(margins > 0))

        # The worst case is closed by its best row.
        worst: Array = np.where(still_open, margins, np.inf).argmin(axis=0)
        members = cases.members(worst, len(rows))[wanted]
        guide, everyone = np.argmax(np.where(members, least, -np.inf), axis=0), np.arange(sweep.batch)
        alive, slope = np.flatnonzero(still_open.any(axis=0)), slopes[:, guide, everyone]
        if len(alive):
            lower, upper = clipped.lower[:, alive], clipped.upper[:, alive]
            points = np.hstack([np.where(slope[:, alive] > 0, lower, upper), (lower + upper) / 2])
            if found := self._attack.try_points(points, self._problem.box):
                return found
        costs = {index: arrays.get(loss)[:, guide, everyone] for index, loss in losses.items()}
        variables, margin = self._split_scores(sweep, costs, slope, clipped.width).argmax(0), margins[worst, everyone]
        known = Bounds(*(np.concatenate([arrays.get(bounds[side]) for bounds in sweep.bounds]) for side in (0, 1)))
        survivors = Boxes(
            branches.share * np.where(box.width > 0, clipped.width / box.width, 1).prod(axis=0),
            np.maximum(branches.bound, margin),
            *clipped,
            *in_singles(known),
            still_open,
            branches.depth + 1,
            branches.is_single & (_rounding_cost(sweep, costs) < -_ROUNDING_SHARE * margin) & np.isfinite(margin),
        )
        alive = alive[np.argsort(-survivors.bound[alive])]
        return self._halve(survivors, alive, variables[alive])

    def _interval_rows(self, lower: Array, upper: Array) -> Array:
        """Next to a pole there are no planes, but intervals may still know one side."""
        rows, variables = self._problem.stated_rows, self._problem.substitution.variables
        self._problem.circuit.charge(8 * lower.shape[1], calls=150)
        return batch_intervals([rows], {variables: Bounds(lower, upper)})[rows].lower

    def _clip(self, box: Bounds, wanted: Array, slopes: Array, offset: Array, is_open: Array) -> tuple[Bounds, Array]:
        return clip_to_cases(self._problem.cases, box, wanted, slopes, offset, is_open)

    def _split_scores(self, sweep: Sweep, costs: dict[int, Array], slope: Array, width: Array) -> Array:
        scores = split_scores(sweep, costs, slope, width)
        # Where the scores say nothing, the widest variable is split.
        return np.where(scores.max(axis=0) > 0, scores, width / (self._problem.box.width + 1e-300))

    def _halve(self, branches: Boxes, parents: Array, variables: Array) -> Boxes:
        lower, upper = branches.lower[variables, parents], branches.upper[variables, parents]
        middle = lower / 2 + upper / 2
        splittable = (lower < middle) & (middle < upper) & (branches.depth[parents] < self.deepest)
        self.give_up(branches, parents[~splittable])
        parents, variables, middle = parents[splittable], variables[splittable], middle[splittable]
        children, first = branches.take(parents.repeat(2)), 2 * np.arange(len(parents))
        children.upper[variables, first] = children.lower[variables, first + 1] = middle
        children.share /= 2
        return children


def clip_to_cases(
    cases: Cases, box: Bounds, wanted: Array, slopes: Array, offset: Array, is_open: Array
) -> tuple[Bounds, Array]:
    """Shrink each box to where the linear bounds of some open case can all be at most zero."""
    common = np.searchsorted(wanted, cases.common)
    own = np.searchsorted(wanted, cases.own).clip(max=len(wanted) - 1)
    lower, upper = box
    for _ in range(2):
        each = Bounds(lower[:, None], upper[:, None])
        low, high = box_from_rows(slopes, offset, each, lambda terms: terms.sum(axis=0), len(slopes))
        case_low = np.maximum(low[:, own].max(axis=2), low[:, common].max(axis=1, initial=-np.inf)[:, None])
        case_high = np.minimum(high[:, own].min(axis=2), high[:, common].min(axis=1, initial=np.inf)[:, None])
        is_open = is_open & ~(case_low > case_high).any(axis=0)
        survives = is_open.any(axis=0)
        lower = np.where(survives, np.where(is_open, case_low, np.inf).min(axis=1), lower)
        upper = np.where(survives, np.where(is_open, case_high, -np.inf).max(axis=1), upper)
    return Bounds(lower, upper), is_open


def split_scores(sweep: Sweep, costs: dict[int, Array], slope: Array, width: Array) -> Array:
    """Share out what each neuron's planes lose among the variables, by how far each moves the neuron."""
    arrays, everyone = sweep.circuit.arrays, np.arange(sweep.batch)
    scores: Array = _SLOPE_WEIGHT * abs(slope) * width
    for index, loss in costs.items():
        stage = sweep.circuit.stages[index]
        index, loss = index if stage.twin is None else stage.twin, np.tile(loss, (stage.arity, 1))
        if sweep.free is not None and index in sweep.forms:
            forms = sweep.forms[index]
            shares = arrays.xp.einsum(
                "nvb,nb->vb", abs(forms.terms[:, 1:]), arrays.put(loss) / (forms.reach + arrays.precision.tiny)
            )
            scores[arrays.get(sweep.free), everyone] += arrays.get(shares)
        elif index in sweep.slopes:
            neurons, slopes = map(arrays.get, sweep.slopes[index])
            reach = slopes * width[:, None]
            scores += np.einsum("vkb,kb->vb", reach, loss[neurons, everyone] / (reach.sum(axis=0) + 1e-300))
        elif stage.operator is not None:
            scores += _direct_shares(sweep.circuit, index, loss, width)
    return np.nan_to_num(scores, posinf=0)


def _direct_shares(circuit: Circuit, index: int, loss: Array, width: Array) -> Array | float:
    arrays = circuit.arrays
    for source, linear_map in circuit.stages[index].links:
        if source == 0:
            reach = linear_map.magnitude.push(arrays.put(width)) + arrays.precision.tiny
            return width * arrays.get(linear_map.magnitude.pull(arrays.put(loss) / reach))
    return 0.0


def _rounding_cost(sweep: Sweep, costs: dict[int, Array]) -> Array:
    """What the bound loses at neurons that are linear, which is rounding alone."""
    get = sweep.circuit.arrays.get
    total: Array = get(sweep.errors[-1]).max(axis=0)
    for index, cost in costs.items():
        if (enclosure := sweep.enclosures.get(index)) is not None:
            cost = cost * get(enclosure.instability() <= _STRAIGHT * (not sweep.circuit.stages[index].rectifies))
        total = total + cost.sum(axis=0)
    return total
