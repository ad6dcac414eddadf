"""From formulas in Kleene's three values to ordinary ones, so that no backend need know of undefined values."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from nesalc.analysis.definedness import ALWAYS, AllOf, AnyOf, Definedness, HasSign, hazards
from nesalc.analysis.evaluate import IrrationalError, evaluate, evaluate_exactly
from nesalc.analysis.signs import possible_signs
from nesalc.analysis.simplify import simplify
from nesalc.ir import build, graph, logic, reads
from nesalc.ir.box import split_box
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import TRUE, And, Atom, Formula, Input, Node, Term
from nesalc.ir.query import Instance, Point

_DEEPEST = 24  # Passes recurse on formulas, and each `if` in a loop may nest a guard once more.


def guarded(instance: Instance) -> tuple[Instance, bool]:
    """The instance with guards in its formulas, and whether its precondition may be undefined.

    An input counts where the precondition is true, and breaks the property unless the postcondition is true.
    """
    query = instance.query
    if not any(each.partial for each in (query.precondition, query.premise, query.goal)):
        return instance, False
    not_premise = logic.negate(query.premise)
    before = _Guards([query.precondition, not_premise], query.inputs, query.precondition)
    clauses = [*instance.clauses, *instance.guards]
    assumed = logic.conjoin([query.precondition, query.premise])
    after = _Guards([query.goal, *(each.formula for each in clauses)], query.inputs, assumed)
    premise = logic.negate(before.true(not_premise)) if query.premise.partial else query.premise
    formulas = [before.true(query.precondition), premise, after.true(query.goal)]
    own = [after.true(each.formula) for each in clauses]
    nodes = [node for call in query.calls for node in (*call.arguments, *call.results)]
    nodes += [state for loop in instance.trajectories for state in loop.states]
    plain = without_reminders([*formulas, *own, *nodes])
    calls = tuple(
        replace(
            call,
            arguments=tuple(map(plain.__getitem__, call.arguments)),
            results=tuple(map(plain.__getitem__, call.results)),
        )
        for call in query.calls
    )
    clauses = [replace(clause, formula=plain[formula]) for clause, formula in zip(clauses, own, strict=True)]
    precondition, premise, goal = (plain[each] for each in formulas)
    result = replace(
        instance,
        query=replace(query, precondition=precondition, premise=premise, goal=goal, calls=calls),
        clauses=tuple(clauses[: len(instance.clauses)]),
        guards=tuple(clauses[len(instance.clauses) :]),
        trajectories=tuple(
            replace(loop, states=tuple(map(plain.__getitem__, loop.states))) for loop in instance.trajectories
        ),
    )
    return result, formulas[0] != query.precondition


def without_reminders(roots: list[Term]) -> dict[Term, Any]:
    reminders = [term for term in graph.walk(roots) if isinstance(term, Node) and reads.is_reminder(term)]
    zeros = {each: build.constant(Exact.zeros(each.size)) for each in reminders}
    return dict(zip(roots, graph.substitute(roots, zeros) if zeros else roots, strict=True))


def _definedness(roots: Sequence[Term], inputs: tuple[Input, ...], assumed: Formula) -> Definedness:
    total = logic.conjoin(part for part in logic.conjuncts(assumed) if not part.partial)
    operands = [each.operand for each in hazards(roots)]
    if not operands:
        return Definedness({})
    box, _ = split_box(simplify(total), inputs)
    return Definedness(possible_signs(operands, inputs, split_box(TRUE, inputs)[0] if box.is_empty else box))


class _Guards:
    """Its formulas are right wherever `assumed` is not false. A guard that is plainly true there is left out."""

    def __init__(self, roots: Sequence[Formula], inputs: tuple[Input, ...], assumed: Formula) -> None:
        self._definedness = _definedness(roots, inputs, assumed)
        self._conditions = self._definedness.conditions
        self._true: dict[Formula, Formula] = {}
        self._signs: dict[tuple[Node, tuple[int, ...], tuple[int, ...]], Formula] = {}

    def true(self, formula: Formula) -> Formula:
        """Where the formula is neither false nor undefined."""
        if not formula.partial:
            return formula
        if formula not in self._true:
            if isinstance(formula, Atom) and not formula.every:
                groups = self._definedness.row_groups(formula)
                found = logic.disjoin(logic.conjoin([part, self._written(number)]) for part, number in groups)
            elif isinstance(formula, Atom | And):
                found = self._conjunction(logic.conjuncts(formula))
            else:
                found = self._disjunction(formula.parts)
            self._true[formula] = found
        return self._true[formula]

    def _conjunction(self, parts: Sequence[Formula]) -> Formula:
        plain = {part: part.node for part in parts if isinstance(part, Atom) and part.every}
        numbers = [number for node in plain.values() for number in np.unique(self._definedness.of(node)).tolist()]
        guard = self._written(self._definedness.all_of(numbers))
        return logic.conjoin([*(part if part in plain else self.true(part) for part in parts), guard])

    def _disjunction(self, parts: Sequence[Formula]) -> Formula:
        """`x <= 0 or log(x) < 1` states its own guard."""
        stated = {each for part in parts if not part.partial for each in logic.conjuncts(logic.negate(part))}
        return logic.disjoin(
            logic.conjoin(each for each in logic.conjuncts(self.true(part)) if each not in stated or not part.partial)
            for part in parts
        )

    def _written(self, number: int) -> Formula:
        """What the condition requires outright is taken for granted within its alternatives."""
        granted = self._reached([number], (), (AllOf,))
        choices = [each for each in granted if isinstance(self._conditions[each], AnyOf)]
        below = self._reached((part for each in choices for part in self._parts(each)), granted, (AllOf, AnyOf))
        done: dict[int, tuple[Formula, int]] = {}  # With their depths.
        for each in sorted(below.union(choices)):
            if isinstance(self._conditions[each], AnyOf):
                cases = [self._all(self._reached([part], granted, (AllOf,)), done) for part in self._parts(each)]
                formula, depth = logic.disjoin(case for case, _ in cases), 2 + max(depth for _, depth in cases)
                done[each] = (formula, depth) if depth < _DEEPEST else (_as_atom(formula), 0)
        return self._all(granted, done)[0]

    def _parts(self, number: int) -> list[int]:
        condition = self._conditions[number]
        return sorted(condition.parts) if isinstance(condition, AllOf | AnyOf) else []

    def _reached(self, starts: Iterable[int], without: Container[int], through: tuple[type, ...]) -> set[int]:
        seen, pending = set(), list(starts)
        while pending:
            if (number := pending.pop()) not in seen and number not in without:
                seen.add(number)
                pending += self._parts(number) if isinstance(self._conditions[number], through) else []
        return seen

    def _all(self, numbers: set[int], choices: dict[int, tuple[Formula, int]]) -> tuple[Formula, int]:
        parts, depth = [], 0
        elements: dict[tuple[Node, tuple[int, ...]], list[int]] = {}
        for number in sorted(numbers):
            match condition := self._conditions[number]:
                case HasSign():
                    elements.setdefault((condition.node, condition.signs), []).append(condition.index)
                case AnyOf():
                    parts.append(choices[number][0])
                    depth = max(depth, choices[number][1])
                case Term():
                    parts.append(condition)
        for key in ((node, signs, tuple(indices)) for (node, signs), indices in elements.items()):
            if key not in self._signs:
                formula = _have_signs(build.gather(key[0], np.array(key[2])), key[1])
                self._signs[key] = TRUE if simplify(formula) == TRUE else formula
            parts.append(self._signs[key])
        return logic.conjoin(parts), depth


def _have_signs(node: Node, signs: tuple[int, ...]) -> Formula:
    sides = [node if sign < 0 else build.negate(node) for sign in signs if sign]
    if len(sides) == 1:
        return logic.atom(sides[0], strict=0 not in signs)
    return logic.conjoin(
        logic.disjoin(logic.atom(build.gather(side, np.array([index])), strict=True) for side in sides)
        for index in range(node.size)
    )


def _as_atom(formula: Formula) -> Formula:
    return logic.atom(build.select(formula, *(build.constant(Exact.of(value)) for value in (-1, 1))), strict=False)


def blanked(values: Array, node: Node, inputs: tuple[Input, ...], point: Point) -> Array:
    """The node's values at a point, with NaN for each undefined element."""
    if not node.partial:
        return values
    fixed = logic.conjoin(logic.equal(each, build.constant(point[each.name])) for each in inputs)
    definedness = _definedness([node], inputs, fixed)
    if (numbers := definedness.of(node)).max() == ALWAYS:
        return values
    given = {each: point[each.name].floats.reshape(-1, 1) for each in inputs}
    rounded = evaluate([node], given)
    exact: dict[Term, Any] = {each: point[each.name] for each in inputs}

    def signs_or_truth(term: Term) -> Any:
        try:
            evaluate_exactly([term], exact)
        except IrrationalError:
            value = rounded[term] if term in rounded else evaluate([term], given)[term]
            return np.sign(value[:, 0]) if isinstance(term, Node) else value[0]
        return exact[term].signs() if isinstance(term, Node) else exact[term]

    truths: list[bool] = []
    known = cache(signs_or_truth)
    for condition in definedness.conditions:
        if isinstance(condition, AllOf | AnyOf):
            truths.append((all if isinstance(condition, AllOf) else any)(truths[part] for part in condition.parts))
        elif isinstance(condition, HasSign):
            truths.append(known(condition.node)[condition.index] in condition.signs)
        else:
            truths.append(bool(known(condition)))
    return np.where(np.array(truths)[numbers].reshape(values.shape), values, np.nan)
