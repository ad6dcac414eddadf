"""Exact arithmetic: z3 or cvc5, through pysmt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from pysmt.exceptions import SolverReturnedUnknownResultError
from pysmt.logics import QF_LRA

from nesalc.analysis.simplify import violation
from nesalc.backends.outside import solve_outside
from nesalc.emit.smtlib import Encoding, Formulas
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.query import Point, Query
from nesalc.lower.circuit import Circuit, Tests
from nesalc.outcome import Budget, Outcome, Verdict
from nesalc.replay.confirm import as_point, confirm, witness_near

_SOLVERS = {"z3": ("pysmt.solvers.z3", "Z3Solver"), "cvc5": ("pysmt.solvers.cvcfive", "CVC5Solver")}

# Room to ask of a second witness, relative to the terms of each comparison, so that it survives float32.
_ROOMS = (2.0**-4, 2.0**-10, 2.0**-16)
_STEPS_PER_WORK = 500_000  # In z3's own count.


@dataclass(frozen=True)
class Smt:
    name: str = "z3"

    def solve(self, query: Query, budget: Budget) -> Outcome:
        import_module(_SOLVERS[self.name][0])  # Once here, and not in each child.
        return solve_outside(partial(self.decide, most_work=budget.most_work), self.name, query, budget)

    def decide(self, query: Query, circuit: Circuit, most_work: float = math.inf) -> Iterator[Outcome]:
        """The answer, and then perhaps a sturdier witness. It runs in this process, with no time limit."""
        module, factory = _SOLVERS[self.name]
        with Formulas() as environment:
            solver = getattr(import_module(module), factory)(environment, QF_LRA)
            encoding = Encoding(circuit, environment.formula_manager)
            for _, facts in encoding.sections({}):
                solver.add_assertion(environment.formula_manager.And(facts))
            if most_work < math.inf and self.name == "z3":
                solver.z3.set("rlimit", int(np.clip(most_work * _STEPS_PER_WORK, 1, 2**31)))
            try:
                is_satisfiable = solver.solve()
            except SolverReturnedUnknownResultError:
                yield Outcome(Verdict.UNKNOWN, self.name, reason=f"{self.name} gave up")
                return
            if not is_satisfiable:
                yield Outcome(Verdict.HOLDS, self.name)
                return
            values = _model(solver, encoding)
            if (first := _witness(query, values)) is not None:
                yield Outcome(Verdict.VIOLATED, self.name, first)
            for room in _rooms(circuit.tests, values.floats):
                if solver.solve([encoding.with_room(room)]) and (witness := _witness(query, _model(solver, encoding))):
                    yield Outcome(Verdict.VIOLATED, self.name, witness)
                    return
            if first is None:
                reason = f"the counterexample that {self.name} found is not one over the reals"
                yield Outcome(Verdict.UNKNOWN, self.name, reason=reason)


def _model(solver: Any, encoding: Encoding) -> Exact:
    return Exact.of([Fraction(solver.get_value(variable).constant_value()) for variable in encoding.variables])


def _witness(query: Query, values: Exact) -> Point | None:
    joined = values[: sum(each.size for each in query.inputs)]
    if rounded := witness_near(query, split_box(violation(query), query.inputs)[0], joined.floats):
        return rounded
    point = as_point(query.inputs, joined)
    return point if confirm(query, point) else None


def _rooms(tests: Tests, values: Array) -> Iterator[list[Fraction]]:
    matrix = tests.rows.matrix
    with np.errstate(all="ignore"):
        sizes = np.bincount(matrix.rows, abs(matrix.values.floats * values[matrix.columns]), matrix.height)
        spread = np.nan_to_num(tests.upper - tests.lower, posinf=1)
        sizes = np.nan_to_num(np.where(sizes > 0, sizes, spread))
    for share in _ROOMS:
        powers = np.ldexp(share, np.frexp(sizes)[1])
        yield Exact(np.where(tests.roomless, 0, powers)).fractions()
