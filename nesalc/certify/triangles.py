"""The triangle relaxation of the auditor's stages as a linear program, and its prices as hints."""

from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy import sparse

from nesalc.audit.bound import Hints
from nesalc.audit.operators import Relu
from nesalc.audit.tree import Visit
from nesalc.certify.sweep import columns_at_once
from nesalc.ir.exact import Array

_OPTIONS = {"output_flag": False, "presolve": "off", "solver": "simplex", "threads": 1, "simplex_scale_strategy": 1}
_DUAL_SIMPLEX, _PRIMAL_SIMPLEX = 1, 4
_LEAST_MARGIN = -1e9
_NEGLIGIBLE = 1e-10  # Of the largest price.
_FEW_LIVE_NEURONS = 400  # Up to here, it is worth asking whether stable neurons are better left as they are.


class Unfolded:
    """The unstable ReLUs' arguments and the constraints, as linear functions of the variables and those ReLUs.

    `neurons` and `constraints` hold the auditor's numbers of these values. The matrix has a row for each.
    """

    def __init__(self, root: Visit) -> None:
        model = self.model = root.model
        self._root, starts = root, np.array(model.starts)
        self.lower, self.upper = np.vstack(root.lower)[:, 0], np.vstack(root.upper)[:, 0]
        stage_of = np.repeat(np.arange(len(model.stages)), np.diff(starts))
        is_relu = np.array([stage.operator is not None for stage in model.stages])[stage_of]
        is_gap = is_relu & (stage_of > model.rows)
        is_fact = np.array([np.isscalar(s.highest) and s.highest == 0 for s in model.stages])[stage_of]
        self.constraints = np.flatnonzero((stage_of == model.rows) | is_fact)
        is_live = is_relu & (self.upper > 0) | is_gap
        # Multiplying a stable neuron out saves a row, but behind a narrow layer it fills all others.
        choices = [is_live & (self.lower < 0) | is_gap, *([is_live] if is_live.sum() <= _FEW_LIVE_NEURONS else [])]
        options = [(np.flatnonzero(each), *self._multiplied_out(np.flatnonzero(each))) for each in choices]
        self.neurons, self.matrix, self.bias = min(options, key=lambda option: option[1].nnz)
        self.stage_of, self.starts, self.is_gap = stage_of, starts, is_gap[self.neurons]
        self.places = [(int(stage_of[value]), int(value - starts[stage_of[value]])) for value in self.neurons]
        positions = np.full(len(stage_of), -1)
        positions[self.neurons] = np.arange(len(self.neurons))
        # The stage after a gap's ReLU states a fact, whose first two links are the twins.
        gaps = [place for place, is_one in zip(self.places, self.is_gap, strict=True) if is_one]
        twins = [[starts[source] + at for source, _ in model.stages[place + 1].links[:2]] for place, at in gaps]
        self.twins_of_gaps = positions[np.array(twins, int).reshape(-1, 2)]
        # Layer by layer, so that a ReLU's twin and their gap come right after it.
        ranks = np.arange(len(stage_of))
        for gap, (second, first) in zip(self.neurons[self.is_gap], twins, strict=True):
            ranks[[gap, second]] = first
        self.order = np.argsort(ranks[self.neurons], kind="stable")

    def _multiplied_out(self, neurons: Array) -> tuple[Any, Array]:
        model, root, blocks, biases = self.model, self._root, [], []
        starts, values, step = model.starts, np.append(neurons, self.constraints), columns_at_once(root)
        is_kept = np.isin(np.arange(starts[-1]), neurons)
        for first in range(0, len(values), step):
            chosen = values[first : first + step]
            units = sparse.csr_array(
                (np.ones(len(chosen)), (chosen, np.arange(len(chosen)))), (starts[-1], len(chosen))
            )
            pending, bias, kept = dict[int, Array](), np.zeros(len(chosen)), []
            for place in range(len(model.stages) - 1, 0, -1):
                stage, part = model.stages[place], slice(starts[place], starts[place + 1])
                if place not in pending and not units[part].nnz:
                    kept.append(np.zeros((is_kept[part].sum(), len(chosen))))
                    continue
                weights = pending.pop(place) if place in pending else np.zeros((stage.size, len(chosen)))
                kept.append(weights[is_kept[part]])
                if stage.operator is not None:
                    weights *= ~is_kept[part, None] & (root.lower[place] >= 0)
                weights += units[part].toarray()
                bias += stage.bias.sum(1) @ weights
                for source, link in stage.links:
                    pending[source] = pending.get(source, 0) + link.pull(weights)
            on_variables = pending.get(0, np.zeros((starts[1], len(chosen))))
            blocks.append(sparse.csr_array(np.vstack([on_variables, *reversed(kept)]).T))
            biases.append(bias)
        return sparse.vstack(blocks, format="csr"), np.concatenate(biases)


