"""A minimal set of an input's features that forces a rule, whatever the other features are."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nesalc.diagnostics import InputError
from nesalc.ir import build, logic
from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.query import Query
from nesalc.outcome import Backend, Budget, Verdict
from nesalc.rules.data import Dataset
from nesalc.rules.model import Model
from nesalc.rules.proof.program import Program
from nesalc.rules.proof.region import Cell, Space
from nesalc.rules.rule import Rule
from nesalc.rules.ruleset import RuleSet

_FIRST_PATIENCE = 1 / 40  # The share of the time that one query may take in the first round.
_PROBES = 256  # Features whose influence is measured in one batch.


@dataclass(frozen=True)
class ExplainOptions:
    row: int = 0
    label: int | None = None
    layer: str | None = None
    bounds: tuple[float, float] | None = None  # For a free feature; by default its range in the training data.
    radius: float | None = None  # A free feature also stays this near to its value.
    file: Path = Path("explanation.nesal")  # Where the NeSAL text would be written.


@dataclass(frozen=True, eq=False)
class Explanation:
    program: Program
    values: Array  # The input, flat.
    shape: Shape
    fixed: Array  # A mask over the features.
    undecided: int  # Fixed features that were not shown to be needed. With none, the set is minimal.
    cell: Cell  # The box in which the rule is proved to match.


def explain(rule_set: RuleSet, data: Dataset, options: ExplainOptions, backend: Backend, budget: Budget) -> Explanation:
    """Free the features, least influential first, and keep each free while the rule still follows."""
    reference = rule_set.needed_model()
    model = reference.open(budget.cores())
    if not 0 <= options.row < len(data):
        raise InputError.at(data.place, f"there is no row {options.row}", f"rows count from 0 to {len(data) - 1}")
    sample = model.input.shaped(data)[options.row]
    program = Program(reference, _matching_rule(rule_set, model, sample, options), options.file)
    values = sample.ravel().astype(np.float64)
    lower, upper = _free_ranges(rule_set, model, values, options)

    def box(fixed: Array) -> Cell:
        return Cell.box(Space.INPUT, np.where(fixed, values, lower), np.where(fixed, values, upper))

    def forces(fixed: Array, budget: Budget) -> Verdict:
        return backend.solve(_within(query, box(fixed)), budget).verdict

    movable = lower < upper
    query = program.query(box(movable), None)
    if forces(movable, budget) is not Verdict.HOLDS:
        message = "the input was not shown to match the rule over the reals: it may lie on a threshold"
        raise InputError.at(data.place, message, "choose another --layer, or raise --timeout")
    order = np.argsort(_influence(model, program.rule, sample, lower, upper), kind="stable")
    fixed, undecided = _minimise(movable, order[movable[order]].tolist(), forces, budget)
    return Explanation(program, values, sample.shape, fixed, len(undecided), box(fixed))


def _minimise(
    fixed: Array, waiting: list[int], forces: Callable[[Array, Budget], Verdict], budget: Budget
) -> tuple[Array, list[int]]:
    """Free what can be freed of the waiting features. Returns the mask, and the features that are still undecided."""
    patience, postponed = _FIRST_PATIENCE * budget.remaining, list[int]()
    # Runs of features are tried together: the step doubles on success, and halves down to the one that is needed.
    step = max(len(waiting) // 4, 1)
    while waiting and budget.remaining > 0:
        run, trial = waiting[:step], fixed.copy()
        trial[run] = False
        verdict = forces(trial, budget.capped(patience))
        if verdict is Verdict.HOLDS:
            fixed, waiting, step = trial, waiting[step:], 2 * step
        elif len(run) > 1:
            step = len(run) // 2
        else:
            postponed += run if verdict is Verdict.UNKNOWN else []
            waiting, step = waiting[1:], 1
        if not waiting and patience < budget.remaining:
            waiting, postponed, patience = postponed, [], 4 * patience
    return fixed, waiting + postponed


def _matching_rule(rule_set: RuleSet, model: Model, sample: Array, options: ExplainOptions) -> Rule:
    candidates = rule_set.candidates(options.label, options.layer)
    activations = model.tap([rule.layer for rule in candidates]).run(sample[None])
    for rule in candidates:
        if rule.matches(activations[rule.layer])[0]:
            return rule
    hint = "try another --row or --label, or run `analyze` without --top"
    raise InputError.at(rule_set.place, f"row {options.row} matches none of the {len(candidates)} rules", hint)


def _free_ranges(rule_set: RuleSet, model: Model, values: Array, options: ExplainOptions) -> tuple[Array, Array]:
    if options.bounds is None:
        rows = model.input.shaped(rule_set.training.inputs.load()).reshape(-1, len(values))
        lower, upper = np.minimum(values, rows.min(axis=0)), np.maximum(values, rows.max(axis=0))
    else:
        lower, upper = np.minimum(values, options.bounds[0]), np.maximum(values, options.bounds[1])
    radius = np.inf if options.radius is None else options.radius
    return np.maximum(lower, values - radius), np.minimum(upper, values + radius)


def _influence(model: Model, rule: Rule, sample: Array, lower: Array, upper: Array) -> Array:
    """How far each feature alone can move the rule's neurons, as shares of their distances from the thresholds."""
    tap = model.tap([rule.layer])
    neurons = [condition.neuron for condition in rule.conditions]
    base = tap.run(sample[None])[rule.layer][0, neurons]
    distances = abs(base - np.array([condition.threshold for condition in rule.conditions]))
    distances = np.maximum(distances, distances.max(initial=0) / 100 or 1)  # An "off" neuron is at its threshold.
    influence = np.zeros(sample.size)
    for features in np.array_split(np.arange(sample.size), -(-sample.size // _PROBES)):
        for side in (lower, upper):
            probes = np.tile(sample.ravel(), (len(features), 1))
            probes[np.arange(len(features)), features] = side[features]
            moved = tap.run(probes.reshape(-1, *sample.shape))[rule.layer][:, neurons]
            influence[features] += (abs(moved - base) / distances).sum(axis=1)
    return influence


def _within(query: Query, cell: Cell) -> Query:
    [x], lower, upper = query.inputs, build.constant(Exact(cell.lower)), build.constant(Exact(cell.upper))
    return replace(query, precondition=logic.conjoin([logic.less(lower, x, False), logic.less(x, upper, False)]))
