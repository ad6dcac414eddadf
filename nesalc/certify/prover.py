"""The steps on formulas that lead from a query's negation to regions that bounds or rationals can refute."""

import logging
from collections import Counter
from collections.abc import Iterable

import numpy as np

from nesalc.audit import formulas
from nesalc.audit.boxes import shape_of
from nesalc.audit.records import Record, Rejected
from nesalc.certify import variables
from nesalc.certify.cells import prove_by_cells
from nesalc.certify.exact import prove_exactly
from nesalc.certify.learning import prove_by_learning
from nesalc.certify.numeric import prove_as_boxes, prove_by_bounds
from nesalc.certify.race import Runner, race
from nesalc.certify.script import Attempt, Script, as_read
from nesalc.certify.work import Work
from nesalc.engine.logic.route import has_gates
from nesalc.ir import graph, logic
from nesalc.ir.exact import Array
from nesalc.ir.nodes import FALSE, Apply, Conv, Dense, Formula, Or, Select, Term

_TINY_NEURONS, _TINY_WEIGHTS = 32, 400  # Rationals are as quick as any bound on so few.
_MOST_EXACT_WEIGHTS = 40_000  # Beyond, rationals wait until bounds have given up.
_MOST_REGIONS = 64  # From a product of disjunctions.
_MOST_ELIMINATIONS = 64
_MANY_BOXES, _MOST_BOXES = 8, 2048  # In one model.
_MANY_DISJUNCTIONS = 8
_HEAD_START = 0.5  # Seconds, for rationals or for bounds, whichever is the likelier to succeed.

_LOG = logging.getLogger(__name__)


