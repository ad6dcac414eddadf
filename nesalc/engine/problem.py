"""One region of a query, prepared for the searches."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nesalc.bounds.circuit import Circuit, build_circuit
from nesalc.bounds.maxima import bounds_through_maxima
from nesalc.bounds.sweep import Bounds
from nesalc.bounds.twins import kin_of, with_differences
from nesalc.engine.cases import Cases, cases_of
from nesalc.engine.chart import Chart
from nesalc.engine.implied import implied_box
from nesalc.ir import graph
from nesalc.ir.box import Box
from nesalc.ir.evaluate import evaluate, evaluate_exactly
from nesalc.ir.exact import Array
from nesalc.ir.expand import expand
from nesalc.ir.nodes import Node, Term
from nesalc.ir.query import Point, Query
from nesalc.replay.confirm import as_point, confirm, snap_into, witness_near

# A step this far towards the box's middle keeps rounded sums of variables inside their bounds.
_INWARD = 2.0**-14


class Found(Exception):
    """Ends every search at once, with a confirmed counterexample."""

    def __init__(self, witness: Point) -> None:
        self.witness = witness


@dataclass(frozen=True, eq=False)
class Problem:
    """Is there a point of the box at which all rows of some case are at most zero?"""

    query: Query
    region: Box  # On the query's own inputs.
    chart: Chart
    stated_rows: Node
    cases: Cases

    @staticmethod
    def of(query: Query, region: Box, chart: Chart) -> Problem:
        return Problem(query, region, chart, *cases_of(chart.rest))

    @cached_property
    def rows(self) -> Node:
        """In affine maps and activations alone."""
        return graph.rewrite([self.stated_rows], expand)[0]

    @cached_property
    def box(self) -> Bounds:
        """As columns. A variable that no row reads needs no more than one value."""
        lower, upper = implied_box(self.chart)
        idle = ~(np.isfinite(lower) & np.isfinite(upper))
        if idle.any():
            idle &= ~self._read
        value = np.clip(0, lower, upper)
        return Bounds(np.where(idle, value, lower)[:, None], np.where(idle, value, upper)[:, None])

    @property
    def _read(self) -> Array:
        read = np.zeros(self.chart.variables.size, dtype=bool)
        for stage in self.circuit.stages:
            for source, operator in stage.links:
                if source == 0:
                    read |= operator.magnitude.pull(np.ones((stage.size, 1)))[:, 0] != 0
        return read

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.box).all())

    @cached_property
    def _circuit_and_places(self) -> tuple[Circuit, dict[Term, int]]:
        return build_circuit(self.chart.variables, self.rows, kin_of(self.rows))

    @property
    def circuit(self) -> Circuit:
        return self._circuit_and_places[0]

    @cached_property
    def known(self) -> list[Bounds] | None:
        """Bounds on the circuit's stages that it would not find itself."""
        return bounds_through_maxima(self.chart.variables, self.stated_rows, self.box, *self._circuit_and_places)

    @cached_property
    def differential(self) -> Circuit | None:
        """The same rows with twin calls bounded by their difference, if there are any."""
        rows = with_differences(self.rows)
        return None if rows is None else build_circuit(self.chart.variables, rows)[0]

    def offer(self, values: Array) -> None:
        """Raise `Found` if a counterexample lies at or next to these values of the variables."""
        chart, query = self.chart, self.query
        candidates = [values]
        if chart.inputs != chart.variables or len(self.cases.common) > 1:
            lower, upper = (np.where(np.isfinite(side[:, 0]), side[:, 0], values) for side in self.box)
            candidates.append(values + _INWARD * ((lower + upper) / 2 - values))
        for candidate in candidates:
            inputs = evaluate([chart.inputs], {chart.variables: candidate[:, None]})[chart.inputs][:, 0]
            if (witness := witness_near(query, self.region, inputs)) is not None:
                raise Found(witness)
        if chart.inputs != chart.variables:
            exact: dict[Term, Any] = {chart.variables: snap_into(chart.box, values, np.float64)}
            evaluate_exactly([chart.inputs], exact)
            if confirm(query, witness := as_point(query.inputs, exact[chart.inputs])):
                raise Found(witness)
