"""`nesalc rules prove`."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nesalc.cli.commands.rules import shared
from nesalc.data import files
from nesalc.outcome import Verdict
from nesalc.report.style import counted
from nesalc.rules.proof.counterexamples import as_archive
from nesalc.rules.proof.evidence import Covered, gather_evidence
from nesalc.rules.proof.prove import Attempt, Proof, Prover
from nesalc.rules.proof.region import Space
from nesalc.rules.proof.request import Request, make_claim
from nesalc.rules.store import read_rules, rule_json

SUMMARY = "prove a rule, in the widest region that can be found"

_WHOLE = {Space.LAYER: "for every value of the layer", Space.INPUT: "over the box of its training inputs"}
_ORIGINS = {"training": "training data", "validation": "validation data", "solver": "solver"}
_OUTCOMES = {Verdict.HOLDS: "excluded", Verdict.VIOLATED: "possible", Verdict.UNKNOWN: "undecided"}


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_rule_file(parser)
    parser.add_argument("--label", required=True, help="prove this label's rule of highest support")
    shared.add_solving(parser)
    summary = "write the points that match the rule and break the claim as an .npz file"
    parser.add_argument("--counterexamples", type=Path, metavar="FILE", help=summary)
    claims = parser.add_argument_group("what to prove (default: the label's class, or bounds for regression)")
    kind = claims.add_mutually_exclusive_group()
    kind.add_argument("--class", dest="winner", type=int, metavar="CLASS", help="this class wins")
    summary = "the outputs stay this near to their range over the rule's training inputs"
    kind.add_argument("--within", type=shared.distance, metavar="DISTANCE", help=summary)
    claims.add_argument("--element", action="append", type=int, default=[], metavar="K", help="bound only output K")
    claims.add_argument("--side", choices=["lower", "upper", "both"], default="both", help="which bounds")
    claims.add_argument("--of-labels", action="store_true", help="take the range of the true values")


def run(args: argparse.Namespace) -> int:
    backend, budget = shared.solver(args)
    rule_set = read_rules(args.rules, args.model)
    rule = rule_set.candidates(shared.parse_label(args.label, rule_set), args.layer)[0]
    evidence = gather_evidence(rule_set, rule, budget.cores())
    request = Request(args.winner, args.within, tuple(args.element), args.side, args.of_labels)
    claim = make_claim(request, rule_set, evidence)
    prover = Prover(evidence, claim, backend, args.output or Path("proved.nesal"))
    proof = prover.prove(budget)
    if args.output and proof.cells:
        heading = " ".join([_result(proof), *_coverage(proof), _reading(proof)])
        files.write_atomically(args.output, prover.program.text(proof.cells, proof.claim.text, heading))
    if args.counterexamples:
        archive = as_archive(proof.counterexamples, evidence.model.input_shape, rule_set.layers[rule.layer].size)
        files.write_atomically(args.counterexamples, archive)
    if args.format == "json":
        shared.print_json(rule=rule_json(rule), **_fields(proof))
    else:
        print(shared.describe(rule, rule_set), f"The claim: {claim.text}\n", sep="\n")
        print(
            *(f"Note: {note}." for note in proof.notes), *map(_attempt, proof.attempts), *_refutation(proof), sep="\n"
        )
        print(f"\n{_result(proof)}", *_coverage(proof), sep="\n")
    return 0 if proof.complete else shared.UNDECIDED


def _attempt(attempt: Attempt) -> str:
    named = {word: attempt.named(verdict) for verdict, word in _OUTCOMES.items()}
    lines = [f"  {word}: {', '.join(names)}" for word, names in named.items() if names]
    return "\n".join([f"The whole rule, {_WHOLE[attempt.cell.space]}:", *lines])


def _result(proof: Proof) -> str:
    if not proof.cells:
        return "Nothing was proved. Try a longer --timeout, or a rule on a later --layer."
    if proof.is_whole:
        region = f"the whole rule, {_WHOLE[proof.cells[0].space]}"
        return f"{'Proved' if proof.complete else 'Proved in part'}: {proof.claim.text}, for {region}."
    boxes = Counter("inputs" if cell.space is Space.INPUT else "activations" for cell in proof.cells)
    region = " and ".join(f"{counted(count, 'box', 'boxes')} of {values}" for values, count in boxes.items())
    if cuts := sum(len(cell.offsets) for cell in proof.cells):
        region += f", cut by {counted(cuts, 'half-space')}"
    return f"Proved for {proof.training.share:.1%} of the rule's training inputs: {proof.claim.text}, within {region}."


def _refutation(proof: Proof) -> Iterator[str]:
    inputs = [each for each in proof.counterexamples if each.space is Space.INPUT]
    if inputs:
        origins = Counter(each.origin for each in inputs)
        sources = ", ".join(f"{count:,} from the {_ORIGINS[origin]}" for origin, count in origins.items())
        yield f"Counterexamples to the whole rule: {counted(len(inputs), 'input')} ({sources})."
    if unreached := [each.breaks for each in proof.counterexamples if each.space is not Space.INPUT]:
        yield f"Only values of the layer, which perhaps no input gives, were found for: {', '.join(unreached)}."


def _coverage(proof: Proof) -> list[str]:
    def line(name: str, covered: Covered) -> str:
        share = f"{covered.share:.1%} of the {covered.matches:,} that match the rule"
        inputs = counted(covered.inside, f"{name} input")
        return f"It holds {inputs}: {share}, {covered.inside / covered.total:.1%} of all."

    if not proof.cells:
        return []
    vacuity = "It is not vacuous." if proof.vacuous is False else "Whether it is vacuous could not be decided."
    sets = {"training": proof.training, "validation": proof.validation}
    return [*(line(name, covered) for name, covered in sets.items() if covered), vacuity]


def _reading(proof: Proof) -> str:
    flat = "The input `x` is flattened."
    tail = "A proof about the model's tail covers every input whose activations `a` meet its precondition."
    return " ".join(dict.fromkeys(flat if cell.space is Space.INPUT else tail for cell in proof.cells))


def _fields(proof: Proof) -> dict[str, Any]:
    def attempt(each: Attempt) -> dict[str, Any]:
        return {"space": each.cell.space} | {word: each.named(verdict) for verdict, word in _OUTCOMES.items()}

    cells = [{"space": cell.space, "half_spaces": len(cell.offsets)} for cell in proof.cells]
    return {
        "result": "proved" if proof.complete else "partial" if cells else "unknown",
        "claim": proof.claim.text or None,
        "whole_rule": proof.is_whole,
        "cells": cells,
        "attempts": list(map(attempt, proof.attempts)),
        "training": asdict(proof.training),
        "validation": proof.validation and asdict(proof.validation),
        "vacuous": proof.vacuous,
        "notes": proof.notes,
        "share": proof.training.share,
        "counterexamples": [asdict(each) | {"values": each.values.tolist()} for each in proof.counterexamples],
    }