class Optimum(NamedTuple):
    value: float  # Infinite if the program has no solution, and minus infinity if HiGHS fails.
    prices: list[Array]  # Candidates for λ.
    excess: Array | None = None  # How far each result lies above its ReLU.
    chord_prices: Array | float = 0.0


class Triangles:
    """Columns: the variables, the results, the arguments, a margin. Rows: equations, constraints, floors, chords."""

    def __init__(self, unfolded: Unfolded, case: int) -> None:
        model, count = unfolded.model, len(unfolded.neurons)
        self.unfolded, self._count, self._variables = unfolded, count, model.stages[0].size
        is_row = unfolded.stage_of[unfolded.constraints] == model.rows
        members = unfolded.starts[model.rows] + np.append(model.common, model.own[case])
        used = ~is_row | np.isin(unfolded.constraints, members)
        rows = np.append(np.arange(count), count + np.flatnonzero(used))
        self._values, self._matrix = np.append(unfolded.neurons, unfolded.constraints[used]), unfolded.matrix[rows]
        self._on_results = self._matrix[:, self._variables :].T.tocsr()
        # A margin on plain constraints on the variables would only blur the optimum.
        is_soft = np.append(np.zeros(count, bool), is_row[used]) & (abs(self._on_results).sum(0) > 0)
        is_soft = is_soft if is_soft.any() else np.append(np.zeros(count, bool), is_row[used])
        self.lower, self.upper = unfolded.lower[unfolded.neurons], unfolded.upper[unfolded.neurons]
        own = sparse.eye_array(count, self._variables + count, k=self._variables)
        blocks = [
            [self._matrix, -sparse.eye_array(len(rows), count), sparse.csr_array(-1.0 * is_soft[:, None])],
            [own, -sparse.eye_array(count), None],
            [own, -sparse.eye_array(count), None],
        ]
        sides, free = -unfolded.bias[rows], np.full(count, np.inf)
        row_lower = np.concatenate([sides[:count], np.full(len(rows) - count, -np.inf), np.zeros(count), -free])
        box = unfolded.lower[: self._variables], unfolded.upper[: self._variables]
        self._highs = _load(
            sparse.block_array(blocks, format="csr"), row_lower, np.concatenate([sides, free, free]), box
        )
        self._margin, self._chord_ends = self._variables + 2 * count, np.full((2, count), np.nan)
        self._apply(np.arange(count))

    def restrict(self, lower: Array, upper: Array) -> None:
        changed = np.flatnonzero((lower != self.lower) | (upper != self.upper))
        self.lower, self.upper = lower, upper
        self._apply(changed)

    def _apply(self, neurons: Array) -> None:
        highs, count = self._highs, self._count
        for neuron in neurons.tolist():
            lower, upper = self.lower[neuron], self.upper[neuron]
            result, floor = self._variables + neuron, len(self._values) + neuron
            highs.changeColBounds(result, max(lower, 0), max(upper, 0))
            highs.changeColBounds(result + count, lower, upper)
            highs.changeRowBounds(floor, 0, 0 if lower >= 0 else np.inf)
            # A stable ReLU keeps its chord, since a change to the matrix costs HiGHS its factorisation.
            if lower < 0 < upper and (lower, upper) != tuple(self._chord_ends[:, neuron]):
                self._chord_ends[:, neuron], slope = (lower, upper), upper / (upper - lower)
                highs.changeCoeff(floor + count, result + count, -slope)
                highs.changeRowBounds(floor + count, -np.inf, -slope * lower)

    def least_margin(self) -> Optimum:
        self._highs.changeColBounds(self._margin, _LEAST_MARGIN, np.inf)
        return self._minimise(self._margin, 1, _DUAL_SIMPLEX)

    def least(self, neuron: int, sign: int) -> Optimum:
        """Only the objective changes between these calls, so the last basis is still feasible."""
        self._highs.changeColBounds(self._margin, 0, 0)
        return self._minimise(self._variables + self._count + neuron, sign, _PRIMAL_SIMPLEX)

    def _minimise(self, column: int, sign: int, method: int) -> Optimum:
        highs, count, optimum = self._highs, self._count, Optimum(-np.inf, [])
        highs.setOptionValue("simplex_strategy", method)
        highs.changeColCost(column, sign)
        highs.run()
        if (status := highs.getModelStatus()) == highspy.HighsModelStatus.kOptimal:
            solution = highs.getSolution()
            values, prices = np.asarray(solution.col_value), np.asarray(solution.row_dual)
            results, arguments = values[self._variables : -1].reshape(2, count)
            chords, excess = abs(prices[len(prices) - count :]), results - arguments.clip(min=0)
            optimum = Optimum(sign * values[column], [-prices[: len(self._values)]], excess, chords)
        elif status == highspy.HighsModelStatus.kInfeasible:
            _, has_ray, ray = highs.getDualRay()
            ray = np.asarray(ray)[: len(self._values)]
            optimum = Optimum(np.inf, [-ray, ray] if has_ray else [])
        highs.changeColCost(column, 0)
        return optimum

    def hints(self, prices: Array, goal: int = 0, sign: int = 0) -> Hints:
        """Write each λ as a slope that suits its ReLU times c, plus a push. The auditor adds a goal's own unit."""
        count, stage_of, starts = self._count, self.unfolded.stage_of, self.unfolded.starts
        coefficients, pushes = self._on_results @ prices, prices.copy()
        pushes[goal] -= sign
        below, above = Relu().slopes(self.lower, self.upper)
        is_free = (coefficients > 0) & (self.lower < 0) & (self.upper > 0)
        default = np.where(coefficients > 0, below, above)
        turns = np.where(is_free, (pushes[:count] / coefficients).clip(0, 1) - default, 0).astype(np.float32)
        pushes[:count] -= (default + turns) * coefficients
        pushes[abs(pushes) < _NEGLIGIBLE * abs(prices).max()] = 0

        def by_stage(amounts: Array, shape: tuple[int, ...]) -> dict[int, tuple[Array, Array]]:
            used = np.flatnonzero(amounts)
            values, amounts = self._values[used], amounts[used].astype(np.float32)
            parts = {place: stage_of[values] == place for place in np.unique(stage_of[values]).tolist()}
            return {place: (values[at] - starts[place], amounts[at].reshape(shape)) for place, at in parts.items()}

        return Hints(by_stage(turns, (1, -1, 1, 1)), by_stage(pushes, (-1, 1, 1)))


def _load(matrix: Any, row_lower: Array, row_upper: Array, box: tuple[Array, Array]) -> Any:
    program: Any = highspy.HighsLp()
    program.num_row_, program.num_col_ = matrix.shape
    program.col_cost_, rest = np.zeros(matrix.shape[1]), np.zeros(matrix.shape[1] - len(box[0]))
    program.col_lower_, program.col_upper_ = np.append(box[0], rest), np.append(box[1], rest)
    program.row_lower_, program.row_upper_ = row_lower, row_upper
    program.a_matrix_.format_ = highspy.MatrixFormat.kRowwise
    program.a_matrix_.start_, program.a_matrix_.index_ = matrix.indptr, matrix.indices
    program.a_matrix_.value_ = matrix.data
    highs = highspy.Highs()
    for name, value in _OPTIONS.items():
        highs.setOptionValue(name, value)
    highs.passModel(program)
    return highs
