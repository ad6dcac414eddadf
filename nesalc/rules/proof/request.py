"""From what a user asks for to the claim that is to be proved."""

from dataclasses import dataclass

from nesalc.diagnostics import InputError
from nesalc.rules.labels import MISCLASSIFIED, LabelKind
from nesalc.rules.proof.claim import Claim, Side, class_claim, range_claim
from nesalc.rules.proof.evidence import Evidence
from nesalc.rules.ruleset import RuleSet


@dataclass(frozen=True)
class Request:
    winner: int | None = None  # The class, where the rule's label is not one.
    within: float | None = None  # Asks for bounds in place of a class: this far outside the range over the matches.
    outputs: tuple[int, ...] = ()  # Those to bound; all by default.
    side: Side = "both"
    of_labels: bool = False  # Take the range from the true values, and not from the model's outputs.


def make_claim(request: Request, rule_set: RuleSet, evidence: Evidence) -> Claim:
    within = rule_set.labelling.tolerance if request.within is None else request.within
    if within is not None and request.winner is None:
        return _bounds(request, within, rule_set, evidence)
    if request.outputs or request.side != "both" or request.of_labels:
        raise InputError.at(None, "--element, --side and --of-labels describe bounds", "add --within DISTANCE")
    labelling, size = rule_set.labelling, evidence.model.scores_size
    winner = evidence.rule.label if request.winner is None else request.winner
    if request.winner is None and (labelling.kind is LabelKind.CORRECT or winner == MISCLASSIFIED):
        message = f"the label `{labelling.name(winner)}` says nothing about the outputs that could be proved"
        raise InputError.at(rule_set.place, message, "name a class with --class, or ask for bounds with --within")
    if not 0 <= winner < max(size, 2):
        raise InputError.at(None, f"the model has no class {winner}", f"give --class from 0 to {max(size, 2) - 1}")
    return class_claim(winner, size, labelling.smallest_wins)


def _bounds(request: Request, within: float, rule_set: RuleSet, evidence: Evidence) -> Claim:
    size = evidence.model.scores_size
    if any(not 0 <= output < size for output in request.outputs):
        raise InputError.at(None, f"--element must be from 0 to {size - 1}")
    values = evidence.training.outputs
    if request.of_labels:
        _, truth = rule_set.training.load()
        if truth is None:
            raise InputError.at(rule_set.place, "--of-labels needs true values", "run `analyze` with --labels")
        values = truth.rows(size, "the model's output")
    outputs = sorted(set(request.outputs)) or range(size)
    return range_claim(values[evidence.training.matched], within, outputs, request.side)