class Prover:
    def __init__(self, expects_tie: bool = False) -> None:
        self._expects_tie = expects_tie

    def prove(self, formula: Formula) -> Attempt:
        sizes = [each.size for each in formulas.inputs_of(formula)]
        owners, script = np.repeat(np.arange(len(sizes)), sizes), Script()
        formula = _take(formula, {"step": "join"}, script)
        return (yield from _all(script, [self._prove(formula, owners, _MOST_REGIONS)]))

    def _prove(self, formula: Formula, owners: Array, allowance: int) -> Attempt:
        script = Script()
        formula = _take(formula, {"step": "rewrite"}, script)
        if formula == FALSE:
            script.write("false")
            return script
        terms = graph.walk([formula])
        layers = (term for term in terms if isinstance(term, Dense | Conv))
        weights = sum(each.size * each.weight.size // each.weight.shape[0] for each in layers)
        neurons = sum(term.size for term in terms if isinstance(term, Apply))
        if nodes := graph.tree_nodes(formula):
            runners = [Runner("cells", self._divide(formula, owners, allowance))]
            if nodes <= formulas.MOST_SPELT_NODES:
                spelt = _take(formula, {"step": "ifs"}, start := Script())
                runners.append(Runner("ifs", _all(start, [self._prove(spelt, owners, allowance)])))
            found = yield from race(runners)
            return found and script.extend(found)
        is_small, is_tiny = weights <= _MOST_EXACT_WEIGHTS, neurons <= _TINY_NEURONS and weights <= _TINY_WEIGHTS
        is_likely = is_tiny or (is_small and self._expects_tie)
        runners = [Runner("bounds", self._divide(formula, owners, allowance), wait=_HEAD_START * is_likely)]
        if is_small:
            runners.append(Runner("rationals", prove_exactly(formula), *((6, 0) if is_likely else (0.05, _HEAD_START))))
        if (is_logic := has_gates(formula)) or (
            is_small and sum(map(bool, map(formulas.options_of, logic.conjuncts(formula)))) >= _MANY_DISJUNCTIONS
        ):
            runners.append(Runner("learning", prove_by_learning(formula), 100 if is_logic else 6))
        found = yield from race(runners)
        if found is None and not is_small:
            found = yield from prove_exactly(formula)
        return found and script.extend(found)

    def _divide(self, formula: Formula, owners: Array, allowance: int) -> Attempt:
        """Take the formula apart as far as that helps, and go on with bounds."""
        script, alike_groups = Script(), False
        has_trees = graph.tree_nodes(formula) > 0
        if any(isinstance(term, Select) for term in graph.walk([formula])):
            division: Record | None = {"step": "condition"}
        elif (alike := _alike_boxes(formula)) is not None and max(alike[1]) > 0:
            division, alike_groups = _cases(*alike), True
        elif alike is not None and not has_trees and (found := (yield from prove_as_boxes(formula, alike[0]))):
            return found
        elif (division := _separate_boxes(formula, allowance) or _separate_networks(formula)) is None:
            changed = _with_better_variables(formula, owners, script)
            if changed != formula:
                # Calls may have become equal, which the rules and the exact search can use.
                return (yield from _all(script, [self._prove(changed, np.zeros(0), allowance)]))
            if found := (yield from prove_by_cells(Work(formula)) if has_trees else prove_by_bounds(formula)):
                return found
            # A tie in one case must not take bounds away from the others.
            division = _separate_options(formula) if allowance > 1 else None
        if division is None:
            return None
        script.append(division)
        parts = formulas.apply(formula, as_read(division))
        _LOG.debug("%d formulas by `%s`", len(parts), division["step"])
        share = allowance if alike_groups else allowance // len(parts)
        return (yield from _all(script, [self._prove(part, owners, share) for part in parts]))


def _take(formula: Formula, step: Record, script: Script) -> Formula:
    (result,) = formulas.apply(formula, as_read(step))
    if result != formula:
        script.append(step)
    return result


def _all(script: Script, attempts: list[Attempt]) -> Attempt:
    for done, attempt in enumerate(attempts):
        try:
            while True:
                yield (done + next(attempt)) / len(attempts)
        except StopIteration as end:
            if end.value is None:
                return None
            script.extend(end.value)
    return script


def _with_better_variables(formula: Formula, owners: Array, script: Script) -> Formula:
    if coupling := variables.coupling(formula, owners):
        formula = _take(formula, coupling, script)
    for _ in range(_MOST_ELIMINATIONS):
        step = {"step": "fix"} if variables.has_fixed_variable(formula) else variables.elimination(formula)
        if step is None or (changed := _take(formula, step, script)) == formula:
            break
        formula = changed
    return formula


def _cases(conjunct: int, groups: Iterable[int]) -> Record:
    return {"step": "cases", "conjunct": conjunct, "groups": np.array(list(groups))}


def _disjunctions(formula: Formula) -> list[tuple[int, Or]]:
    return [(place, part) for place, part in enumerate(logic.conjuncts(formula)) if isinstance(part, Or)]


def _alike_boxes(formula: Formula) -> tuple[int, list[int]] | None:
    """A disjunction of many boxes, and a group for each option. Those of a group differ only in their constants."""
    inputs = formulas.variables_of(formula)
    for place, choice in _disjunctions(formula):
        if len(choice.parts) < _MANY_BOXES or not next(formulas.limits(choice.parts[0], inputs), None):
            continue
        try:
            shapes = list(map(shape_of, choice.parts))
        except Rejected:
            continue
        counts, groups, labels = Counter[object](), dict[object, int](), []
        for shape in shapes:
            labels.append(groups.setdefault((shape, counts[shape] // _MOST_BOXES), len(groups)))
            counts[shape] += 1
        if len(groups) * _MANY_BOXES <= len(labels):
            return place, labels
    return None


def _separate_boxes(formula: Formula, allowance: int) -> Record | None:
    """A disjunction in which each option has limits of its own."""
    inputs = formulas.variables_of(formula)
    for place, choice in _disjunctions(formula):
        is_affordable = allowance == _MOST_REGIONS or len(choice.parts) <= allowance
        if is_affordable and all(next(formulas.limits(option, inputs), None) for option in choice.parts):
            return _cases(place, range(len(choice.parts)))
    return None


def _separate_networks(formula: Formula) -> Record | None:
    """A disjunction whose options read different layers, so that no search pays for another's neurons."""
    for place, choice in _disjunctions(formula):
        groups: list[tuple[set[Term], list[int]]] = []
        for position, option in enumerate(choice.parts):
            layers: set[Term] = {term for term in graph.walk([option]) if isinstance(term, Dense | Conv)}
            joined = [group for group in groups if not group[0].isdisjoint(layers) or not (group[0] or layers)]
            groups = [group for group in groups if all(group is not each for each in joined)]
            groups.append((layers.union(*(each for each, _ in joined)), [position, *(i for _, m in joined for i in m)]))
        if sum(bool(layers) for layers, _ in groups) > 1:
            labels = {position: label for label, (_, members) in enumerate(groups) for position in members}
            return _cases(place, (labels[position] for position in range(len(labels))))
    return None


def _separate_options(formula: Formula) -> Record | None:
    counts = [formulas.options_of(part) for part in logic.conjuncts(formula)]
    return _cases(int(np.argmax(counts)), range(max(counts))) if max(counts, default=0) > 1 else None
