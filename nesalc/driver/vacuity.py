"""Whether a proof says anything: can its precondition, its premise and its guards occur at all?"""

import logging
from collections.abc import Callable
from dataclasses import replace

from nesalc.analysis.simplify import violation
from nesalc.diagnostics import Diagnostic
from nesalc.driver.result import Result
from nesalc.ir import logic
from nesalc.ir.box import split_box
from nesalc.ir.nodes import FALSE, TRUE, Formula
from nesalc.ir.query import Instance, Query
from nesalc.outcome import Budget, Outcome, Verdict

_LOG = logging.getLogger(__name__)
_OCCURS = {Verdict.VIOLATED: True, Verdict.HOLDS: False, Verdict.UNKNOWN: None}


class Vacuity:
    """Remembers its answers, since siblings often differ only in their goal."""

    def __init__(self, solve: Callable[[Query, Budget], Outcome]) -> None:
        self._solve = solve
        self._occurs: dict[bytes, bool | None] = {}

    def of_proof(self, instance: Instance, proof: Result, budget: Budget) -> Result:
        query = instance.query
        occurs = self._can_occur(query, query.premise, budget)
        if not occurs:
            return proof if occurs is None else with_vacuity(instance, proof, True, ())
        conditions = (logic.conjoin([query.premise, guard.formula]) for guard in instance.guards)
        guards = [self._can_occur(query, condition, budget) for condition in conditions]
        judged = with_vacuity(instance, proof, False, tuple(i for i, each in enumerate(guards) if each is False))
        return replace(judged, idle_guards=None) if None in guards else judged

    def _can_occur(self, query: Query, condition: Formula, budget: Budget) -> bool | None:
        question = replace(query, premise=condition, goal=FALSE, overflow=FALSE)
        key = logic.conjoin([query.precondition, condition]).key
        if self._occurs.get(key) is None:
            box, rest = split_box(violation(question), query.inputs)
            has_gaps = any(each.whole for each in query.inputs)  # A box may hold no whole number.
            if rest == FALSE or box.is_empty or (rest == TRUE and not has_gaps):
                self._occurs[key] = rest == TRUE and not box.is_empty
            else:
                _LOG.info("vacuity: looking for an input that meets the assumptions")
                self._occurs[key] = _OCCURS[self._solve(question, budget).verdict]
        return self._occurs[key]


def with_vacuity(instance: Instance, proof: Result, vacuous: bool, idle_guards: tuple[int, ...]) -> Result:
    warnings = [_vacuous(instance)] if vacuous else []
    for guard in (instance.guards[index] for index in idle_guards):
        message = f"`{guard.text}` cannot occur, so its implication in `{instance.property}` says nothing"
        warnings.append(Diagnostic(message, guard.span, "check it against the precondition", "warning"))
    return replace(proof, vacuous=vacuous, idle_guards=idle_guards, diagnostics=tuple(warnings))


def _vacuous(instance: Instance) -> Diagnostic:
    if instance.query.premise == TRUE:
        cause, hint = "its precondition", "look for bounds that contradict each other"
    else:
        cause, hint = "both its precondition and the left side of `->`", "any right side would hold; widen the left"
    message = f"`{instance.property}` holds vacuously: no input satisfies {cause}"
    return Diagnostic(message, instance.span, hint, "warning")
