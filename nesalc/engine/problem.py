"""One region of a query, prepared for the searches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np

from nesalc import ops
from nesalc.analysis.evaluate import evaluate, evaluate_exactly
from nesalc.analysis.region import enclosing_box
from nesalc.bounds.circuit import Ball, Circuit, build_circuit
from nesalc.bounds.maxima import bounds_through_maxima
from nesalc.bounds.twins import twin_labels, with_differences
from nesalc.bounds.windows import Window, without_unread
from nesalc.engine.balls import split_ball, with_ball_boxes
from nesalc.engine.cases import Cases, cases_of
from nesalc.engine.implied import with_norm_boxes, without_excluded_options
from nesalc.engine.steps import Refuted
from nesalc.engine.substitution import Substitution, substitution_for
from nesalc.floats.rounding import Bounds
from nesalc.ir import graph
from nesalc.ir.box import Box, split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, Affine, Formula, Node, Term
from nesalc.ir.query import Point, Query
from nesalc.replay.confirm import as_point, confirm, snap_into, witness_near

# A step this far towards the box's middle keeps rounded sums of variables inside their bounds.
_INWARD = 2.0**-14
_FEW_VARIABLES = 8  # Up to here a ball stays a row, which clips the boxes that are split.


@dataclass(frozen=True, eq=False)
class Problem:
    """Is there a point of the box at which all rows of some case are at most zero?"""

    query: Query
    region: Box  # On the query's own inputs.
    substitution: Substitution
    stated_rows: Node
    cases: Cases
    ball: Ball | None = None  # Only points within it count.

    @staticmethod
    def of(query: Query, region: Formula) -> Problem | None:
        """None if the region is plainly empty."""
        substitution = substitution_for(query.inputs, with_ball_boxes(with_norm_boxes(region)))
        if substitution.box.is_empty or substitution.rest == FALSE:
            return None
        is_plain = substitution.inputs == substitution.variables
        box = substitution.box if is_plain else split_box(region, query.inputs)[0]
        ball, rest = None, without_excluded_options(substitution.rest, substitution.box, substitution.variables)
        if substitution.variables.size > _FEW_VARIABLES:
            ball, rest = split_ball(rest, substitution.variables)
        return None if rest == FALSE else Problem(query, box, substitution, *cases_of(rest), ball)

    @cached_property
    def rows(self) -> Node:
        """In affine maps and primitive operators alone."""
        return graph.rewrite([self.stated_rows], ops.expand)[0]

    @cached_property
    def box(self) -> Bounds:
        """As columns. Other rows may close an open side, and a variable that no row reads needs only one value."""
        lower, upper = self.substitution.box.lower, self.substitution.box.upper
        if not np.isfinite([lower, upper]).all():
            implied = enclosing_box(self.substitution.formula, (self.substitution.variables,))
            lower, upper = np.minimum(implied.lower, implied.upper), implied.upper
            idle, value = ~np.isfinite([lower, upper]).all(axis=0) & ~self._read(), np.clip(0, lower, upper)
            lower, upper = np.where(idle, value, lower), np.where(idle, value, upper)
        return Bounds(lower[:, None], upper[:, None])

    def _read(self) -> Array:
        variables = self.substitution.variables
        read = np.full(variables.size, self.rows == variables)
        for term in graph.walk([self.rows]):
            if variables in term.children:
                place = term.children.index(variables)
                read[term.terms[place][0].columns if isinstance(term, Affine) else slice(None)] = True
        return read

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.box).all())

    @cached_property
    def circuit_and_places(self) -> tuple[Circuit, dict[Term, int]]:
        circuit, places = build_circuit(self.substitution.variables, self.rows, twin_labels(self.rows))
        return replace(circuit, ball=self.ball), places

    @cached_property
    def _window(self) -> Window | None:
        return without_unread(self.circuit_and_places[0])

    @property
    def circuit(self) -> Circuit:
        return self.circuit_and_places[0] if self._window is None else self._window.circuit

    @cached_property
    def known(self) -> list[Bounds] | None:
        """Bounds on the circuit's stages that it would not find itself."""
        known = bounds_through_maxima(self.substitution.variables, self.stated_rows, self.box, *self.circuit_and_places)
        return known if known is None or self._window is None else list(starmap(self._window.bounds, enumerate(known)))

    @cached_property
    def differential(self) -> Circuit | None:
        """The same rows with twin calls bounded by their difference, if there are any."""
        return self.twins_circuit(is_mirrored=False)

    def twins_circuit(self, is_mirrored: bool) -> Circuit | None:
        rows = with_differences(self.rows, is_mirrored)
        return None if rows is None else replace(build_circuit(self.substitution.variables, rows)[0], ball=self.ball)

    def point_at(self, values: Array) -> Point:
        """Rounded."""
        inputs = self.substitution.inputs
        joined = evaluate([inputs], {self.substitution.variables: values[:, None]})[inputs][:, 0]
        return as_point(self.query.inputs, Exact(np.nan_to_num(joined)))

    def refutation_near(self, values: Array) -> Refuted | None:
        """A counterexample at or next to these values of the variables."""
        query, variables, inputs = self.query, self.substitution.variables, self.substitution.inputs
        candidates = [values]
        if inputs != variables or len(self.cases.common) > 1:
            lower, upper = (np.where(np.isfinite(side[:, 0]), side[:, 0], values) for side in self.box)
            candidates.append(values + _INWARD * ((lower + upper) / 2 - values))
        for candidate in candidates:
            point = evaluate([inputs], {variables: candidate[:, None]})[inputs][:, 0]
            if (witness := witness_near(query, self.region, point)) is not None:
                return Refuted(witness)
        if inputs == variables:
            return None
        exact: dict[Term, Any] = {variables: snap_into(self.substitution.box, values, np.float64)}
        evaluate_exactly([inputs], exact)
        return Refuted(witness) if confirm(query, witness := as_point(query.inputs, exact[inputs])) else None
