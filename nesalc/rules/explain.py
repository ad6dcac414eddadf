"""A minimal set of an input's features that forces a rule, whatever the other features are."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nesalc import ops
from nesalc.analysis.normal_form import Margins
from nesalc.analysis.selects import without_selects
from nesalc.bounds.circuit import Circuit, build_circuit
from nesalc.diagnostics import InputError
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact, Shape
from nesalc.ir.nodes import TRUE, Atom
from nesalc.ir.query import Query
from nesalc.outcome import Backend, Budget, Outcome, Verdict
from nesalc.rules.data import Dataset
from nesalc.rules.freeing import Freeing
from nesalc.rules.model import Model
from nesalc.rules.proof.program import Program
from nesalc.rules.proof.region import Cell, Space
from nesalc.rules.rule import Rule
from nesalc.rules.ruleset import RuleSet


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
    """Free the features, cheapest first, and keep each free while the rule still follows."""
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

    def forces(fixed: Array, budget: Budget) -> Outcome:
        return backend.solve(_within(query, box(fixed)), budget)

    movable = lower < upper
    query = program.query(box(movable), None)
    if forces(movable, budget).verdict is not Verdict.HOLDS:
        message = "the input was not shown to match the rule over the reals: it may lie on a threshold"
        raise InputError.at(data.place, message, "choose another --layer, or raise --timeout")
    if query.goal == TRUE:
        nothing = np.zeros_like(movable)
        return Explanation(program, values, sample.shape, nothing, 0, box(nothing))
    freeing = Freeing(_rule_circuit(query), values, lower, upper, forces)
    freeing.run(budget)
    return Explanation(program, values, sample.shape, freeing.fixed, len(freeing.waiting), box(freeing.fixed))


def _rule_circuit(query: Query) -> Circuit:
    """Its rows are positive only where the goal is true, and one is negative only where the goal is false."""
    parts = logic.conjuncts(query.goal)
    rows = build.concat([part.node if isinstance(part, Atom) and part.every else Margins().of(part) for part in parts])
    expanded = graph.rewrite(graph.rewrite([build.negate(rows)], without_selects), ops.expand)
    return build_circuit(query.inputs[0], expanded[0])[0]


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


def _within(query: Query, cell: Cell) -> Query:
    [x], lower, upper = query.inputs, build.constant(Exact(cell.lower)), build.constant(Exact(cell.upper))
    return replace(query, precondition=logic.conjoin([logic.less(lower, x, False), logic.less(x, upper, False)]))
