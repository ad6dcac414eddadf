"""The auditor's stages as a circuit of the engine, whose optimised planes and multipliers then become hints."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from nesalc import ops
from nesalc.audit.bound import Hints
from nesalc.audit.maps import Map
from nesalc.audit.model import Model
from nesalc.audit.tree import Visit
from nesalc.bounds import maps
from nesalc.bounds.circuit import Circuit, Link, Stage
from nesalc.bounds.dual import Pace, Trace
from nesalc.bounds.root import Root, reduced
from nesalc.certify.balls import BallRow
from nesalc.certify.sweep import columns_at_once, instability
from nesalc.certify.work import RecordedVisit
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.outcome import Budget

NO_LIMIT = Budget(math.inf)  # The caller stops asking for steps when its time is up.

_SMALLEST_TURN = 1e-5  # Relative to the slope. Less is the rounding of single precision.


@dataclass(frozen=True)
class Mirror:
    root: Root  # With exactly the auditor's intervals: a tighter one would close leaves that the auditor cannot.
    places: list[int]  # For each stage of the circuit, the auditor's stage.
    elements: list[Array]  # And the positions of its argument in that stage's.

    @staticmethod
    def of(state: Visit, ball: BallRow | None) -> Mirror:
        """For one branch, without operators for the stable neurons if that makes a pass cheaper."""
        model, circuit = state.model, _circuit(state.model, ball)
        places, kept = list(range(model.rows + 1)), {}
        for place in places:
            if (stage := model.stages[place]).operator is not None:
                kept[place] = np.flatnonzero((instability(state, place) > 0).reshape(-1, stage.results).any(0))
        if ball is not None:
            kept[ball.place] = np.zeros(0, int)
        whole = Mirror._on(circuit, state, places, [np.arange(stage.size) for stage in circuit.stages])
        smaller = reduced(whole.root.sweep, kept, NO_LIMIT)
        return whole if smaller is None else Mirror._on(smaller.circuit, state, smaller.places, smaller.elements)

    @staticmethod
    def _on(circuit: Circuit, state: Visit, places: list[int], elements: list[Array]) -> Mirror:
        bounds = [
            Bounds(state.lower[place][at], state.upper[place][at]) for place, at in zip(places, elements, strict=True)
        ]
        root = Root.of(circuit, bounds[0], "cpu", NO_LIMIT, bounds, tighten=False)
        root.bounds[:] = bounds
        return Mirror(root, places, elements)

    def hints(self, state: Visit, trace: Trace, pushes: Mapping[int, Array]) -> Hints:
        """The trace's columns, and those of the pushes, are the columns or else the branches of a step."""
        turns, shape = {}, (-1, 1) if state.count == 1 else (1, state.count)
        for index, plane in trace.planes.items():
            place, stage = self.places[index], self.root.circuit.stages[index]
            lines, neurons = state.lines(place), self.elements[index][: stage.results]
            sides = np.sign(trace.coefficients[index])
            default = lines.slope[:, neurons, 0] - sides * lines.slope_spread[:, neurons, 0]
            amounts = plane.slope.reshape(stage.arity, stage.results, -1) - default
            amounts[~(abs(amounts * sides) > _SMALLEST_TURN * abs(default))] = 0
            if (used := amounts.any((0, 2))).any():
                turns[place] = neurons[used], in_few_bits(amounts[:, used]).reshape(stage.arity, used.sum(), *shape)
        sparse = {}
        for index, amounts in pushes.items():
            if (used := amounts.any(1)).any():
                sparse[self.places[index]] = self.elements[index][used], amounts[used].reshape(used.sum(), *shape)
        return Hints(turns, sparse)

    def goals(self, index: int, elements: Array, model: Model) -> Array:
        """As `Root.both_signs` has them."""
        own, stage = self.elements[index][elements], model.stages[self.places[index]]
        own = own if stage.originals is None else stage.originals[own]
        return np.append(own, own + stage.size)[:, None]

    def tighten(self, visit: RecordedVisit, pace: Pace) -> Iterator[None]:
        """Bound each unstable value again, with planes tilted for it alone."""
        root, state = self.root, visit.state
        step = max(1, min(max(8, root.circuit.chunk // 4), columns_at_once(state)))
        for index in list(root.unstable)[1:]:
            place, own = self.places[index], self.elements[index]
            unstable = root.circuit.stages[index].distinct(np.flatnonzero(instability(state, place)[own, 0] > 0))
            for chosen in np.split(unstable, range(step, len(unstable), step)) if len(unstable) else ():
                dual = root.rough_dual(root.bounds, {}, {index: root.both_signs(index, chosen)})
                trace = dual.trace(dual.ascend(dual.first_setting(), pace)[0])
                visit.narrow(place, self.goals(index, chosen, state.model), self.hints(state, trace, {}))
                yield
            root.bounds[index] = Bounds(state.lower[place][own], state.upper[place][own])


def in_few_bits(values: Array) -> Array:
    """Half precision, if the values are well within its range."""
    return values.astype(np.float16 if 1e-2 < abs(values).max(initial=0) < 1e4 else np.float32)


def _circuit(model: Model, ball: BallRow | None) -> Circuit:
    stages = []
    for stage in model.stages[: model.rows + 1]:
        links = tuple(Link(source, _map(link)) for source, link in stage.links)
        operator = None if stage.op is None else ops.primitive(stage.op)
        stages.append(Stage(links, stage.bias, operator, originals=stage.originals))
    return Circuit(tuple(stages), ball=None if ball is None else ball.for_engine(model.stages[0].size))


def _map(link: Map) -> maps.LinearMap:
    if link.geometry is not None:
        return maps.Convolution(link.weight, link.geometry, link.transposed, Arrays())
    return maps.Matrix(link.weight) if link.is_dense else maps.SparseMatrix(link.weight, Arrays())
