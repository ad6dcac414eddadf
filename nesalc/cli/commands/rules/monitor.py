"""`nesalc rules monitor`."""

import argparse
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from nesalc.cli import options
from nesalc.cli.commands.rules import shared
from nesalc.diagnostics import InputError, Span
from nesalc.report.style import counted
from nesalc.rules.assessment import Doubts, Recovery, recovered_classes
from nesalc.rules.data import Dataset, Split
from nesalc.rules.labels import LabelKind, whole_labels
from nesalc.rules.monitor import Judgement, Match, Monitor

SUMMARY = "judge each prediction as correct, incorrect or uncertain, by a vote of the layers"


@dataclass
class _Report:
    fields: dict[str, Any] = field(default_factory=dict)  # For JSON.
    columns: dict[str, list[Any]] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_rule_file(parser)
    shared.add_data(parser, "--inputs", "the inputs to judge", required=True)
    shared.add_data(parser, "--labels", "the truth, as for `analyze`: count mistakes caught and false alarms")
    parser.add_argument("--matches", action="store_true", help="show the label and the rules that each input matches")
    summary = "replace each incorrect prediction by the label that this rule file gives the input"
    parser.add_argument("--recover", type=Path, metavar="RULES", help=summary)
    votes = parser.add_argument_group("votes")
    voters = votes.add_mutually_exclusive_group()
    voters.add_argument("--least-f1", type=shared.distance, default=0.0, metavar="F1", help="ignore weaker rules")
    voters.add_argument("--trees", action="store_true", help="ask the whole trees in place of the rules")
    votes.add_argument("--pure-only", action="store_true", help="a tree abstains at a leaf with mixed labels")
    summary = "a rule with less support does not vote (default: from the rule file)"
    votes.add_argument("--least-support", type=options.count, metavar="N", help=summary)
    summary = "a verdict needs this many more votes than the other side (default: from the rule file)"
    votes.add_argument("--least-lead", type=options.count, metavar="N", help=summary)
    votes.add_argument("--anywhere", action="store_true", help="judge inputs that are far from the training data too")


def run(args: argparse.Namespace) -> int:
    if args.least_f1 > 1:
        raise InputError.at(None, "--least-f1 is a share from 0 to 1", f"did you mean {args.least_f1 / 100:g}?")
    monitor = Monitor(
        args.rules,
        model=args.model,
        trees=args.trees,
        least_f1=args.least_f1,
        pure_only=args.pure_only,
        least_support=args.least_support,
        least_lead=args.least_lead,
        anywhere=args.anywhere,
        threads=shared.cores(args),
    )
    if not monitor.can_judge and (args.recover or not args.matches):
        message = "given labels make a monitor only if they are 1 for correct and 0 for incorrect"
        hint = "use --matches alone to see each input's label, or run `analyze` with --label correct"
        raise InputError.at(Span(str(args.rules)), message, hint)
    inputs, truth = Split(args.inputs, args.labels).load()
    judgement, report = monitor.run(inputs), _Report()
    if monitor.can_judge:
        _add_verdicts(report, judgement)
    if args.recover:
        guesses = Monitor(args.recover, model=args.model, threads=shared.cores(args)).run(inputs).labels
        _add_recovery(report, judgement, monitor, guesses, truth)
    elif truth is not None and monitor.can_judge:
        _add_doubts(report, Doubts.of(judgement, monitor.labelling, truth))
    if args.matches:
        _add_matches(report, judgement, monitor, None if args.recover else truth)
    if args.format == "json":
        shared.print_json(**report.fields)
    else:
        rows = zip(range(len(inputs)), *report.columns.values(), strict=True)
        print(shared.table([["row", *report.columns], *rows], left=2), "", *report.lines, sep="\n")
    return 0


def _add_verdicts(report: _Report, judgement: Judgement) -> None:
    verdicts = judgement.verdicts
    ayes, noes = ((judgement.votes == vote).sum(axis=1).tolist() for vote in (1, -1))
    votes = [{"correct": yes, "incorrect": no} for yes, no in zip(ayes, noes, strict=True)]
    report.fields |= {"verdicts": verdicts, "votes": votes, "familiar": judgement.familiar.tolist()}
    report.columns |= {"verdict": verdicts, "for": ayes, "against": noes}
    counts = Counter(verdicts)
    summary = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in ("correct", "incorrect", "uncertain"))
    report.lines.append(f"{counted(len(verdicts), 'input')}, {counted(len(judgement.layers), 'layer')}: {summary}.")
    if strange := int((~judgement.familiar).sum()):
        report.lines.append(f"Uncertain for being far from the training data: {counted(strange, 'input')}.")


def _add_doubts(report: _Report, doubts: Doubts) -> None:
    report.fields["doubts"] = asdict(doubts)
    caught, alarms = _share(doubts.caught, doubts.mistakes), _share(doubts.false_alarms, doubts.others)
    report.lines.append(f"Mistakes caught: {caught}. False alarms: {alarms}.")


def _add_recovery(
    report: _Report, judgement: Judgement, monitor: Monitor, guesses: list[int | None], truth: Dataset | None
) -> None:
    if judgement.outputs is None or monitor.labelling.tolerance is not None:
        raise InputError.at(None, "--recover needs rules that were inferred from a classifier")
    predicted = monitor.labelling.predict(judgement.outputs)
    classes = report.fields["classes"] = recovered_classes(predicted, judgement.verdicts, guesses)
    report.columns |= {"predicted": predicted.tolist(), "class": classes}
    if truth is not None:
        recovery = Recovery.of(predicted, classes, truth)
        report.fields["recovery"] = asdict(recovery)
        restored, spoiled = _share(recovery.restored, recovery.mistakes), _share(recovery.spoiled, recovery.others)
        report.lines.append(f"Mistakes put right: {restored}. Right predictions spoiled: {spoiled}.")


def _add_matches(report: _Report, judgement: Judgement, monitor: Monitor, truth: Dataset | None) -> None:
    labels, matches = judgement.labels, judgement.matches
    report.fields |= {"labels": labels, "matches": [[match._asdict() for match in row] for row in matches]}
    report.columns["label"] = ["-" if label is None else monitor.labelling.name(label) for label in labels]
    report.columns["rules"] = list(map(_positions, matches))
    if truth is not None and monitor.labelling.kind is not LabelKind.CORRECT:
        right = sum(label == true for label, true in zip(labels, whole_labels(truth).tolist(), strict=True))
        report.fields["right_labels"] = right
        report.lines.append(f"Labels that are right: {_share(right, len(labels))}.")


def _positions(matches: list[Match]) -> str:
    return " ".join(str(match.rule) for match in matches if match.rule is not None) or "-"


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")
