"""Everything that a worker does for one task, from loading it to judging its proof."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

from nesalc.backends.registry import make_backend
from nesalc.diagnostics import Diagnostic, InputError
from nesalc.driver.advice import advise
from nesalc.driver.cache import Cache
from nesalc.driver.conjuncts import ByConjunct
from nesalc.driver.counterexample import explain
from nesalc.driver.options import RunOptions
from nesalc.driver.result import Refusal, Result
from nesalc.driver.rounding_note import notes_on_rounding
from nesalc.driver.sharing import Memory
from nesalc.driver.tasks import PendingRow, Task, load_task
from nesalc.driver.vacuity import Vacuity
from nesalc.driver.variety import others
from nesalc.driver.worst import worsen
from nesalc.ir.query import Instance, Point, Query
from nesalc.outcome import OUT_OF_TIME, Budget, Outcome, Verdict
from nesalc.replay.confirm import confirm

# Gives the answer that stands if the worker says nothing more within so many seconds.
Promise = Callable[[Result, float], None]

# What may follow a verdict that took all of its time. With the pool's grace they stay under a second.
_VACUITY_SECONDS = 0.4
_REPLAY_SECONDS = 0.4
_SATURATION_SECONDS = 0.4
# For each query after a violation. One that is near the worst can be as hard as any proof.
_FURTHER_QUERY_SHARE = 1 / 60
_LEAST_FURTHER_SECONDS = 1.0
_SLOWEST = 8  # The share is counted as work. The clock stops a backend that counts none after so many times as long.

_LOG = logging.getLogger(__name__)


class Decider:
    def __init__(self, options: RunOptions, cores: Callable[[], int], promise: Promise) -> None:
        self.memory = Memory()
        self._options = options
        self._cores = cores
        self._promise = promise
        self._backend = ByConjunct(options.make_backend())
        self._cache = None if options.cache is None else Cache(options.cache, options)
        # Vacuity is a search for one input, which `auto` does best whatever gave the proof.
        self._vacuity = Vacuity(partial(self.memory.solve, make_backend("auto", device=options.device)))
        self._closest: Point | None = None  # Of the instance in hand.
        self._certification = None
        if options.certifies:
            from nesalc.driver.certification import Certification

            self._certification = Certification(options.certificates, self.memory)

    def decide(self, task: Task) -> Result | Refusal:
        try:
            instance, notes = load_task(task)
        except InputError as error:
            return Refusal(error.diagnostics)
        self._closest = None
        result = self._recall_or_solve(instance).noting(notes)
        if result.arithmetic != "real":
            return result
        if result.verdict is Verdict.HOLDS and not (result.vacuous or self._options.audit_only):
            self._promise(result, _REPLAY_SECONDS)
            result = result.noting(notes_on_rounding(instance, self._closest))
        return self._with_saturation(instance, result)

    def _with_saturation(self, instance: Instance, result: Result) -> Result:
        calls = [call for call in instance.query.calls if call.network.kernels]
        if not calls:
            return result
        from nesalc.driver.saturation import may_saturate, warnings_about

        budget = Budget(time.monotonic() + _SATURATION_SECONDS)
        self._promise(result.noting(warnings_about(instance, calls)), budget.remaining)
        return result.noting(warnings_about(instance, [c for c in calls if may_saturate(instance.query, c, budget)]))

    def _recall_or_solve(self, instance: Instance) -> Result:
        budget = Budget(time.monotonic() + self._options.time_limit(instance), self._cores)
        self._promise(undecided(instance, self._options, OUT_OF_TIME), budget.remaining + _REPLAY_SECONDS)
        if self._certification is not None and self._options.audit_only:
            return self._certification.audit(instance)
        if self._cache is None:
            result = self._solve(instance, budget)
        elif (known := self._cache.recall(instance)) is not None:
            result = self._certified(instance, known, budget)
        else:
            result = self._cache.keep(instance, self._solve(instance, budget))
        if result.verdict is Verdict.UNKNOWN:
            return replace(result, advice=advise(result.reason or "", result.progress, self._options, instance.query))
        if result.counterexample is not None and self._options.searches_on:
            return self._elaborate(instance, result, budget)
        return result

    def _elaborate(self, instance: Instance, violation: Result, budget: Budget) -> Result:
        """With the worst counterexample or further ones, as far as its time allows. The verdict stands regardless."""
        query, options, first = instance.query, self._options, violation.counterexample
        seconds = max(options.time_limit(instance) * _FURTHER_QUERY_SHARE, _LEAST_FURTHER_SECONDS)
        assert first is not None

        def solve(question: Query) -> Outcome:
            self._promise(violation, budget.remaining + _REPLAY_SECONDS)
            share = replace(budget.capped(_SLOWEST * seconds), most_work=seconds)
            outcome = self._backend.solve(question, share) if budget.remaining > 0 else None
            if outcome is None or (outcome.witness is not None and not confirm(query, outcome.witness)):
                return Outcome(Verdict.UNKNOWN, options.backend)
            return outcome

        for worst in worsen(query, first.point, solve) if options.worst else ():
            first = first if worst.point is first.point else explain(instance, worst.point, options.references)
            violation = replace(violation, counterexample=replace(first, margin=worst.margin, margin_bound=worst.bound))
        for point in islice(others(query, first.point, solve), options.counterexamples - 1):
            violation = replace(violation, others=(*violation.others, explain(instance, point, options.references)))
        if (found := len(violation.counterexamples)) < options.counterexamples:
            note = f"{found} of {options.counterexamples} counterexamples: no other was found that differs enough"
            violation = replace(violation, notes=(*violation.notes, note))
        return violation

    def _solve(self, instance: Instance, budget: Budget) -> Result:
        outcome = self.memory.solve(self._backend, instance.query, budget)
        _LOG.info("%s by %s%s", outcome.verdict, outcome.backend, f": {outcome.reason}" if outcome.reason else "")
        result, self._closest = Result.of(instance, outcome), outcome.closest
        if outcome.witness is not None:
            return replace(result, counterexample=explain(instance, outcome.witness, self._options.references))
        if (result := self._certified(instance, result, budget)).verdict is not Verdict.HOLDS:
            return result
        budget = replace(budget, deadline=max(budget.deadline, time.monotonic() + _VACUITY_SECONDS))
        self._promise(result, budget.remaining)
        return self._vacuity.of_proof(instance, result, budget)

    def _certified(self, instance: Instance, result: Result, budget: Budget) -> Result:
        """Where certificates are asked for, a proof without one is unknown."""
        if self._certification is None or result.verdict is not Verdict.HOLDS:
            return result
        note = f"{result.backend} proved it, but the certificate was not finished"
        unfinished = replace(undecided(instance, self._options, OUT_OF_TIME), notes=(note,))
        self._promise(unfinished, max(budget.remaining, 0) + _REPLAY_SECONDS)
        return self._certification.of_proof(instance, result, budget)


def undecided(instance: Instance, options: RunOptions, reason: str) -> Result:
    return Result.of(instance, Outcome(Verdict.UNKNOWN, options.backend, reason=reason))


def cut_short(task: Task, promised: Result | None, options: RunOptions, cause: str) -> Result | Refusal:
    """What stands for a task that its worker could not finish. A verdict survives whatever follows it."""
    if promised is None and isinstance(task, PendingRow):
        return Refusal((Diagnostic(f"the row could not be loaded: {cause}", task.row.span),))
    result = promised or undecided(load_task(task)[0], options, cause)
    if result.verdict is not Verdict.UNKNOWN:
        return result
    return replace(result, reason=cause, advice=advise(cause, None, options))
