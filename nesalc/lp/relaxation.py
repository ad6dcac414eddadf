"""The triangle relaxation of a ReLU circuit as a linear program, solved again and again as bounds change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nesalc import ops
from nesalc.bounds.circuit import Circuit, Stage
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.build import RELU
from nesalc.ir.exact import Array
from nesalc.lp.program import Draft, LinearProgram
from nesalc.outcome import Budget

_STIFF = 2.0**-7


class Solution(NamedTuple):
    margin: float  # The least that the largest row can be, as HiGHS sees it.
    variables: Array
    arguments: Array  # Of each ReLU, like the rest.
    results: Array
    losses: Array  # What the chords that hold for the ReLU cost the margin.


class TriangleProgram:
    """A *gate* is a ReLU's argument or, after all those, the gap between the arguments of two twin ReLUs.

    Each has bounds, and chords that lie above `relu` on them. The results of twins differ by at most
    `relu(gap)` one way and `relu(gap) - gap` the other, so a gap has two chords.
    """

    def __init__(self, circuit: Circuit, bounds: Sequence[Bounds], errors: Sequence[Array], rows: Array) -> None:
        draft, stages = Draft(), circuit.stages[:-1]
        arguments = [draft.add_columns(lower[:, 0], upper[:, 0]) for lower, upper in bounds[:-1]]
        relus = [index for index, stage in enumerate(stages) if stage.operator is not None]
        assert all(stages[index].rectifies for index in relus), "it would take another operator for a ReLU"
        results = arguments.copy()
        for index in relus:
            results[index] = draft.add_columns(*(side[:, 0].clip(min=0) for side in bounds[index]))
        for index, stage in enumerate(stages[1:], 1):
            equations = _add_sums(draft, stage, np.arange(stage.size), results, errors[index], is_equation=True)
            draft.add_entries(equations, arguments[index], -1.0)
        goals = _add_sums(draft, circuit.stages[-1], rows, results, errors[-1], is_equation=False)
        self._is_soft = _reads_a_neuron(circuit.stages[-1])[rows]
        self._softness = draft.soften(goals[self._is_soft])
        self._goals, self._rows, self._biases = goals, rows, circuit.stages[-1].bias[rows, 0]
        self._ceilings = np.zeros(len(rows))

        self._variables = arguments[0]
        self._arguments, self._results = (_joined([part[i] for i in relus]) for part in (arguments, results))
        self._twins = _pairs_of_equals(_joined([stages[index].labels for index in relus]))
        self._add_gates(draft, Bounds(*(_joined([bounds[i][side][:, 0] for i in relus]) for side in (0, 1))))
        self._program = LinearProgram(draft)
        self._apply(np.arange(len(self._gates)))

    def _add_gates(self, draft: Draft, bounds: Bounds) -> None:
        (first, second), (lower, upper) = self._twins, bounds
        self._floors = _add_differences(draft, self._results, self._arguments, 0.0, np.inf)
        least_gaps = np.nextafter(lower[second] - upper[first], -np.inf)
        greatest_gaps = np.nextafter(upper[second] - lower[first], np.inf)
        gaps = draft.add_columns(least_gaps, greatest_gaps)
        draft.add_entries(_add_differences(draft, self._arguments[second], self._arguments[first], 0, 0), gaps, -1.0)
        self._gates = np.append(self._arguments, gaps)
        self.first_bounds = self.bounds = Bounds(np.append(lower, least_gaps), np.append(upper, greatest_gaps))

        own = draft.add_rows(len(self._results), -np.inf, np.inf)
        draft.add_entries(own, self._results, 1.0)
        rising = _add_differences(draft, self._results[second], self._results[first], -np.inf, np.inf)
        falling = _add_differences(draft, self._results[first], self._results[second], -np.inf, np.inf)
        draft.add_entries(falling, self._arguments[second], 1.0)
        draft.add_entries(falling, self._arguments[first], -1.0)
        self._chords = np.concatenate([own, rising, falling])
        self._chord_gates = np.append(np.arange(len(self._gates)), len(own) + np.arange(len(gaps)))
        self._slopes = draft.add_entries(self._chords, self._gates[self._chord_gates], 0.0)
        self._chord_spans = Bounds(np.full(len(self._gates), np.inf), np.full(len(self._gates), -np.inf))

    def set_ceilings(self, ceilings: Array) -> None:
        """Hold each row to its element of this column, in place of zero."""
        changed = ceilings[self._rows, 0] != self._ceilings
        if changed.any() and not self._ceilings.any():
            # The rows that fall are an objective, so the margin is to be theirs.
            stiff = self._softness[~changed[self._is_soft]]
            self._program.set_entries(stiff, np.full(len(stiff), -_STIFF))
        self._ceilings = ceilings[self._rows, 0]
        sides = np.nextafter(self._ceilings - self._biases, np.inf)
        self._program.set_upper_sides(self._goals[changed], sides[changed])

    def restrict(self, bounds: Bounds) -> None:
        """Give the gates these bounds, which lie within the first ones."""
        changed = np.flatnonzero((bounds.lower != self.bounds.lower) | (bounds.upper != self.bounds.upper))
        self.bounds = bounds
        self._apply(changed)

    def _apply(self, gates: Array) -> None:
        lower, upper = self.bounds.lower[gates], self.bounds.upper[gates]
        is_relu = gates < len(self._results)
        self._program.set_columns(self._gates[gates], lower, upper)
        relus, low, high = gates[is_relu], lower[is_relu], upper[is_relu]
        self._program.set_columns(self._results[relus], low.clip(min=0), high.clip(min=0))
        self._program.set_upper_sides(self._floors[relus], np.where(low >= 0, 0, np.inf))
        # A decided ReLU keeps a chord that covers it, since a change to the matrix costs HiGHS its factorisation.
        spans = Bounds(self._chord_spans.lower[gates], self._chord_spans.upper[gates])
        is_covered = is_relu & ((lower >= 0) | (upper <= 0)) & (spans.lower <= lower) & (upper <= spans.upper)
        stale = gates[~is_covered & ((spans.lower != lower) | (spans.upper != upper))]
        if len(stale):
            self._draw_chords(stale)

    def _draw_chords(self, gates: Array) -> None:
        for drawn, side in zip(self._chord_spans, self.bounds, strict=True):
            drawn[gates] = side[gates]
        chords = np.flatnonzero(np.isin(self._chord_gates, gates))
        spans = Bounds(*(side[self._chord_gates[chords]] for side in self.bounds))
        _, chord = ops.primitive(RELU).relax(Arrays(), spans).planes()
        self._program.set_entries(self._slopes[chords], -chord.slope)
        self._program.set_upper_sides(self._chords[chords], chord.offset)

    def solve(self, budget: Budget) -> tuple[bool, Solution | None]:
        """Whether some row is provably positive throughout and, if not, the point that HiGHS finds worst."""
        is_closed, optimum = self._program.least_margin(budget)
        if is_closed or optimum is None:
            return is_closed, None
        values, (lower, upper), count = optimum.values, self.bounds, len(self._results)
        heights = np.where((lower < 0) & (upper > 0), -lower * upper / (upper - lower), 0)
        prices = np.bincount(self._chord_gates, abs(optimum.prices[self._chords]) + 1e-6, len(heights))
        losses = heights * prices
        shared = np.bincount(np.concatenate(self._twins), np.tile(losses[count:], 2), count)
        parts = values[self._variables], values[self._arguments], values[self._results]
        return False, Solution(float(values[0]), *parts, losses[:count] + shared)

    def tighten(self, budget: Budget) -> bool:
        """Minimise and maximise each gate where no row exceeds zero. False if there is no such point."""
        # Layer by layer, so a ReLU's twin and their gap come right after it.
        first, second = self._twins
        ranks = np.append(np.arange(len(self._results)), first)
        ranks[second] = first
        return all(self._tighten(gate, sign, budget) for gate in np.argsort(ranks, kind="stable") for sign in (1, -1))

    def _tighten(self, gate: int, sign: int, budget: Budget) -> bool:
        lower, upper = (side.copy() for side in self.bounds)
        if gate < len(self._results) and not lower[gate] < 0 < upper[gate]:
            return True
        least = self._program.least(self._gates[gate], sign, budget)
        if sign > 0:
            lower[gate] = max(lower[gate], least)
        else:
            upper[gate] = min(upper[gate], -least)
        if lower[gate] > upper[gate]:
            return False
        self.restrict(Bounds(lower, upper))
        return True


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([np.zeros(0, int), *parts])


def _add_sums(
    draft: Draft, stage: Stage, chosen: Array, results: list[Array], errors: Array, is_equation: bool
) -> Array:
    """Rows that hold the chosen neurons' arguments at zero, or else at most zero."""
    sides = -stage.bias[chosen, 0]
    places = np.full(stage.size, -1)
    places[chosen] = draft.add_rows(len(chosen), sides if is_equation else -np.inf, sides, errors[chosen, 0])
    for source, linear_map in stage.links:
        neurons, columns, values = linear_map.entries()
        used = places[neurons] >= 0
        draft.add_entries(places[neurons[used]], results[source][columns[used]], values[used])
    return places[chosen]


def _add_differences(draft: Draft, plus: Array, minus: Array, lower: float, upper: float) -> Array:
    rows = draft.add_rows(len(plus), lower, upper)
    draft.add_entries(rows, plus, 1.0)
    draft.add_entries(rows, minus, -1.0)
    return rows


def _reads_a_neuron(stage: Stage) -> Array:
    """The other rows are plain constraints on the variables, and a margin on them would only blur the optimum."""
    reads = np.zeros(stage.size, dtype=bool)
    for source, linear_map in stage.links:
        if source:
            reads[linear_map.entries()[0]] = True
    return reads


def _pairs_of_equals(labels: Array) -> tuple[Array, Array]:
    """Each position whose label has occurred before, as the second, with the label's first position."""
    _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
    seconds = np.flatnonzero((firsts[groups] != np.arange(len(labels))) & (labels >= 0))
    return firsts[groups[seconds]], seconds
