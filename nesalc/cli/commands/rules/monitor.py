"""`nesalc rules monitor`."""

import argparse
from collections import Counter

from nesalc.cli.commands.rules import shared
from nesalc.diagnostics import InputError
from nesalc.report.style import counted
from nesalc.rules.monitor import Monitor

SUMMARY = "judge each prediction as correct, incorrect or uncertain, by a vote of the layers"


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_rule_file(parser)
    shared.add_data(parser, "--inputs", "the inputs to judge", required=True)
    voters = parser.add_mutually_exclusive_group()
    voters.add_argument("--least-f1", type=shared.distance, default=0.0, metavar="F1", help="ignore weaker rules")
    voters.add_argument("--trees", action="store_true", help="ask the whole trees in place of the rules")
    parser.add_argument("--pure-only", action="store_true", help="a tree abstains at a leaf with mixed labels")


def run(args: argparse.Namespace) -> int:
    if args.least_f1 > 1:
        raise InputError.at(None, "--least-f1 is a share from 0 to 1", f"did you mean {args.least_f1 / 100:g}?")
    monitor = Monitor(
        args.rules,
        model=args.model,
        trees=args.trees,
        least_f1=args.least_f1,
        pure_only=args.pure_only,
        threads=shared.cores(args),
    )
    judgement = monitor.run(args.inputs.load())
    verdicts = judgement.verdicts
    tallies = list(zip(*((judgement.votes == vote).sum(axis=1).tolist() for vote in (1, -1)), strict=True))
    if args.format == "json":
        shared.print_json(verdicts=verdicts, votes=[{"correct": yes, "incorrect": no} for yes, no in tallies])
        return 0
    rows = [[row, verdict, *tally] for row, (verdict, tally) in enumerate(zip(verdicts, tallies, strict=True))]
    print(shared.table([["row", "verdict", "for", "against"], *rows], left=2))
    counts = Counter(verdicts)
    summary = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in ("correct", "incorrect", "uncertain"))
    print(f"\n{counted(len(verdicts), 'input')}, {counted(len(judgement.layers), 'layer')}: {summary}.")
    return 0
