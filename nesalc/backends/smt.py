"""Exact arithmetic: z3 or cvc5, through pysmt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from pysmt import logics
from pysmt.exceptions import SolverReturnedUnknownResultError

from nesalc.analysis.simplify import violation
from nesalc.backends.outside import solve_outside
from nesalc.emit.smtlib import Encoding, Formulas, logic_of
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.query import Point, Query
from nesalc.lower.solver_query import SolverQuery
from nesalc.lower.system import ConstraintSystem, Tests
from nesalc.outcome import OUT_OF_TIME, Budget, Outcome, Verdict
from nesalc.replay.confirm import as_point, confirm, witness_near

_SOLVERS = {"z3": ("pysmt.solvers.z3", "Z3Solver"), "cvc5": ("pysmt.solvers.cvcfive", "CVC5Solver")}

# Room to ask of a second witness, relative to the terms of each comparison, so that it survives float32.
_ROOMS = (2.0**-4, 2.0**-10, 2.0**-16)
_STEPS_PER_WORK = 500_000  # In z3's own count.
_LEAST_SECONDS = 0.5


@dataclass(frozen=True)
class Smt:
    name: str = "z3"

    def solve(self, query: Query, budget: Budget) -> Outcome:
        import_module(_SOLVERS[self.name][0])  # Once here, and not in each child.
        own = budget
        if budget.most_work < math.inf and SolverQuery.of(query).curves:
            # On polynomials z3 can run for ever within one step of its own count, so only the clock stops it.
            own = budget.capped(_LEAST_SECONDS + 2 * budget.most_work)
        outcome = solve_outside(partial(self.decide, most_work=budget.most_work), self.name, query, own, algebraic=True)
        was_stopped = outcome.reason == OUT_OF_TIME and budget.remaining > 0
        return replace(outcome, reason=f"{self.name} gave up") if was_stopped else outcome

    def decide(self, query: Query, system: ConstraintSystem, most_work: float = math.inf) -> Iterator[Outcome]:
        """The answer, and then perhaps a sturdier witness. It runs in this process, with no time limit."""
        with Formulas() as environment:
            encoding = Encoding(system, environment.formula_manager)
            solver = self._solver(environment, system, encoding, most_work)
            if (is_satisfiable := _solve(solver)) is None:
                yield Outcome(Verdict.UNKNOWN, self.name, reason=f"{self.name} gave up")
                return
            if not is_satisfiable:
                yield Outcome(Verdict.HOLDS, self.name)
                return
            values = self._model(solver, encoding)
            if (first := _witness(query, values)) is not None:
                yield Outcome(Verdict.VIOLATED, self.name, first)
            for room in _rooms(system.tests, values.floats):
                assumed = [encoding.with_room(room)]
                if not system.is_linear:  # Under assumptions, z3 gives up its complete method for polynomials.
                    solver = self._solver(environment, system, encoding, most_work)
                    solver.add_assertion(assumed.pop())
                if _solve(solver, assumed) and (witness := _witness(query, self._model(solver, encoding))):
                    yield Outcome(Verdict.VIOLATED, self.name, witness)
                    return
            if first is None:
                reason = f"the counterexample that {self.name} found is not one over the reals"
                if not system.is_linear:
                    reason = f"the counterexample that {self.name} found could not be confirmed; it may be irrational"
                yield Outcome(Verdict.UNKNOWN, self.name, reason=reason)

    def _solver(self, environment: Formulas, system: ConstraintSystem, encoding: Encoding, most_work: float) -> Any:
        module, factory = _SOLVERS[self.name]
        solver = getattr(import_module(module), factory)(environment, getattr(logics, logic_of(system)))
        for _, facts in encoding.sections({}):
            solver.add_assertion(environment.formula_manager.And(facts))
        if most_work < math.inf and self.name == "z3":
            solver.z3.set("rlimit", int(np.clip(most_work * _STEPS_PER_WORK, 1, 2**31)))
        return solver

    def _model(self, solver: Any, encoding: Encoding) -> Exact:
        """With a fraction near each irrational value, which pysmt cannot read."""
        terms = map(solver.converter.convert, encoding.symbols)
        if self.name == "z3":
            model = solver.z3.model()
            return Exact.of([_z3_fraction(model.eval(term, model_completion=True)) for term in terms])
        return Exact.of([_cvc5_fraction(solver.cvc5.getValue(term)) for term in terms])


def _solve(solver: Any, assumptions: list[Any] | None = None) -> bool | None:
    try:
        return bool(solver.solve(assumptions or None))
    except SolverReturnedUnknownResultError:
        return None


def _z3_fraction(value: Any) -> Fraction:
    top, _, bottom = (value.approx(30) if hasattr(value, "approx") else value).as_string().partition("/")
    return Fraction(int(Decimal(top)), int(Decimal(bottom or 1)))  # `int` refuses a long text.


def _cvc5_fraction(value: Any) -> Fraction:
    if value.isRealAlgebraicNumber():
        return (
            _cvc5_fraction(value.getRealAlgebraicNumberLowerBound())
            + _cvc5_fraction(value.getRealAlgebraicNumberUpperBound())
        ) / 2
    return Fraction(value.getRealValue())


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
