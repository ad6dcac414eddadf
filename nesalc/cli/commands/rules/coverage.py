"""`nesalc rules coverage`."""

import argparse

from nesalc.cli.commands.rules import shared
from nesalc.report.style import counted
from nesalc.rules.coverage import Coverage, measure_coverage
from nesalc.rules.ruleset import RuleSet
from nesalc.rules.store import read_rules, rule_json

SUMMARY = "list the rules that a test set triggers, and those that it misses"

_MISSED_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    shared.add_rule_file(parser)
    shared.add_data(parser, "--inputs", "the test inputs", required=True)
    parser.add_argument("--layer", metavar="TENSOR", help="only the rules on this layer")


def run(args: argparse.Namespace) -> int:
    rule_set = read_rules(args.rules, args.model)
    coverage = measure_coverage(rule_set, args.inputs.load(), args.layer, shared.cores(args))
    if args.format == "json":
        rules = [rule_json(rule) | {"hits": hits} for rule, hits in coverage.hits]
        shared.print_json(coverage=coverage.share, inputs=coverage.inputs, unmatched=coverage.unmatched, rules=rules)
    else:
        print(_summary(coverage, rule_set))
    return 0


def _summary(coverage: Coverage, rule_set: RuleSet) -> str:
    name, missed = rule_set.labelling.name, coverage.missed
    groups: dict[tuple[str, str], list[int]] = {}
    for rule, hits in coverage.hits:
        groups.setdefault((rule.layer, name(rule.label)), []).append(hits)
    rows = [[*group, len(hits), sum(map(bool, hits)), sum(hits)] for group, hits in groups.items()]
    blocks = [shared.table([["layer", "label", "rules", "triggered", "inputs"], *rows], left=2)]
    if missed:
        rows = [[rule.layer, name(rule.label), rule.support] for rule in missed[:_MISSED_SHOWN]]
        blocks.append(
            "The missed rules of highest support:\n" + shared.table([["layer", "label", "support"], *rows], 2)
        )
    triggered = f"{len(coverage.hits) - len(missed):,} of {counted(len(coverage.hits), 'rule')} ({coverage.share:.1%})"
    blocks.append(
        f"Triggered: {triggered}. Inputs that match no rule: {len(coverage.unmatched):,} of {coverage.inputs:,}."
    )
    return "\n\n".join(blocks)
